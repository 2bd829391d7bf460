"""One check's verdict with everything that led to it: what reports are made from."""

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
    board: BoardInfo | None = None  # None when no board was reached
    source_model: Blob | None = None
    job: Job | None = None
    evidence: Evidence | None = None
    known_failure: str | None = None  # the reason, when an unexpired known failure covers a failed verdict
    known_until: str | None = None  # the last day of that cover, as an ISO date
    lab_faults: tuple[str, ...] = ()  # those met on the way, even if another board then answered
    manifest: Manifest = field(default_factory=Manifest)  # empty when no job ran
    misplaced: str = ""  # how the job that it shared with `delegation` missed that check's limits
    meant_for: tuple[BoardInfo, ...] = ()  # when no board was reached, those that could have taken the job
    untested_signatures: tuple[str, ...] = ()  # The model's signatures that the verdict does not cover.
    failed_signature: str = ""  # The signature that the verdict is about, if it is not the main graph.
    # When the verdict is about another signature, the main graph's own result, which `finish` holds to the baseline.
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

    item: str  # pytest's node id; a Python test may have several entries
    result: Result
    off_accelerator: tuple[Node, ...] | None = None  # None without a placement
    change: Change | None = None  # None when it was not compared with a baseline
    met_expectation: bool = False  # the check passed, whatever the baseline then said
    tensors: Any = field(default=None, repr=False)  # a failure's outputs and reference, still encoded
    not_compared: str = ""  # why `change` is None, for a check that has baselines
    pinned_to: str = ""  # under --hil-each-board, the one board that was asked
    earlier: Earlier | None = None
    flaky: bool = field(default=False, metadata=LOCAL)  # set when runs are merged, on a failure that later passed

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
