"""Reads from the execution plans which delegate has which node, and which ops nobody supplies."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Optional

from hil.model import Model
from hil.model.ops import builtin_name
from hil.protocol.placement import CpuNode, DelegatedNodes, Placement
from hil.runtime import abi
from hil.runtime.graph import DelegatePartition, ExecutionPlan, LiveGraph

_FAILED_NODE = re.compile(r"Node number (\d+) \((.+?)\) failed")


class DelegateLedger:
    """Knows the delegates by name."""

    def __init__(self, model: Model, graphs: Mapping[int, LiveGraph]) -> None:
        self._model = model
        self._graphs = graphs
        self._owners: dict[int, str] = {}
        self._without_address = ""
        self.applied: list[str] = []
        self.own_ops: set[str] = set()  # custom ops that were given a kernel

    @contextmanager
    def applying(self, name: str, pointer: Optional[int]) -> Iterator[None]:
        """New partitions are the named delegate's, even if it made them through another that it wraps."""
        if pointer:
            self._owners[pointer] = name
        else:
            self._without_address = name
        yield
        self.applied.append(name)
        for partition in self._all_partitions():
            self._owners.setdefault(partition.delegate, name)

    def owner(self, partition: DelegatePartition) -> str:
        return self._owners.get(partition.delegate) or self._without_address or partition.kernel

    def with_flag(self, flag: int) -> list[str]:
        owners = self._owners.items()
        return [name for pointer, name in owners if abi.TfLiteDelegate.from_address(pointer).flags & flag]

    def plan(self, subgraph: int) -> ExecutionPlan:
        return self._graphs[subgraph].plan(len(self._model.subgraphs[subgraph].operators))

    def partitions_of(self, name: str, subgraph: Optional[int] = None) -> list[DelegatePartition]:
        """In one subgraph, or in all."""
        partitions = self._all_partitions() if subgraph is None else self.plan(subgraph).partitions
        return [partition for partition in partitions if self.owner(partition) == name]

    def nodes_of(self, name: str, subgraph: int) -> list[int]:
        return [node for partition in self.partitions_of(name, subgraph) for node in partition.replaced]

    def blame(self, message: str) -> Optional[str]:
        """The delegate whose kernel TFLite's message names."""
        failed = {(int(node), kernel) for node, kernel in _FAILED_NODE.findall(message)}
        return next((self.owner(each) for each in self._all_partitions() if (each.node, each.kernel) in failed), None)

    def placement(self, entry: int = 0) -> Placement:
        """Stands only after a good invoke: a plan shows nodes as delegated even when their kernel failed to prepare."""
        first, *called = (self._placement(index, plan) for index, plan in self._running(entry).items())
        return replace(first, subgraphs=tuple(called))

    def unresolved_ops(self, entry: int = 0) -> tuple[str, ...]:
        """Custom and Flex ops that have neither a kernel nor a delegate."""
        names = []
        for index, plan in self._running(entry).items():
            custom = {each.index: each.name for each in self._model.subgraphs[index].operators if each.custom}
            for node in plan.cpu_nodes:
                if (
                    node in custom
                    and custom[node] not in self.own_ops
                    and not self._graphs[index].node(node)[1].prepare
                ):
                    names.append(custom[node])
        return tuple(dict.fromkeys(names))

    def is_dynamic(self) -> bool:
        return any(graph.has_dynamic_tensors() for graph in self._graphs.values())

    def _all_partitions(self) -> list[DelegatePartition]:
        return [partition for index in self._graphs for partition in self.plan(index).partitions]

    def _running(self, entry: int) -> dict[int, ExecutionPlan]:
        """The entry's plan, then those of the subgraphs that TFLite calls. A delegated caller runs its own copy."""
        plans: dict[int, ExecutionPlan] = {}
        waiting = [entry]
        while waiting:
            if (index := waiting.pop()) not in plans and index in self._graphs:
                plans[index] = self.plan(index)
                on_cpu = set(plans[index].cpu_nodes)
                operators = self._model.subgraphs[index].operators
                waiting += [called for each in operators if each.index in on_cpu for called in each.calls]
        return {entry: plans.pop(entry), **dict(sorted(plans.items()))}

    def _placement(self, subgraph: int, plan: ExecutionPlan) -> Placement:
        total = len(self._model.subgraphs[subgraph].operators)
        by_owner: dict[str, list[DelegatePartition]] = {name: [] for name in self.applied}
        for partition in plan.partitions:
            by_owner.setdefault(self.owner(partition), []).append(partition)
        delegates = tuple(
            DelegatedNodes(
                name,
                own[0].kernel if own else "",
                tuple(sorted(node for partition in own for node in partition.replaced if node < total)),
                len(own),
            )
            for name, own in by_owner.items()
        )
        on_cpu = tuple(CpuNode(node, self.op_name(subgraph, node)) for node in sorted(plan.cpu_nodes))
        return Placement(total, delegates, on_cpu, subgraph=subgraph)

    def op_name(self, subgraph: int, node: int) -> str:
        operators = self._model.subgraphs[subgraph].operators
        if node < len(operators):
            return operators[node].name
        registration = self._graphs[subgraph].node(node)[1]  # TFLite inlined a composite op
        return abi.text(registration.custom_name) or builtin_name(registration.builtin_code)
