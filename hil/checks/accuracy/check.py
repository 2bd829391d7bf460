"""Defines the accuracy check. Its other modules are slow to load, so they are imported only when a case needs them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from hil.checks import (
    BoardCheck,
    Case,
    Change,
    Figure,
    HeldBoard,
    NotCompared,
    Observation,
    Picture,
    Recorded,
    Snapshot,
)
from hil.checks.accuracy.expectation import TITLES, USUAL_MAX_DROP, AccuracyExpectation
from hil.checks.baseline import Trend
from hil.checks.verdict import Verdict
from hil.protocol.job import Job
from hil.protocol.stream import StreamTask

if TYPE_CHECKING:
    from hil.checks.accuracy.run import MarkedSet, SetRun

_OF_THE_REFERENCE = {
    "reference": "of the reference",
    "drop": "drop",
    "drop_low": "least drop",
    "drop_high": "most drop",
}
# Two healthy runs may differ on this many samples. A baseline keeps no result for each sample, so no paired test is
# possible.
_FEW_SAMPLES = 3


class Accuracy(BoardCheck[AccuracyExpectation, "SetRun", "MarkedSet"]):
    name, expectation = "accuracy", AccuracyExpectation
    android_cannot = {
        "*": "loads the model again for each input, so it cannot stream a set. Run accuracy on a Linux board"
    }
    figures: ClassVar[Mapping[str, Figure]] = {
        **{metric: Figure(title, better="higher") for metric, title in TITLES.items()},
        **{
            f"{metric}_{end}": Figure(f"{TITLES[metric]} {what}")
            for metric in TITLES
            for end, what in _OF_THE_REFERENCE.items()
        },
        "samples": Figure(),
        "boards": Figure(),
        "samples_per_s": Figure("samples a second"),
        "invoke_share": Figure("share of the boards' time inside invoke"),
    }

    def job(self, expectation: AccuracyExpectation, case: Case) -> Job:
        sample = case.base_job.samples[0]
        return replace(case.base_job, samples=(sample,), task=StreamTask.like(sample))

    def prepare(self, expectation: AccuracyExpectation, case: Case) -> "SetRun":
        from hil.checks.accuracy.run import SetRun

        return SetRun(expectation, case)

    def measure(
        self, expectation: AccuracyExpectation, board: HeldBoard["SetRun"]
    ) -> Observation["SetRun", "MarkedSet"]:
        return board.prepared.on(board)

    def judge(self, expectation: AccuracyExpectation, seen: Observation["SetRun", "MarkedSet"]) -> Verdict:
        from hil.checks.accuracy.verdict import judge

        return judge(expectation, seen.measured)

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        if not (shared := [metric for metric in TITLES if metric in before.figures and metric in after.figures]):
            raise NotCompared("the two results have no score in common")
        moved: dict[Trend, list[str]] = {"regressed": [], "inconclusive": [], "improved": []}
        for metric in shared:
            old, new = before.figures[metric], after.figures[metric]
            text = f"{TITLES[metric]} {old:.4f} -> {new:.4f}"
            is_clear = abs(old - new) > _FEW_SAMPLES / after.figures["samples"]
            has_dropped = old - new > USUAL_MAX_DROP + 1e-7
            if has_dropped and is_clear:
                moved["regressed"].append(text)
            elif has_dropped:
                moved["inconclusive"].append(f"{text} on too few samples to tell")
            elif new - old > USUAL_MAX_DROP and is_clear:
                moved["improved"].append(text)
        return next((Change(trend, ", ".join(texts)) for trend, texts in moved.items() if texts), Change("same"))

    def cell(self, figures: Mapping[str, float]) -> str:
        return next(
            (f"{self.figures[name].title} {score:.3f}" for name, score in figures.items() if name in TITLES), ""
        )

    def earlier_cell(self, figures: Mapping[str, float], earlier: Mapping[str, float]) -> str:
        shown = next((name for name in figures if name in TITLES), "")
        has_moved = shown in earlier and round(earlier[shown], 3) != round(figures[shown], 3)
        return f"{earlier[shown]:.3f}" if has_moved else ""

    def pictures(self, result: Recorded) -> Iterable[Picture]:
        from hil.checks.accuracy.pictures import pictures

        return pictures(result.verdict.kept["samples"], result.stamp) if result.verdict.kept else ()
