"""Which nodes of a model resemble a probe that did not come out right."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hil.model import Model, Operator, Subgraph
from hil.ops.findings import OpFinding, Rule, findings, fits
from hil.ops.table import OpTable, ProbeRow
from hil.ops.traits import INPUT_TYPE, LONG_SUM, OUTPUT_TYPE, WIRING, is_long_sum, traits_of


class NodeLocation(NamedTuple):
    subgraph: int
    node: int


@dataclass(frozen=True)
class Resemblance:
    finding: OpFinding
    places: tuple[NodeLocation, ...]


@dataclass(frozen=True)
class Forecast:
    table: OpTable
    resemblances: tuple[Resemblance, ...]
    uncovered: tuple[str, ...]  # The ops, each with its type, that the table has no probe of.


class _ModelNode(NamedTuple):
    graph: Subgraph
    op: Operator
    traits: Mapping[str, str]
    unpacks_weights: bool  # Delegates fold such a node into those that use it, so it counts only in a pattern.


def forecast(model: Model, table: OpTable) -> Forecast:
    nodes = []
    for graph in model.subgraphs:
        unpacking = graph.constant_producers(range(len(graph.operators)))
        nodes += [
            _ModelNode(graph, op, traits_of(model, graph.index, op), op.index in unpacking) for op in graph.operators
        ]
    names = {node.op.name for node in nodes}
    relevant = findings(row for row in table.probes if names.issuperset(row.op.split("+")))
    found = [(finding, _places(nodes, finding)) for finding in relevant]
    # Do not report a node for a pattern of ops if it already has the same result as a single op.
    alone = {(place, each.result) for each, places in found if "+" not in each.op for place in places}
    resemblances = (
        Resemblance(each, tuple(place for place in places if "+" not in each.op or (place, each.result) not in alone))
        for each, places in found
    )
    covered = {(row.op, row.traits.get(INPUT_TYPE, row.dtype)) for row in table.probes}
    used = {(node.op.name, node.traits.get(INPUT_TYPE, "")) for node in nodes if not node.unpacks_weights}
    uncovered = tuple(f"{name} {dtype}".strip() for name, dtype in sorted(used - covered))
    return Forecast(table, tuple(each for each in resemblances if each.places), uncovered)


def _places(nodes: Sequence[_ModelNode], finding: OpFinding) -> list[NodeLocation]:
    name = finding.rows[0].node_op or finding.op
    return [
        NodeLocation(graph.index, op.index)
        for graph, op, traits, unpacks_weights in nodes
        if op.name == name and ("+" in finding.op or not unpacks_weights)
        if _resembles(traits, finding) and _is_in_pattern(graph, op, finding.op)
    ]


def _resembles(traits: Mapping[str, str], finding: OpFinding) -> bool:
    is_of_its_types = any(_has_its_types(traits, row) for row in finding.rows)
    return is_of_its_types and any(fits(rule, traits) for rule in _rules(finding))


def _rules(finding: OpFinding) -> list[Rule]:
    """Return the rules that a model's node must fit to resemble the finding.

    The finding's own rules only separate its probes from other probes, so they may be too wide or too narrow.
    """
    # Where no trait sets the probes apart, only a node that has all the traits of one resembles it.
    rules = list(finding.rules or (tuple(row.traits.items()) for row in finding.rows))
    shared = set.intersection(*(set(row.traits.items()) for row in finding.rows))
    if "+" in finding.op and not finding.others:
        # With no right probe to differ from, a pattern still stands only for nodes that are wired like its own.
        return [tuple(trait for trait in shared if trait[0] in WIRING and trait[1].startswith("an "))]
    if finding.result == "wrong" and finding.others and is_long_sum(finding.op, dict(shared)):
        # An overflow depends on the values. A longer probe may be right by luck, so drop upper bounds on the size.
        return [(LONG_SUM, *(trait for trait in rule if not _caps_the_size(*trait))) for rule in rules]
    return rules


def _caps_the_size(name: str, value: str) -> bool:
    return name.startswith(("sum length", "input size", "map side")) and value.startswith("up to")


def _has_its_types(traits: Mapping[str, str], row: ProbeRow) -> bool:
    same_input = traits.get(INPUT_TYPE) == row.traits.get(INPUT_TYPE, row.dtype)
    return same_input and row.traits.get(OUTPUT_TYPE) in (None, traits.get(OUTPUT_TYPE))


def _is_in_pattern(graph: Subgraph, op: Operator, pattern: str) -> bool:
    """Whether nodes of the pattern's other ops feed it or are fed by it, directly or through each other."""
    missing, joined = Counter(pattern.split("+")) - Counter([op.name]), [op]
    for member in joined:
        for other in graph.operators if missing else ():
            is_next = set(other.inputs) & set(member.outputs) or set(other.outputs) & set(member.inputs)
            if missing[other.name] and is_next and other not in joined:
                missing -= Counter([other.name])
                joined.append(other)
    return not missing
