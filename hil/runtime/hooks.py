"""Delegates written in Python: the probe, which shows the execution plan, and the fence, which hides part of it."""

from collections.abc import Callable, Collection
from contextlib import nullcontext
from ctypes import addressof, c_void_p, cast
from typing import Any, Optional

from hil.model import Subgraph
from hil.runtime import abi
from hil.runtime.errors import FenceError
from hil.runtime.graph import LiveGraph


def hidden_nodes(graph: Subgraph, excluded: Collection[int]) -> set[int]:
    """A delegate may swallow the DEQUANTIZE of weights that it believes only its own nodes read, so that goes too."""
    return {*excluded, *graph.constant_producers(excluded)}


class _Hook:
    """Must outlive the interpreter, which prepares its delegates again after a resize."""

    def __init__(self, prepare: Callable[[int], int], flags: int) -> None:
        self.failure: Optional[BaseException] = None

        def guarded(context: int, _delegate: int) -> int:
            try:
                return prepare(context)
            except BaseException as error:  # ctypes would turn it into 0, which means success
                self.failure = error
                return abi.ERROR

        self._struct = abi.TfLiteDelegate(Prepare=abi.Prepare(guarded), flags=flags)
        self.pointer = addressof(self._struct)


class PlanProbe(_Hook):
    """Claims nothing. Applied first, it is handed the context of every subgraph, in order."""

    def __init__(self) -> None:
        super().__init__(self._prepare, abi.FLAG_ALLOW_DYNAMIC_TENSORS)
        self.graphs: dict[int, LiveGraph] = {}

    def _prepare(self, context: int) -> int:
        if context not in self.graphs:
            self.graphs[context] = LiveGraph(context)
        return abi.OK


class Fence(_Hook):
    """Stands in for a delegate, and shows it one subgraph's plan without the hidden nodes."""

    def __init__(self, name: str, inner: int, graph: LiveGraph, hidden: Collection[int]) -> None:
        self._inner = abi.TfLiteDelegate.from_address(inner)
        if not self._inner.Prepare:
            raise FenceError(f"exclude_nodes cannot work on {name}: it is an opaque delegate, which has no Prepare.")
        super().__init__(self._prepare, self._inner.flags)
        self._graph = graph
        self.hidden = frozenset(hidden)
        self._filter = PlanFilter(graph, hidden)

    def _prepare(self, context: int) -> int:
        with self._filter if context == self._graph.address else nullcontext():
            return int(self._inner.Prepare(context, addressof(self._inner)))


class PlanFilter:
    """Inside its `with` block, a delegate that asks the subgraph for its plan is not shown the hidden nodes."""

    def __init__(self, graph: LiveGraph, hidden: Collection[int]) -> None:
        self._graph, self._hidden = graph, frozenset(hidden)
        self._shown = abi.int_array(())
        self._failure: Optional[BaseException] = None
        self._get_plan = abi.GetExecutionPlan(self._filtered_plan)

    def __enter__(self) -> None:
        self._original = self._graph.context.GetExecutionPlan
        self._graph.context.GetExecutionPlan = cast(self._get_plan, c_void_p)

    def __exit__(self, *_: object) -> None:
        self._graph.context.GetExecutionPlan = self._original
        if self._failure:
            raise self._failure

    def _filtered_plan(self, _context: int, plan: Any) -> int:
        """As with TFLite's own, the array is valid until the next call."""
        try:
            self._shown = abi.int_array([node for node in self._graph.node_order() if node not in self._hidden])
            plan[0] = addressof(self._shown)
        except BaseException as error:
            self._failure = error
            return abi.ERROR
        return abi.OK
