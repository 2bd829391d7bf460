"""The model's own noise: how far the reference moves when its inputs move by one level."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hil.answers.distance import presence
from hil.checks.parity.distances import Distances, Measure, Metric, SliceErrors
from hil.checks.parity.outputs import Incomparable, OutputPair, Pairing
from hil.protocol.files import Outputs

NOISE_RUNS = 4
MOST_DOUBTFUL = 8  # The noise is also measured on this many of the samples that look wrong.
_FLOAT16_PART = 2**-10
# If the host cannot run the model, assume this much noise: in steps, or as a fraction of a float's value.
_ASSUMED_STEPS = 3
_ASSUMED_PART = 2**-8


@dataclass(frozen=True)
class SampleNoise:
    runs: tuple[Distances, ...]  # Each is one noise run's distances from the reference.
    steady: dict[int, float]  # The least amount of each class in the reference and in any noise run.


class Noise:
    """The noise of each sample. The samples in `first` are measured at once, and any other on demand."""

    def __init__(
        self, measure: Callable[[list[int]], Iterable[SampleNoise]], first: Iterable[int], assumed: bool = False
    ) -> None:
        self._measure = measure
        self.assumed = assumed
        self._measured: dict[int, SampleNoise] = {}
        self.first = self.on(first)

    def on(self, samples: Iterable[int]) -> dict[int, SampleNoise]:
        wanted = sorted(set(samples))
        if missing := [sample for sample in wanted if sample not in self._measured]:
            self._measured.update(zip(missing, self._measure(missing), strict=True))
        return {sample: self._measured[sample] for sample in wanted}


def of_measure(noise: Mapping[int, SampleNoise], measure: Measure) -> dict[int, list[SliceErrors]]:
    return {
        sample: [run[measure] for run in each.runs]
        for sample, each in noise.items()
        if all(measure in run for run in each.runs)
    }


def largest(noise: Mapping[int, SampleNoise], measure: Measure) -> float:
    return max((float(np.max(run.error)) for runs in of_measure(noise, measure).values() for run in runs), default=0.0)


def sample_noise(metric: Metric, pairing: Pairing, reference: Outputs, runs: Iterable[Outputs]) -> SampleNoise:
    def paired(run: Outputs) -> list[OutputPair]:
        try:
            return pairing.pairs(0, reference, run)
        except Incomparable:  # A run that overflowed or changed its shape says nothing about rounding.
            return pairing.pairs(0, reference, reference)

    return _noise_of_runs(metric, map(paired, runs))


def assumed_noise(metric: Metric, pairing: Pairing, reference: Sequence[Outputs], first: Iterable[int]) -> Noise:
    def shaken(sample: int, run: int) -> list[OutputPair]:
        random = np.random.default_rng([sample, run])
        pairs = pairing.pairs(sample, reference[sample], reference[sample])
        return [_with_random_noise(pair, random) if pair.output.keeps_its_order else pair for pair in pairs]

    def measure(samples: list[int]) -> list[SampleNoise]:
        return [_noise_of_runs(metric, (shaken(sample, run) for run in range(NOISE_RUNS))) for sample in samples]

    return Noise(measure, first, assumed=True)


def _with_random_noise(pair: OutputPair, random: np.random.Generator) -> OutputPair:
    size = _ASSUMED_STEPS * pair.output.step or _ASSUMED_PART * np.abs(pair.expected)
    return pair if pair.output.exact else replace(pair, got=pair.got + size * random.uniform(-1, 1, pair.got.shape))


def _noise_of_runs(metric: Metric, runs: Iterable[list[OutputPair]]) -> SampleNoise:
    distances = []
    amounts: list[dict[int, float]] = []
    for pairs in runs:
        answers = metric.answers(pairs)
        distances.append(metric.distances([_in_half_precision(pair) for pair in pairs], answers))
        amounts += [presence(answer, metric.faintest(pairs)) for answer in answers or ()]
    steady = {kind: min(each.get(kind, 0.0) for each in amounts) for kind in (amounts[0] if amounts else ())}
    return SampleNoise(tuple(distances), {kind: amount for kind, amount in steady.items() if amount})


def _in_half_precision(pair: OutputPair) -> OutputPair:
    """Add float16's rounding error to a float output.

    An accelerator may round even a value that does not depend on the input, which the noise runs never move.
    """
    if pair.output.step:
        return pair
    return replace(pair, got=pair.got + np.copysign(pair.expected * _FLOAT16_PART, pair.got - pair.expected))
