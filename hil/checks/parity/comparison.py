"""One pass over all samples, and what it found."""

import math
from collections.abc import Sequence
from functools import cached_property

from hil.checks.parity.against_noise import AgainstNoise
from hil.checks.parity.bias import Bias
from hil.checks.parity.expectation import Expectation
from hil.checks.parity.faults import Watch
from hil.checks.parity.outputs import Pair
from hil.checks.parity.reading import Finding
from hil.checks.parity.runs import Runs
from hil.checks.parity.tensor_limits import cosine, steps_off
from hil.checks.parity.written import Written, answers_to_other_inputs, plainly_wrong
from hil.diagnosis.cause import Cause


class Comparison:
    """Raises Incomparable."""

    def __init__(self, expectation: Expectation, runs: Runs) -> None:
        self.runs, first = runs, runs.pairs(0)
        self.outputs = [pair.output for pair in first]
        self.written = written = Written(expectation, runs, first)
        explained = runs.gauge.task.outputs
        self._answer = [at for at in explained if at in written.left_to_noise]
        # With no output left to the noise, the answers are still measured against it, for the baseline.
        left_out = [at for at in explained if at not in (self._answer or written.judged)]
        self.against_noise = AgainstNoise(runs, self.outputs, left_out)
        self.watches = [Watch(pair) for pair in first]
        self._biases = {at: Bias(self.outputs[at]) for at in written.left_to_noise}
        self._tensor_findings: dict[int, Finding | None] = {}
        self.extremes: dict[str, float] = {}
        for sample in range(len(runs)):
            self._add(runs.pairs(sample) if sample else first)

    @cached_property
    def by_answers(self) -> bool:
        """A model that finds nothing in its inputs is compared as tensors, since any two empty answers agree."""
        return self.against_noise.finds_something

    @property
    def also_as_tensors(self) -> bool:
        """Whether the default limits of the answers apply, and are too wide to stand alone."""
        by_default = bool(self._answer) and self.by_answers and not self.written.counts_boxes
        return by_default and self.against_noise.has_wide_limits

    @cached_property
    def findings(self) -> list[Finding]:
        found = self.written.findings()
        if self._answer and self.by_answers:
            found += self._answer_findings
            found += self._wrong_under_wide_limits(self._answer) if self.also_as_tensors else []
        elif self._answer and self.against_noise.has_answers:
            found += [each for each in self._answer_findings if not each.passed]  # The board may invent objects.
            if self.outputs[self._answer[0]].is_box_list and not self.written.counts_boxes:
                found.append(self.written.box_by_box(self._answer[0]))
        for at in self.written.left_to_noise:
            counted = self.written.counts_boxes and at in self._answer
            if not counted and not (at in self._answer and self.by_answers) and (finding := self._as_tensor(at)):
                found.append(finding)
            if not counted and (finding := self._biases[at].finding(self.runs.noise)):
                found.append(finding)
        return found

    @cached_property
    def failed(self) -> list[Finding]:
        """Those in the user's terms come first, and then the worst."""
        failed = (each for each in self.findings if not each.passed)
        return sorted(failed, key=lambda each: (not each.is_lost_class, bool(each.subject), -each.load))

    @cached_property
    def by_noise_alone(self) -> list[Finding]:
        """What the defaults make of every output that is not skipped, whatever limits were written."""
        explained = self.runs.gauge.task.outputs if self.by_answers else ()
        judged = [at for at in explained if at in self.written.judged]
        found = self.against_noise.answer_findings + self._wrong_under_wide_limits(judged) if judged else []
        return found + [
            finding for at in self.written.judged if at not in explained and (finding := self._as_tensor(at))
        ]

    def faults(self) -> list[Cause]:
        watches = [self.watches[at] for at in self.written.judged]
        all_still = all(watch.never_changed for watch in watches)
        return [cause for watch in watches if (cause := watch.fault(self.runs.noise, all_still))]

    def could_fail(self) -> set[int]:
        """The positions of the outputs whose limits refuse at least one of a few plainly wrong answers."""
        bounds = {at: watch.bounds for at, watch in enumerate(self.watches)}
        by_noise = (each for each in self.findings if not each.fix and not each.vacuous)
        return self.written.refusing(plainly_wrong(self.runs, bounds)) | {
            output.position for each in by_noise for output in each.outputs
        }

    def tells_samples_apart(self) -> bool:
        """Whether an answer to the wrong input would be noticed."""
        if any(self.watches[at].varies for at in self.written.judged):
            return True
        return bool(self.written.refusing(answers_to_other_inputs(self.runs)))

    def _add(self, pairs: Sequence[Pair]) -> None:
        self.written.add(pairs)
        self.against_noise.add(pairs)
        for at in self.written.judged:
            self.watches[at].add(pairs[at])
            self._note_extremes(pairs[at])
        for at, bias in self._biases.items():
            bias.add(pairs[at])

    def _note_extremes(self, pair: Pair) -> None:
        if pair.output.is_box_list or pair.output.is_label:
            return
        found = self.extremes
        found["max_abs"] = max(found.get("max_abs", 0), pair.largest_error)
        if pair.output.step:
            found["max_steps"] = max(found.get("max_steps", 0), steps_off(pair))
        if pair.got.size > 1:
            found["min_cosine"] = min(found.get("min_cosine", math.inf), cosine(pair))

    @property
    def _answer_findings(self) -> list[Finding]:
        return self.against_noise.shape_findings if self.written.counts_boxes else self.against_noise.answer_findings

    def _wrong_under_wide_limits(self, positions: Sequence[int]) -> list[Finding]:
        """Where the answers agree only because their limits are wide, their outputs are also compared as tensors."""
        answers = self.against_noise
        if not (answers.has_wide_limits and all(each.passed for each in answers.answer_findings)):
            return []
        return [finding for at in positions if (finding := self._as_tensor(at)) and not finding.passed]

    def _as_tensor(self, position: int) -> Finding | None:
        if position not in self._tensor_findings:
            bounds = self.watches[position].bounds
            self._tensor_findings[position] = self.against_noise.tensor_finding(self.outputs[position], bounds)
        return self._tensor_findings[position]
