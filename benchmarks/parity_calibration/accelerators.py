"""Healthy accelerators: arithmetic that this project did not write. Each gives None for a model that it cannot run."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.parity_calibration.subjects import Subject
from fixtures import litert, tools
from hil.inputs.arrays import to_array
from hil.inputs.tensor_specs import output_specs
from hil.lab.lab import host_session
from hil.protocol.files import Outputs, OutputTensor, Sample
from hil.protocol.job import DelegateSpec, Job

Samples = tuple[Sample, ...]
Run = tuple[Outputs, ...] | None

XNNPACK = DelegateSpec("xnnpack", "xnnpack")
# The plugin of later LiteRT releases needs a newer QAIRT than Qualcomm's wheel has.
_EMULATOR = ("onnxruntime-qnn==2.7.0", "ai-edge-litert==2.3.0", "onnx")


def run(job: Job) -> Run:
    evidence = host_session().run(job)
    if evidence.status == "timeout":  # A busy machine is no property of the model, and must not be stored as one.
        raise TimeoutError(evidence.error)
    return tuple(evidence.outputs) if evidence.status == "ok" else None


def xnnpack(subject: Subject, samples: Samples) -> Run:
    return None if subject.needs_xnnpack else run(Job(subject.file, samples, (XNNPACK,)))


def xnnpack_float16(subject: Subject, samples: Samples) -> Run:
    half = replace(XNNPACK, options={"force_fp16": "true"})
    return (
        run(Job(subject.file, samples, (half,), library=str(tools.c_library("2.17.1")))) if subject.is_float else None
    )


def software_gpu(subject: Subject, samples: Samples, precision: str) -> Run:
    """This is LiteRT's own GPU accelerator, on Mesa's Vulkan driver for the CPU."""
    if not subject.on_gpu:
        return None
    chain = (DelegateSpec("gpu", "gpu", options={"precision": precision}), XNNPACK)
    return run(Job(subject.file, samples, chain, engine="litert", env=litert.software_gpu()))


def htp_emulator(subject: Subject, samples: Samples) -> Run:
    if subject.model.is_stateful:  # The compiled graph would lose the state, which is a fault.
        return None
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(inputs, *(np.stack([to_array(tensor) for tensor in column]) for column in zip(*samples, strict=True)))
        script = Path(__file__).with_name("htp_emulator.py")
        command: list[str | Path] = [tools.python_with(*_EMULATOR), "-I", script, subject.path, inputs, outputs]
        if subprocess.run(command, capture_output=True, timeout=3600).returncode:
            return None
        columns = list(np.load(outputs).values())
    return tuple(
        tuple(
            OutputTensor(spec.name, values.dtype.name, values.shape, values.tobytes(), *spec.quantisation)
            for spec, values in zip(output_specs(subject.model, None), sample, strict=True)
        )
        for sample in zip(*columns, strict=True)
    )


ACCELERATORS: dict[str, Callable[[Subject, Samples], Run]] = {
    "XNNPACK": xnnpack,
    "XNNPACK in float16": xnnpack_float16,
    "HTP emulator": htp_emulator,
    "software GPU": partial(software_gpu, precision="fp32"),
    "software GPU in float16": partial(software_gpu, precision="fp16"),
}
