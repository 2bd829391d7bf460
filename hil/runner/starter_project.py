"""Writes a first suite for some models, and an inventory to run it on. It overwrites nothing that a user wrote."""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hil.answers import recognise
from hil.atomic import write_atomically
from hil.diagnosis.quantisation import coarse_scores, misread_scales
from hil.encoding import decode_text
from hil.errors import UsageError, file_errors
from hil.inputs.models import open_model
from hil.lab.identify import Ask, detect
from hil.lab.inventory import load_inventory
from hil.lab.inventory.board import Board
from hil.lab.inventory.profiles import HOST, built_in
from hil.model import Model
from hil.runner.first_cases import first_cases
from hil.runner.host_trial import HostTrial, picture_input, try_on_host
from hil.suite.json_schema import EDITOR_LINE, SUITE_SCHEMA, schema_text
from hil.suite.starter import (
    NO_SOURCE,
    StarterCase,
    cases_text,
    inputs_line,
    inventory_text,
    plain_name,
    suite_text,
    target_lines,
)
from hil.suite.starter_files import check_takes_inputs_of, input_globs, model_files
from hil.suite.starter_targets import (
    StarterTarget,
    board_target,
    compiled_target,
    conversion_advice,
    is_for_an_npu,
    no_soc_for,
    plain_target,
    soc_for,
)
from hil.text import table

_BOARDS = Path("boards")
_SUITES = Path("testsuites")
_EXAMPLE_LIMITS = re.compile(
    r" {8}# expect:\n( {8}#   delegation: \{\w+: \{min_share: 0\.9\}\}\n)? {8}#   latency: \{max_median_ms: 50\}\n"
)


class BoardToDetect(NamedTuple):
    address: str
    password_variable: str
    ask: Ask | None  # This prompts for the password. It is None where nobody could answer.


@dataclass
class StarterProject:
    """All files are planned here first, so that an error leaves none of them written."""

    suite: Path
    files: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    soc: str | None = None  # The SoC of the board that was detected over SSH.
    task: str | None = None  # The model's task, if there is one model.
    tasks: dict[str, str] = field(default_factory=dict)  # The task of each case, if there are several models.


def write_starter_project(
    models: list[Path], inputs: list[Path], compiled: Path | None, new_board: BoardToDetect | None
) -> StarterProject:
    """`models` and `inputs` are files, folders or globs. `compiled` is the one model, compiled for an NPU."""
    globs, files = input_globs(inputs), model_files(models)
    if len(files) == 1:
        plan = _plan_one(files[0], globs, compiled, new_board)
    elif compiled:
        raise UsageError("--compiled is for one model. With several, name the compiled files among them.")
    else:
        plan = _plan_several(files, globs, new_board)
    if plan.suite in plan.files and not (_SUITES / SUITE_SCHEMA).exists():
        plan.files[_SUITES / SUITE_SCHEMA] = schema_text("suite")
    _write(plan.files)
    return plan


def _plan_several(files: list[Path], globs: list[Path], new_board: BoardToDetect | None) -> StarterProject:
    suite = _SUITES / "test_models.yaml"
    plan = StarterProject(suite)
    plan.soc = _add_board(plan, new_board) if new_board else None
    with_a_board = _inventory_targets()
    if not with_a_board and plan.soc != HOST:
        _add_host_board(plan)
        with_a_board[HOST] = plain_target(HOST)
    if plan.soc:
        with_a_board.setdefault(plan.soc, plain_target(plan.soc))
    found = first_cases(files, globs, with_a_board)
    text = cases_text(suite, found.cases)
    if suite.exists() and decode_text(suite.read_bytes()) != text:
        raise UsageError(f"{suite} already exists, and is not what init would write. Rename it, or add cases to it.")
    plan.files[suite], plan.tasks = text, found.tasks
    plan.notes += table(
        (name, found.tasks[name], f"{'real' if case.inputs else 'generated'} inputs", ", ".join(case.targets))
        for name, case in found.cases.items()
    )
    plan.notes += [*found.notes, *_target_notes(found.cases.values(), with_a_board, suite)]
    return plan


def _target_notes(cases: Iterable[StarterCase], with_a_board: Container[str], suite: Path) -> list[str]:
    """Say what the targets still need, once however many cases have them."""
    targets = [pair for case in cases for pair in case.targets.items()]
    notes = [conversion_advice(target, suite) for _, target in targets if target.convert_for]
    notes += [f"The {name} target has no board yet." for name, _ in targets if name not in with_a_board]
    return list(dict.fromkeys(notes))


