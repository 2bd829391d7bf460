"""Defines the parity check: its steps, its figures, and what counts as worse than the baseline."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar

from hil.checks import Case, Change, Figure, HeldBoard, NotCompared, Observation, Picture, Recorded, Snapshot
from hil.checks.board_check import BaseJobCheck
from hil.checks.parity.cached_start import CachedStart, with_cached_start
from hil.checks.parity.expectation import NodeOptions, ParityExpectation
from hil.checks.parity.follow_up import run_a_copy
from hil.checks.parity.measurement import HostWork, ParityMeasurement, prepare
from hil.checks.parity.pictures import pictures
from hil.checks.parity.verdict import judge
from hil.checks.verdict import Figures, Verdict
from hil.text import count

# The floors of 1e-5 and 1e-4 allow for float rounding, since kernels may add in another order.
_IS_WORSE: dict[str, Callable[[float, float], bool]] = {
    "max_steps": lambda old, new: new > old * 1.1,
    "max_abs": lambda old, new: new > max(2 * old, 1e-5),
    "min_cosine": lambda old, new: 1 - new > max(2 * (1 - old), 1e-4),
    "error_over_noise": lambda old, new: new > 1.5 * old,
    "error_over_limit": lambda old, new: new > max(2 * old, 0.1),
}
# These limits hold for any output. The others name the main graph's outputs or depend on its task.
_FOR_ANY_OUTPUT = ("skip", "max_steps", "max_abs", "max_rel", "min_cosine")
_Measured = Observation[HostWork, ParityMeasurement]


class Parity(BaseJobCheck[ParityExpectation, HostWork, ParityMeasurement]):
    name, expectation, compares_outputs = "parity", ParityExpectation, True
    figures: ClassVar[Mapping[str, Figure]] = {
        "max_steps": Figure("largest error in steps", better="lower"),
        "max_abs": Figure("largest error", better="lower"),
        "min_cosine": Figure("cosine", better="higher"),
        "answer_distance": Figure("distance between the answers"),
        "error_over_noise": Figure("error over the model's own noise", better="lower"),
        "error_over_limit": Figure("error over its limit", better="lower"),
        "nodes_compared": Figure("nodes compared"),
        "wrong_nodes": Figure("wrong nodes", better="lower"),
        "first_wrong_node": Figure("first wrong node"),
    }

    def keys_for_another_signature(self, expectation: ParityExpectation, delegates: list[str]) -> Mapping[str, object]:
        # Golden files hold the main graph's outputs.
        reference = expectation.reference if isinstance(expectation.reference, str) else "host"
        limits = {key: getattr(expectation, key) for key in _FOR_ANY_OUTPUT}
        return {self.name: ParityExpectation(reference=reference, nodes=expectation.nodes and NodeOptions(), **limits)}

    def prepare(self, expectation: ParityExpectation, case: Case) -> HostWork:
        return prepare(expectation, case)

    def from_base_job(self, expectation: ParityExpectation, seen: Observation[HostWork, None]) -> _Measured | None:
        if expectation.reference == "board-cpu":
            return None
        measurement = ParityMeasurement(expectation, seen)
        if not measurement.needs_board:
            return seen.with_measured(measurement)
        seen.prepared.waiting.append(measurement)
        return None

    def measure(self, expectation: ParityExpectation, board: HeldBoard[HostWork]) -> _Measured:
        seen = board.run(board.job)
        on_board = board.session.run(board.case.source_job) if expectation.reference == "board-cpu" else None
        waiting = (each for each in board.prepared.waiting if each.evidence is seen.evidence)
        measurement = next(waiting, None) or ParityMeasurement(expectation, seen, on_board)
        measurement.follow_up(partial(run_a_copy, board.session))
        return seen.with_measured(measurement)

    def judge(self, expectation: ParityExpectation, seen: _Measured) -> Verdict:
        measured = seen.measured
        if measured.refusal:
            return measured.refusal
        start = measured.cached_start or CachedStart()
        # If a start from the graph cache gave wrong outputs, judge and draw those instead of the base job's.
        wrong = start.evidence if start.evidence and start.evidence.status == "ok" else None
        verdict = judge(expectation, measured.compare(wrong) if wrong else measured.compared, measured.nodes)
        verdict = with_cached_start(verdict, start, seen.job)
        if expectation.reference == "host" and measured.case.needs_xnnpack:
            note = "the reference is XNNPACK on the host, since only XNNPACK has the model's ops"
            summary = f"{verdict.summary}; {note}" if verdict.outcome == "pass" else verdict.summary
            verdict = replace(verdict, summary=summary, details=(note, *verdict.details))
        if advice := seen.prepared.better_range:
            hint = "; the model hardly responds to these pictures, so check `mean` and `std`"
            verdict = replace(verdict, summary=verdict.summary + hint, details=(advice, *verdict.details))
        return replace(verdict, reference=measured.reference, basis={"inputs": _digest_of_inputs(measured.case)})

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        old, new = before.figures, after.figures
        if "wrong_nodes" in old and new.get("wrong_nodes", 0) > old["wrong_nodes"]:
            return Change("regressed", f"parity worsened: wrong nodes {old['wrong_nodes']:g} -> {new['wrong_nodes']:g}")
        shared = [name for name in _IS_WORSE if name in old and name in new]
        if not shared:
            raise NotCompared("the two results have no figure in common")
        # `error_over_limit` moves when the user edits a limit, so it is used only if there is no other figure.
        shared = [name for name in shared if name != "error_over_limit"] or shared
        moved = {name: f"{self.figures[name].title} {old[name]:.6g} -> {new[name]:.6g}" for name in shared}
        if _exceeds_noise(new) and (worse := [name for name in shared if _IS_WORSE[name](old[name], new[name])]):
            return Change("regressed", f"parity worsened: {moved[worse[0]]}")
        if _exceeds_noise(old) and (better := [name for name in shared if _IS_WORSE[name](new[name], old[name])]):
            return Change("improved", f"parity improved: {moved[better[0]]}")
        return Change("same")

    def cell(self, figures: Figures) -> str:
        return _in_words(_leading_figure(figures), figures)

    def earlier_cell(self, figures: Figures, earlier: Figures) -> str:
        if figures.get("wrong_nodes") and earlier.get("wrong_nodes") == 0:
            return "no wrong node"  # A count of right nodes beside a node's number would read as a fall.
        return _in_words(_leading_figure(figures), earlier)

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        return pictures(result)


def _leading_figure(figures: Figures) -> str:
    """The name of the figure that says most about this result."""
    is_over_limit = figures.get("error_over_limit", 0) > 1
    if figures.get("wrong_nodes"):
        return "wrong_nodes"
    if figures.get("answer_distance", 0) >= 0.0005:
        return "answer_distance"
    if "wrong_nodes" in figures and not is_over_limit:  # The outputs' steps are then only rounding.
        return "wrong_nodes"
    # Each figure covers only some of the outputs, so a zero must not stand for the others.
    errors = [name for name in ("max_steps", "max_abs") if name in figures]
    telling = [name for name in errors if figures[name] or not is_over_limit]
    return max(telling, key=lambda name: figures[name] > 0, default="error_over_limit")


def _in_words(name: str, figures: Figures) -> str:
    if (value := figures.get(name)) is None:
        return ""
    if name == "wrong_nodes" and value:
        return f"node {figures['first_wrong_node']:g}" + f" and {value - 1:g} more" * (value > 1)
    return {
        "wrong_nodes": f"{count(int(figures.get('nodes_compared', 0)), 'node')} right",
        "answer_distance": f"{value:.1%} apart",
        "max_steps": f"{value:g} step{'' if value == 1 else 's'}",
        "max_abs": f"{value:.2g} abs",
        "error_over_limit": "over limit" if value > 1 else "within limit",
    }[name]


def _exceeds_noise(figures: Figures) -> bool:
    """Tell whether the error is above the model's own noise. An older result with no noise figure counts as above."""
    return figures.get("error_over_noise", 2) > 1


def _digest_of_inputs(case: Case) -> str:
    hashes = (tensor.data.sha256 for sample in case.source_job.samples for tensor in sample)
    return hashlib.sha256("".join(hashes).encode()).hexdigest()[:16]


CHECK = Parity()
