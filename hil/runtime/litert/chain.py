"""Follows LiteRT as it applies its accelerators: whose turn it is, which nodes each took, and which it may not see."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from ctypes import CFUNCTYPE, c_int, c_void_p, cast, sizeof
from dataclasses import dataclass, field
from typing import Optional

from hil.model import Model
from hil.protocol.evidence import ErrorReason
from hil.runtime import abi
from hil.runtime.errors import DelegateError, FenceError
from hil.runtime.hooks import PlanFilter, hidden_nodes
from hil.runtime.litert.graphs import CompiledGraph, read_graphs
from hil.runtime.placement import DelegateLedger


@dataclass(frozen=True)
class Accelerator:
    name: str
    options: Mapping[str, str] = field(default_factory=dict)
    exclude_nodes: tuple[int, ...] = ()


class AcceleratorError(DelegateError):
    def __init__(self, message: str, name: str, *, loaded: bool, reason: Optional[ErrorReason] = None) -> None:
        super().__init__(message, reason=reason)
        self.name, self.loaded = name, loaded


class ChainWatcher:
    """Must outlive the compiled model, which prepares its delegates again after a resize."""

    def __init__(
        self, model: Model, entry: int, chain: Mapping[int, Accelerator], announce: Callable[[str], None]
    ) -> None:
        """`chain` goes by hardware. `announce` is told each accelerator's name as its turn begins."""
        self._model, self._entry, self._chain, self._announce = model, entry, chain, announce
        self.graphs: dict[int, CompiledGraph] = {}
        self.ledger = DelegateLedger(model, self.graphs)
        self.current: Optional[Accelerator] = None
        self.has_delegate = False  # whether the current accelerator got as far as making one
        self.failure: Optional[BaseException] = None
        self._turn = ExitStack()
        self._callbacks: list[object] = []

    def creating(self, hardware: int) -> None:
        self._turn.close()
        self.current, self.has_delegate = self._chain.get(hardware), False
        if self.current:
            self._announce(self.current.name)

    def created(self, hardware: int, delegate: int) -> None:
        self.has_delegate = True
        struct = abi.TfLiteDelegate.from_address(delegate)
        if self.current:
            self._turn.enter_context(self.ledger.applying(self.current.name, delegate))
        else:
            struct.flags = abi.FLAG_ALLOW_DYNAMIC_TENSORS  # as the plan probe, which is all that it now is
        # An opaque delegate has its Prepare in its builder. Either struct begins with one pointer of data.
        holder, arguments = (delegate, 2) if struct.Prepare else (struct.opaque_delegate_builder, 3)
        prepare = c_void_p.from_address(holder + sizeof(c_void_p))
        signature = CFUNCTYPE(c_int, *[c_void_p] * arguments)
        original, accelerator = signature(prepare.value or 0), self.current
        callback = signature(lambda *given: self._prepare(accelerator, original, given))
        self._callbacks.append(callback)
        prepare.value = cast(callback, c_void_p).value

    def finish(self) -> None:
        """After a compilation that succeeded."""
        self._turn.close()
        for each in self._chain.values():
            if taken := sorted(set(each.exclude_nodes).intersection(self.ledger.nodes_of(each.name, self._entry))):
                raise FenceError(f"exclude_nodes cannot work on {each.name}: it took nodes {taken} regardless.")

    def _prepare(self, accelerator: Optional[Accelerator], original: Callable[..., int], given: tuple[int, ...]) -> int:
        try:
            if not self.graphs:
                self.graphs.update(read_graphs(self._model, given[0]))
            if accelerator is None:  # LiteRT's CPU always comes with XNNPACK, which this chain leaves out
                return abi.OK
            graph, excluded = self.graphs[self._entry], accelerator.exclude_nodes
            if not excluded or given[0] != graph.address:
                return original(*given)
            hidden = hidden_nodes(self._model.subgraphs[self._entry], excluded)
            with PlanFilter(graph, graph.in_interpreter(hidden)):
                return original(*given)
        except BaseException as error:  # ctypes would turn it into 0, which means success
            self.failure = error
            return abi.ERROR
