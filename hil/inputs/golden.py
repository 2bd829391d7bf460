"""Stored outputs as the reference."""

from pathlib import Path

import numpy as np

from hil.errors import UsageError
from hil.inputs.arrays import Array, to_buffer
from hil.inputs.files import find_files, holds_arrays, read_arrays, unstack
from hil.inputs.slots import Slot, fit_shape, fit_type, output_slots
from hil.model import Model
from hil.protocol.files import Outputs, OutputTensor


def load_golden(glob: Path | str, model: Model, signature: str | None = None) -> tuple[Outputs, ...]:
    """One set of outputs for each sample, in the files' natural order. Floats are real values."""
    slots = output_slots(model, signature)
    golden: list[Outputs] = []
    for path in find_files(Path(glob)):
        if not holds_arrays(path):
            raise UsageError(f"{path}: not a .npy, .npz, .bin or .raw file. Narrow the pattern of `reference.files`.")
        columns = [
            [_output(array, slot, str(path)) for array in (unstack(stack, slot) if _is_fixed(slot) else [stack])]
            for slot, stack in read_arrays(path, slots)
        ]
        if len({len(column) for column in columns}) > 1:
            raise UsageError(f"{path}: its arrays hold different numbers of samples. Save as many for each output.")
        golden += zip(*columns, strict=True)
    return tuple(golden)


def _is_fixed(slot: Slot) -> bool:
    """Custom ops leave their outputs without a shape in the file."""
    return bool(slot.shape) and -1 not in slot.signature[1:]


def _output(array: Array, slot: Slot, where: str) -> OutputTensor:
    if _is_fixed(slot):
        array = fit_shape(array, slot, where)
    if array.dtype.kind == "f" and slot.quantisation[0]:
        # Left unrounded, so that values which the output cannot reach count as errors.
        return OutputTensor(slot.name, "float64", array.shape, array.astype(np.float64).tobytes())
    data = to_buffer(fit_type(array, slot, where), slot.dtype)
    return OutputTensor(slot.name, slot.dtype, array.shape, data, *slot.quantisation)
