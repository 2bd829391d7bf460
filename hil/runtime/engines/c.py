"""The TFLite C API."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import CDLL, addressof, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer, memmove
from functools import cache, partial
from typing import Any, Optional

from hil.model import Model, SignatureDef
from hil.model.inline import inline_offset_buffers
from hil.protocol.evidence import ErrorReason
from hil.runtime import abi
from hil.runtime.errors import InvalidArgumentError, TfLiteError, from_status
from hil.runtime.graph import LiveTensor
from hil.runtime.library import ErrorReporter, Library
from hil.runtime.native import bind
from hil.runtime.strings import pack_strings

_MESSAGE_BYTES = 4096
_MESSAGES_KEPT = 50


class CEngine:
    def __init__(
        self, library: Library, model: Model, file: Optional[str], threads: Optional[int], profiler: Optional[int]
    ) -> None:
        """`file` is where the model is, if TFLite may map it. `profiler` is a TfLiteTelemetryProfilerStruct."""
        self._library = library
        self._model = model
        self._runners: dict[int, int] = {}
        self._messages: list[str] = []
        self._reporter = ErrorReporter(partial(_report, self._messages))
        if profiler:
            self._require("InterpreterOptionsSetTelemetryProfiler", "a profiler")
        # Until late 2025 the C API could not see constants that are stored after the flatbuffer.
        self._content = inline_offset_buffers(model.data) or (None if file else bytes(model.data))
        if self._content:
            native_model = library.ModelCreate(self._content, len(self._content))
        else:
            native_model = library.ModelCreateFromFile(os.fsencode(file or ""))
        if not native_model:
            raise TfLiteError("The model is not a valid Flatbuffer buffer")
        self._handle = self._create(native_model, threads, profiler)
        library.ModelDelete(native_model)  # the interpreter shares it
        if not self._handle:
            raise TfLiteError(self._take_messages() or "TFLite could not build an interpreter for the model.")

    def _create(self, native_model: int, threads: Optional[int], profiler: Optional[int]) -> Optional[int]:
        library = self._library
        options = library.InterpreterOptionsCreate()
        library.InterpreterOptionsSetErrorReporter(options, self._reporter, None)
        if threads is not None:
            library.InterpreterOptionsSetNumThreads(options, threads)
        if profiler:
            library.InterpreterOptionsSetTelemetryProfiler(options, profiler)
        handle: Optional[int] = library.InterpreterCreate(native_model, options)
        library.InterpreterOptionsDelete(options)
        return handle

    def modify_graph(self, delegate: int) -> None:
        self._call(self._library.InterpreterModifyGraphWithDelegate, self._handle, delegate)

    def resize(self, subgraph: int, tensor: int, shape: Sequence[int]) -> None:
        dims = (c_int * len(shape))(*shape)
        if subgraph == 0:
            position = self._model.subgraphs[0].inputs.index(tensor)
            self._call(self._library.InterpreterResizeInputTensor, self._handle, position, dims, len(dims))
            return
        runner = self._runner(subgraph)
        name = next(name for name, each in self._signature(subgraph).inputs.items() if each.index == tensor)
        self._call(self._library.SignatureRunnerResizeInputTensor, runner, name.encode(), dims, len(dims))

    def allocate(self, subgraph: int) -> None:
        if subgraph == 0:
            self._call(self._library.InterpreterAllocateTensors, self._handle)
        else:
            runner = self._runner(subgraph)
            self._call(self._library.SignatureRunnerAllocateTensors, runner)
        self._messages.clear()  # until now, what a delegate said while it was applied could explain a failure

    def invoker(self, subgraph: int) -> Callable[[], int]:
        handle = self._runner(subgraph) if subgraph else self._handle
        # With no argtypes and its argument converted beforehand, a call costs half as much.
        function = self._library.cdll["TfLiteSignatureRunnerInvoke" if subgraph else "TfLiteInterpreterInvoke"]
        return partial(function, c_void_p.from_param(handle))

    def fail(self, status: int) -> None:
        raise from_status(self._take_messages() or f"TFLite returned status {status} without a message.", status)

    def write_strings(self, subgraph: int, tensor: LiveTensor, strings: Sequence[bytes]) -> None:
        self._require("TensorRealloc", "string inputs")
        data = pack_strings(strings)
        self._library.TensorRealloc(len(data), addressof(tensor.struct))
        if tensor.size != len(data):
            raise TfLiteError(f"TFLite could not make room for strings in tensor {tensor.index} ({tensor.name}).")
        memmove(tensor.address, data, len(data))

    def reset_variables(self) -> None:
        self._require("InterpreterResetVariableTensors", "resetting variables")
        self._call(self._library.InterpreterResetVariableTensors, self._handle)

    def set_custom_allocation(self, tensor: int, address: int, size: int) -> None:
        self._require("InterpreterSetCustomAllocationForTensor", "custom allocations")
        allocation = abi.TfLiteCustomAllocation(address, size)
        self._call(self._library.InterpreterSetCustomAllocationForTensor, self._handle, tensor, allocation, 0)

    def close(self) -> None:
        while self._runners:
            self._library.SignatureRunnerDelete(self._runners.popitem()[1])
        self._library.InterpreterDelete(self._handle)
        self._handle = None

    def _signature(self, subgraph: int) -> SignatureDef:
        return next(each for each in self._model.signatures if each.subgraph == subgraph)

    def _runner(self, subgraph: int) -> int:
        if subgraph not in self._runners:
            key = self._signature(subgraph).key
            self._require(
                "InterpreterGetSignatureRunner",
                f"the signature {key!r}, which is not the main graph",
                "no-signature-runner",
            )
            runner = self._library.InterpreterGetSignatureRunner(self._handle, key.encode())
            if not runner:
                raise TfLiteError(self._take_messages() or f"TFLite has no runner for the signature {key!r}.")
            self._runners[subgraph] = runner
        return self._runners[subgraph]

    def _require(self, function: str, purpose: str, reason: ErrorReason = "missing-function") -> None:
        if not self._library.has(function):
            raise InvalidArgumentError(
                f"{self._library.path} (TFLite {self._library.version}) does not export TfLite{function}, "
                f"which is needed for {purpose}. Use a newer library.",
                reason=reason,
            )

    def _call(self, function: Callable[..., int], *arguments: object) -> None:
        if status := function(*arguments):
            self.fail(status)

    def _take_messages(self) -> str:
        text = "\n".join(dict.fromkeys(self._messages))
        self._messages.clear()
        return text


@cache
def _vsnprintf() -> Any:
    return bind(CDLL(None), "vsnprintf", c_int, c_char_p, c_size_t, c_void_p, c_void_p)


def _report(messages: list[str], _user_data: int, template: int, arguments: int) -> None:
    """Keeps each message for the next error, and logs it as TFLite's own reporter does."""
    buffer = create_string_buffer(_MESSAGE_BYTES)
    _vsnprintf()(buffer, len(buffer), template, arguments)
    line = buffer.value.rstrip()
    messages.append(abi.text(line))
    del messages[:-_MESSAGES_KEPT]
    with suppress(OSError):
        os.write(2, b"ERROR: " + line + b"\n")
