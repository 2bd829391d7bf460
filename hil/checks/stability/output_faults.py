"""Finds gross faults in outputs: NaN, zeros, frozen or lagging values, and wrong shapes.

These always fail in parity. This module lets the other checks that read outputs find them too.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from hil.checks import Case, HeldBoard, Observation, Verdict
from hil.checks.parity import CHECK as PARITY
from hil.checks.parity.distances import Measure, Metric
from hil.checks.parity.faults import FaultFinder
from hil.checks.parity.noise import Noise, assumed_noise, largest
from hil.checks.parity.on_host import HostFailed, HostOutputs, noise_of, noise_samples
from hil.checks.parity.outputs import Incomparable, OutputPair, Pairing
from hil.diagnosis.cause import Cause
from hil.inputs.arrays import to_array
from hil.inputs.tensor_specs import by_position
from hil.model import Model
from hil.model.ops import RANDOM_OPS
from hil.protocol.files import Outputs, OutputTensor, Sample

FEWEST_DISTINCT = 4  # An output with fewer different values is saturated or small, and can repeat by chance.
_FEWEST_FOR_A_LAG = 4
_NOISE_MARGIN = 3
_GROSS = 0.25  # a fraction of the reference's largest value, or of its number of labels
_FEWEST_WRONG_LABELS = 3
_CLEAR_SCORE = 0.5


def is_random(model: Model) -> bool:
    return any(op.name in RANDOM_OPS for op in model.operators())


@dataclass(frozen=True)
class OutputSequence:
    """The outputs of one interpreter, in order. Without the source model's `samples`, only NaN can be detected."""

    case: Case
    outputs: Sequence[Outputs]
    samples: Sequence[Sample] = ()
    names: Sequence[str] = ()  # the samples' names, for messages

    @np.errstate(all="ignore")  # Garbage from a board may overflow.
    def fault(self) -> Cause | None:
        try:
            cause = self._against_the_host() if self.samples and not is_random(self.case.source) else self._nan()
        except HostFailed:
            cause = self._nan()
        return cause and self._with_sample_names(cause)

    def _nan(self) -> Cause | None:
        model = self.case.model
        pairing = Pairing(model, model, self.case.settings.signature)
        try:
            for number, outputs in enumerate(self.outputs):
                pairing.pairs(number, tuple(map(_without_nan, outputs)), outputs)
        except Incomparable as error:
            return replace(error.cause, message=error.cause.message.replace(", unlike the reference's", ""))
        return None

    def _against_the_host(self) -> Cause | None:
        case, signature = cast(Case, _WithSamples(self.case, self.samples)), self.case.settings.signature
        xnnpack = case.expectation_of(PARITY).reference == "host-xnnpack"
        reference, metric = HostOutputs(case, xnnpack), Metric(case.task)
        pairing = Pairing(case.source, case.model, signature)
        own_limits = by_position(case.expectation_of(PARITY).outputs, pairing.specs, "parity.outputs")
        skipped = {position for position, limits in own_limits.items() if limits.skip}
        finders: list[_CautiousFaultFinder] = []
        try:
            for number, outputs in enumerate(self.outputs):
                pairs = pairing.pairs(number, reference[number], outputs)
                pairs = [pair for pair in pairs if pair.output.position not in skipped]
                finders = finders or [_CautiousFaultFinder(pair) for pair in pairs]
                for finder, pair in zip(finders, pairs, strict=True):
                    finder.add(pair)
        except Incomparable as error:
            return error.cause
        first = noise_samples(self.samples, case.source.is_stateful)
        # Measuring the noise takes four more runs of the reference, so it is done only to confirm a fault.
        if not self._first_fault(
            finders, assumed_noise(metric, Pairing(case.source, case.source, signature), reference, first)
        ):
            return None
        return self._first_fault(finders, noise_of(case, xnnpack, metric, reference))

    def _first_fault(self, finders: Sequence["_CautiousFaultFinder"], noise: Noise) -> Cause | None:
        for finder in finders:
            cause = finder.fault(noise, finders)
            is_too_short = cause and cause.code == "stale-buffer" and len(self.outputs) < _FEWEST_FOR_A_LAG
            if cause and not is_too_short and finder.is_beyond_chance(noise, finders):
                return cause
        return None

    def _with_sample_names(self, cause: Cause) -> Cause:
        """Replace the sample numbers in the cause's message with the samples' names."""
        if not (names := self.names):
            return cause
        stretch = names[0] if len(names) == 1 else f"the {len(names)} samples from {names[0]} to {names[-1]}"

        def name(found: re.Match[str]) -> str:
            numbers = [int(each) for each in found.groups() if each]
            return " and ".join(names[number] for number in numbers) or stretch

        message, renamed = re.subn(r"samples? (\d+)(?: and (\d+))?|every input", name, cause.message)
        return replace(cause, message=message if renamed else f"{message} That was for {stretch}.")


