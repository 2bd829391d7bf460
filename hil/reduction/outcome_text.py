"""The outcome of `hil reduce`, for the terminal and for programs."""

from collections.abc import Mapping
from typing import Any

from hil.diagnosis.fewest import working_nodes
from hil.diagnosis.quantisation import describe_tensor
from hil.reduction.bench import FailingPiece
from hil.reduction.files import WrittenFiles
from hil.reduction.generating import is_opaque
from hil.reduction.outcome import ReductionOutcome
from hil.reduction.vendor_report import summary_of
from hil.text import count, some, table

_FILE_DESCRIPTIONS = {
    "model": "the small model",
    "compiled": "the same, compiled",
    "report": "the report for the vendor",
    "bundle": "a bundle that replays it",
}


def reduction_json(outcome: ReductionOutcome) -> dict[str, Any]:
    found, written = outcome.reduction, outcome.written
    paths = written._asdict() if written else {}
    return {
        **{name: str(path) if (path := paths.get(name)) else None for name in _FILE_DESCRIPTIONS},
        "nodes": _nodes(found.failure) if found.failure else [],
        "weights": written and ("kept" if "weights" in found.needs else "replaced"),
        "env": dict(written.env) if written else {},
        "needs": found.needs,
        "problem": found.problem,
        "result": found.failure and summary_of(found.failure),
        "other_wrong_nodes": found.other_wrong_nodes,
        "note": _real_data_note(outcome) or found.note or None,
        "runs": found.runs,
    }


def reduction_lines(outcome: ReductionOutcome) -> list[str]:
    found = outcome.reduction
    if not found.problem:
        return [*filter(None, [found.note]), "It does not fail, so there is nothing to reduce. Nothing was written."]
    lines = [f"As given: {found.problem}", ""]
    if not (failure := found.failure):
        return [*lines, f"{found.note} Nothing was written."]
    piece = failure.piece
    ops = [f"{piece.numbers[node]} ({piece.graph.operators[node].name})" for node in working_nodes(piece.graph)]
    inputs = some([describe_tensor(tensor) for tensor in piece.model.entry().inputs], 3) or "no input"
    lines += [
        f"Reduced to {_node_list(ops)}, on {inputs}, in {count(found.runs, 'run')}.",
        f"It still fails: {summary_of(failure)}",
        _real_data_note(outcome) or "Its weights, scales and inputs are generated, and it has none of your names.",
    ]
    if outcome.written:
        lines += ["", *_file_lines(outcome.written, failure)]
    if others := [str(node) for node in found.other_wrong_nodes]:
        lines += ["", f"Also wrong, and not in this file: {_node_list(others)}."]
    return lines


def _node_list(nodes: list[str]) -> str:
    return f"{'nodes' if len(nodes) > 1 else 'node'} {some(nodes, 8)}"


def _file_lines(written: WrittenFiles, failure: FailingPiece) -> list[str]:
    rows = []
    for name, description in _FILE_DESCRIPTIONS.items():
        if path := getattr(written, name):
            rows.append((f"  {path}", f"{path.stat().st_size / 1000:.1f} kB", description))
    lines = table(rows)
    if pushed := [each.name for each in failure.job.pushed_libraries]:
        lines.append(f"The bundle also holds the libraries that hil sent to the board: {', '.join(pushed)}.")
    if written.bundle:
        lines += _variable_lines(failure.job.env, written.env)
    return lines


def _nodes(failure: FailingPiece) -> list[int]:
    return [failure.piece.numbers[node] for node in working_nodes(failure.piece.graph)]


def _real_data_note(outcome: ReductionOutcome) -> str:
    """Say which of the user's real data the fault needs, and whether it was written."""
    found, withheld = outcome.reduction, outcome.withheld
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


def _variable_lines(ran_with: Mapping[str, str], written: Mapping[str, str]) -> list[str]:
    kinds = {
        "The report and the bundle hold these variables with their values": [name for name in written if written[name]],
        "These are named there with no value, as the fault needs none": [name for name in written if not written[name]],
        "These are left out as secrets, though a replay may need them": [
            name for name, value in ran_with.items() if value and name not in written
        ],
    }
    return [f"{kind}: {', '.join(names)}." for kind, names in kinds.items() if names]