def _plan_one(file: Path, globs: list[Path], compiled: Path | None, new_board: BoardToDetect | None) -> StarterProject:
    model = open_model(file)[1]
    task, has_source = recognise(model), not is_for_an_npu(model)
    if compiled and not has_source:
        raise UsageError(f"{file} is compiled for an NPU already. Give the model from before that, or drop --compiled.")
    for_npu = _open_compiled(model, compiled) if compiled else model
    fed_input = picture_input(model, globs)
    trial = try_on_host(file, globs, fed_input)
    plan = StarterProject(_SUITES / f"test_{plain_name(file.stem)}.yaml", task=task.name)
    plan.notes += [f"The task is {task}.", *_input_advice(trial, has_real_inputs=bool(globs)), *_parity_notes(model)]
    plan.soc = _add_board(plan, new_board) if new_board else None
    wanted_soc = plan.soc or soc_for(for_npu)
    if has_source:
        targets = _targets_of_a_source(plan, wanted_soc, compiled, for_npu)
    elif wanted_soc:
        targets = {wanted_soc: compiled_target(wanted_soc, file, model)}
    else:
        raise no_soc_for(file, model)
    if trial.xnnpack_takes_nothing:
        targets = _without_xnnpack(plan, targets)
    _add_suite(plan, StarterCase(file, targets, globs, None if has_source else NO_SOURCE, fed_input))
    plan.notes += _next_steps(plan, targets.values(), compiled, wanted_soc)
    return plan


def _parity_notes(model: Model) -> list[str]:
    flaws = (*misread_scales(model), *coarse_scores(model))
    notes = [f"Parity will fail. {cause.message} {cause.remedy}" for cause in flaws]
    if is_for_an_npu(model):
        notes.append("The model is already compiled, so parity is skipped: it needs the file from before that.")
    return notes


def _targets_of_a_source(
    plan: StarterProject, wanted_soc: str | None, compiled: Path | None, for_npu: Model
) -> dict[str, StarterTarget]:
    """Return a target for this machine, one for each SoC of the inventory, and last one for `wanted_soc`."""
    targets = {HOST: plain_target(HOST), **_inventory_targets()}
    if plan.soc != HOST and not _has_board(HOST):
        _add_host_board(plan)
    if wanted_soc:
        targets.pop(wanted_soc, None)
        if compiled and built_in()[wanted_soc].npu:
            targets[wanted_soc] = compiled_target(wanted_soc, compiled, for_npu)
        else:
            targets[wanted_soc] = plain_target(wanted_soc)
    return targets


def _without_xnnpack(plan: StarterProject, targets: dict[str, StarterTarget]) -> dict[str, StarterTarget]:
    """A delegate that takes no node fails the delegation check, so a target with only XNNPACK gets no delegate."""
    targets = dict(targets)
    for name, target in targets.items():
        if target.chain == ("xnnpack",):
            targets[name] = replace(target, chain=())
            plan.notes.append(
                f"XNNPACK takes no node of this model, so the {name} target runs it on the plain kernels."
            )
    return targets


def _next_steps(
    plan: StarterProject, targets: Collection[StarterTarget], compiled: Path | None, wanted_soc: str | None
) -> list[str]:
    notes = [conversion_advice(target, plan.suite) for target in targets if target.convert_for]
    if compiled and not any(target.model for target in targets):
        notes.append(f"{compiled} is not in the suite: it needs a board with an NPU. Name one with --ssh.")
    if wanted_soc and not plan.soc and not _has_board(wanted_soc):
        notes.append(f"The {wanted_soc} target has no board yet. Run this again with --ssh USER@HOST to add one.")
    return notes


def _input_advice(trial: HostTrial, *, has_real_inputs: bool) -> list[str]:
    again = 'Run this again with --inputs "photos/*.jpg".'
    if not (trial.is_constant or trial.finds_nothing):
        return []
    saw = "gives the same answer to" if trial.is_constant else "finds nothing in"
    seen = f"The model {saw} {'these' if has_real_inputs else 'generated'} inputs."
    cost = "Parity still judges each node, but on a compiled model or Android it needs inputs that show something."
    return [f"{seen} {cost} {'Give others.' if has_real_inputs else again}"]


