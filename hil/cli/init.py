"""`hil init`: a suite for one model, and an inventory to run it on. It overwrites nothing that a user wrote."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.errors import UsageError
from hil.inputs.models import open_model
from hil.lab.identify import detect
from hil.lab.inventory import load_inventory
from hil.lab.inventory.profiles import HOST
from hil.model import Model
from hil.runner.adhoc import prepare_one_run
from hil.runner.reference import host_reference
from hil.suite.starter import inventory_text, plain_name, suite_text, target_lines

_BOARDS = Path("boards")
_SUITES = Path("testsuites")
_NO_SOURCE = '{skip: "make `model` the file from before conversion, and move this one under its target"}'


@dataclass
class _Plan:
    files: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def command(
    model: Annotated[Path, typer.Argument(help="A .tflite file, from before any compilation for an NPU.")],
    ssh: Annotated[str | None, typer.Option(metavar="USER@HOST[:PORT]", help="A board to detect and add.")] = None,
    compiled: Annotated[Path | None, typer.Option(help="The same model, compiled for the board's NPU.")] = None,
    as_json: Json = False,
) -> None:
    """Write a suite for a model and an inventory, so that `pytest` checks it."""
    parsed = open_model(model)[1]
    for_neutron = any(each.converter for each in (parsed, *([open_model(compiled)[1]] if compiled else [])))
    plan = _Plan()
    soc = _add_board(plan, ssh) if ssh else None
    socs = [] if parsed.converter else [HOST]
    if soc != HOST and socs and not _has_board(HOST):
        plan.files[_free_name(HOST)] = inventory_text(HOST, HOST, None)
    socs += [soc] if soc else ["imx95"] if for_neutron else []
    suite = _SUITES / f"test_{plain_name(model.stem)}.yaml"
    _add_suite(plan, suite, model, parsed, list(dict.fromkeys(socs)), compiled)
    if soc == "imx95" and not for_neutron:
        plan.notes.append(f"Neutron takes nothing of an unconverted model: name the converted one in {suite}.")
    if compiled and set(socs) == {HOST}:
        plan.notes.append(f"{compiled} is not in the suite: it needs a board with an NPU. Name one with --ssh.")
    if not soc and for_neutron and not _has_board("imx95"):
        plan.notes.append("The imx95 target has no board yet. Run this again with --ssh USER@HOST to add one.")
    _write(plan.files)
    data = {"suite": str(suite), "written": list(map(str, plan.files)), "soc": soc, "notes": plan.notes}
    lines = [*(f"wrote {file}" for file in plan.files), *plan.notes, "Next: pytest"]
    finish(Exit.GOOD, as_json=as_json, data=data, lines=lines)


def _add_board(plan: _Plan, ssh: str) -> str:
    detected, fingerprint = detect(ssh)
    soc = detected or HOST
    if detected:
        plan.notes.append(f"{ssh} is {soc} ({fingerprint.bsp or 'BSP unknown'}).")
    else:
        found = ", ".join(fingerprint.compatible) or "no device tree"
        plan.notes.append(f"{ssh} is none of the known SoCs ({found}), so it is listed as a plain CPU: soc: {HOST}.")
    address = plain_name(ssh.rpartition("@")[2])
    name = address if address.startswith(f"{soc}-") else f"{soc}-{address}"
    if name not in _existing_boards():
        plan.files[_free_name(name)] = inventory_text(name, soc, ssh)
    return soc


def _add_suite(plan: _Plan, suite: Path, model: Path, parsed: Model, socs: list[str], compiled: Path | None) -> None:
    chains = {soc: load_inventory(None).suggested_chain(soc) for soc in socs}
    parity = _NO_SOURCE if parsed.converter else _reference_that_works(model)
    if parsed.converter:
        plan.notes.append("The model is already compiled, so parity is skipped: it needs the file from before that.")
    text = suite_text(suite, model, chains, compiled, parity)
    untouched = (text, suite_text(suite, model, {HOST: chains.get(HOST, ("xnnpack",))}, None, parity))
    if not suite.exists() or suite.read_text("utf-8", "replace") in untouched:
        plan.files[suite] = text
    elif socs[-1] == HOST and not plan.files:
        raise UsageError(f"{suite} already exists, and is not what init would write. Rename it, or add a case to it.")
    else:
        lines = target_lines(suite, socs[-1], chains[socs[-1]], compiled)
        plan.notes.append(
            "\n".join([f"Kept {suite}. Unless it has such a target, it needs this under 'targets':", *lines])
        )


def _reference_that_works(model: Path) -> str | None:
    """Some custom ops exist only in XNNPACK, and then plain kernels cannot give the reference."""
    prepared = prepare_one_run(load_inventory(None).board(HOST), model)
    if not any(op.custom for graph in prepared.model.subgraphs for op in graph.operators):
        return None
    job = replace(prepared.source_job, timeout_s=20, first_invoke_timeout_s=20)
    needs_xnnpack = host_reference(job).unresolved_ops and host_reference(job, xnnpack=True).status == "ok"
    return "{reference: host-xnnpack}" if needs_xnnpack else None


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
        try:
            file.parent.mkdir(exist_ok=True)
            file.write_text(text, "utf-8")
        except OSError as error:
            raise UsageError(f"{file}: cannot be written ({error.strerror}). Run init in a folder of yours.") from None
