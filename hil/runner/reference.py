"""The right answers: a job on this machine's own CPU, in a child under deadlines, cached by content."""

import hashlib
import json
import os
import platform
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

from hil import __version__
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
    evidence = _read(file)
    if evidence is None:
        evidence = host_session().run(job)
        if evidence.status == "ok":
            # A cache that cannot be written only costs time.
            with suppress(OSError):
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


def _read(file: Path) -> Evidence | None:
    reader = wire.Reader()
    try:
        reader.feed(file.read_bytes())
        message = reader.next()
        os.utime(file)
        return codec.decode(Evidence, message["evidence"], message.parts.__getitem__) if message else None
    except (OSError, ValueError, KeyError):
        return None


def _write(file: Path, evidence: Evidence) -> None:
    parts = wire.Parts()
    encoded = codec.encode(evidence, parts.put)
    file.parent.mkdir(parents=True, exist_ok=True)
    _make_room(file.parent)
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as partial:
        partial.write(wire.pack("reference", parts, evidence=encoded))
    os.replace(partial.name, file)


@cache
def _make_room(folder: Path) -> None:
    """Once in a process, drop the references that were used longest ago."""
    total = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > MAX_CACHE_BYTES:
            os.unlink(entry)
