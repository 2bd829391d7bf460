"""Checks how much models slow each other down when they run together, and that their answers stay right."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, NamedTuple, cast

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
from hil.checks.limits import (
    LimitResult,
    at_most,
    compare_intervals,
    interval_figures,
    judge_limits,
    with_interval_ends,
)
from hil.checks.stability.answers import RepeatabilityLimits, describe
from hil.checks.stability.output_faults import OutputSequence, fail_on_output_fault, is_random, with_plain_run
from hil.checks.statistics import Interval, mean_interval, quantile, undisturbed
from hil.checks.timed import board_state, measurement_in, shaped_like_first
from hil.checks.verdict import Figures
from hil.config import HostPath, Strict
from hil.diagnosis.cause import Cause
from hil.drawing import svg
from hil.drawing.bars import BarRow, bars
from hil.inputs import InputsConfig, make_samples
from hil.inputs.models import open_model
from hil.lab.inventory.delegate_use import DelegateUse
from hil.model import Model
from hil.protocol.contention import ContentionMeasurement, ContentionTask, ModelRuns, Pace
from hil.protocol.job import Companion, Job
from hil.protocol.timing import MIN_VALUES, is_disturbed
from hil.text import milliseconds

_Rate = Annotated[float, Field(ge=0.1, le=10_000)] | None
_TOLERANCE = 0.15
_AVERAGE = "kind of average"  # A key of a verdict's basis. A stored result without it holds medians, not means.
_SLOWDOWN = Figure("slowdown", "x", "lower", _TOLERANCE)
_REMEDY = (
    "The models wait for the same accelerator, cores or memory. Lower a `rate_hz`, give one of them other "
    "`delegates` or fewer `threads`, or budget for the time together."
)


class CompanionModel(Strict):
    """A model under `with`, which runs at the same time as the case's own."""

    short_form = "model"

    model: HostPath
    delegates: tuple[DelegateUse, ...] | None = None  # By default, those of the case.
    threads: Annotated[int, Field(ge=1, le=256)] | None = None
    rate_hz: _Rate = None


class ContentionExpectation(RepeatabilityLimits):
    others: Annotated[tuple[CompanionModel, ...], Field(alias="with", min_length=1, max_length=8)]
    rate_hz: _Rate = None
    max_slowdown: Annotated[float, Field(gt=1)] | None = None
    runs: Annotated[int, Field(ge=MIN_VALUES, le=1_000_000)] = ContentionTask.runs
    duration_s: Annotated[float, Field(ge=0, le=3600)] = ContentionTask.duration_s


class _ModelTimings(NamedTuple):
    runs: ModelRuns
    together: Interval
    slowdown: Interval


def _model_figures(prefix: str = "", whose: str = "") -> dict[str, Figure]:
    """Declare the figures of one model. `prefix` starts their names, and `whose` goes into their titles."""
    figures = {
        "together_ms": Figure(f"mean latency{whose} together", "ms", "lower", _TOLERANCE),
        "together_p99_ms": Figure(f"p99{whose} together", "ms"),
        "alone_ms": Figure(f"mean latency{whose} alone", "ms"),
        "alone_p99_ms": Figure(f"p99{whose} alone", "ms"),
        "overlap": Figure(f"share of invokes{whose} that overlapped"),
    }
    return with_interval_ends({prefix + name: figure for name, figure in figures.items()})


