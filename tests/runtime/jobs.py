"""Builds jobs, and runs them on each TFLite that the tests have."""

import math
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from fixtures import standins, tools
from fixtures.models import model_path
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, InputTensor
from hil.protocol.job import DelegateSpec, Job
from hil.runtime.strings import pack_strings

ROOT = Path(__file__).parents[2]
C_LIBRARIES = ("2.17.1", "2.9.0")
WHEELS = ("ai-edge-litert", "tflite-runtime")
XNNPACK = DelegateSpec("xnnpack", "xnnpack")


class Runner:
    """The C libraries run under a bare Python 3.9, as on a board."""

    def __init__(self, name, cache_dir):
        self.name, self.cache_dir = name, cache_dir
        self.library = str(tools.c_library(name)) if name in C_LIBRARIES else None
        if self.library:
            command = [tools.python39(), "-m", "tests.runtime.driver"]
        else:
            python = sys.executable if name == "ai-edge-litert" else tools.tflite_runtime_python()
            command = [python, "-m", "tests.runtime.driver", f"{name.replace('-', '_')}.interpreter"]
        env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(command, cwd=ROOT, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, job, cache_dir=None):
        job = replace(job, library=job.library or self.library)
        pickle.dump((job, str(cache_dir or self.cache_dir)), self._process.stdin, protocol=4)
        self._process.stdin.flush()
        return Evidence(**pickle.load(self._process.stdout))

    def ok(self, job, cache_dir=None):
        evidence = self.run(job, cache_dir)
        assert evidence.status == "ok", f"{evidence.phase}: {evidence.error}\n{evidence.log}"
        return evidence

    def close(self):
        self._process.communicate(timeout=60)


def stand_in(name, kind=None, fault=None, options=(), **fields):
    options = {**({"backend_type": "htp"} if name == "qnn" else {}), **dict(options)}
    if fault:
        options["fault"] = fault
    return DelegateSpec(name, kind or name, str(standins.build(name)), options, **fields)


def tensor_of(array):
    if array.dtype == object:
        return InputTensor("string", array.shape, Blob.of_bytes(pack_strings(list(array.flat))))
    return InputTensor(array.dtype.name, array.shape, Blob.of_bytes(array.tobytes()))


def random_array(dtype, shape, seed=0):
    random = np.random.default_rng(seed)
    dtype = "string" if dtype is np.bytes_ else dtype
    if dtype == "string":
        return np.array([b"w" * (n % 3) + b"%d" % (n + seed) for n in range(math.prod(shape))], object).reshape(shape)
    if np.dtype(dtype).kind == "f":
        return np.asarray(random.uniform(0, 1, shape), dtype)
    if np.dtype(dtype).itemsize > 2 or np.dtype(dtype).kind == "b":  # indices, most likely
        return np.asarray(random.integers(0, 2, shape), dtype)
    return np.asarray(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape), dtype)


def make_job(model, *delegates, samples=2, **fields):
    """`model` is a fixture's name, a path or bytes; `samples` a count, or lists of arrays."""
    source = model_path(model) if isinstance(model, str) else model
    blob = Blob.of_bytes(source) if isinstance(source, bytes) else Blob.of_file(source)
    if isinstance(samples, int):
        inputs = Model.from_bytes(blob.read()).entry(fields.get("signature")).inputs
        samples = [[random_array(each.dtype, each.shape, seed) for each in inputs] for seed in range(samples)]
    return Job(blob, tuple(tuple(map(tensor_of, sample)) for sample in samples), delegates, **fields)


def array_of(output):
    return np.frombuffer(output.data, output.dtype).reshape(output.shape)


def states(evidence):
    return [(outcome.name, outcome.state) for outcome in evidence.delegates]


def nodes(evidence):
    return {each.name: each.node_indices for each in evidence.placement.delegates}


def cpu_nodes(placement):
    return [each.node for each in placement.undelegated]
