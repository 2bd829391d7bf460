"""Looks for inputs that make a model respond, with outputs that lie far apart."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from hil.inputs.arrays import Array, real_values, to_array
from hil.inputs.patterns import InputCandidate, PatternGenerator
from hil.protocol.evidence import Evidence
from hil.protocol.files import OutputTensor, Sample

RunReference = Callable[[tuple[Sample, ...]], Evidence]

_ROUND_SAMPLES = 32
_ROUND_BYTES = 4 << 20
_FEATURES = 1024  # elements of each output that the search looks at
# The merit that ends the search after each round. Pixel values of 0 to 255 overflow many models, so the last round
# is only for those that have hardly moved.
_ENOUGH = (0.1, 0.1, 0.01, 0.0)
_NAN_COST = 10


def first_distinct(generator: PatternGenerator, count: int) -> dict[InputCandidate, Sample]:
    """The first round. Samples repeat only where the inputs have too few values, as a single flag has."""
    distinct: dict[tuple[str, ...], tuple[InputCandidate, Sample]] = {}
    repeats = []
    for number in range(8 * count + 32):
        drawn = InputCandidate(0, number), generator.sample(InputCandidate(0, number))
        if distinct.setdefault(tuple(tensor.data.sha256 for tensor in drawn[1]), drawn) is not drawn:
            repeats.append(drawn)
        if len(distinct) == count:
            break
    return dict([*distinct.values(), *repeats][:count])


def search(
    generator: PatternGenerator, first: dict[InputCandidate, Sample], run: RunReference, watched: Sequence[int]
) -> list[InputCandidate] | None:
    """As many candidates as `first` holds, judged by the `watched` outputs. None when the reference does not run."""
    size = sum(tensor.data.size for tensor in next(iter(first.values())))
    round_samples = max(4, min(_ROUND_SAMPLES, _ROUND_BYTES // max(size, 1)))
    pool = _CandidatePool(run, watched)
    chosen = None
    for round_number, enough in enumerate(_ENOUGH):
        new = (InputCandidate(round_number, number) for number in range(round_samples))
        try:
            pool.add({each: generator.sample(each) for each in new} if round_number else first)
        except _NoAnswer:
            break
        chosen, merit = pool.pick(len(first))
        if merit >= enough or len(first) == 1:
            break
    return chosen


class _NoAnswer(Exception):
    pass


class _CandidatePool:
    def __init__(self, run: RunReference, watched: Sequence[int]) -> None:
        self._run, self._watched = run, watched
        self._candidates: list[InputCandidate] = []
        self._answers = np.empty((0, len(watched), _FEATURES))

    def add(self, samples: dict[InputCandidate, Sample]) -> None:
        answers = self._answer(list(samples.values()))
        self._candidates += samples
        self._answers = np.concatenate([self._answers, answers])

    def pick(self, count: int) -> tuple[list[InputCandidate], float]:
        """Takes the candidate farthest from those taken, again and again. Gives the least merit of the first few."""
        answers, reach = np.nan_to_num(self._answers), _reach(self._answers)
        cost = _NAN_COST * np.isnan(self._answers).any(axis=(1, 2))
        nearest = _size(answers - answers.mean(axis=0), reach)
        merits: dict[int, float] = {}
        for _ in range(count):
            merit = nearest - cost
            merit[list(merits)] = -np.inf
            pick = int(merit.argmax())
            distance = _size(answers - answers[pick], reach)
            nearest = np.minimum(nearest, distance) if merits else distance
            merits[pick] = float(merit[pick])
        return [self._candidates[pick] for pick in sorted(merits)], min(list(merits.values())[:4])

    def _answer(self, samples: list[Sample]) -> Array:
        """By sample, output and feature."""
        evidence = self._run(tuple(samples))
        if evidence.status != "ok" or not self._watched:
            raise _NoAnswer
        return np.array([[_features(outputs[position]) for position in self._watched] for outputs in evidence.outputs])


def _reach(answers: Array) -> Array:
    return np.asarray(np.maximum(np.nan_to_num(np.abs(answers)).max(axis=(0, 2)), np.finfo(np.float32).tiny))


def _size(differences: Array, reach: Array) -> Array:
    """For each sample, the largest difference as a part of the output's reach, averaged over the outputs."""
    return np.asarray((np.abs(differences).max(axis=2) / reach).mean(axis=1))


def _features(tensor: OutputTensor) -> Array:
    stored = to_array(tensor).ravel()
    if tensor.dtype == "string":
        stored = np.array([zlib.crc32(item) for item in stored])
    if stored.size > _FEATURES:
        stored = stored[np.random.default_rng(0).integers(stored.size, size=_FEATURES)]
    values = np.zeros(_FEATURES)
    values[: stored.size] = real_values(stored.real, tensor.scale, tensor.zero_point)
    return np.where(np.isfinite(values), values, np.nan)
