"""Checks that answers, memory use and speed stay steady over many runs and reloads, and beside other models."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, NamedTuple, cast

from pydantic import Field

from hil.checks import BoardCheck, Case, Figure, HeldBoard, Observation, Picture, Recorded
from hil.checks.parity.follow_up import run_a_copy
from hil.checks.parity.heap import HeapFinding, try_poisoned_heap
from hil.checks.placement import cpu_delegates
from hil.checks.stability.answers import RepeatabilityLimits, wrong_answers
from hil.checks.stability.output_faults import OutputSequence, fail_on_output_fault, is_random, with_plain_run
from hil.checks.stability.wear import (
    MIN_POINTS,
    descriptor_leak,
    growth,
    is_brief,
    memory_leak,
    slowdown,
    slowdown_cause,
)
from hil.checks.timed import board_state, measurement_in
from hil.checks.verdict import Verdict
from hil.config import HostPath
from hil.diagnosis.cause import Cause
from hil.drawing import svg
from hil.drawing.chart import WIDTH, Point, ticks
from hil.inputs import InputsConfig, make_samples
from hil.inputs.models import open_model
from hil.protocol.job import Job
from hil.protocol.stability import SoakWindow, StabilityMeasurement, StabilityTask
from hil.protocol.timing import Workload
from hil.text import count

_LEFT, _RIGHT, _PANEL, _GAP = 64, WIDTH - 24, 64, 38
_FAINT = f'fill="{svg.FAINT}"'


class StabilityExpectation(RepeatabilityLimits):
    runs: Annotated[int, Field(ge=25, le=100_000_000)] = StabilityTask.runs
    duration_s: Annotated[float, Field(ge=0, le=7 * 86400)] = StabilityTask.duration_s
    reloads: Annotated[int, Field(ge=0, le=10_000)] = StabilityTask.reloads
    cpu_load: bool = StabilityTask.cpu_load
    alongside: Annotated[tuple[HostPath, ...], Field(max_length=32)] = ()
    max_leak_kib_per_run: Annotated[float, Field(gt=0)] = 0.5
    max_leak_kib_per_reload: Annotated[float, Field(gt=0)] = 128.0
    max_slowdown: Annotated[float, Field(gt=1)] = 1.5


class _OtherRuns(NamedTuple):
    """The results of the jobs that run after the soak: a plain inference, and the runs with a poisoned heap."""

    plain: OutputSequence | None = None
    heap: HeapFinding = HeapFinding("not collected")


class Stability(BoardCheck[StabilityExpectation, None, _OtherRuns]):
    name, expectation, compares_outputs = "stability", StabilityExpectation, True
    android_cannot = {"*": "repeats one input and shows only the last output. Run stability on a Linux board"}
    figures = {"runs": Figure(), "slowdown": Figure(), "leak_kib_per_run": Figure()}

    def job(self, expectation: StabilityExpectation, case: Case) -> Job:
        model, others = case.model, map(open_model, expectation.alongside)
        task = StabilityTask(
            runs=expectation.runs,
            duration_s=expectation.duration_s,
            reloads=expectation.reloads,
            cpu_load=expectation.cpu_load,
            others=tuple(Workload(file, make_samples(InputsConfig(), other)) for file, other in others),
            stateful=model.is_stateful,
            random=is_random(model),
        )
        return expectation.timed_job(case.base_job, task)

    def measure(self, expectation: StabilityExpectation, board: HeldBoard[None]) -> Observation[None, _OtherRuns]:
        seen, plain = with_plain_run(board), board.run(board.case.base_job)
        heap = try_poisoned_heap(plain, partial(run_a_copy, board.session), expectation.max_steps, expectation.max_rel)
        return seen.with_measured(_OtherRuns(seen.measured, heap))

    def judge(self, expectation: StabilityExpectation, seen: Observation[None, _OtherRuns]) -> Verdict:
        measurement = measurement_in(seen, StabilityMeasurement)
        plain, heap = seen.measured or _OtherRuns()
        soak = [window.usage for window in measurement.windows]
        slower = slowdown(measurement.windows)
        found = (
            heap.cause,  # This comes first, since reading uninitialised memory also makes the answers drift.
            wrong_answers(measurement, expectation),
            memory_leak(soak, "run", expectation.max_leak_kib_per_run)
            or memory_leak(measurement.reloads, "reload", expectation.max_leak_kib_per_reload),
            descriptor_leak(soak, "run") or descriptor_leak(measurement.reloads, "reload"),
            slowdown_cause(measurement.windows, slower.value) if slower.low > expectation.max_slowdown else None,
            _not_delegated(seen, measurement),
        )
        figures = {
            "runs": float(measurement.runs),
            "slowdown": slower.value,
            "leak_kib_per_run": growth([(usage.count, usage.memory_kib) for usage in soak]),
        }
        details = (
            *_coverage(measurement, cast(StabilityTask, seen.job.task)),
            f"poisoned heap: {heap.note}",
            *board_state(seen),
        )
        if causes := tuple(cause for cause in found if cause):
            return Verdict("fail", " ".join(cause.message for cause in causes), causes, details, figures)
        if slower.value > expectation.max_slowdown and not is_brief(measurement.windows):
            summary = f"too noisy to judge: late runs took {slower.value:.2f} times as long as early ones"
            return fail_on_output_fault(Verdict("inconclusive", summary, (), details, figures), plain)
        summary = f"steady over {count(measurement.runs, 'run')} and {count(len(measurement.reloads), 'reload')}"
        return fail_on_output_fault(Verdict("pass", summary, (), details, figures), plain)

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        if isinstance(measurement := result.evidence.measurement, StabilityMeasurement) and measurement.windows:
            yield Picture("soak", _plot(f"Soak of {result.job.model.name}", result.stamp, measurement.windows))


CHECK = Stability()


def _not_delegated(seen: Observation, measurement: StabilityMeasurement) -> Cause | None:
    """Report `alongside` models that fell back to the CPU, since they then never shared the accelerator."""
    if not measurement.not_delegated or not seen.evidence.placement:
        return None
    first = seen.job.delegates[0].name
    if first in cpu_delegates(seen.job, seen.evidence.placement):
        return None
    remedy = (
        "Name the file that was compiled for this board. If the product runs it on the CPU, move it to "
        "`contention: {with: [{model: FILE, delegates: [xnnpack]}]}`."
    )
    message = f"{first} took no node of {', '.join(measurement.not_delegated)}, from `alongside`."
    return Cause("nothing-delegated", message, remedy)


def _coverage(measurement: StabilityMeasurement, task: StabilityTask) -> Iterator[str]:
    """Describe what ran and what did not, so that the user knows how much a pass shows."""
    yield f"stages: {', '.join(measurement.stages)}"
    if measurement.windows:
        first, last = measurement.windows[0].usage, measurement.windows[-1].usage
        yield f"memory: {first.memory_kib} to {last.memory_kib} KiB"
        yield f"descriptors: {first.descriptors} to {last.descriptors}"
    if is_brief(measurement.windows):
        yield "slow-down: the run was too brief for heat to show; raise `runs` or `duration_s`"
    if task.random:
        yield "drift: not collected, as the model draws random numbers"
    elif task.stateful:
        yield "drift: compared only between fresh interpreters, as the model keeps state"
    if len(measurement.reloads) < MIN_POINTS:
        yield f"leaks across reloads: not collected, as it takes {MIN_POINTS} reloads"
    if measurement.cold_start_ms is None or measurement.warm_start_ms is None:
        yield "graph cache: no delegate has one"
    else:
        cold_ms, warm_ms = measurement.cold_start_ms, measurement.warm_start_ms
        yield f"graph cache: start-up took {cold_ms:.1f} ms cold and {warm_ms:.1f} ms warm"


def _plot(title: str, stamp: str, windows: Sequence[SoakWindow]) -> str:
    """Draw latency, memory, temperature and clock over time, one above the other."""
    timed = all(window.elapsed_s for window in windows)  # Older records hold no times.
    across = [window.elapsed_s if timed else window.usage.count for window in windows]
    # The third item is the least span of the series' axis, which keeps noise from looking like a trend.
    series: list[tuple[str, str, float, list[float | None]]] = [
        ("median latency, ms", svg.BLUE, windows[0].median_ms / 2, [window.median_ms for window in windows]),
        ("memory, MiB", svg.GREEN, 1, [window.usage.memory_kib / 1024 for window in windows]),
        ("temperature, C", svg.RED, 10, [window.temperature_c for window in windows]),
        ("fastest clock, MHz", svg.PURPLE, 200, [window.clock_mhz for window in windows]),
    ]
    marks, parts, top = ticks(across[-1], whole=not timed), [], svg.HEADER + 16
    for name, colour, least_span, values in series:
        points = [(x / marks[-1], value) for x, value in zip(across, values, strict=True) if value is not None]
        heading = f"{name}: {points[0][1]:.4g} to {points[-1][1]:.4g}" if points else f"{name}: not collected"
        parts.append(svg.text(_LEFT, top - 8, heading, f'fill="{colour}" font-weight="600"' if points else _FAINT))
        parts += _panel(points, least_span, top, colour, marks) if points else ()
        top += _PANEL + _GAP + 8 if points else 20
    parts.append(
        svg.text((_LEFT + _RIGHT) / 2, top - 6, "seconds" if timed else "runs", f'text-anchor="middle" {_FAINT}')
    )
    return svg.document(title, stamp, WIDTH, top + 4, parts)


def _panel(points: Sequence[Point], least_span: float, top: int, colour: str, marks: Sequence[float]) -> Iterator[str]:
    low, high = min(value for _, value in points), max(value for _, value in points)
    spare = max(0.0, least_span - (high - low)) / 2
    low, high = max(min(low, 0), low - spare), high + spare

    def at(share: float, value: float) -> Point:
        return _LEFT + share * (_RIGHT - _LEFT), top + _PANEL * (high - value) / (high - low or 1)

    for value in (low, high):
        yield svg.line([at(0, value), at(1, value)], svg.GRID)
        yield svg.text(_LEFT - 8, at(0, value)[1] + 4, f"{value:.4g}", f'text-anchor="end" {_FAINT}')
    for mark in marks:
        yield svg.text(at(mark / marks[-1], low)[0], top + _PANEL + 16, f"{mark:g}", f'text-anchor="middle" {_FAINT}')
    yield svg.line((at(*point) for point in points), colour, 'stroke-width="2" stroke-linejoin="round"')
