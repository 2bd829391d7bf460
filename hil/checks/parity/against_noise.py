"""The default comparison, whose limits come from the model's own noise. It covers decoded answers and raw tensors."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from hil.answers.distance import gaps, nothing_found, presence
from hil.answers.kinds import Answer
from hil.checks.parity import wording
from hil.checks.parity.band import AnswerTolerance, Deviation, Tolerance, deviation_of
from hil.checks.parity.distances import ANSWER, Distances, Measure, SliceErrors
from hil.checks.parity.finding import ParityFinding, ratio, worst
from hil.checks.parity.noise import MOST_DOUBTFUL, SampleNoise, of_measure
from hil.checks.parity.outputs import OutputInfo, OutputPair
from hil.checks.parity.runs import PairedRuns

# In calibration, no healthy run exceeded a sample's noise by this fraction of an answer or of an output's peak.
_GROSS_PART = 0.3
_answer = partial(AnswerTolerance, margin=1.4, gross_error=_GROSS_PART)
# The floors are differences that harm no application, in the units of `hil.answers.distance`.
_ANSWER_TOLERANCES = {
    "classes": _answer(floor=0.01, outlier=0.05),
    "objects": _answer(floor=0.02, outlier=0.2),
    "boxes": _answer(floor=0.02, outlier=0.08),
    "masks": _answer(floor=0.02, outlier=0.1),
    # Only keypoints that both sides are sure of count. Healthy runs differed by a third of this `gross_error`.
    "keypoints": _answer(floor=0.02, outlier=0.02, gross_error=0.15),
    "keypoint scores": _answer(floor=0.03, outlier=0.04),
    "pixels": _answer(floor=0.01, outlier=0.01),
    "embedding": _answer(floor=0.01),
}
_ABOUT_BOXES = ("objects", "boxes")
_TENSOR_MARGIN = 2.0
_FAINT_MARGIN = 3.0  # When a model finds nothing, its best guesses vary widely.
# A class counts as clearly present from this amount on, in the units of `presence`.
_CLEARLY_THERE = {"classify": 0.5, "detect": 0.4, "instances": 0.4, "pose": 0.4, "segment": 0.03}
# A class counts as lost only if it is clearly present in every noise run of this many samples, taken together. They are
# the samples that lost the most of it.
_CLEAREST = 3
# One picture counts for little, since a whole region of it can flip to another class.
_ONE_SAMPLE_WEIGHT = {"segment": 0.15}
_LOST_BELOW = 0.2  # A class is lost when less than this part of it is left.
_FLOAT_FLOOR = 1e-5
# A limit of this fraction of a tensor's range, or of twice this fraction of an answer, could pass a ruined result.
_WIDE_LIMIT = 0.25


class AgainstNoise:
    """Takes the samples one by one, and keeps only their distances."""

    def __init__(self, runs: PairedRuns, outputs: Sequence[OutputInfo], left_out: Collection[int]) -> None:
        self._runs, self._outputs, self._left_out = runs, outputs, left_out
        self._distances: list[Distances] = []
        self._if_nothing_found: list[Distances] = []
        self._presence: list[tuple[dict[int, float], dict[int, float]]] = []
        self._tallies: wording.Tallies = Counter(), Counter()
        self._deviations: dict[Measure, Deviation] = {}

    def add(self, pairs: Sequence[OutputPair]) -> None:
        metric = self._runs.metric
        answers = metric.answers(pairs, self._left_out)
        self._distances.append(metric.distances(pairs, answers))
        if answers:
            expected, got, faintest = *answers, metric.faintest(pairs)
            blind = gaps(expected, nothing_found(expected), faintest)
            self._if_nothing_found.append({Measure(ANSWER, name): SliceErrors(*gap) for name, gap in blind.items()})
            self._presence.append((presence(expected, faintest), presence(got, faintest)))
            for tally, answer in zip(self._tallies, answers, strict=True):
                tally.update(wording.tally(answer))

    @property
    def has_answers(self) -> bool:
        return len(self._if_nothing_found) == len(self._runs)

    @property
    def finds_something(self) -> bool:
        """Whether a board that found nothing at all would fail."""
        if not self.has_answers:
            return False
        enough = _CLEARLY_THERE.get(self._runs.metric.task.name, np.inf)
        enough /= _ONE_SAMPLE_WEIGHT.get(self._runs.metric.task.name, 1)
        if any(amount >= enough for each in self._runs.noise.first.values() for amount in each.steady.values()):
            return True
        return any(
            self._deviation(self._if_nothing_found, each, self._runs.noise.first).over_limit > 1
            for each in self._if_nothing_found[0]
        )

    @property
    def shows_something(self) -> bool:
        """Whether an application would show an object or a mask, however unsteady."""
        return any(kind or self._runs.metric.task.name != "segment" for kind in +self._tallies[0])

    @property
    def has_few_objects(self) -> bool:
        """Whether a detector found so few objects that the limits of its answers are wide.

        Its raw tensors are then compared too, because their many anchors give tight limits.
        """
        is_head = self._runs.metric.task.name in ("detect", "instances", "pose")
        return is_head and any(
            self._confirmed_deviation(measure).limit > _WIDE_LIMIT for measure in self._if_nothing_found[0]
        )

    @cached_property
    def answer_findings(self) -> list[ParityFinding]:
        return [*self._lost_classes, *map(self._answer_finding, self._if_nothing_found[0])]

    @cached_property
    def shape_findings(self) -> list[ParityFinding]:
        """The findings about masks and keypoints alone, for a case whose own limits cover the boxes."""
        return [self._answer_finding(each) for each in self._if_nothing_found[0] if each.name not in _ABOUT_BOXES]

    def tensor_finding(self, output: OutputInfo, bounds: tuple[float, float]) -> ParityFinding | None:
        """Compare one output as a tensor. The finding describes the most telling of its measures."""
        measures = dict.fromkeys(each for found in self._distances for each in found if each.output == output.position)
        deviations = {measure: self._confirmed_deviation(measure, max(map(abs, bounds))) for measure in measures}
        if not deviations:
            return None
        measure = max(deviations, key=lambda each: _report_priority(each, deviations[each]))
        one = deviations[measure]
        pair = self._runs.pairs(worst(one.by_sample))[output.position] if one.distance else None
        reach = 1.0 if output.is_label else max(bounds[1], 0) - min(bounds[0], 0)
        is_wide = _needs_a_wide_limit(deviations.values(), _WIDE_LIMIT * reach)
        text = wording.of_tensor(measure, one, pair) if pair else "identical"
        over_noise = max(each.over_noise for each in deviations.values())
        over = max(each.over_limit for each in deviations.values())
        return ParityFinding(str(output), text, over, one.by_sample, (output,), is_wide=is_wide, over_noise=over_noise)

    def answers_of(self, sample: int) -> tuple[Answer, Answer] | None:
        return self._runs.metric.answers(self._runs.pairs(sample), self._left_out)

    def _confirmed_deviation(self, measure: Measure, peak: float = 0.0) -> Deviation:
        """Return a measure's deviation. If it is over the limit, first measure the worst samples' own noise too.

        A sample may look wrong only because it lies near a decision boundary, which its own noise then shows.
        """
        if measure not in self._deviations:
            noise = self._runs.noise
            deviation = self._deviation(self._distances, measure, noise.first, peak)
            if deviation.over_limit > 1 and len(noise.first) < len(self._runs):
                doubtful = np.argsort(deviation.by_sample)[::-1][:MOST_DOUBTFUL].tolist()
                deviation = self._deviation(self._distances, measure, noise.on([*noise.first, *doubtful]), peak)
            self._deviations[measure] = deviation
        return self._deviations[measure]

    def _deviation(
        self, found: list[Distances], measure: Measure, noise: Mapping[int, SampleNoise], peak: float = 0
    ) -> Deviation:
        return deviation_of(
            [each.get(measure) for each in found], of_measure(noise, measure), self._tolerance(measure, peak)
        )

    def _tolerance(self, measure: Measure, peak: float) -> Tolerance:
        if measure.output == ANSWER:
            return _ANSWER_TOLERANCES[measure.name]
        output = self._outputs[measure.output]
        is_of_one_value = output.exact or measure.name == "largest"
        floor = output.rounding(peak) if is_of_one_value else output.step or _FLOAT_FLOOR * peak
        if measure.output in self._runs.metric.task.outputs:
            return Tolerance(_FAINT_MARGIN, floor)
        return Tolerance(_TENSOR_MARGIN, floor, gross_error=_GROSS_PART * peak)

    def _answer_finding(self, measure: Measure) -> ParityFinding:
        deviation = self._confirmed_deviation(measure)
        return ParityFinding(
            "",
            self._describe(measure, deviation),
            deviation.over_limit,
            deviation.by_sample,
            self._answer_outputs,
            is_wide=_needs_a_wide_limit([deviation], 2 * _WIDE_LIMIT),
            over_noise=deviation.over_noise,
            distance=min(deviation.distance, 1.0),
        )

    def _describe(self, measure: Measure, deviation: Deviation) -> str:
        runs, sample, distance = self._runs, worst(deviation.by_sample), wording.of_distance(measure.name, deviation)
        if deviation.over_limit <= 1 or not (answers := self.answers_of(sample)):
            return distance
        there = ", ".join(
            filter(None, (runs.name(sample), wording.of_sample(measure.name, runs.metric.task, *answers)))
        )
        if deviation.set_over_limit <= 1:
            return f"in {there}; {distance}"
        # The finding of a lost class has the counts already.
        is_counted = measure.name in ("objects", "pixels") and len(runs) > 1 and not self._lost_classes
        counts = wording.of_counts(runs.metric.task, self._tallies, len(runs)) if is_counted else ""
        return "; ".join(filter(None, (counts, distance, f"worst is {there}")))

    @property
    def _answer_outputs(self) -> tuple[OutputInfo, ...]:
        return tuple(self._outputs[at] for at in self._runs.metric.task.outputs if at not in self._left_out)

    @cached_property
    def _lost_classes(self) -> list[ParityFinding]:
        """Find the classes that the board has lost. Each is checked alone, since one class hardly moves a mean."""
        task, noise = self._runs.metric.task, self._runs.noise
        enough = _CLEARLY_THERE.get(task.name, np.inf)
        expected, got = (_totals(side) for side in zip(*self._presence, strict=True))
        faded = [kind for kind, amount in expected.items() if amount >= enough and got[kind] < _LOST_BELOW * amount]
        lost = []
        for kind in sorted(faded, key=lambda kind: -expected[kind])[:MOST_DOUBTFUL]:
            losses = [ours.get(kind, 0.0) - theirs.get(kind, 0.0) for ours, theirs in self._presence]
            clearest = np.argsort(losses)[::-1][:_CLEAREST].tolist()
            amounts = sorted(each.steady.get(kind, 0.0) for each in noise.on(clearest).values())
            steady = sum(amounts[:-1]) + amounts[-1] * _ONE_SAMPLE_WEIGHT.get(task.name, 1)
            if steady >= enough and got[kind] < _LOST_BELOW * sum(amounts):
                lost.append((kind, steady, losses))
        if not lost:
            return []
        text = "; ".join(wording.of_class(task, kind, self._tallies, len(self._runs)) for kind, *_ in lost[:_CLEAREST])
        _, steady, losses = lost[0]
        return [ParityFinding("", text, 1 + ratio(steady, enough), losses, self._answer_outputs, is_lost_class=True)]


def _needs_a_wide_limit(deviations: Collection[Deviation], wide: float) -> bool:
    """Whether the result passes only thanks to a wide limit. An error under a tenth of `wide` does not need one."""
    return min(each.limit for each in deviations) >= wide and max(each.distance for each in deviations) > wide / 10


def _report_priority(measure: Measure, deviation: Deviation) -> tuple[bool, bool, float]:
    """Sort key for the measure to report.

    If a single value is over its limit, its position tells the most. Otherwise a mean that is over its limit does.
    """
    is_one_value = measure.name == "largest" and max(deviation.by_sample) > 1
    return is_one_value, measure.name == "mean" and deviation.over_limit > 1, deviation.over_limit


def _totals(each_sample: Sequence[dict[int, float]]) -> dict[int, float]:
    totals: dict[int, float] = defaultdict(float)
    for amounts in each_sample:
        for kind, amount in amounts.items():
            totals[kind] += amount
    return totals
