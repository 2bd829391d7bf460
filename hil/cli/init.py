"""`hil init`: a suite for some models, and an inventory to run it on. It overwrites nothing that a user wrote."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from hil.answers import recognise
from hil.atomic import write_atomically
from hil.cli.common import Exit, Json, finish
from hil.cli.login import PasswordEnv, terminal
from hil.diagnosis.quantisation import coarse_scores, misread_scales
from hil.encoding import decode_text
from hil.errors import UsageError, file_errors
from hil.inputs.models import open_model
from hil.lab.identify import PASSWORD_VARIABLE, detect
from hil.lab.inventory import load_inventory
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
from hil.suite.starter_files import check_takes_inputs_of, input_globs, is_model_or_folder, model_files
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


@dataclass
class _Plan:
    files: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def command(
    model: Annotated[Path, typer.Argument(help="One or more .tflite files, or folders of them.")],
    ssh: Annotated[str | None, typer.Option(metavar="USER@HOST[:PORT]", help="A board to detect and add.")] = None,
    compiled: Annotated[Path | None, typer.Option(help="The same model, compiled for the board's NPU.")] = None,
    as_json: Json = False,
    inputs: Annotated[list[Path] | None, typer.Option(metavar="GLOB", help="Real inputs, such as photos.")] = None,
    expanded: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    password_env: PasswordEnv = PASSWORD_VARIABLE,
) -> None:
    """Write a suite for models, and an inventory."""
    # The shell expands a glob that has no quotes, so inputs may stand among the models.
    given = [model, *(expanded or ())]
    models = [path for path in given if not inputs or is_model_or_folder(path)] or [model]
    globs = input_globs([*(inputs or ()), *(path for path in given if path not in models)])
    files, plan = model_files(models), _Plan()
    if len(files) == 1:
        data = _plan_one(plan, files[0], globs, compiled, ssh, password_env)
    elif compiled:
        raise UsageError("--compiled is for one model. With several, name the compiled files among them.")
    else:
        data = _plan_several(plan, files, globs, ssh, password_env)
    if Path(data["suite"]) in plan.files and not (_SUITES / SUITE_SCHEMA).exists():
        plan.files[_SUITES / SUITE_SCHEMA] = schema_text("suite")
    _write(plan.files)
    data |= {"written": list(map(str, plan.files)), "notes": plan.notes}
    lines = [*(f"wrote {file}" for file in plan.files), *plan.notes, "Next: pytest, and then hil pin"]
    finish(Exit.GOOD, as_json=as_json, data=data, lines=lines)


def _plan_several(plan: _Plan, files: list[Path], globs: list[Path], ssh: str | None, variable: str) -> dict[str, Any]:
    soc = _add_board(plan, ssh, variable) if ssh else None
    plain = _inventory_targets()
    if not plain and soc != HOST:
        plan.files[_free_name(HOST)] = inventory_text(HOST, HOST, None)
        plain[HOST] = plain_target(HOST)
    if soc:
        plain.setdefault(soc, plain_target(soc))
    found, suite = first_cases(files, globs, plain), _SUITES / "test_models.yaml"
    text = cases_text(suite, found.cases)
    if suite.exists() and decode_text(suite.read_bytes()) != text:
        raise UsageError(f"{suite} already exists, and is not what init would write. Rename it, or add cases to it.")
    plan.files[suite] = text
    plan.notes += table(
        (name, found.tasks[name], f"{'real' if case.inputs else 'generated'} inputs", ", ".join(case.targets))
        for name, case in found.cases.items()
    )
    targets = [pair for case in found.cases.values() for pair in case.targets.items()]
    plan.notes += found.notes
    plan.notes += dict.fromkeys(conversion_advice(target, suite) for _, target in targets if target.convert_for)
    plan.notes += dict.fromkeys(f"The {name} target has no board yet." for name, _ in targets if name not in plain)
    return {"suite": str(suite), "soc": soc, "task": None, "tasks": found.tasks}


def _plan_one(
    plan: _Plan, model: Path, globs: list[Path], compiled: Path | None, ssh: str | None, password_env: str
) -> dict[str, Any]:
    parsed = open_model(model)[1]
    task = recognise(parsed)
    has_source = not is_for_an_npu(parsed)
    if compiled and not has_source:
        raise UsageError(
            f"{model} is compiled for an NPU already. Give the model from before that, or drop --compiled."
        )
    for_npu = _compiled_from(parsed, compiled) if compiled else parsed
    fed_input = picture_input(parsed, globs)
    trial = try_on_host(model, globs, fed_input)
    plan.notes += [f"The task is {task}.", *_advice(trial, has_real_inputs=bool(globs))]
    flaws = (*misread_scales(parsed), *coarse_scores(parsed))
    plan.notes += [f"Parity will fail. {cause.message} {cause.remedy}" for cause in flaws]
    if not has_source:
        plan.notes.append("The model is already compiled, so parity is skipped: it needs the file from before that.")
    soc = _add_board(plan, ssh, password_env) if ssh else None
    wanted = soc or soc_for(for_npu)
    targets = {HOST: plain_target(HOST), **_inventory_targets()} if has_source else {}
    targets.pop(wanted or "", None)  # The target that was asked for comes last.
    if soc != HOST and has_source and not _has_board(HOST):
        plan.files[_free_name(HOST)] = inventory_text(HOST, HOST, None)
    if wanted and (not has_source or (compiled and built_in()[wanted].npu)):
        targets[wanted] = compiled_target(wanted, compiled or model, for_npu)
    elif wanted:
        targets[wanted] = plain_target(wanted)
    elif not has_source:
        raise no_soc_for(model, parsed)
    for name, target in targets.items():
        if trial.xnnpack_takes_nothing and target.chain == ("xnnpack",):
            targets[name] = replace(target, chain=())
            plan.notes.append(
                f"XNNPACK takes no node of this model, so the {name} target runs it on the plain kernels."
            )
    suite = _SUITES / f"test_{plain_name(model.stem)}.yaml"
    _add_suite(plan, suite, StarterCase(model, targets, globs, None if has_source else NO_SOURCE, fed_input))
    plan.notes += [conversion_advice(target, suite) for target in targets.values() if target.convert_for]
    if compiled and not any(target.model for target in targets.values()):
        plan.notes.append(f"{compiled} is not in the suite: it needs a board with an NPU. Name one with --ssh.")
    if wanted and not soc and not _has_board(wanted):
        plan.notes.append(f"The {wanted} target has no board yet. Run this again with --ssh USER@HOST to add one.")
    return {"suite": str(suite), "soc": soc, "task": task.name}


def _advice(trial: HostTrial, *, has_real_inputs: bool) -> list[str]:
    again = 'Run this again with --inputs "photos/*.jpg".'
    if not (trial.is_constant or trial.finds_nothing):
        return []
    saw = "gives the same answer to" if trial.is_constant else "finds nothing in"
    seen = f"The model {saw} {'these' if has_real_inputs else 'generated'} inputs."
    cost = "Parity still judges each node, but on a compiled model or Android it needs inputs that show something."
    return [f"{seen} {cost} {'Give others.' if has_real_inputs else again}"]


def _add_board(plan: _Plan, ssh: str, variable: str) -> str:
    found = detect(ssh, variable, terminal())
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
        os.environ[variable] = found.password  # An inventory from an earlier init names it, and is read next.
    address = plain_name(ssh.rpartition("@")[2])
    name = address if address.startswith(f"{soc}-") else f"{soc}-{address}"
    if name not in _existing_boards():
        plan.files[_free_name(name)] = inventory_text(name, soc, ssh, variable if found.password else None)
    return soc


def _earlier_forms(case: StarterCase) -> Iterator[StarterCase]:
    """What init wrote for this model when it had no board, converter, compiled file or inputs yet."""
    soc, host = list(case.targets)[-1], case.targets.get(HOST, StarterTarget(("xnnpack",)))
    plain = plain_target(soc) if soc in built_in() else case.targets[soc]
    unconverted = {soc: replace(plain, has_converter=False)}
    fewer = {name: target for name, target in case.targets.items() if name != soc}
    for targets in (case.targets, {HOST: host}, {HOST: host, **unconverted}, fewer, fewer | unconverted):
        yield from (replace(case, targets=targets, inputs=inputs) for inputs in (case.inputs, ()))


def _add_suite(plan: _Plan, suite: Path, case: StarterCase) -> None:
    soc = list(case.targets)[-1]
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
    """An earlier release wrote examples of limits as comments, and no line for editors."""
    text = decode_text(suite.read_bytes()).removeprefix(EDITOR_LINE)
    return EDITOR_LINE + _EXAMPLE_LIMITS.sub("", text)


def _inventory_targets() -> dict[str, StarterTarget]:
    boards = load_inventory(_BOARDS).boards.values() if any(_BOARDS.glob("*.y*ml")) else ()
    return {board.socs[0]: board_target(board) for board in boards}


def _existing_boards() -> dict[str, tuple[str, ...]]:
    if not any(_BOARDS.glob("*.y*ml")):
        return {}
    return {name: board.socs for name, board in load_inventory(_BOARDS).boards.items()}


def _has_board(soc: str) -> bool:
    return any(soc in socs or name == soc for name, socs in _existing_boards().items())


def _free_name(name: str) -> Path:
    file = _BOARDS / f"{name}.yaml"
    if file.exists():
        raise UsageError(f"{file} already exists and has no board '{name}'. Rename the file, and try again.")
    return file


def _write(files: dict[Path, str]) -> None:
    for file, text in files.items():
        with file_errors(file, "written", remedy="Run init in a folder of yours."):
            file.parent.mkdir(exist_ok=True)
        write_atomically(file.resolve(), text.encode())


def _compiled_from(source: Model, file: Path) -> Model:
    compiled = open_model(file)[1]
    check_takes_inputs_of(source, compiled)
    return compiled
