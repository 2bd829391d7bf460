"""Checks how much energy one inference takes, above what the board draws while it idles."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Annotated, cast

from pydantic import Field

from hil.checks import (
    BoardCheck,
    Case,
    Change,
    Figure,
    HeldBoard,
    Observation,
    Picture,
    Recorded,
    Snapshot,
    Verdict,
)
from hil.checks.limits import Positive, at_most, compare_intervals, interval_figures, judge_limits, with_interval_ends
from hil.checks.statistics import Interval, undisturbed
from hil.checks.timed import TimingConditions, board_state, measurement_in
from hil.diagnosis.cause import Cause
from hil.drawing import svg
from hil.drawing.chart import Chart, ticks
from hil.errors import LabFault, UsageError
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.lab.transports.meter import CommandMeter
from hil.protocol.energy import EnergyMeasurement, EnergyTask, PowerWindow
from hil.protocol.job import Job
from hil.protocol.timing import is_disturbed

_ENERGY = Figure("energy", "mJ", "lower", 0.1)
_SETTLING = 0.25  # This fraction of each window is ignored, since meters lag and clocks take time to rise and fall.
_MIN_READINGS = 3  # Each window needs this many.
_MOST_READINGS = 4000
_DROPOUT = 0.1  # A reading below this fraction of the idle power is a failed read.
_UPTIME_STEP_S = 0.01


class EnergyExpectation(TimingConditions):
    max_mj: Positive = None
    window_s: Annotated[float, Field(ge=0.1, le=600)] = EnergyTask.window_s


class Energy(BoardCheck[EnergyExpectation]):
    name, expectation, timed = "energy", EnergyExpectation, True
    android_cannot = {"*": "cannot idle and run in turns. Run energy on a Linux board"}
    figures = with_interval_ends({"mj": _ENERGY}) | {
        f"{kind}_w": Figure(f"{kind} power", "W") for kind in ("mean", "peak", "idle")
    }

    def prefers(self, board: Board) -> bool:
        return board.config.meter is not None

    def job(self, expectation: EnergyExpectation, case: Case) -> Job:
        base = replace(case.base_job, samples=case.base_job.samples[:1])
        return expectation.timed_job(base, EnergyTask(expectation.window_s))

    def measure(self, expectation: EnergyExpectation, board: HeldBoard[None]) -> Observation[None, None]:
        if (config := board.session.board.config.meter) is None:
            raise UsageError(
                f"board {board.session.board.name} has no power meter. Give it a `meter` in the inventory, or take "
                "`energy` out of this target."
            )
        if config.command is None:
            return board.run(replace(board.job, task=replace(cast(EnergyTask, board.job.task), sensor=config.sensor)))
        meter, (ahead_s, error_s) = CommandMeter(config.command), _board_clock(board.session)
        with meter.running():
            seen = board.run(board.job)
        measurement = measurement_in(seen, EnergyMeasurement)
        readings = [
            (at + ahead_s, watts) for at, watts in meter.readings if at + ahead_s >= measurement.windows[0].start
        ]
        measurement = replace(
            measurement,
            readings=tuple(readings[:: len(readings) // _MOST_READINGS + 1]),
            time_error_s=error_s,
            problem=meter.problem
            if readings
            else f"Its command printed no watts. {_quote_output(meter.last_other_line)}",
        )
        return replace(seen, evidence=replace(seen.evidence, measurement=measurement))

    def judge(self, expectation: EnergyExpectation, seen: Observation) -> Verdict:
        measurement = measurement_in(seen, EnergyMeasurement)
        settled = [_settled_readings(measurement, window) for window in measurement.windows]
        if problem := _meter_problem(measurement, settled):
            summary, remedy = f"the meter cannot be used. {problem[0]}", problem[1]
            return Verdict("lab-fault", summary, (Cause("bad-meter", summary, remedy),))
        watts, busy = [fmean(readings) for readings in settled], measurement.windows[1::2]
        # Idle and busy windows alternate. Each busy window is compared with the two idle ones around it.
        each_mj = [
            (during - (before + after) / 2) * (window.end - window.start) / window.invokes * 1000
            for before, during, after, window in zip(watts[:-1:2], watts[1::2], watts[2::2], busy, strict=True)
        ]
        waiting = median(window.contention or 0.0 for window in busy)
        energy = Interval(undisturbed(min(each_mj), waiting), median(each_mj), max(each_mj))
        powers = {"mean_w": median(watts[1::2]), "peak_w": max(map(max, settled[1::2])), "idle_w": median(watts[::2])}
        found = "mean {mean_w:.3g} W, peak {peak_w:.3g} W, idle {idle_w:.3g} W".format_map(powers)
        details = (
            found,
            f"each window: {', '.join(f'{mj:.4g}' for mj in each_mj)} mJ",
            f"{sum(window.invokes for window in busy)} inferences, {sum(map(len, settled))} readings",
            *board_state(seen),
        )
        if energy.low <= 0:
            summary = "in some windows the meter showed no more power than at idle. Is it on the right rail?"
            return Verdict("inconclusive", summary, details=details)
        summary = f"{energy.value:.4g} mJ for each inference ({min(each_mj):.4g} to {energy.high:.4g})"
        limits = [at_most(_ENERGY, energy, expectation.max_mj)] if expectation.max_mj else []
        remedy = "Check which ops stayed on the CPU, and try fewer threads or a lower performance mode."
        verdict = judge_limits(summary, limits, is_disturbed(waiting), "too-much-energy", remedy)
        meter = cast(EnergyTask, seen.job.task).sensor
        basis = {"meter": f"{meter.kind} {meter.device} {meter.channel}" if meter else "command"}
        return replace(verdict, details=details, figures=interval_figures("mj", energy) | powers, basis=basis)

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        return compare_intervals(self.figures, before.figures, after.figures)

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        if (
            isinstance(measurement := result.evidence.measurement, EnergyMeasurement)
            and measurement.windows
            and measurement.readings
        ):
            yield Picture("power", _plot(f"Power of {result.job.model.name}", result.stamp, measurement))


CHECK = Energy()


def _board_clock(session: Session) -> tuple[float, float]:
    """Measure the offset of the board's uptime from this machine's monotonic clock, and that offset's error."""
    tries = []
    for _ in range(3):
        asked, said = time.monotonic(), session.shell("cat /proc/uptime")
        half_s = (time.monotonic() - asked) / 2
        if said.returncode:
            raise LabFault(f"board {session.board.name} cannot tell its uptime: {said.stderr.strip()}")
        tries.append((float(said.stdout.split()[0]) - asked - half_s, half_s + _UPTIME_STEP_S))
    return min(tries, key=lambda each: each[1])


