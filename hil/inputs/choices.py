"""Keeps the inputs that the search chose. Reading them is several times quicker than drawing and hashing them again."""

import hashlib
import zlib
from dataclasses import replace

from cachetools import LRUCache, cached

from hil import __version__, cache
from hil.inputs.patterns import InputCandidate, PatternGenerator
from hil.model import Model
from hil.protocol.files import Sample

_PROBE_SHAPE = (6, 6)


def key_of(model: Model, signature: str | None, generator: PatternGenerator, settings: str) -> str:
    return hashlib.sha256(f"{_same_for_every_seed(model, signature, generator)}{settings}".encode()).hexdigest()


@cached(LRUCache(8), key=lambda model, signature, generator: (model, signature, *generator.domains))
def _same_for_every_seed(model: Model, signature: str | None, generator: PatternGenerator) -> str:
    """A small first candidate is part of the key, since it changes whenever the generator does."""
    probe = PatternGenerator([replace(spec, shape=_PROBE_SHAPE) for spec in generator.specs], generator.domains, seed=0)
    return repr((__version__, probe.sample(InputCandidate(0, 0)), zlib.crc32(model.data), len(model.data), signature))


def recall(key: str) -> tuple[Sample, ...]:
    samples, data = cache.recall_value("inputs", key, tuple[tuple[Sample, ...], tuple[bytes, ...]]) or ((), ())
    sources = iter(data)
    return tuple(
        tuple(replace(each, data=replace(each.data, source=next(sources))) for each in sample) for sample in samples
    )


def remember(key: str, samples: tuple[Sample, ...]) -> None:
    cache.remember_value("inputs", key, (samples, [tensor.data.read() for sample in samples for tensor in sample]))
