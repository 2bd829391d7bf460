"""Confirms a gross slowdown of a case that has no `latency` check. A rough time alone never fails a case."""

from collections.abc import Callable
from dataclasses import replace

from hil.checks import Change, Snapshot, Verdict
from hil.checks.latency import CHECK as LATENCY
from hil.checks.latency import LatencyExpectation
from hil.checks.statistics import undisturbed
from hil.lab.session import Session
from hil.protocol.timing import MIN_VALUES
from hil.runner.judge import judge
from hil.runner.leased_for_check import JobFailed, LeasedForCheck
from hil.runner.prepared import PreparedCase
from hil.runner.result import Result
from hil.runner.snapshots import invoke_ms, is_gross
from hil.text import milliseconds

# Times a result's job on the board that gave it. None for a case whose own check does that.
Retime = Callable[[Result], Verdict | None]
# More runs are made until a second has passed, so few are asked of a model that has become very slow.
_TIMING = LatencyExpectation(runs=2 * MIN_VALUES)


def looks_far_slower(before: Snapshot, after: Snapshot) -> bool:
    old, new = before.invoke_ms, after.invoke_ms
    return bool(old and new and before.machine == after.machine and is_gross(old, new))


def time_properly(case: PreparedCase, result: Result, session: Session) -> Verdict:
    """As `latency` would, but on the sample that gave the median, since others may have another size."""
    samples, times = case.base_job.samples, result.evidence.invoke_ms if result.evidence else ()
    middle = times.index(min(time for time in times if time >= (invoke_ms(result) or 0)))
    sample = samples[min(middle + 1, len(samples) - 1)]  # The first invoke is not timed.
    job = replace(LATENCY.job(_TIMING, case), samples=(sample,))
    try:
        return judge(LATENCY, _TIMING, LeasedForCheck(session, case, job, None).run(job))
    except JobFailed as failure:
        return failure.verdict


def slowdown(approved_ms: float, timing: Verdict) -> Change | None:
    """Returns None if the proper timing shows no gross slowdown."""
    if "median_ms" not in timing.figures:
        return Change("inconclusive", f"it looks far slower than ~{milliseconds(approved_ms)}, but {timing.summary}")
    median_ms, low_ms = timing.figures["median_ms"], timing.figures["median_low_ms"]
    text = f"far slower: latency ~{milliseconds(approved_ms)} -> {milliseconds(median_ms)}"
    if is_gross(approved_ms, undisturbed(low_ms, timing.figures.get("contention"))):
        return Change("regressed", text)
    return Change("inconclusive", f"{text}, too noisy to call") if is_gross(approved_ms, median_ms) else None