def _quote_output(line: str) -> str:
    return f"It said: {line:.200}" if line else "It said nothing."


def _settled_readings(measurement: EnergyMeasurement, window: PowerWindow) -> list[float]:
    start = window.start + _SETTLING * (window.end - window.start) + measurement.time_error_s
    return [watts for at, watts in measurement.readings if start <= at <= window.end - measurement.time_error_s]


def _meter_problem(measurement: EnergyMeasurement, settled: Sequence[Sequence[float]]) -> tuple[str, str] | None:
    """Return a problem and its remedy if the meter's readings cannot be trusted."""
    if measurement.problem:
        return measurement.problem, "Correct the board's `meter` in the inventory."
    failed_reads = "Have the meter give nothing for a read that fails, and check its wiring."
    if (least := min((watts for _, watts in measurement.readings), default=0.0)) < 0:
        return f"It gave a negative reading, {least:g} W.", failed_reads
    if (fewest := min(map(len, settled))) < _MIN_READINGS:
        return (
            f"It gave {fewest} of the {_MIN_READINGS} readings that a window needs.",
            "Raise `window_s`, or have the meter read more often.",
        )
    if len({watts for readings in settled for watts in readings}) == 1:
        return (
            f"It is stuck: it read {settled[0][0]:g} W throughout, idle and busy.",
            "Check that it measures this board. A battery's gauge may need a `window_s` of a minute.",
        )
    idle, busy = (fmean(map(fmean, settled[first::2])) for first in (0, 1))
    # A rail that is switched off at idle may really read zero, so it is exempt.
    if idle > _DROPOUT * busy and (least := min(map(min, settled))) < _DROPOUT * idle:
        return f"It read {least:g} W at times, although the board draws {idle:.3g} W even at idle.", failed_reads
    return None


def _plot(title: str, stamp: str, measurement: EnergyMeasurement) -> str:
    zero, end = measurement.windows[0].start, measurement.windows[-1].end
    points = [(at - zero, watts) for at, watts in measurement.readings if zero <= at <= end]
    chart = Chart("seconds", ticks(end - zero), "W", ticks(1.05 * max((watts for _, watts in points), default=1)))
    parts = [chart.line(points[:: math.ceil(len(points) / 1200) or 1], svg.FAINT, 'stroke-width="1"')]
    for window in measurement.windows:
        if readings := _settled_readings(measurement, window):
            level = [(window.start - zero, fmean(readings)), (window.end - zero, fmean(readings))]
            parts.append(chart.line(level, svg.ORANGE if window.invokes else svg.BLUE, 'stroke-width="4"'))
    legend = [("readings", svg.FAINT), ("mean while running", svg.ORANGE), ("mean while idle", svg.BLUE)]
    return chart.document(title, stamp, legend, parts)
