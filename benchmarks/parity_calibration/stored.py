"""Keeps outputs between runs of the benchmark, since the emulator takes seconds for each photo."""

import pickle
from collections.abc import Callable

from benchmarks.parity_calibration.accelerators import Run, Samples
from fixtures import tools
from hil.atomic import write_atomically


def stored(what: str, model_sha256: str, samples: Samples, make: Callable[[], Run]) -> Run:
    key = tools.digest(what, model_sha256, *(tensor.data.sha256 for sample in samples for tensor in sample))
    file = tools.cache_dir() / "parity-calibration" / key
    if not file.exists():
        write_atomically(file, pickle.dumps(make()))
    outputs: Run = pickle.loads(file.read_bytes())
    return outputs
