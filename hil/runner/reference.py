"""Makes reference outputs on this machine's CPU. Each job runs in a child process, and is cached by content."""

import hashlib
import json
import platform
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata

from hil import __version__
from hil.cache import recall_value, remember_value, stop_unless_computing
from hil.lab.drivers import SampleFeed
from hil.lab.lab import host_session
from hil.protocol import codec
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec, Job
from hil.runtime.library import WHEEL


def on_the_cpu(job: Job, xnnpack: bool = False) -> Job:
    """Return a job with the same model and inputs, but without the board's delegates, library and environment."""
    delegates = (DelegateSpec("xnnpack", "xnnpack"),) if xnnpack else ()
    bare = Job(job.model, job.samples, delegates, signature=job.signature, custom_ops=job.custom_ops)
    return replace(bare, timeout_s=job.timeout_s, first_invoke_timeout_s=job.first_invoke_timeout_s)


def host_reference(job: Job, xnnpack: bool = False, keep: bool = True) -> Evidence:
    """Run the job on the host, or recall its evidence. Pass `keep=False` to bypass the cache."""
    key = reference_key(job, xnnpack)
    if keep and (stored := recall_value("references", key, Evidence)):
        return stored
    stop_unless_computing()
    evidence = host_session().run(replace(on_the_cpu(job, xnnpack), library=WHEEL))
    if keep and evidence.status == "ok":
        remember_value("references", key, evidence)
    return evidence


def stream_on_host(job: Job, feed: SampleFeed, xnnpack: bool = False) -> Evidence:
    return host_session().run(replace(on_the_cpu(job, xnnpack), library=WHEEL, task=job.task), feed)


def reference_key(job: Job, xnnpack: bool = False) -> str:
    """Hash everything that the outputs of `host_reference` depend on."""
    inputs = [[(tensor.dtype, tensor.shape, tensor.data.sha256) for tensor in sample] for sample in job.samples]
    content = [_host_versions(), job.model.sha256, job.signature, codec.encode(job.custom_ops), xnnpack, inputs]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


@cache
def _host_versions() -> list[str]:
    versions = [__version__, platform.machine()]
    for name in ("ai-edge-litert", "tflite-runtime"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    return versions
