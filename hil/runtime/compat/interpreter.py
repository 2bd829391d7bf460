"""As in tflite_runtime, a wrong argument is a ValueError and a failure inside TFLite a RuntimeError."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import Enum
from typing import Any, Optional

import numpy as np

from hil.model import ModelError, SignatureDef
from hil.runtime import abi
from hil.runtime.archive import read_model
from hil.runtime.arrays import NumpyArray, fits
from hil.runtime.compat.details import details, op_details, shape_signature
from hil.runtime.delegates import AnyDelegate, create_delegate
from hil.runtime.engines.wheel import RESOLVER, find_wheel, needs_c_library
from hil.runtime.errors import LibraryError, TfLiteError
from hil.runtime.library import WHEEL, find_library
from hil.runtime.native import PathLike
from hil.runtime.views import ArrayExecutor


class OpResolverType(Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except LibraryError:
        raise
    except (TfLiteError, ModelError) as error:
        raise ValueError(str(error)) from None


def _require_wheel(switch: str, library_path: Optional[PathLike]) -> None:
    lack = f"TFLite's C API has nothing for this {switch}, so it needs ai-edge-litert or tflite-runtime"
    if library_path not in (None, WHEEL):
        raise ValueError(f"{lack}. Leave library_path out.")
    try:
        find_wheel()
    except LibraryError:
        raise ValueError(f"{lack}. Install one of them.") from None


def _as_words(options: Optional[Mapping[Any, Any]]) -> dict[str, str]:
    return {str(key): str(value) for key, value in (options or {}).items()}


class Delegate:
    def __init__(
        self, library: PathLike, options: Optional[Mapping[Any, Any]] = None, *, exclude_nodes: Sequence[int] = ()
    ) -> None:
        self._exclude_nodes = tuple(exclude_nodes)
        try:
            self._native = create_delegate("external", os.fspath(library), _as_words(options), None)
        except LibraryError as error:
            raise OSError(str(error)) from None
        except TfLiteError as error:
            raise ValueError(f"Failed to load delegate from {library}\n{error}") from None


class _BuiltinDelegate(Delegate):
    def __init__(self, native: AnyDelegate, exclude_nodes: Sequence[int]) -> None:
        self._native, self._exclude_nodes = native, tuple(exclude_nodes)


def load_delegate(
    library: PathLike, options: Optional[Mapping[Any, Any]] = None, *, exclude_nodes: Sequence[int] = ()
) -> Delegate:
    """Unlike tflite_runtime's, it can keep the delegate off nodes of the main graph."""
    return Delegate(library, options, exclude_nodes=exclude_nodes)


def builtin_delegate(
    kind: str,
    options: Optional[Mapping[Any, Any]] = None,
    *,
    exclude_nodes: Sequence[int] = (),
    library_path: Optional[PathLike] = None,
) -> Delegate:
    """A delegate of TFLite's C library itself: xnnpack, gpu or hexagon. tflite_runtime has no such function."""
    if (library := find_library(library_path)) is None:
        raise needs_c_library(f"create {kind} as a delegate of its own")
    with _as_value_errors():
        return _BuiltinDelegate(create_delegate(kind, None, _as_words(options), library), exclude_nodes)


