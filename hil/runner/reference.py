"""The right answers: a job on this machine's own CPU, in a child under deadlines, cached by content."""

import hashlib
import json
import os
import platform
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

from cachetools import LRUCache, cached

from hil import __version__
from hil.atomic import write_atomically
from hil.errors import UsageError
from hil.lab.lab import host_session
from hil.places import cache_dir
from hil.protocol import codec, wire
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec, Job
from hil.runtime.library import WHEEL

MAX_CACHE_BYTES = 2**30


def on_the_cpu(job: Job, xnnpack: bool = False) -> Job:
    """The same model and inputs with nothing of the accelerator's."""
    delegates = (DelegateSpec("xnnpack", "xnnpack"),) if xnnpack else ()
    bare = Job(job.model, job.samples, delegates, signature=job.signature, custom_ops=job.custom_ops)
    return replace(bare, timeout_s=job.timeout_s, first_invoke_timeout_s=job.first_invoke_timeout_s)


def host_reference(job: Job, xnnpack: bool = False) -> Evidence:
    job = replace(on_the_cpu(job, xnnpack), library=WHEEL)
    file = cache_dir() / "references" / _key(job)
    # A cache that cannot be read or written only costs time.
    with suppress(OSError, ValueError, KeyError):
        return _read(file)
    evidence = host_session().run(job)
    if evidence.status == "ok":
        with suppress(OSError, UsageError):
            _write(file, evidence)
    return evidence


def _key(job: Job) -> str:
    content = codec.encode(replace(job, model=replace(job.model, name=""), timeout_s=0, first_invoke_timeout_s=0))
    return hashlib.sha256(json.dumps([_interpreter(), content]).encode()).hexdigest()


@cache
def _interpreter() -> list[str]:
    versions = [__version__, platform.machine()]
    for name in ("ai-edge-litert", "tflite-runtime"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    return versions


def _bytes_in(evidence: Evidence) -> int:
    return 4096 + sum(len(tensor.data) for outputs in evidence.outputs for tensor in outputs)


@cached(LRUCache(32 << 20, _bytes_in))
def _read(file: Path) -> Evidence:
    reader = wire.Reader()
    reader.feed(file.read_bytes())
    if (message := reader.next()) is None:
        raise ValueError(f"{file} is cut short")
    os.utime(file)
    return codec.decode(Evidence, message["evidence"], message.parts.__getitem__)


def _write(file: Path, evidence: Evidence) -> None:
    parts = wire.Parts()
    encoded = codec.encode(evidence, parts.put)
    write_atomically(file, wire.pack("reference", parts, evidence=encoded))
    _make_room(file.parent)


@cache
def _make_room(folder: Path) -> None:
    """Once in a process, drop the references that were used longest ago."""
    total = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > MAX_CACHE_BYTES:
            os.unlink(entry)
