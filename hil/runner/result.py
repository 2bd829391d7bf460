"""Defines Result, a verdict with everything that led to it, and Entry, the form in which a record holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from hil.checks import Change, Snapshot
from hil.checks.baseline import ScoresByClass
from hil.checks.placement import Node
from hil.checks.verdict import Figures, Verdict
from hil.protocol.board import BoardInfo
from hil.protocol.codec import LOCAL
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.runner.manifest import Manifest
from hil.suite import Subject

State = Literal["fail", "lab-fault", "missing", "inconclusive", "known-failure", "pass"]


@dataclass(frozen=True)
class Result:
    subject: Subject
    verdict: Verdict
    started: float = 0.0  # Unix time
    duration_s: float = 0.0
    board: BoardInfo | None = None  # None if no board was reached.
    source_model: Blob | None = None
    job: Job | None = None
    evidence: Evidence | None = None
    known_failure: str | None = None  # The known failure's reason, if an unexpired one covers a failed verdict.
    known_until: str | None = None  # The last day on which that known failure applies, as an ISO date.
    lab_faults: tuple[str, ...] = ()  # These are kept even if another board then answered.
    manifest: Manifest = field(default_factory=Manifest)  # Empty if no job ran.
    misplaced: str = ""  # How the base job missed the limits of `delegation`, if this result rests on that job.
    meant_for: tuple[BoardInfo, ...] = ()  # If no board was reached, the boards that could have run the job.
    untested_signatures: tuple[str, ...] = ()  # The model's signatures that the verdict does not cover.
    failed_signature: str = ""  # The signature that the verdict is about, if it is not the main graph.
    # If the verdict is about another signature, this is the main graph's result, which `finish` compares with the
    # baseline.
    main_graph: "Result | None" = field(default=None, repr=False, compare=False, metadata=LOCAL)


@dataclass(frozen=True)
class Earlier:
    """What a baseline or an earlier run measured. It is shown even where the two could not be compared."""

    label: str
    figures: Figures
    invoke_ms: float | None = None
    off_accelerator: tuple[Node, ...] | None = None
    by_class: ScoresByClass = field(default_factory=dict)
    basis: Mapping[str, str] = field(default_factory=dict)
    passed: bool = True  # Only a pass is approved, but an earlier run may have failed.

    @classmethod
    def of(cls, label: str, seen: Snapshot, passed: bool = True) -> "Earlier":
        return cls(label, seen.figures, seen.invoke_ms, seen.off_accelerator, seen.by_class, seen.basis, passed)


@dataclass(frozen=True)
class Entry:
    """A finished result, as a run record holds it."""

    item: str  # This is pytest's node id. A Python test may have several entries.
    result: Result
    off_accelerator: tuple[Node, ...] | None = None  # None if the board reported no placement.
    change: Change | None = None  # None if the result was not compared with a baseline.
    met_expectation: bool = False  # The check itself passed, before the comparison with the baseline.
    tensors: Any = field(default=None, repr=False)  # A failure's outputs and reference, still encoded.
    not_compared: str = ""  # Why `change` is None, for a check that has baselines.
    pinned_to: str = ""  # Under --hil-each-board, the one board that was asked.
    earlier: Earlier | None = None
    flaky: bool = field(default=False, metadata=LOCAL)  # Merging runs sets this on a failure that later passed.

    @property
    def state(self) -> State:
        outcome = self.result.verdict.outcome
        return "known-failure" if outcome == "fail" and self.result.known_failure is not None else outcome

    @property
    def good(self) -> bool:
        return self.state in ("pass", "known-failure")

    @property
    def worked_before(self) -> bool:
        """It passed in the baseline or the earlier run, and now fails by the case's own limits."""
        if self.change and (self.change.broke or self.change.trend in ("same", "improved")):
            return self.change.broke  # With figures that are no worse, it is the limits that have changed.
        fails_by_itself = self.result.verdict.outcome == "fail" and not self.met_expectation
        return fails_by_itself and bool(self.earlier and self.earlier.passed)

    @property
    def board(self) -> str:
        return self.result.board.name if self.result.board else ""
