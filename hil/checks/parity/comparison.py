"""Compares the outputs of all samples with the reference in one pass, and collects the findings."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hil.checks.parity.against_noise import AgainstNoise
from hil.checks.parity.expectation import ParityExpectation
from hil.checks.parity.faults import FaultFinder
from hil.checks.parity.finding import ParityFinding
from hil.checks.parity.method import method_for
from hil.checks.parity.outputs import Incomparable, OutputPair
from hil.checks.parity.readings import cosine, steps_off
from hil.checks.parity.runs import PairedRuns
from hil.checks.parity.user_limits import UserLimits
from hil.diagnosis.cause import Cause
from hil.text import count


def compare(expectation: ParityExpectation, runs: PairedRuns) -> "OutputComparison | Incomparable":
    if not runs.reference or len(runs.got) != len(runs):
        message = f"The board gave outputs for {count(len(runs.got), 'sample')}, and the reference for {len(runs)}."
        remedy = "Golden files must hold one set of outputs for each input."
        return Incomparable("output-mismatch" if runs else "reference-failed", message, remedy)
    try:
        with np.errstate(all="ignore"):  # Garbage from a board may overflow.
            return OutputComparison(expectation, runs)
    except Incomparable as error:
        return error


class OutputComparison:
    def __init__(self, expectation: ParityExpectation, runs: PairedRuns) -> None:
        self.runs, first, task = runs, runs.pairs(0), runs.metric.task
        self.outputs = [pair.output for pair in first]
        self.user_limits = user = UserLimits(expectation, runs, first)
        self.against_noise = AgainstNoise(runs, self.outputs, self._left_out_of_the_answer())
        self.fault_finders = [FaultFinder(pair) for pair in first]
        self.extremes: dict[str, float] = {}
        for sample in range(len(runs)):
            self._add(runs.pairs(sample) if sample else first)
        self.methods = [method_for(output, task, user, self.against_noise) for output in self.outputs]
        self.findings = user.findings() + self._default_findings()
        # Order: lost classes, then findings about decoded answers, then tensors. Within each kind the worst is first.
        failed = (each for each in self.findings if not each.passed)
        self.failed = sorted(failed, key=lambda each: (not each.is_lost_class, bool(each.subject), -each.over_limit))
        finders = [self.fault_finders[at] for at in user.judged]
        self.faults: list[Cause] = [cause for finder in finders if (cause := finder.fault(runs.noise, finders))]

    @property
    def lead(self) -> ParityFinding | None:
        """The finding for the summary: the first that failed, or else the nearest to its limit."""
        return self.failed[0] if self.failed else max(self.findings, key=lambda each: each.over_limit, default=None)

    @cached_property
    def by_noise_alone(self) -> list[ParityFinding]:
        """The findings that the default limits would give for the outputs that are not skipped, ignoring the user's."""
        answers, judged = self.against_noise, self.user_limits.judged
        explained = self.runs.metric.task.outputs if answers.finds_something else ()
        found = answers.answer_findings if set(explained) & set(judged) else []
        explained = () if found and answers.has_few_objects else explained
        return found + [finding for at in judged if at not in explained and (finding := self._as_tensor(at))]

    def _left_out_of_the_answer(self) -> list[int]:
        """Return the outputs to treat as right when the answer is decoded.

        An output that is skipped, or has limits of its own, must not fail through the answer that it shares with
        others.
        """
        user, explained = self.user_limits, self.runs.metric.task.outputs
        judged = [at for at in explained if at in user.judged]
        by_default = [
            at for at in judged if at in user.named_without_numbers or set(user.keys_of(at)) <= {"detections"}
        ]
        # With no output left to the defaults, the answer is still measured, for the baseline.
        return [at for at in explained if at not in (by_default or judged)]

    def _default_findings(self) -> list[ParityFinding]:
        answers, defaults = self.against_noise, {method.default for method in self.methods}
        found: list[ParityFinding | None] = []
        if any(method.as_answer for method in self.methods):
            found += answers.answer_findings
        elif defaults & {"empty", "boxes"}:
            found += [each for each in answers.answer_findings if not each.passed]
            found += [
                self.user_limits.box_by_box(each.output.position) for each in self.methods if each.default == "boxes"
            ][:1]
        elif "shapes" in defaults and answers.has_answers:
            found += answers.shape_findings
        for position, method in enumerate(self.methods):
            # If the output is also compared as an answer, report its tensor only when that fails.
            if method.as_tensor and (tensor := self._as_tensor(position)) and not (method.as_answer and tensor.passed):
                found.append(tensor)
            if method.as_tensor or method.as_answer:
                found.append(self.fault_finders[position].beyond_any_noise(self.runs.noise))
        return list(filter(None, found))

    def _add(self, pairs: Sequence[OutputPair]) -> None:
        self.user_limits.add(pairs)
        self.against_noise.add(pairs)
        for at in self.user_limits.judged:
            self.fault_finders[at].add(pairs[at])
            self._note_extremes(pairs[at])

    def _note_extremes(self, pair: OutputPair) -> None:
        if pair.output.is_box_list or pair.output.is_label:
            return
        found = self.extremes
        found["max_abs"] = max(found.get("max_abs", 0), pair.largest_error)
        if pair.output.step:
            found["max_steps"] = max(found.get("max_steps", 0), steps_off(pair))
        if pair.got.size > 1:
            found["min_cosine"] = min(found.get("min_cosine", math.inf), cosine(pair))

    def _as_tensor(self, position: int) -> ParityFinding | None:
        return self.against_noise.tensor_finding(self.outputs[position], self.fault_finders[position].bounds)
