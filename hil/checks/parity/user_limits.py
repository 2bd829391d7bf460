"""Holds the outputs to the limits that a user wrote."""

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
# Each of two scores can move by the noise, and the noise runs may not have seen its whole reach.
_TIE_IN_NOISES = 3
_NEEDS = {"detections": "a detector, as `hil inspect` names it", "mask": "an output with a height and a width"}


class UserLimits:
    """`first` is the first sample, whose shapes settle which limit applies to which output."""

    def __init__(self, expectation: ParityExpectation, runs: PairedRuns, first: Sequence[OutputPair]) -> None:
        self._runs, self._outputs = runs, [pair.output for pair in first]
        try:
            own = by_position(expectation.outputs, runs.pairing.specs, "parity.outputs")
        except UsageError as error:
            raise Incomparable("bad-input", str(error), "`hil inspect` lists the model's outputs.") from None
        self.limits = [own.get(position, expectation) for position in range(len(first))]
        self.judged = [pair.output.position for pair in first if not self.limits[pair.output.position].skip]
        self._rules = {(at, key): rule for at in self.judged for key, rule in self._own_rules(first[at])}
        answer = [at for at in runs.metric.task.outputs if at in self.judged]
        # A user who names the task, as in `detections: true`, wants its answers compared beside any other limit.
        named = {(at, key) for at in answer for key in self._task_keys(first) if getattr(self.limits[at], key)}
        boxes = next(((at, limits) for at in answer if (limits := self.limits[at].detections)), None)
        if boxes and boxes[1].has_numbers and (boxes[0], "detections") in named:
            self._rules[boxes[0], "detections"] = partial(read_detections, task=runs.metric.task, limits=boxes[1])
        self._refuse_unsuited({*self._rules, *named}, first)
        self.named_without_numbers = {at for at, key in named if (at, key) not in self._rules and key == "mask"}
        if not any(key == "detections" for _, key in self._rules):
            self.named_without_numbers |= {at for at, key in named if key == "detections"}
        self._readings: dict[tuple[int, str], list[SampleReading]] = defaultdict(list)

    def keys_of(self, position: int) -> tuple[str, ...]:
        """The limits that apply to an output."""
        return tuple(key for at, key in self._rules if self._outputs[position] in self._covered(at, key))

    def add(self, pairs: Sequence[OutputPair]) -> None:
        for key, rule in self._rules.items():
            self._readings[key].append(rule(pairs))

    def findings(self) -> list[ParityFinding]:
        return [self._finding(position, key, readings) for (position, key), readings in self._readings.items()]

    def box_by_box(self, position: int) -> ParityFinding:
        """For `detections` without numbers, where the boxes are too faint for the noise to set a limit."""
        limits = self.limits[position].detections or DetectionLimits()
        readings = [read_detections(pairs, self._runs.metric.task, limits) for pairs in self._runs]
        return replace(self._finding(position, "detections", readings), fix={})

    def refusing(self, decoys: Iterable[Sequence[OutputPair]]) -> set[int]:
        """The outputs whose limits refuse at least one of these made-up runs of a sample."""
        waiting, strict = dict(self._rules), set[int]()
        for pairs in decoys if waiting else ():
            for key, rule in list(waiting.items()):
                if (reading := rule(pairs)).over_limit > 1 and not reading.vacuous:
                    strict.update(output.position for output in self._covered(*key))
            if not (waiting := {key: rule for key, rule in waiting.items() if key[0] not in strict}):
                break
        return strict

    def _task_keys(self, first: Sequence[OutputPair]) -> tuple[str, ...]:
        task = self._runs.metric.task
        keys = {"detect": ("detections",), "pose": ("detections",), "instances": tuple(_NEEDS), "segment": ("mask",)}
        return keys.get(task.name, ()) if task.fits([pair.expected for pair in first]) else ()

    def _own_rules(self, first: OutputPair) -> Iterator[tuple[str, _Rule]]:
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
            yield "top_k", lambda pairs: read_top_k(pairs[at], places, partial(self._tie, pairs[at]), task.label)

    def _tie(self, pair: OutputPair) -> float:
        noise = self._runs.noise
        if noise.assumed:
            return 0.0
        return _TIE_IN_NOISES * largest(noise.on([pair.sample]), Measure(pair.output.position, "largest"))

    def _refuse_unsuited(self, met: set[tuple[int, str]], first: Sequence[OutputPair]) -> None:
        """Asking for boxes or masks where there are none is a mistake, which the defaults must not hide."""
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


def _passing_value(key: str, limits: OutputLimits, each_sample: list[Any]) -> Any:
    if key == "detections" and limits.detections:
        return limits.detections.model_copy(update=dict.fromkeys(("min_iou", "max_score_diff", "min_matched")))
    if key == "mask" and limits.mask:
        return limits.mask.model_copy(update={"min_iou": min(each_sample) or 1.0})
    return min(each_sample) if key == "min_cosine" else max(each_sample)
