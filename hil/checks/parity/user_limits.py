"""Checks a model's outputs against the limits that a user wrote under `parity`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hil.checks.parity.distances import Measure
from hil.checks.parity.expectation import DetectionLimits, OutputLimits, ParityExpectation
from hil.checks.parity.finding import ParityFinding, worst
from hil.checks.parity.noise import largest
from hil.checks.parity.outputs import Incomparable, OutputInfo, OutputPair
from hil.checks.parity.readings import (
    SampleReading,
    read_closeness,
    read_cosine,
    read_detections,
    read_mask,
    read_steps,
    read_top_k,
)
from hil.checks.parity.runs import PairedRuns
from hil.errors import UsageError
from hil.inputs.tensor_specs import by_position

_Rule = Callable[[Sequence[OutputPair]], SampleReading]
_LimitKey = tuple[int, str]  # An output's position, and the key of one of its limits, such as `max_steps`.
# Two scores count as tied within this many times the noise. Each can move by the noise, and the noise runs may have
# missed its largest value.
_TIE_IN_NOISES = 3
_NEEDS = {"detections": "a detector, as `hil inspect` names it", "mask": "an output with a height and a width"}
_KEYS_OF_TASK = {
    "detect": ("detections",),
    "pose": ("detections",),
    "instances": ("detections", "mask"),
    "segment": ("mask",),
}


class UserLimits:
    """Applies the user's limits to each sample in turn.

    `first` holds the outputs of the first sample. Their shapes decide which limit applies to which output.
    """

    def __init__(self, expectation: ParityExpectation, runs: PairedRuns, first: Sequence[OutputPair]) -> None:
        self._runs, self._outputs = runs, [pair.output for pair in first]
        self.limits = _limits_by_output(expectation, runs, len(first))
        self.judged = [output.position for output in self._outputs if not self.limits[output.position].skip]
        self._rules = {(at, key): rule for at in self.judged for key, rule in self._tensor_rules(first[at])}
        # A user who names the task, as in `detections: true`, wants its answers compared beside any other limit.
        named = self._named_task_limits(first)
        self._add_detections_rule(named)
        self._refuse_unsuited({*self._rules, *named}, first)
        self.named_without_numbers = self._outputs_without_a_rule(named)
        self._readings: dict[_LimitKey, list[SampleReading]] = defaultdict(list)

    def keys_of(self, position: int) -> tuple[str, ...]:
        """Return the keys of the limits that apply to an output."""
        return tuple(key for at, key in self._rules if self._outputs[position] in self._covered(at, key))

    def add(self, pairs: Sequence[OutputPair]) -> None:
        for key, rule in self._rules.items():
            self._readings[key].append(rule(pairs))

    def findings(self) -> list[ParityFinding]:
        return [self._finding(position, key, readings) for (position, key), readings in self._readings.items()]

    def box_by_box(self, position: int) -> ParityFinding:
        """Match the boxes one by one, for a `detections` without numbers whose scores are too low to measure noise."""
        limits = self.limits[position].detections or DetectionLimits()
        readings = [read_detections(pairs, self._runs.metric.task, limits) for pairs in self._runs]
        return replace(self._finding(position, "detections", readings), fix={})

    def refusing(self, decoys: Iterable[Sequence[OutputPair]]) -> set[int]:
        """Return the outputs whose limits reject at least one of `decoys`, which are wrong results made on purpose."""
        waiting, strict = dict(self._rules), set[int]()
        for pairs in decoys if waiting else ():
            for key, rule in list(waiting.items()):
                if (reading := rule(pairs)).over_limit > 1 and not reading.vacuous:
                    strict.update(output.position for output in self._covered(*key))
            if not (waiting := {key: rule for key, rule in waiting.items() if key[0] not in strict}):
                break
        return strict

    def _answer_outputs(self) -> list[int]:
        """Return the positions of the judged outputs from which the task's answer, such as its boxes, is decoded."""
        return [at for at in self._runs.metric.task.outputs if at in self.judged]

    def _named_task_limits(self, first: Sequence[OutputPair]) -> set[_LimitKey]:
        """Return each `detections` or `mask` that the user wrote and that suits the model's task."""
        task, outputs = self._runs.metric.task, self._answer_outputs()
        if not outputs or not task.fits([pair.expected for pair in first]):
            return set()
        keys = _KEYS_OF_TASK.get(task.name, ())
        return {(at, key) for at in outputs for key in keys if getattr(self.limits[at], key)}

    def _add_detections_rule(self, named: set[_LimitKey]) -> None:
        """Boxes are decoded from several outputs together, so only the first with `detections` gets the rule."""
        for at in self._answer_outputs():
            if limits := self.limits[at].detections:
                if limits.has_numbers and (at, "detections") in named:
                    self._rules[at, "detections"] = partial(read_detections, task=self._runs.metric.task, limits=limits)
                return

    def _outputs_without_a_rule(self, named: set[_LimitKey]) -> set[int]:
        """Return the outputs for which the user named `mask` or `detections`, but gave no number to hold them to."""
        outputs = {at for at, key in named if key == "mask" and (at, key) not in self._rules}
        if not any(key == "detections" for _, key in self._rules):
            outputs |= {at for at, key in named if key == "detections"}
        return outputs

    def _tensor_rules(self, first: OutputPair) -> Iterator[tuple[str, _Rule]]:
        """Yield the key and the rule of each limit that applies to this output by itself."""
        output, at = first.output, first.output.position
        limits, task = self.limits[at], self._runs.metric.task
        is_map = not output.is_box_list and first.expected.squeeze().ndim >= 2
        is_decoded = task.name in ("segment", "instances") and at in task.outputs
        if (mask := limits.mask) and is_map and (mask.has_numbers or not is_decoded):
            yield "mask", lambda pairs: read_mask(pairs[at], mask)
        if output.is_label:
            return
        if (steps := limits.max_steps) is not None and output.step:
            yield "max_steps", lambda pairs: read_steps(pairs[at], steps)
        if limits.max_abs is not None or limits.max_rel is not None:
            yield "max_abs", lambda pairs: read_closeness(pairs[at], limits.max_abs or 0.0, limits.max_rel or 0.0)
        if output.is_box_list or first.expected.size < 2:
            return
        if (least := limits.min_cosine) is not None:
            yield "min_cosine", lambda pairs: read_cosine(pairs[at], least)
        if (places := limits.top_k) is not None and not output.exact:
            yield "top_k", lambda pairs: read_top_k(pairs[at], places, partial(self._tie_margin, pairs[at]), task.label)

    def _tie_margin(self, pair: OutputPair) -> float:
        noise = self._runs.noise
        if noise.assumed:
            return 0.0
        return _TIE_IN_NOISES * largest(noise.on([pair.sample]), Measure(pair.output.position, "largest"))

    def _refuse_unsuited(self, met: set[_LimitKey], first: Sequence[OutputPair]) -> None:
        """Reject `detections` or `mask` on an output that has no boxes or mask, instead of using the default limits."""
        for key, needs in _NEEDS.items():
            suited = [self.limits[at] for at, met_key in met if met_key == key]
            for at in self.judged:
                if getattr(self.limits[at], key) and self.limits[at] not in suited:
                    message = f"`{key}` does not suit {first[at].output}, whose shape is {list(first[at].got.shape)}."
                    raise Incomparable("bad-input", message, f"It needs {needs}. Choose another limit.")

    def _covered(self, position: int, key: str) -> tuple[OutputInfo, ...]:
        positions = self._runs.metric.task.outputs if key == "detections" else (position,)
        return (self._outputs[position], *(self._outputs[at] for at in positions if at != position))

    def _finding(self, position: int, key: str, readings: list[SampleReading]) -> ParityFinding:
        ratios, passing = [reading.over_limit for reading in readings], [reading.passes_at for reading in readings]
        subject = key if key == "detections" else str(self._outputs[position])
        fix = {key: _passing_value(key, self.limits[position], passing)}
        vacuous = all(reading.vacuous for reading in readings)
        return ParityFinding(
            subject, readings[worst(ratios)].text, max(ratios), ratios, self._covered(position, key), fix, vacuous
        )


def _limits_by_output(expectation: ParityExpectation, runs: PairedRuns, number_of_outputs: int) -> list[OutputLimits]:
    """An output's entry under `parity.outputs` replaces the limits that are written for all outputs."""
    try:
        own = by_position(expectation.outputs, runs.pairing.specs, "parity.outputs")
    except UsageError as error:
        raise Incomparable("bad-input", str(error), "`hil inspect` lists the model's outputs.") from None
    return [own.get(position, expectation) for position in range(number_of_outputs)]


def _passing_value(key: str, limits: OutputLimits, each_sample: list[Any]) -> Any:
    """Return the value of the limit with which every sample would have passed."""
    if key == "detections" and limits.detections:
        return limits.detections.model_copy(update=dict.fromkeys(("min_iou", "max_score_diff", "min_matched")))
    if key == "mask" and limits.mask:
        return limits.mask.model_copy(update={"min_iou": min(each_sample) or 1.0})
    return min(each_sample) if key == "min_cosine" else max(each_sample)