class Contention(BoardCheck[ContentionExpectation, None, OutputSequence]):
    name, expectation, timed, compares_outputs = "contention", ContentionExpectation, True, True
    android_cannot = {"*": "cannot be told when to run. Run contention on a Linux board"}
    figures = with_interval_ends({"slowdown": _SLOWDOWN}) | _model_figures()

    def job(self, expectation: ContentionExpectation, case: Case) -> Job:
        companions, paces = [], [_pace(expectation.rate_hz, case.model)]
        for other in expectation.others:
            file, model = open_model(other.model)
            samples = shaped_like_first(make_samples(InputsConfig(), model))
            chain = case.chain_for(model, other.delegates)
            companions.append(Companion(file, samples, chain, other.threads or case.base_job.threads))
            paces.append(_pace(other.rate_hz, model))
        base = replace(case.base_job, samples=shaped_like_first(case.base_job.samples), companions=tuple(companions))
        return expectation.timed_job(base, ContentionTask(tuple(paces), expectation.runs, expectation.duration_s))

    def measure(self, expectation: ContentionExpectation, board: HeldBoard[None]) -> Observation[None, OutputSequence]:
        return with_plain_run(board)

    def judge(self, expectation: ContentionExpectation, seen: Observation[None, OutputSequence]) -> Verdict:
        models, paces = measurement_in(seen, ContentionMeasurement).models, cast(ContentionTask, seen.job.task).paces
        # Running together, the models wait for each other. So only their runs alone can reveal unrelated load.
        waiting = max((runs.waiting or 0.0 for runs in models), default=0.0)
        timings = [_model_timings(runs, waiting) for runs in models]
        worst = max(timings, key=lambda each: each.slowdown.value)
        figures = interval_figures("slowdown", worst.slowdown) | _figures(timings[0])
        declared: dict[str, Figure] = {}
        for number, each in enumerate(timings[1:], 1):
            figures |= {f"with{number}_{name}": value for name, value in _figures(each).items()}
            declared |= _model_figures(f"with{number}_", f" of {each.runs.name}")
        if causes := (*_not_delegated(seen.job, models), *_wrong_answers(expectation, models)):
            verdict = Verdict("fail", causes[0].message, causes)
        elif apart := [runs.name for runs in models if not runs.overlap]:
            verdict = Verdict("inconclusive", f"no invoke of {apart[0]} overlapped another model's. Raise a rate.")
        else:
            summary = f"up to {worst.slowdown.value:.2f}x slower together ({worst.runs.name})"
            limits = list(_limits(expectation, timings, paces))
            verdict = judge_limits(summary, limits, is_disturbed(waiting), "too-slow", _REMEDY)
        verdict = fail_on_output_fault(verdict, seen.measured)
        companions = [(each.model.sha256[:16], [spec.name for spec in each.delegates]) for each in seen.job.companions]
        rates = [pace.rate_hz for pace in paces]
        basis = {"other models or their rates": repr((companions, rates)), _AVERAGE: "mean"}
        details = (*map(_describe, timings, paces), *board_state(seen))
        return replace(verdict, details=details, figures=figures, declared=declared, basis=basis)

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        found = compare_intervals({**self.figures, **after.declared}, before.figures, after.figures)
        if found.trend == "regressed" and _AVERAGE in after.basis and _AVERAGE not in before.basis:
            # Stalls put a mean above the median, so a higher mean does not prove a regression.
            return Change("inconclusive", f"{found.text}, but the baseline holds medians, and these are means")
        return found

    def cell(self, figures: Figures) -> str:
        return f"{figures['slowdown']:.2f}x" if "slowdown" in figures else ""

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        if isinstance(taken := result.evidence.measurement, ContentionMeasurement):
            yield Picture("alone and together", _latencies(taken.models, result.stamp))
            yield Picture("overlap", _timeline(taken.models, result.stamp))


CHECK = Contention()


def _pace(rate_hz: float | None, model: Model) -> Pace:
    return Pace(rate_hz, not (model.is_stateful or is_random(model)))


def _model_timings(runs: ModelRuns, waiting: float) -> _ModelTimings:
    """Use means, since models that share a core stall in only a few invokes, which a median would hide."""
    alone, together = (mean_interval(series) for series in (runs.alone_ms, runs.together_ms))
    alone, together = (replace(each, low=undisturbed(each.low, waiting)) for each in (alone, together))
    pairs = ((together.low, alone.high), (together.value, alone.value), (together.high, alone.low))
    return _ModelTimings(runs, together, Interval(*(over / max(under, 1e-6) for over, under in pairs)))


def _figures(timed: _ModelTimings) -> dict[str, float]:
    return interval_figures("together_ms", timed.together) | {
        "together_p99_ms": quantile(timed.runs.together_ms, 0.99),
        "alone_ms": fmean(timed.runs.alone_ms),
        "alone_p99_ms": quantile(timed.runs.alone_ms, 0.99),
        "overlap": timed.runs.overlap,
    }


