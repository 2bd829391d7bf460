"""`hil reduce`: the smallest model that fails in the same way, with nothing of the user's in it."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from hil.checks.parity import CHECK as PARITY
from hil.cli import case_options as options
from hil.cli.common import BoardName, Boards, Compile, Engine, Exit, Json, finish
from hil.cli.record_options import REPORTS, Reports
from hil.compiling import CompileFailed, Compiler
from hil.diagnosis.fewest import working_nodes
from hil.diagnosis.quantisation import describe_tensor
from hil.reduction.bench import FailingPiece
from hil.reduction.files import WrittenFiles, free_folder, write_files
from hil.reduction.generating import is_opaque
from hil.reduction.reducing import Reduction, reduce_case, reduce_for_compiler
from hil.reduction.vendor_report import summary_of
from hil.release.failed_boards import failed_on
from hil.runner.adhoc import hold, other_signatures_note, prepare_for_command
from hil.text import count, some, table

_WHAT = {
    "model": "the small model",
    "compiled": "the same, compiled",
    "report": "the report for the vendor",
    "bundle": "a bundle that replays it",
}


def command(
    model: options.Failing,
    delegate: options.Delegates = None,
    source: options.Source = None,
    inputs: options.Inputs = None,
    max_steps: options.MaxSteps = None,
    max_abs: options.MaxAbs = None,
    threads: options.Threads = None,
    signature: options.Signature = None,
    timeout: options.Timeout = None,
    compile_command: Compile = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder, named reduced.")] = None,
    keep_weights: Annotated[
        bool, typer.Option("--keep-weights", help="Write the real weights, if the fault needs them.")
    ] = False,
    keep_inputs: Annotated[
        bool, typer.Option("--keep-inputs", help="Write values from the real inputs, if the fault needs them.")
    ] = False,
    boards: Boards = None,
    board: BoardName = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
    engine: Engine = "tflite",
) -> None:
    """Cut a failure down to a small model without your weights, to send to a vendor."""
    free_folder(out)  # A reduction may take minutes, so this is said first.
    given = options.case_keys(
        delegate, source, inputs, max_steps, max_abs, threads, signature, timeout, compile_command, engine
    )
    data: dict[str, Any] = {"board": None, "simulated": False}
    compiler: Compiler | None
    try:
        like = prepare_for_command(model, boards, board, given, partial(failed_on, reports))
    except CompileFailed as refusal:
        if not (refusal.compiler and refusal.model):
            raise
        found = reduce_for_compiler(refusal.model, refusal.compiler)
        compiler, lines = refusal.compiler, []
    else:
        case = like.case
        host_work = PARITY.prepare(case.settings.expect.parity, case)
        with hold(like.inventory, like.board, f"hil reduce {case.model_file.name}") as session:
            found, ran_on = reduce_case(session, case, host_work), session.info
        data = {"board": like.board.name, "simulated": ran_on.simulated}
        compiler = case.compiler
        lines = [options.heading(like, ran_on), *other_signatures_note(case)]
    allowed = {"weights": keep_weights, "inputs": keep_inputs}
    withheld, written = [each for each in found.needs if not allowed[each]], None
    if found.failure and not withheld:
        written = write_files(free_folder(out), found.failure, found.needs, compiler)
    status = Exit.FINDING if written else Exit.INCONCLUSIVE if found.problem or found.note else Exit.GOOD
    lines += _lines(found, withheld, written)
    finish(status, as_json=as_json, data=_json(found, withheld, written) | data, lines=lines)


def _json(found: Reduction, withheld: Collection[str], written: WrittenFiles | None) -> dict[str, Any]:
    paths = written._asdict() if written else {}
    return {
        **{name: str(path) if (path := paths.get(name)) else None for name in _WHAT},
        "nodes": _nodes(found.failure) if found.failure else [],
        "weights": written and ("kept" if "weights" in found.needs else "replaced"),
        "env": dict(written.env) if written else {},
        "needs": found.needs,
        "problem": found.problem,
        "result": found.failure and summary_of(found.failure),
        "other_wrong_nodes": found.other_wrong_nodes,
        "note": _needs(found, withheld) or found.note or None,
        "runs": found.runs,
    }


def _nodes(failure: FailingPiece) -> list[int]:
    return [failure.piece.numbers[node] for node in working_nodes(failure.piece.graph)]


def _needs(found: Reduction, withheld: Collection[str]) -> str:
    if not (found.failure and found.needs):
        return ""
    why, names = "it went away with generated ones", "but no names"
    if is_opaque(found.failure.piece.model):
        why = "hil cannot generate those of a compiled graph, a custom op or a sparse tensor"
        names = "and any names inside a custom op"
    said = f"The fault needs the real {' and '.join(found.needs)} of this part: {why}."
    if withheld:
        return f"{said} Nothing was written. To write them, add {' '.join(f'--keep-{each}' for each in withheld)}."
    return f"{said} The files hold them and the real scales, {names}."


def _lines(found: Reduction, withheld: Collection[str], written: WrittenFiles | None) -> list[str]:
    if not found.problem:
        return [*filter(None, [found.note]), "It does not fail, so there is nothing to reduce. Nothing was written."]
    lines = [f"As given: {found.problem}", ""]
    if not (failure := found.failure):
        return [*lines, f"{found.note} Nothing was written."]
    piece, nodes = failure.piece, _nodes(failure)
    ops = [f"{piece.numbers[node]} ({piece.graph.operators[node].name})" for node in working_nodes(piece.graph)]
    fed = some([describe_tensor(tensor) for tensor in piece.model.entry().inputs], 3) or "no input"
    lines += [f"Reduced to node{'s' * (len(nodes) > 1)} {some(ops, 8)}, on {fed}, in {count(found.runs, 'run')}."]
    lines += [f"It still fails: {summary_of(failure)}"]
    lines += [_needs(found, withheld) or "Its weights, scales and inputs are generated, and it has none of your names."]
    if written:
        rows = [(path, _WHAT[name]) for name in _WHAT if (path := getattr(written, name))]
        lines += ["", *table((f"  {path}", f"{path.stat().st_size / 1000:.1f} kB", what) for path, what in rows)]
        if pushed := [each.name for each in failure.job.pushed_libraries]:
            lines.append(f"The bundle also holds the libraries that hil sent to the board: {', '.join(pushed)}.")
        lines += _variables(failure.job.env, written.env) if written.bundle else []
    if others := found.other_wrong_nodes:
        lines += [
            "",
            f"Also wrong, and not in this file: node{'s' * (len(others) > 1)} {some(list(map(str, others)), 8)}.",
        ]
    return lines


def _variables(ran_with: Mapping[str, str], written: Mapping[str, str]) -> list[str]:
    kinds = {
        "The report and the bundle hold these variables with their values": [name for name in written if written[name]],
        "These are named there with no value, as the fault needs none": [name for name in written if not written[name]],
        "These are left out as secrets, though a replay may need them": [
            name for name, value in ran_with.items() if value and name not in written
        ],
    }
    return [f"{kind}: {', '.join(names)}." for kind, names in kinds.items() if names]
