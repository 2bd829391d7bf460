"""Looks for inputs that make a model respond: far apart in its outputs, and not on a knife's edge."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from hil.inputs.arrays import Array, real_values, to_array
from hil.inputs.patterns import GUESSED_SPANS, Candidate, Generator
from hil.protocol.evidence import Evidence
from hil.protocol.files import OutputTensor, Sample

RunReference = Callable[[tuple[Sample, ...]], Evidence]

_ROUND_SAMPLES = 32
_ROUND_BYTES = 4 << 20
_FEATURES = 2048  # elements of each output that the search looks at
# The merit that ends the search after each round. Pixel values of 0 to 255 overflow many models, so the last round
# is only for those that have hardly moved.
_ENOUGH = (0.2, 0.2, 0.01, 0.0)
_UNSTEADINESS_COST = 4


def first_distinct(generator: Generator, count: int) -> dict[Candidate, Sample]:
    """The first round. Samples repeat only where the inputs have too few values, as a single flag has."""
    distinct: dict[tuple[str, ...], tuple[Candidate, Sample]] = {}
    repeats = []
    for number in range(8 * count + 32):
        drawn = Candidate(0, number), generator.sample(Candidate(0, number))
        if distinct.setdefault(tuple(tensor.data.sha256 for tensor in drawn[1]), drawn) is not drawn:
            repeats.append(drawn)
        if len(distinct) == count:
            break
    return dict([*distinct.values(), *repeats][:count])


def search(generator: Generator, first: dict[Candidate, Sample], run: RunReference) -> list[Candidate] | None:
    """As many candidates as `first` holds. None when the reference does not run."""
    size = sum(tensor.data.size for tensor in next(iter(first.values())))
    round_samples = max(4, min(_ROUND_SAMPLES, _ROUND_BYTES // max(size, 1)))
    candidates: list[Candidate] = []
    answers: list[Array] = []
    nudged_answers: list[Array] = []
    chosen = None
    for round_number in range(len(GUESSED_SPANS)):
        new = [Candidate(round_number, number) for number in range(round_samples)] if round_number else list(first)
        plain = nudged = _answers(run, [first.get(each) or generator.sample(each) for each in new])
        if plain and generator.is_quantised:
            nudged = _answers(run, [generator.sample(each, nudged=True) for each in new])
        if not plain or not nudged:
            break
        candidates += new
        answers += plain
        nudged_answers += nudged
        picks, merit = _pick(np.stack(answers), np.stack(nudged_answers), len(first))
        chosen = [candidates[pick] for pick in sorted(picks)]
        if merit >= _ENOUGH[round_number] or len(first) == 1:
            break
    return chosen


def _answers(run: RunReference, samples: Sequence[Sample]) -> list[Array]:
    """For each sample, an array of outputs by features."""
    evidence = run(tuple(samples))
    if evidence.status != "ok" or len(evidence.outputs) != len(samples) or not all(evidence.outputs):
        return []
    return [np.stack([_features(tensor) for tensor in outputs]) for outputs in evidence.outputs]


def _features(tensor: OutputTensor) -> Array:
    stored = to_array(tensor).ravel()
    if tensor.dtype == "string":
        stored = np.array([zlib.crc32(item) for item in stored])
    values = real_values(stored, tensor.scale, tensor.zero_point).ravel()
    if values.size > _FEATURES:
        values = values[np.random.default_rng(0).integers(values.size, size=_FEATURES)]
    return np.resize(values, _FEATURES)


def _pick(answers: Array, nudged: Array, count: int) -> tuple[list[int], float]:
    """Take the candidate farthest from those taken, again and again. Gives the least merit among the first few."""
    unusable = ~np.isfinite(answers).all(axis=(1, 2))
    answers, nudged = (np.nan_to_num(each, posinf=0, neginf=0) for each in (answers, nudged))
    reach = np.maximum(np.abs(answers).max(axis=(0, 2)), np.finfo(np.float32).tiny)

    def distances(other: Array) -> Array:
        return np.asarray((np.abs(answers - other).max(axis=2) / reach).mean(axis=1))

    cost = _UNSTEADINESS_COST * distances(nudged) + 10 * unusable
    nearest = distances(np.median(answers, axis=0))
    picks: list[int] = []
    merits = []
    for _ in range(count):
        merit = nearest - cost
        merit[picks] = -np.inf
        pick = int(merit.argmax())
        merits.append(float(merit[pick]))
        nearest = np.minimum(nearest, distances(answers[pick])) if picks else distances(answers[pick])
        picks.append(pick)
    return picks, min(merits[:4])
