"""Read the interpreter's state as `--print_postinvoke_state` prints it: the one account of what really ran where."""

import re
from dataclasses import dataclass

_SUBGRAPH = re.compile(r"^-+Subgraph-(\d+) has \d+ tensors.*?^-+Subgraph-\1 dump has completed-+$", re.M | re.S)
_LIST = r"(\[[-\d,]*\]|\(null\))"
_TENSOR = re.compile(rf"^Tensor +(\d+) .* (\d+) +/ [\d.]+ {_LIST} \[-?\d+, -?\d+\)$", re.M)
_NODE = re.compile(r"^Node +(\d+) Operator (?:Builtin Code +\d+|Custom Name) (.+) \(not delegated\)$", re.M)
_PLAN = re.compile(rf"^Execution plan as the list of (\d+) nodes invoked in-order: {_LIST}$", re.M)
_PARTITION = re.compile(rf"^  Node (\d+) is a (.+) node \(\S+\), which has delegated \d+ nodes: {_LIST}$", re.M)
_WHOLE = re.compile(r"^Interpreter has \d+ subgraphs.*(dump has completed|Memory Arena Status End)-+\n", re.M | re.S)
_MAX_RANGE = 1 << 20


@dataclass(frozen=True)
class DumpedPartition:
    kernel: str
    nodes: tuple[int, ...]


@dataclass(frozen=True)
class TensorState:
    size: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class SubgraphState:
    tensors: dict[int, TensorState]
    partitions: tuple[DumpedPartition, ...]
    on_cpu: dict[int, str]  # node -> op


def parse_state_dump(text: str) -> dict[int, SubgraphState]:
    """Subgraphs whose dump is cut short, or does not add up, are left out."""
    states = {int(match[1]): _subgraph(match[0]) for match in _SUBGRAPH.finditer(text)}
    return {index: state for index, state in states.items() if state}


def without_state_dump(text: str) -> str:
    return _WHOLE.sub("", text)


def parse_list(text: str) -> tuple[int, ...]:
    """`[0-3,5]` or `(null)`."""
    numbers: list[int] = []
    for first, last in re.findall(r"(-?\d+)(?:-(\d+))?", text):
        numbers += range(int(first), int(last or first) + 1)[:_MAX_RANGE]
    return tuple(numbers)


def _subgraph(text: str) -> SubgraphState | None:
    if not (plan_line := _PLAN.search(text)):
        return None
    plan = parse_list(plan_line[2])
    partitions = {
        int(node): DumpedPartition(kernel, parse_list(nodes)) for node, kernel, nodes in _PARTITION.findall(text)
    }
    ops = {int(node): op for node, op in _NODE.findall(text)}
    if len(plan) != int(plan_line[1]) or not all(node in partitions or node in ops for node in plan):
        return None
    return SubgraphState(
        {int(index): TensorState(int(size), parse_list(shape)) for index, size, shape in _TENSOR.findall(text)},
        tuple(partitions[node] for node in plan if node in partitions),
        {node: ops[node] for node in sorted(plan) if node not in partitions},
    )
