"""Parity as a check: where its reference comes from, and what counts as worse than the baseline."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace

from hil.checks import Case, Change, Check, Figure, HeldBoard, NotCompared, Observation, Picture, Recorded, Snapshot
from hil.checks.parity import plots
from hil.checks.parity.expectation import Expectation
from hil.checks.parity.verdict import judge
from hil.checks.verdict import Figures, Verdict
from hil.diagnosis.cause import Cause
from hil.diagnosis.custom_ops import IN_XNNPACK
from hil.diagnosis.diagnose import describe_failure
from hil.inputs.golden import load_golden
from hil.protocol.evidence import Evidence

# Below 1e-5 and 1e-4, a difference between two float results is rounding: kernels may add in another order.
_IS_WORSE: dict[str, Callable[[float, float], bool]] = {
    "max_steps": lambda old, new: new > old * 1.1,
    "max_abs": lambda old, new: new > max(2 * old, 1e-5),
    "min_cosine": lambda old, new: 1 - new > max(2 * (1 - old), 1e-4),
    "error_over_limit": lambda old, new: new > max(2 * old, 0.1),
}


class Parity(Check[Expectation]):
    name, expectation, compares_outputs = "parity", Expectation, True
    figures = {
        "max_steps": Figure("largest error in steps", better="lower"),
        "max_abs": Figure("largest error", better="lower"),
        "min_cosine": Figure("cosine", better="higher"),
        "error_over_limit": Figure("error over its limit", better="lower"),
    }

    def prepare(self, expectation: Expectation, case: Case) -> Evidence | None:
        kind = expectation.reference
        if not isinstance(kind, str):
            return Evidence(outputs=load_golden(kind.files, case.source, case.source_job.signature))
        return None if kind == "board-cpu" else case.run_on_host(case.source_job, xnnpack=kind == "host-xnnpack")

    def measure(self, expectation: Expectation, board: HeldBoard) -> Observation:
        seen, on_board = board.run(board.job), expectation.reference == "board-cpu"
        return replace(seen, measured=board.session.run(board.case.source_job)) if on_board else seen

    def judge(self, expectation: Expectation, seen: Observation) -> Verdict:
        reference: Evidence = seen.measured or seen.prepared
        if reference.status != "ok":
            return _no_reference(f"{os.path.basename(seen.source.name)} on {expectation.reference}", reference)
        return replace(judge(expectation, replace(seen, reference=reference.outputs)), reference=reference.outputs)

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        old, new = before.figures, after.figures
        shared = [name for name in _IS_WORSE if name in old and name in new]
        if not shared:
            raise NotCompared("the two results have no figure in common")
        # The last figure moves when a tolerance is edited, so it serves only where there is no other.
        shared = [name for name in shared if name != "error_over_limit"] or shared
        moved = {name: f"{self.figures[name].title} {old[name]:.6g} -> {new[name]:.6g}" for name in shared}
        if worse := [name for name in shared if _IS_WORSE[name](old[name], new[name])]:
            return Change("regressed", f"parity worsened: {moved[worse[0]]}")
        if better := [name for name in shared if _IS_WORSE[name](new[name], old[name])]:
            return Change("improved", f"parity improved: {moved[better[0]]}")
        return Change("same")

    def cell(self, figures: Figures) -> str:
        if "max_steps" in figures:
            return f"{figures['max_steps']:g} step{'' if figures['max_steps'] == 1 else 's'}"
        if "max_abs" in figures:
            return f"{figures['max_abs']:.2g} abs"
        load = figures.get("error_over_limit")
        return "" if load is None else "within limit" if load <= 1 else "over limit"

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        reference, outputs = result.verdict.reference, result.evidence.outputs
        if worst := plots.worst_difference(reference, outputs):
            sample, difference = worst
            yield Picture("parity error", plots.error_plot(result.stamp, sample, difference))
            tensor = result.job.samples[sample][0]
            if boxes := plots.boxes(result.stamp, sample, tensor, reference[sample], outputs[sample]):
                yield Picture("detections", boxes)


CHECK = Parity()


def _no_reference(what: str, evidence: Evidence) -> Verdict:
    summary = f"the reference ({what}) {describe_failure(evidence)}"
    remedy = (
        "Make the case's `model` the file from before compilation, with the compiled one under its target. Or choose "
        "another reference: host-xnnpack, board-cpu or {files: GLOB}. A custom op needs its `host_library`."
    )
    if evidence.unresolved_ops and set(evidence.unresolved_ops) <= set(IN_XNNPACK):
        remedy = "Only XNNPACK has kernels for these ops. Write `parity: {reference: host-xnnpack}`."
    cause = Cause("reference-failed", summary, remedy, tuple(evidence.error.splitlines()[:5]))
    return Verdict("fail", summary, (cause,))
