"""Computes the reference's outputs and the model's noise on the host, and caches both."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from hil.cache import recall, remember
from hil.checks import Case
from hil.checks.parity.distances import Measure, Metric, SliceErrors
from hil.checks.parity.noise import NOISE_RUNS, Noise, SampleNoise, assumed_noise, sample_noise
from hil.checks.parity.outputs import Pairing
from hil.inputs.nudging import Nudger
from hil.progress import Progress
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, LazyOutputs, Outputs, Sample

_BATCH_BYTES = 6 << 20  # This much of the inputs goes into one job, so that memory does not grow with their number.
_MOST_IN_BATCH = 64
_MOST_NOISE_SAMPLES = 64  # Photos vary so much that 32 samples can misjudge a set's noise by a third.
_NOISE_VERSION = 3  # Raise this whenever a nudge or a distance changes, so that cached noise is not reused.
_nudger_of = lru_cache(maxsize=32)(Nudger)  # A Nudger walks the whole graph, and many cases share a model.


class HostFailed(Exception):
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence


class HostOutputs(LazyOutputs):
    """The reference's outputs, with one batch in memory and the rest in the cache. Raises HostFailed if a run fails."""

    def __init__(self, case: Case, xnnpack: bool) -> None:
        self._case, self._xnnpack, self._job = case, xnnpack, case.source_job
        self._size = len(self._job.samples) if case.source.is_stateful else _batch_size(self._job.samples)
        self._batch = lru_cache(maxsize=1)(self._run)
        progress = Progress(f"the reference of {case.source_job.model.name}", len(self))
        for start in range(0, len(self), self._size):
            progress.advance(len(self._batch(start)))

    def __len__(self) -> int:
        return len(self._job.samples)

    def of_sample(self, index: int) -> Outputs:
        return self._batch(index - index % self._size)[index % self._size]

    def _run(self, start: int) -> tuple[Outputs, ...]:
        job = replace(self._job, samples=self._job.samples[start : start + self._size])
        return _outputs(self._case.run_on_host(job, self._xnnpack))


def noise_of(case: Case, xnnpack: bool, metric: Metric, on_host: Sequence[Outputs]) -> Noise:
    meter = _NoiseMeter(case, xnnpack, metric, on_host)
    first = noise_samples(case.source_job.samples, case.source.is_stateful)
    try:
        if meter.nudger.has_effect:
            return Noise(meter.measure, first)
    except HostFailed:  # A model may loop for ever, or fail, on an input that is one level off.
        pass
    return assumed_noise(metric, meter.pairing, on_host, first)


def noise_samples(samples: Sequence[Sample], stateful: bool) -> list[int]:
    """Choose the samples to measure the noise on: evenly spread, or the first ones if the model has state."""
    number = min(len(samples), _MOST_NOISE_SAMPLES)
    return [each if stateful else each * len(samples) // number for each in range(number)]


class _NoiseMeter:
    def __init__(self, case: Case, xnnpack: bool, metric: Metric, on_host: Sequence[Outputs]) -> None:
        self._case, self._xnnpack, self._metric, self._on_host = case, xnnpack, metric, on_host
        self._job, self._stateful = case.source_job, case.source.is_stateful
        self.nudger = _nudger_of(case.source, self._job.signature)
        self.pairing = Pairing(case.source, case.source, self._job.signature)
        task, reference = metric.task, case.host_key(replace(self._job, samples=()), xnnpack)
        self._method = (_NOISE_VERSION, reference, task.name, task.layout and task.layout.description, metric.min_score)

    def measure(self, samples: list[int]) -> list[SampleNoise]:
        found = {sample: _decoded(stored) for sample in samples if (stored := recall("noise", self._key(sample)))}
        missing = [sample for sample in samples if sample not in found]
        progress = Progress(f"the noise of {self._job.model.name}", len(missing))
        size = len(samples) if self._stateful else max(1, _batch_size(self._job.samples) // 2)
        for batch in (missing[start : start + size] for start in range(0, len(missing), size)):
            for sample, runs in zip(batch, zip(*self._nudged_runs(batch), strict=True), strict=True):
                found[sample] = sample_noise(self._metric, self.pairing, self._on_host[sample], runs)
                remember("noise", self._key(sample), _encoded(found[sample]))
            progress.advance(len(batch))
        return [found[sample] for sample in samples]

    def _nudged_runs(self, batch: list[int]) -> Iterator[list[Outputs]]:
        fed = list(range(batch[-1] + 1)) if self._stateful else batch
        for run in range(NOISE_RUNS):
            job = replace(self._job, samples=tuple(self.nudger.sample(self._job.samples[each], run) for each in fed))
            if model := self.nudger.model(run):
                job = replace(job, model=Blob.of_bytes(model, job.model.name))
            outputs = dict(zip(fed, _outputs(self._case.run_on_host(job, self._xnnpack, keep=False)), strict=True))
            yield [outputs[sample] for sample in batch]

    def _key(self, sample: int) -> str:
        fed = self._job.samples[0 if self._stateful else sample : sample + 1]
        inputs = [(tensor.dtype, tensor.shape, tensor.data.sha256) for each in fed for tensor in each]
        return hashlib.sha256(f"{self._method}{inputs}".encode()).hexdigest()


def _outputs(evidence: Evidence) -> tuple[Outputs, ...]:
    if evidence.status != "ok":
        raise HostFailed(evidence)
    return tuple(evidence.outputs)


def _batch_size(samples: Sequence[Sample]) -> int:
    largest = max(1, *(sum(tensor.data.size for tensor in sample) for sample in samples))
    return max(1, min(_BATCH_BYTES // largest, _MOST_IN_BATCH))


def _encoded(noise: SampleNoise) -> bytes:
    runs = [[(key, np.asarray(error).tolist(), weight) for key, (error, weight) in run.items()] for run in noise.runs]
    return json.dumps([runs, list(noise.steady.items())]).encode()


def _decoded(stored: bytes) -> SampleNoise:
    runs, steady = json.loads(stored)
    distances = ({Measure(*key): SliceErrors(error, weight) for key, error, weight in run} for run in runs)
    return SampleNoise(tuple(distances), dict(steady))