def _limits(
    expectation: ContentionExpectation, timings: Sequence[_ModelTimings], paces: Sequence[Pace]
) -> Iterator[LimitResult]:
    for (runs, together, slowdown), pace in zip(timings, paces, strict=True):
        if expectation.max_slowdown:
            yield at_most(replace(_SLOWDOWN, title=f"slowdown of {runs.name}"), slowdown, expectation.max_slowdown)
        if pace.rate_hz:
            period = Figure(f"to keep {pace.rate_hz:g} Hz: latency of {runs.name} together", "ms")
            yield at_most(period, together, 1000 / pace.rate_hz)


def _not_delegated(job: Job, models: Sequence[ModelRuns]) -> Iterator[Cause]:
    """Report each companion that fell back to the CPU, since it then did not compete for the accelerator."""
    for companion, runs in zip(job.companions, models[1:], strict=True):
        taken = runs.placement.nodes_taken()
        if companion.delegates and not (first := companion.delegates[0]).optional and not taken.get(first.name):
            remedy = (
                "Name the file that was compiled for this board. If the product runs it on the CPU, say so: "
                "`with: [{model: FILE, delegates: [xnnpack]}]`."
            )
            yield Cause("nothing-delegated", f"{first.name} took no node of {runs.name}, from `with`.", remedy)


def _wrong_answers(expectation: ContentionExpectation, models: Sequence[ModelRuns]) -> Iterator[Cause]:
    wrong = [one for runs in models for one in runs.differences if expectation.forbids(one)]
    evidence = tuple(map(describe, wrong))
    # If the answers already differed before the models ran together, the other models are not the cause.
    if wrong and wrong[0].stage == "together":
        remedy = "The driver does not keep processes apart. Run the models in turn, and send the vendor a `hil bundle`."
        yield Cause("models-interfere", f"While the models ran together, {evidence[0]}.", remedy, evidence)
    elif wrong:
        remedy = "The `stability` check looks into that. `max_steps` and `max_rel` allow for it."
        yield Cause("output-drift", f"Even alone, {evidence[0]}.", remedy, evidence)


def _describe(timed: _ModelTimings, pace: Pace) -> str:
    runs, rate = timed.runs, f"of {pace.rate_hz:g} Hz" if pace.rate_hz else "Hz, flat out"
    alone, together = (
        f"{milliseconds(fmean(series))} (p99 {milliseconds(quantile(series, 0.99))})"
        for series in (runs.alone_ms, runs.together_ms)
    )
    return (
        f"{runs.name}: alone {alone}, together {together}, {timed.slowdown.value:.2f}x; {runs.rate_hz:.3g} {rate}; "
        f"{runs.overlap:.0%} of invokes overlapped"
        + ("" if pace.repeatable else "; answers not compared, as the model keeps state or draws random numbers")
    )


def _latencies(models: Sequence[ModelRuns], stamp: str) -> str:
    rows = []
    for runs in models:
        for when, series, colour in (("alone", runs.alone_ms, svg.BLUE), ("together", runs.together_ms, svg.ORANGE)):
            middle, tail = fmean(series), quantile(series, 0.99)
            label = f"{svg.shortened(Path(runs.name).stem, 18)} {when}"
            rows.append(
                BarRow(
                    label, [(0, middle, colour), (middle, max(middle, tail), svg.GRID)], f"{middle:.4g} / {tail:.4g}"
                )
            )
    legend = [("mean alone", svg.BLUE), ("mean together", svg.ORANGE), ("up to p99", svg.GRID)]
    return bars("Latency alone and together", stamp, legend, rows, "ms")


def _timeline(models: Sequence[ModelRuns], stamp: str) -> str:
    rows = [
        BarRow(Path(runs.name).stem, [(*span, svg.ORANGE) for span in runs.spans_ms], f"{runs.overlap:.0%} overlap")
        for runs in models
    ]
    # Show the first few invokes of the slowest model, but stop where the recorded spans of any model end.
    end = min(max(runs.spans_ms[:4][-1][1] for runs in models), min(runs.spans_ms[-1][1] for runs in models))
    return bars("The start of a round together", stamp, [("an invoke", svg.ORANGE)], rows, "ms", end)