class _CautiousFaultFinder(FaultFinder):
    """A FaultFinder that also asks whether a fault could be chance.

    Parity runs inputs that the model tells apart, but a few samples from a large set may all be empty or saturated.
    """

    _is_varied = False
    _labels = _wrong_labels = 0

    def add(self, pair: OutputPair) -> None:
        super().add(pair)
        self._is_varied = self._is_varied or np.unique(pair.got).size >= FEWEST_DISTINCT
        if self.output.exact:
            self._labels += pair.got.size
            self._wrong_labels += int(np.count_nonzero(pair.errors))

    def is_beyond_chance(self, noise: Noise, every_output: Sequence["_CautiousFaultFinder"]) -> bool:
        if self.output.exact:
            return self._wrong_labels >= max(_FEWEST_WRONG_LABELS, _GROSS * self._labels)
        if self._is_varied:
            return True
        if self.output.is_box_list:  # A healthy board may miss a faint object, and then lists nothing.
            scores = (each for each in every_output if each.output.is_box_list and each.output.keeps_its_order)
            return any(each.largest_error > _CLEAR_SCORE for each in scores)
        by_noise = self.rounding + _NOISE_MARGIN * largest(noise.first, Measure(self.output.position, "largest"))
        gross = _GROSS * max(map(abs, self.bounds))
        return self.largest_error > max(gross, min(by_noise, 3 * gross), self.rounding)


class _WithSamples:
    """A proxy for the case, whose reference job runs other samples."""

    def __init__(self, case: Case, samples: Sequence[Sample]) -> None:
        self._case, self.source_job = case, replace(case.source_job, samples=tuple(samples))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._case, name)


def _without_nan(tensor: OutputTensor) -> OutputTensor:
    """Replace NaN and plus infinity with zero. Minus infinity stays, as the logarithm of a probability of zero."""
    if not tensor.dtype.startswith("float"):
        return tensor
    return replace(tensor, data=np.nan_to_num(to_array(tensor), posinf=0, neginf=-np.inf).tobytes())


def with_plain_run(board: HeldBoard[None]) -> Observation[None, OutputSequence]:
    """Run the check's job, and then a plain inference whose outputs can be compared with the reference.

    A check that compares the model only with itself would otherwise miss a fault that is always there.
    """
    seen, case = board.run(board.job), board.case
    outputs = board.run(case.base_job).evidence.outputs
    return seen.with_measured(OutputSequence(case, outputs, case.source_job.samples))


def fail_on_output_fault(verdict: Verdict, *answered: OutputSequence | None) -> Verdict:
    """Fail the verdict if the outputs have a gross fault. A verdict that already fails keeps its own diagnosis."""
    for each in answered if verdict.outcome != "fail" else ():
        if each and (cause := each.fault()):
            return failed_by(cause, verdict)
    return verdict


def failed_by(cause: Cause, verdict: Verdict) -> Verdict:
    return replace(verdict, outcome="fail", summary=cause.message, causes=(cause, *verdict.causes))