class Interpreter:
    """Unless the resolver type says otherwise, XNNPACK takes what the delegates leave, at the first allocation."""

    def __init__(
        self,
        model_path: Optional[PathLike] = None,
        model_content: Optional[bytes] = None,
        experimental_delegates: Optional[Sequence[Delegate]] = None,
        num_threads: Optional[int] = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        *,
        library_path: Optional[PathLike] = None,
    ) -> None:
        if bool(model_path) == bool(model_content):
            raise ValueError("Exactly one of `model_path` and `model_content` must be specified.")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError("num_threads should be an int >= 1")
        resolver = OpResolverType(experimental_op_resolver_type)
        switches = {
            RESOLVER: resolver is OpResolverType.BUILTIN_REF and resolver.name,
            "experimental_preserve_all_tensors": experimental_preserve_all_tensors,
            "experimental_disable_delegate_clustering": experimental_disable_delegate_clustering,
            "experimental_default_delegate_latest_features": experimental_default_delegate_latest_features,
        }
        wheel_options = {name: value for name, value in switches.items() if value}
        if wheel_options:
            _require_wheel(next(iter(wheel_options)), library_path)
        self._library = None if wheel_options else find_library(library_path)
        self._threads = num_threads or 1
        self._xnnpack_is_due = resolver is not OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        if resolver is OpResolverType.AUTO:  # with which a wheel decides for itself, by the other switches
            wheel_options[RESOLVER] = resolver.name
        with _as_value_errors():
            self._model = read_model(model_path, model_content or None)
            self._executor = ArrayExecutor(
                self._model,
                self._library,
                threads=self._threads,
                wheel_xnnpack=self._xnnpack_is_due,
                wheel_options=wheel_options,
            )
        for position, delegate in enumerate(experimental_delegates or ()):
            self._executor.apply(f"delegate {position}", delegate._native, delegate._exclude_nodes)

    def allocate_tensors(self) -> None:
        self._allocate(0)

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        """With `strict`, only dimensions that are -1 in the shape signature may change."""
        shape = [int(size) for size in tensor_size]
        tensor = self._executor.tensor(operator.index(input_index))
        if strict:
            with self._executor.lock:
                signature = shape_signature(tensor)
            if len(shape) != len(signature) or any(old not in (-1, new) for old, new in zip(signature, shape)):
                raise TfLiteError(
                    f"ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1: "
                    f"{list(signature)} cannot become {shape}."
                )
        self._executor.resize(tensor.index, shape)

    def invoke(self) -> None:
        with self._executor.lock:
            self._executor.refuse_if_viewed("invoke")
            if status := self._executor.invoke():
                self._executor.engine.fail(status)

    def reset_all_variables(self) -> None:
        with self._executor.lock:
            self._executor.engine.reset_variables()

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._details(index) for index in self._executor.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._details(index) for index in self._executor.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        """Leaves out tensors without a numpy type, such as a kernel's unused temporaries."""
        if subgraph_index not in self._executor.graphs:
            raise ValueError(f"subgraph_index is out of range: {subgraph_index}")
        found = []
        for index in range(self._executor.graphs[subgraph_index].context.tensors_size):
            with suppress(ValueError):
                found.append(self._details(index, subgraph_index))
        return found

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        self._set(tensor_index, value, 0)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NumpyArray:
        """A copy."""
        view = None if subgraph_index else self._executor.steady_views.get(tensor_index)
        if view is not None:
            return view.copy()
        with _as_value_errors():
            return self._executor.get(operator.index(tensor_index), subgraph_index)

    def tensor(self, tensor_index: int) -> Callable[[], NumpyArray]:
        """A function that gives a view of the tensor's memory. No view may be live across an invoke."""

        def view() -> NumpyArray:
            with _as_value_errors():
                return self._executor.view(operator.index(tensor_index))

        return view

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            each.key: {"inputs": sorted(each.inputs), "outputs": sorted(each.outputs)}
            for each in self._model.signatures
        }

    def get_signature_runner(self, signature_key: Optional[str] = None) -> "SignatureRunner":
        signatures = self._model.signatures
        matches = [each for each in signatures if signature_key in (None, each.key)]
        if len(matches) != 1:
            keys = [each.key for each in signatures]
            raise ValueError(f"Invalid signature_key {signature_key!r}: the model's signatures are {keys}.")
        return SignatureRunner(self, matches[0])

    def _get_ops_details(self) -> list[dict[str, Any]]:
        """Private in tflite_runtime too, but its only way to list ops. Delegates' kernels are left out."""
        return [op_details(op) for op in self._model.subgraphs[0].operators]

    def _details(self, index: int, subgraph: int = 0) -> dict[str, Any]:
        with self._executor.lock, _as_value_errors():
            return details(self._executor.tensor(index, subgraph))

    def _set(self, index: int, value: Any, subgraph: int) -> None:
        array = np.asarray(value)
        view = None if subgraph else self._executor.steady_views.get(index)
        if view is not None and view.flags.writeable and array.dtype is view.dtype and array.shape == view.shape:
            view[...] = array
            return
        del view  # or a traceback would hold it, and block a resize
        with self._executor.lock, _as_value_errors():
            tensor = self._executor.tensor(operator.index(index), subgraph)
            where = f"for input {index}, name: {tensor.name}"
            if not fits(tensor, array):
                given, wanted = array.dtype.name.upper(), tensor.dtype.upper()
                raise ValueError(f"Cannot set tensor: Got value of type {given} but expected type {wanted} {where}")
            if array.shape != tensor.shape:
                raise ValueError(
                    f"Cannot set tensor: Dimension mismatch. Got {array.shape} but expected {tensor.shape} {where}"
                )
            self._executor.set(tensor.index, array, subgraph)

    def _allocate(self, subgraph: int) -> None:
        self._executor.refuse_if_viewed("allocate tensors")
        if self._xnnpack_is_due:
            self._xnnpack_is_due = False
            self._apply_default_xnnpack()
        self._executor.allocate(subgraph)

    def _apply_default_xnnpack(self) -> None:
        """A wheel does this itself, and it too goes on without XNNPACK after all but a plain error."""
        if not (
            self._library and self._library.has("XNNPackDelegateCreate") and self._executor.ledger.plan(0).cpu_nodes
        ):
            return
        try:
            self._executor.apply("xnnpack", create_delegate("xnnpack", None, {}, self._library, self._threads))
        except TfLiteError as error:
            if error.status == abi.ERROR:
                raise


class SignatureRunner:
    """Call it with an array for each input, by name. It resizes and allocates as needed."""

    def __init__(self, interpreter: Interpreter, signature: SignatureDef) -> None:
        self._interpreter = interpreter
        self._subgraph = signature.subgraph
        self._inputs = {name: signature.inputs[name].index for name in sorted(signature.inputs)}
        self._outputs = {name: signature.outputs[name].index for name in sorted(signature.outputs)}

    def __call__(self, /, **inputs: Any) -> dict[str, NumpyArray]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"Invalid inputs {sorted(inputs)}: the signature takes {list(self._inputs)}.")
        interpreter, subgraph = self._interpreter, self._subgraph
        executor = interpreter._executor
        with executor.lock:
            for name, value in inputs.items():
                executor.resize(self._inputs[name], np.shape(value), subgraph)
            interpreter._allocate(subgraph)
            for name, value in inputs.items():
                interpreter._set(self._inputs[name], value, subgraph)
            if status := executor.engine.invoker(subgraph)():
                executor.engine.fail(status)
            return {name: interpreter.get_tensor(index, subgraph) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._interpreter._details(index, self._subgraph) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._interpreter._details(index, self._subgraph) for name, index in self._outputs.items()}
