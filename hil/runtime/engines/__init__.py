"""What differs between TFLite's C API and the interpreter of a Python wheel. Subgraphs and tensors go by index."""

from collections.abc import Callable, Sequence
from typing import Protocol

from hil.runtime.graph import LiveTensor


class Engine(Protocol):
    """Failures raise TfLiteError with TFLite's own message."""

    def modify_graph(self, delegate: int) -> None: ...

    def resize(self, subgraph: int, tensor: int, shape: Sequence[int]) -> None: ...

    def allocate(self, subgraph: int) -> None: ...

    def invoker(self, subgraph: int) -> Callable[[], int]:
        """The cheapest way to invoke. Hand a result other than 0 to `fail`."""

    def fail(self, status: int) -> None: ...

    def write_strings(self, subgraph: int, tensor: LiveTensor, strings: Sequence[bytes]) -> None: ...

    def reset_variables(self) -> None: ...

    def set_custom_allocation(self, tensor: int, address: int, size: int) -> None: ...

    def close(self) -> None: ...