def _add_host_board(plan: StarterProject) -> None:
    plan.files[_new_board_file(HOST)] = inventory_text(HOST, HOST, None)


def _add_board(plan: StarterProject, new_board: BoardToDetect) -> str:
    """Detect the board's SoC and return it. Plan an inventory file for the board, unless it has one."""
    ssh, variable, ask = new_board
    found = detect(ssh, variable, ask)
    soc = found.soc or HOST
    if found.soc:
        plan.notes.append(f"{ssh} is {soc} ({found.fingerprint.bsp or 'BSP unknown'}).")
    else:
        says = ", ".join(found.fingerprint.compatible) or "no device tree"
        plan.notes.append(f"{ssh} is none of the known SoCs ({says}), so it is listed as a plain CPU: soc: {HOST}.")
    if found.password and not os.environ.get(variable):
        plan.notes.append(
            f"The password is not stored. Before pytest, enter it: read -rs {variable}; export {variable}"
        )
        # The inventory is loaded next. If an earlier init added this board, it needs the variable.
        os.environ[variable] = found.password
    address = plain_name(ssh.rpartition("@")[2])
    name = address if address.startswith(f"{soc}-") else f"{soc}-{address}"
    if name not in _existing_boards():
        plan.files[_new_board_file(name)] = inventory_text(name, soc, ssh, variable if found.password else None)
    return soc


def _earlier_forms(case: StarterCase) -> Iterator[StarterCase]:
    """Yield each case that an earlier `hil init` may have written, with fewer boards, files or inputs to go by."""
    soc, host = list(case.targets)[-1], case.targets.get(HOST, StarterTarget(("xnnpack",)))
    plain = plain_target(soc) if soc in built_in() else case.targets[soc]
    unconverted = {soc: replace(plain, has_converter=False)}
    fewer = {name: target for name, target in case.targets.items() if name != soc}
    for targets in (case.targets, {HOST: host}, {HOST: host, **unconverted}, fewer, fewer | unconverted):
        yield from (replace(case, targets=targets, inputs=inputs) for inputs in (case.inputs, ()))


def _add_suite(plan: StarterProject, case: StarterCase) -> None:
    """Write the suite, unless the user has edited it. In that case, a note says what to add by hand."""
    suite, soc = plan.suite, list(case.targets)[-1]
    earlier = (suite_text(suite, each) for each in _earlier_forms(case))
    if not suite.exists() or _as_written_today(suite) in earlier:
        plan.files[suite] = suite_text(suite, case)
        return
    if soc == HOST and not plan.files and not case.inputs:
        raise UsageError(f"{suite} already exists, and is not what init would write. Rename it, or add a case to it.")
    if soc != HOST or plan.files:
        lines = target_lines(suite, case, soc)
        plan.notes.append(
            "\n".join([f"Kept {suite}. Unless it has such a target, it needs this under 'targets':", *lines])
        )
    if case.inputs:
        plan.notes.append(f"Kept {suite}. For these inputs, its case needs this:\n{inputs_line(suite, case)}")


def _as_written_today(suite: Path) -> str:
    """Return the suite's text as this release would write it.

    An earlier release wrote examples of limits as comments, and no line that tells editors the schema.
    """
    text = decode_text(suite.read_bytes()).removeprefix(EDITOR_LINE)
    return EDITOR_LINE + _EXAMPLE_LIMITS.sub("", text)


def _existing_boards() -> Mapping[str, Board]:
    return load_inventory(_BOARDS).boards if any(_BOARDS.glob("*.y*ml")) else {}


def _inventory_targets() -> dict[str, StarterTarget]:
    return {board.socs[0]: board_target(board) for board in _existing_boards().values()}


def _has_board(soc: str) -> bool:
    return any(soc in board.socs or name == soc for name, board in _existing_boards().items())


def _new_board_file(name: str) -> Path:
    file = _BOARDS / f"{name}.yaml"
    if file.exists():
        raise UsageError(f"{file} already exists and has no board '{name}'. Rename the file, and try again.")
    return file


def _write(files: dict[Path, str]) -> None:
    for file, text in files.items():
        with file_errors(file, "written", remedy="Run init in a folder of yours."):
            file.parent.mkdir(exist_ok=True)
        write_atomically(file.resolve(), text.encode())


def _open_compiled(source: Model, file: Path) -> Model:
    compiled = open_model(file)[1]
    check_takes_inputs_of(source, compiled)
    return compiled
