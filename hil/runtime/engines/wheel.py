"""The interpreter of ai-edge-litert or tflite-runtime, for machines without a C library. Both need numpy."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Optional

from hil.model import Model
from hil.protocol.evidence import ErrorReason
from hil.runtime.errors import DelegateError, InvalidArgumentError, LibraryError, TfLiteError
from hil.runtime.graph import LiveTensor
from hil.runtime.library import HOW_TO_GET_ONE, rejected_libraries

RESOLVER = "experimental_op_resolver_type"  # its value is given by name
_PACKAGES = ("ai_edge_litert", "tflite_runtime")
# The wheels run their messages together.
_MESSAGE_START = re.compile(
    r"(?=Node number \d|Restored original|Encountered unresolved|Failed to apply the|Registration failed)"
    r"|(?<=\.)(?=Tensor \d|quantized_dimension)"
)
_XNNPACK_FAILED = re.compile("xnnpack|Restored original|default TensorFlow Lite delegate", re.IGNORECASE)


@cache
def find_wheel() -> ModuleType:
    """The package, with its module `interpreter` imported."""
    problems = list(rejected_libraries())
    for package in _PACKAGES:
        try:
            import_module(f"{package}.interpreter")
            return import_module(package)
        except ImportError as error:
            if error.name != package:
                problems.append(f"{package} does not import: {error}")
    summary = f"No TFLite was found: no C library, ai-edge-litert or tflite-runtime. {HOW_TO_GET_ONE}"
    raise LibraryError("\n".join([summary, *problems]), reason="no-tflite")


def needs_c_library(request: str, reason: ErrorReason = "needs-c-library") -> InvalidArgumentError:
    return InvalidArgumentError(f"The wheel engine cannot {request}. {HOW_TO_GET_ONE}", reason=reason)


class WheelEngine:
    def __init__(
        self, model: Model, file: Optional[str], threads: Optional[int], xnnpack: bool, options: Mapping[str, Any]
    ) -> None:
        """`options` are the wheel's own keywords. With `xnnpack`, call `apply_xnnpack` last, before allocating."""
        package = find_wheel()
        self._threads = threads if threads and threads > 0 else 1
        self._takes_delegates = True
        self._reported = ""
        resolver = options.get(RESOLVER, "BUILTIN" if xnnpack else "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
        try:
            self._interpreter = package.interpreter.Interpreter(
                model_path=file,
                model_content=None if file else bytes(model.data),
                num_threads=self._threads,
                **{**options, RESOLVER: package.interpreter.OpResolverType[resolver]},
            )
        except (ValueError, RuntimeError) as error:
            raise TfLiteError(_lines(str(error))) from None

    def modify_graph(self, delegate: int) -> None:
        self._refuse_after_xnnpack()
        try:
            self._call("ModifyGraphWithDelegate", delegate)
        except TfLiteError as error:
            raise DelegateError(str(error)) from None

    def apply_xnnpack(self, threads: int) -> None:
        """A wheel applies XNNPACK when it first allocates, with the interpreter's thread count of that moment."""
        self._refuse_after_xnnpack()
        self._takes_delegates = False
        self._call("SetNumThreads", max(threads, 1))
        messages = self._messages_of("AllocateTensors")
        self._call("SetNumThreads", self._threads)
        if not messages:
            # A rollback leaves its messages for the next error to show. Resizing tensor -1 is a harmless one.
            messages = self._messages_of("ResizeInputTensor", -1, _dims([1]), False)
            messages = re.sub(r"[\w/.-]*subgraph\.cc:\d+ tensor_index <.*", "", messages).strip()
        if _XNNPACK_FAILED.search(messages):
            raise DelegateError(messages)

    def resize(self, subgraph: int, tensor: int, shape: Sequence[int]) -> None:
        self._call("ResizeInputTensor", tensor, _dims(shape), False, subgraph)

    def allocate(self, subgraph: int) -> None:
        # Given a subgraph's index, tflite-runtime 2.14 skips its default XNNPACK.
        self._call("AllocateTensors", *([subgraph] if subgraph else []))

    def invoker(self, subgraph: int) -> Callable[[], int]:
        return lambda: self._call("Invoke", subgraph) or 0

    def fail(self, status: int) -> None:
        raise TfLiteError(f"TFLite returned status {status}.", status)

    def write_strings(self, subgraph: int, tensor: LiveTensor, strings: Sequence[bytes]) -> None:
        import numpy

        self._call("SetTensor", tensor.index, numpy.array(strings, dtype=object).reshape(tensor.shape), subgraph)

    def reset_variables(self) -> None:
        self._call("ResetVariableTensors")

    def set_custom_allocation(self, tensor: int, address: int, size: int) -> None:
        raise needs_c_library("give a tensor a custom allocation")

    def close(self) -> None:
        self._interpreter = None

    def _refuse_after_xnnpack(self) -> None:
        if not self._takes_delegates:
            raise needs_c_library("apply a delegate after XNNPACK")

    def _call(self, method: str, *arguments: object) -> Any:
        # No local holds the native object, or a traceback could keep it alive after its delegates are gone.
        try:
            return getattr(self._interpreter._interpreter, method)(*arguments)
        except (ValueError, RuntimeError) as error:
            # The wheels never empty their buffer of messages.
            fresh, self._reported = str(error).removeprefix(self._reported), str(error)
            raise TfLiteError(_lines(fresh) or f"{method} failed without a message.") from None

    def _messages_of(self, method: str, *arguments: object) -> str:
        try:
            self._call(method, *arguments)
        except TfLiteError as error:
            return str(error)
        return ""


def _dims(shape: Sequence[int]) -> object:
    import numpy

    return numpy.array(shape, dtype=numpy.int32)


def _lines(messages: str) -> str:
    lines = (line.strip() for line in _MESSAGE_START.sub("\n", messages).splitlines())
    return "\n".join(dict.fromkeys(line for line in lines if line))
