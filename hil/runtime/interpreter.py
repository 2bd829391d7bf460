"""edgefirst-tflite's Interpreter. Its tensor indices are positions among the inputs or the outputs."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Optional

import numpy as np
from numpy import ndarray

from hil.model.metadata import Metadata, read_metadata
from hil.runtime.archive import ModelArchive, as_runtime_errors, has_archive, read_model
from hil.runtime.arrays import NumpyArray, fits, numpy_dtype
from hil.runtime.delegate_api import Delegate, DelegateRef
from hil.runtime.delegates import WheelXnnpack
from hil.runtime.dmabuf.camera import CameraAdaptor
from hil.runtime.dmabuf.vendor import DmaBuf
from hil.runtime.errors import InvalidArgumentError, TfLiteError
from hil.runtime.library import find_library
from hil.runtime.native import PathLike
from hil.runtime.profiler import Profiler
from hil.runtime.views import ArrayExecutor


class Interpreter:
    """Applies the delegates in order and allocates tensors. Use it from one thread at a time."""

    def __init__(
        self,
        model_path: Optional[PathLike] = None,
        model_content: Optional[bytes] = None,
        num_threads: Optional[int] = None,
        experimental_delegates: Optional[Sequence[Delegate]] = None,
        *,
        library_path: Optional[PathLike] = None,
        profiler: Optional[Profiler] = None,
    ) -> None:
        library = find_library(library_path)
        delegates = list(experimental_delegates or ())
        if not all(isinstance(each, Delegate) for each in delegates):
            raise TypeError("experimental_delegates takes what load_delegate and xnnpack_delegate return.")
        if not isinstance(profiler, (Profiler, type(None))):
            raise TypeError("profiler takes a Profiler.")
        self._model = read_model(model_path, model_content)
        self._delegates = [each._consume() for each in delegates]
        with as_runtime_errors():
            self._executor = ArrayExecutor(
                self._model,
                library,
                threads=None if num_threads is None else operator.index(num_threads),
                wheel_xnnpack=any(isinstance(each, WheelXnnpack) for each in self._delegates),
                profiler=profiler,
            )
        for position, delegate in enumerate(self._delegates):
            self._executor.apply(f"delegate {position}", delegate)
        self._executor.allocate()
        self._inputs = dict(enumerate(self._executor.inputs))
        self._outputs = dict(enumerate(self._executor.outputs))
        self._views = self._executor.steady_views
        self._layout = object()  # a new one ends the functions that `tensor` has given

    @property
    def input_count(self) -> int:
        return len(self._inputs)

    @property
    def output_count(self) -> int:
        return len(self._outputs)

    def allocate_tensors(self) -> None:
        self._executor.allocate()
        self._layout = object()

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int]) -> None:
        """Call `allocate_tensors` afterwards."""
        self._executor.resize(_tensor_at(self._inputs, input_index, "Input"), list(map(operator.index, tensor_size)))
        self._layout = object()

    def invoke(self) -> None:
        if status := (self._executor.steady_invoke or self._executor.invoke)():
            self._executor.engine.fail(status)

    def get_input_details(self) -> list[dict[str, Any]]:
        with self._executor.lock:
            return [self._details(position, index) for position, index in self._inputs.items()]

    def get_output_details(self) -> list[dict[str, Any]]:
        with self._executor.lock:
            return [self._details(position, index) for position, index in self._outputs.items()]

    def set_tensor(self, input_index: int, value: NumpyArray) -> None:
        """`value` has the input's exact dtype and as many items, in any shape."""
        view: Optional[NumpyArray]
        try:
            view = self._views[self._inputs[input_index]]
            # Sizes are cheaper to compare than shapes, and leave numpy nothing to broadcast.
            if value.__class__ is ndarray and value.dtype is view.dtype and value.size == view.size:
                view[...] = value
                return
        except (KeyError, ValueError):
            pass
        view = None  # or a traceback would hold it, and block a resize
        with self._executor.lock:
            self._set_checked(_tensor_at(self._inputs, input_index, "Input"), value)

    def get_input_tensor(self, input_index: int) -> NumpyArray:
        """A copy."""
        return self._executor.get(_tensor_at(self._inputs, input_index, "Input"))

    def get_output_tensor(self, output_index: int) -> NumpyArray:
        """A copy."""
        try:
            return self._views[self._outputs[output_index]].copy()
        except KeyError:
            pass
        return self._executor.get(_tensor_at(self._outputs, output_index, "Output"))

    def tensor(self, tensor_index: int) -> Callable[[], NumpyArray]:
        """A function that gives a view of the tensor's memory. Inputs are numbered first, then outputs."""
        executor = self._executor
        index = _tensor_at(dict(enumerate(executor.inputs + executor.outputs)), tensor_index, "Tensor")
        layout = self._layout

        def view() -> NumpyArray:
            if self._layout is not layout:
                raise TfLiteError(
                    "This tensor view was invalidated by allocate_tensors() or a resize: call tensor() again."
                )
            return executor.view(index)

        return view

    def delegate(self, index: int = 0) -> Optional[DelegateRef]:
        return DelegateRef(self._delegates[index], index, self) if 0 <= index < len(self._delegates) else None

    def dmabuf(self, delegate_index: int = 0) -> Optional[DmaBuf]:
        """None unless the delegate exports a DMA-BUF API, which those of stock NXP images do not."""
        delegate = self.delegate(delegate_index)
        return delegate.dmabuf() if delegate else None

    def camera_adaptor(self, delegate_index: int = 0) -> Optional[CameraAdaptor]:
        delegate = self.delegate(delegate_index)
        return delegate.camera_adaptor() if delegate else None

    def get_metadata(self) -> Optional[Metadata]:
        with as_runtime_errors():
            return read_metadata(self._model)

    def get_archive(self) -> Optional[ModelArchive]:
        content = bytes(self._model.data)
        return ModelArchive(content=content) if has_archive(content) else None

    def _set_checked(self, index: int, value: NumpyArray) -> None:
        tensor = self._executor.tensor(index)
        if not isinstance(value, ndarray) or not fits(tensor, value):
            given = f"an array of {value.dtype}" if isinstance(value, ndarray) else type(value).__name__
            raise TypeError(f"The input {tensor.name!r} takes a numpy array of {numpy_dtype(tensor)}, not {given}.")
        if value.size != np.prod(tensor.shape, dtype=np.int64):
            raise InvalidArgumentError(
                f"The input {tensor.name!r} has the shape {list(tensor.shape)}, which {value.size} items do not fill."
            )
        self._executor.set(index, value)

    def _details(self, position: int, index: int) -> dict[str, Any]:
        tensor = self._executor.tensor(index)
        scale, zero_point = tensor.struct.scale, tensor.struct.zero_point
        return {
            "name": tensor.name,
            "index": position,
            "shape": np.array(tensor.shape, np.int32),
            "dtype": numpy_dtype(tensor),
            "quantization": (scale, zero_point),
            "quantization_parameters": {
                "scales": np.array([scale], np.float32),
                "zero_points": np.array([zero_point], np.int32),
                "quantized_dimension": 0,
            },
        }


def _tensor_at(indices: dict[int, int], position: int, what: str) -> int:
    if operator.index(position) not in indices:
        raise InvalidArgumentError(f"{what} index {position} is out of range (count: {len(indices)}).")
    return indices[position]
