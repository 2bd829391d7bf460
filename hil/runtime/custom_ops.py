"""A user's own kernels."""

from ctypes import c_void_p

from hil.runtime import abi
from hil.runtime.errors import LibraryError
from hil.runtime.graph import LiveGraph
from hil.runtime.native import PathLike, bind, open_library


def load_kernel(name: str, library: PathLike, symbol: str) -> abi.TfLiteRegistration:
    """`symbol` is a function without arguments that returns the op's TfLiteRegistration."""
    opened = open_library(library, f"the library of the custom op {name},", "custom-op-kernel")
    exported = next((each for each in _spellings(symbol) if hasattr(opened, each)), None)
    if exported is None:
        raise LibraryError(
            f"{library} does not export {symbol}, which should register the custom op {name}. "
            "`nm -DC` lists what it exports; give a C++ function with its namespaces.",
            reason="custom-op-kernel",
        )
    address = bind(opened, exported, c_void_p)()
    if not address or not abi.TfLiteRegistration.from_address(address).invoke:
        raise LibraryError(
            f"{symbol} in {library} did not return a TfLiteRegistration with an invoke function.",
            reason="custom-op-kernel",
        )
    return abi.TfLiteRegistration.from_address(address)


def _spellings(symbol: str) -> tuple[str, ...]:
    """In C, then in C++, where TensorFlow's guide puts the function in `tflite::ops::custom`."""
    mangled = "".join(f"{len(part)}{part}" for part in symbol.split("::") if part)
    return symbol, f"_Z{mangled}v", f"_ZN{mangled}Ev", f"_ZN6tflite3ops6custom{mangled}Ev"


def install_kernel(graph: LiveGraph, index: int, kernel: abi.TfLiteRegistration) -> None:
    """Give a node its kernel, as the op resolver would have.

    The wheels have no way to register one from outside. Each node holds its own copy of a registration, so filling
    that in works under both engines, and reads only the four fields that every version of the struct has.
    """
    node, registration = graph.node(index)
    if registration.free and node.user_data:
        abi.OpFree(registration.free)(graph.address, node.user_data)
    registration.init, registration.free = kernel.init, kernel.free
    registration.prepare, registration.invoke = kernel.prepare, kernel.invoke
    options = (node.custom_initial_data, node.custom_initial_data_size)
    node.user_data = abi.OpInit(kernel.init)(graph.address, *options) if kernel.init else None
