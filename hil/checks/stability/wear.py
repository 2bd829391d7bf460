"""Diagnoses what gets worse over a long run: memory use, open descriptors and latency."""

from collections.abc import Sequence
from statistics import median

from hil.checks.statistics import CROWDING, Interval, undisturbed
from hil.diagnosis.cause import Cause
from hil.protocol.stability import ResourceUsage, SoakWindow

MIN_POINTS = 5
_ALLOCATOR_SLACK_KIB = 128
_BRIEF_MS = 1000
_WARMER_C = 3.0
_CLOCKED_DOWN = 0.95


def growth(points: Sequence[tuple[int, int]]) -> float:
    """Return how fast the values grow for each count, after a warm-up of a quarter of the points.

    The slower half of the rest decides, because a pool that grows once is not a leak.
    """
    if len(points) < MIN_POINTS:
        return 0.0
    settled = points[len(points) // 4 :]
    start, middle, end = settled[0], settled[len(settled) // 2], settled[-1]
    return max(
        0.0, min((after[1] - before[1]) / (after[0] - before[0]) for before, after in ((start, middle), (middle, end)))
    )


def memory_leak(usages: Sequence[ResourceUsage], unit: str, limit_kib: float) -> Cause | None:
    rate = growth([(usage.count, usage.memory_kib) for usage in usages])
    if rate <= limit_kib or rate * usages[-1].count <= _ALLOCATOR_SLACK_KIB:
        return None
    return Cause(
        "memory-leak",
        f"Memory grows by {rate:.1f} KiB with each {unit}.",
        f"Take delegates out of the chain to find which one leaks, and report it. `max_leak_kib_per_{unit}` sets "
        "what is tolerated.",
        tuple(f"after {unit} {usage.count}: {usage.memory_kib} KiB" for usage in (usages[0], usages[-1])),
    )


def descriptor_leak(usages: Sequence[ResourceUsage], unit: str) -> Cause | None:
    rate = growth([(usage.count, usage.descriptors) for usage in usages])
    if not rate:
        return None
    return Cause(
        "descriptor-leak",
        f"Open descriptors grow by {rate:.2g} with each {unit}.",
        "The process will fail with 'Too many open files'. Take delegates out of the chain to find which one leaks, "
        "and report it.",
        tuple(f"after {unit} {usage.count}: {usage.descriptors} open" for usage in (usages[0], usages[-1])),
    )


def is_brief(windows: Sequence[SoakWindow]) -> bool:
    """Whether the run took under a second, in which a clock change or a neighbour on the core mimics a slowdown."""
    return not windows or windows[-1].usage.count * median(window.median_ms for window in windows) < _BRIEF_MS


def slowdown(windows: Sequence[SoakWindow]) -> Interval:
    """Return the latency of late runs divided by that of early ones.

    The interval's low end uses the fastest late window, less the time that contention could explain.
    """
    if len(windows) < MIN_POINTS:
        return Interval(1.0, 1.0, 1.0)
    early, late = windows[: len(windows) // 4], windows[-(len(windows) // 4) :]
    before = max(median(window.median_ms for window in early), 1e-6)
    times = [window.median_ms for window in late]
    # A window can be too short for the kernel to account its contention, so use at least the mean of them all.
    average = sum(window.contention or 0.0 for window in late) / len(late)
    best = min(undisturbed(window.median_ms, max(window.contention or 0.0, average)) for window in late)
    best /= CROWDING if is_brief(windows) else 1.0
    return Interval(best / before, median(times) / before, max(times) / before)


def slowdown_cause(windows: Sequence[SoakWindow], factor: float) -> Cause:
    first, last = windows[0], windows[-1]
    message = f"Late runs took {factor:.2f} times as long as early ones"
    evidence = tuple(map(_describe, (first, last)))
    if first.temperature_c is None or last.temperature_c is None:
        message += "; the temperature was not collected."
    elif last.temperature_c - first.temperature_c >= _WARMER_C or _clocked_down(first, last):
        message += f", going from {first.temperature_c:.0f} to {last.temperature_c:.0f} C."
    else:
        remedy = "Heat is not the cause. Look for a queue or cache in the delegate that grows with each run."
        return Cause("too-slow", f"{message}, with steady temperature and clocks.", remedy, evidence)
    remedy = "Cool the board better, or budget for the late figure. `max_slowdown` sets what is tolerated."
    return Cause("thermal-slowdown", message, remedy, evidence)


def _clocked_down(first: SoakWindow, last: SoakWindow) -> bool:
    return bool(first.clock_mhz and last.clock_mhz and last.clock_mhz < first.clock_mhz * _CLOCKED_DOWN)


def _describe(window: SoakWindow) -> str:
    heat = "" if window.temperature_c is None else f", {window.temperature_c:.1f} C"
    clock = "" if window.clock_mhz is None else f", {window.clock_mhz} MHz"
    return f"up to run {window.usage.count}: {window.median_ms:.4g} ms{heat}{clock}"
