"""Keeps the inputs that the search chose. Reading them is several times quicker than drawing and hashing them again."""

import hashlib
import zlib
from dataclasses import replace

from cachetools import LRUCache, cached

from hil import __version__, cache
from hil.inputs.patterns import Candidate, Generator
from hil.model import Model
from hil.protocol import codec, wire
from hil.protocol.files import InputTensor, Sample

_PROBE_SHAPE = (6, 6)


def key_of(model: Model, signature: str | None, generator: Generator, settings: str) -> str:
    return hashlib.sha256(f"{_same_for_every_seed(model, signature, generator)}{settings}".encode()).hexdigest()


@cached(LRUCache(8), key=lambda model, signature, generator: (model, signature, *generator.domains))
def _same_for_every_seed(model: Model, signature: str | None, generator: Generator) -> str:
    """A small first candidate is part of the key, since it changes whenever the generator does."""
    probe = Generator([replace(spec, shape=_PROBE_SHAPE) for spec in generator.specs], generator.domains, seed=0)
    return repr((__version__, probe.sample(Candidate(0, 0)), zlib.crc32(model.data), len(model.data), signature))


def recall(key: str) -> tuple[Sample, ...] | None:
    reader = wire.Reader()
    reader.feed(cache.recall("inputs", key) or b"")
    if (message := reader.next()) is None:
        return None
    data = iter(message.parts)
    samples = ([codec.decode(InputTensor, tensor) for tensor in sample] for sample in message["samples"])
    return tuple(
        tuple(replace(each, data=replace(each.data, source=next(data))) for each in sample) for sample in samples
    )


def remember(key: str, samples: tuple[Sample, ...]) -> None:
    data = [tensor.data.read() for sample in samples for tensor in sample]
    cache.remember("inputs", key, wire.pack("inputs", data, samples=codec.encode(samples)))
