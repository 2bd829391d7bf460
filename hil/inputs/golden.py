"""Stored outputs as the reference."""

from pathlib import Path

import numpy as np

from hil.errors import UsageError
from hil.inputs.arrays import Array, to_buffer
from hil.inputs.files import find_files, holds_arrays, read_arrays, unstack
from hil.inputs.tensor_specs import TensorSpec, fit_shape, fit_type, output_specs
from hil.model import Model
from hil.protocol.files import Outputs, OutputTensor


def load_golden(glob: Path | str, model: Model, signature: str | None = None) -> tuple[Outputs, ...]:
    """One set of outputs for each sample, in the files' natural order. Floats are real values."""
    specs = output_specs(model, signature)
    golden: list[Outputs] = []
    for path in find_files(Path(glob)):
        if not holds_arrays(path):
            raise UsageError(f"{path}: not a .npy, .npz, .bin or .raw file. Narrow the pattern of `reference.files`.")
        columns = [
            [_output(array, spec, str(path)) for array in (unstack(stack, spec) if _is_fixed(spec) else [stack])]
            for spec, stack in read_arrays(path, specs)
        ]
        if len({len(column) for column in columns}) > 1:
            raise UsageError(f"{path}: its arrays hold different numbers of samples. Save as many for each output.")
        golden += zip(*columns, strict=True)
    return tuple(golden)


def _is_fixed(spec: TensorSpec) -> bool:
    """Custom ops leave their outputs without a shape in the file."""
    return bool(spec.shape) and -1 not in spec.signature[1:]


def _output(array: Array, spec: TensorSpec, where: str) -> OutputTensor:
    if _is_fixed(spec):
        array = fit_shape(array, spec, where)
    if array.dtype.kind == "f" and spec.quantisation[0]:
        # Left unrounded, so that values which the output cannot reach count as errors.
        return OutputTensor(spec.name, "float64", array.shape, array.astype(np.float64).tobytes())
    data = to_buffer(fit_type(array, spec, where), spec.dtype)
    return OutputTensor(spec.name, spec.dtype, array.shape, data, *spec.quantisation)
