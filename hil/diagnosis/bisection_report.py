"""A bisection as JSON data and as text."""

from typing import Any, NamedTuple

from hil.compiling import CompileFailed
from hil.diagnosis.bisection import MOST_NODES, Bisection, ChainTrial, Culprit
from hil.diagnosis.cause import cause_lines
from hil.diagnosis.compile_failure import compile_causes
from hil.diagnosis.exclusions import keep_off_the_npu
from hil.diagnosis.quantisation import XNNPACK_RATIO_LIMIT, describe_tensor, node_name, scale_ratio
from hil.diagnosis.remedies import BISECT
from hil.diagnosis.summary import tensor_json
from hil.model import Operator, Subgraph
from hil.text import count, table

_FINDINGS = {
    "node": "{delegate} goes wrong on {nodes} itself.",
    "precision": "Float16 is not enough for {nodes} on {delegate}.",
    "cache": "{delegate} goes wrong when it starts from its graph cache (cache-mismatch). That is no node's fault.",
    "drift": (
        "No single node is to blame: the errors of {delegate} add up, and pass the tolerance at {nodes}. "
        "If the task can bear that drift, widen the tolerance instead."
    ),
    "combination": "{delegate} goes wrong once it has {nodes} as well as the nodes before it. Alone, that node works.",
    "opaque": (
        "The trail ends at {nodes}. Such a node is opaque: only {delegate} can run it, and the fence cannot reach "
        "inside. hil sees into it only with `compile`, and only if the compiler takes parts and tapped copies of the "
        "source: `hil layers --errors` shows whether it does."
    ),
    "compiled": "{delegate} goes wrong on {nodes} of the source model, inside a compiled graph.",
    "delegate": "No node is to blame: it goes wrong even when {delegate} is kept off every node that can be fenced.",
    "model": "No node is to blame: this file cannot run here with these delegates, whatever they are kept off.",
}


class BisectedGraphs(NamedTuple):
    run: Subgraph  # The graph of the file that ran.
    source: Subgraph  # The graph of the file that `compile` was given. Without `compile`, it is the same graph.

    def of(self, culprit: Culprit) -> Subgraph:
        return self.source if culprit.kind == "compiled" else self.run


def bisection_json(found: Bisection, graphs: BisectedGraphs, line: str | None) -> dict[str, Any]:
    first = found.culprits[0] if found.culprits else None
    working = found.working if found.culprits else None
    return {
        "problem": found.first.problem,
        "first_bad_node": _node_json(graphs.of(first), graphs.of(first).operators[first.nodes[0]])
        if first and (len(first.nodes) == 1 or (first.nodes and first.kind == "precision"))
        else None,
        "kind": first and first.kind,
        "findings": [
            {
                "delegate": each.delegate,
                "kind": each.kind,
                "nodes": each.nodes,
                "message": _finding(each, graphs.of(each)),
            }
            for each in found.culprits
        ],
        "exclude_nodes": working and {spec.name: spec.exclude_nodes for spec in working if spec.exclude_nodes},
        "delegates": working and line,
        "causes": [cause.as_json() for cause in found.first.causes],
        "runs": found.runs,
    }


def bisection_lines(found: Bisection, graphs: BisectedGraphs, line: str | None) -> list[str]:
    """`line` is the chain that works, written as the `delegates` line of a suite."""
    if not found.culprits:
        if found.first.causes:
            return ["The chain runs, but there is nothing to bisect.", *cause_lines(found.first.causes)]
        return [f"The chain works ({_shares(found.first)}): there is no bad node to find."]
    lines = [f"As given: {found.first.problem}"]
    # The node comparison may name hundreds of nodes, so only the first are shown. Other culprits always are.
    hidden = [each for each in found.culprits[MOST_NODES:] if each.error]
    for culprit in found.culprits:
        if culprit not in hidden:
            lines += ["", *_culprit_lines(culprit, graphs.of(culprit), found.first.problem)]
    if hidden:
        lines += ["", f"`--json` has the errors of {count(len(hidden), 'more wrong node')}."]
    if advice := _working_chain_lines(found, line) or _other_remedy_lines(found, graphs):
        lines += ["", *advice]
    return [*lines, "", f"That took {count(found.runs, 'run')}."]


def _culprit_lines(culprit: Culprit, graph: Subgraph, first_problem: str | None) -> list[str]:
    lines = [_finding(culprit, graph)]
    if culprit.trial.problem != first_problem and not culprit.error:
        lines.append(f"  Narrowed down: {culprit.trial.problem}")
    if len(culprit.nodes) == 1:
        lines += [f"  {line}" for line in _node_lines(graph, graph.operators[culprit.nodes[0]])]
    return lines


def _working_chain_lines(found: Bisection, line: str | None) -> list[str]:
    engine, placement = found.last.evidence.engine, found.last.evidence.placement
    if not found.working or not placement:
        return []
    lines = [f"This was tried, and works ({_shares(found.last)}):", f"  {line}"]
    if engine and engine.kind != "litert":
        lines.append("Once that is in your case, `hil export` writes it as code for your application.")
    blamed = {culprit.delegate for culprit in found.culprits}
    for part in placement.delegates:
        if part.name in blamed and not part.node_indices:
            lines.append(
                f"That leaves {part.name} no node: suspect the delegate or its driver, and leave it out of the chain."
            )
    return lines


def _other_remedy_lines(found: Bisection, graphs: BisectedGraphs) -> list[str]:
    """Say what to do when no exclusions make the chain work."""
    if inside := next((each for each in found.culprits if each.kind == "compiled"), None):
        return [keep_off_the_npu(graphs.source, inside.nodes[-1], "the compiler")]
    # The findings above already describe wrong outputs, and the advice to bisect is of no use here.
    causes = [each for each in found.last.causes if not each.code.startswith("output-") and each.remedy != BISECT]
    return cause_lines(causes) if causes else []


def compile_failure_report(
    failure: CompileFailed, graph: Subgraph, nodes: tuple[int, ...]
) -> tuple[dict[str, Any], list[str]]:
    """Describe a model that does not compile, as JSON data and as text. `nodes` fail to compile by themselves."""
    ops, causes = [graph.operators[node] for node in nodes], compile_causes(failure)
    message = "No node is to blame: a copy of the whole graph, without its signatures and metadata, compiles."
    if ops:
        message = f"The compiler fails on {' and '.join(node_name(graph, op) for op in ops)}, cut out of the model."
    data = {
        "problem": str(failure),
        "first_bad_node": _node_json(graph, ops[0]) if len(ops) == 1 else None,
        "kind": "compiler",
        "findings": [{"delegate": None, "kind": "compiler", "nodes": nodes, "message": message}],
        "causes": [cause.as_json() for cause in causes],
    }
    lines = [f"As given: {failure}", *(f"  | {line}" for line in causes[0].evidence), "", message]
    return data, [*lines, *(f"  {line}" for line in (_node_lines(graph, ops[0]) if len(ops) == 1 else ()))]


def _shares(trial: ChainTrial) -> str:
    placement = trial.evidence.placement
    if placement is None:
        return "placement not collected"
    shares = ", ".join(f"{part.name} {len(part.node_indices)}" for part in placement.delegates)
    return f"of {count(placement.total_nodes, 'node')}: {shares}"


def _finding(culprit: Culprit, graph: Subgraph) -> str:
    nodes = (" and " if culprit.kind in ("precision", "compiled") else " or ").join(
        node_name(graph, graph.operators[node]) for node in culprit.nodes
    )
    error = f" Its own output: {culprit.error}." if culprit.error else ""
    if culprit.kind == "opaque" and culprit.error:
        return f"{culprit.delegate} goes wrong in the body of {nodes}, where the fence does not reach.{error}"
    if culprit.readers:
        readers = " and ".join(node_name(graph, graph.operators[node]) for node in culprit.readers)
        when = f"when that output is both an output of the model and an input of {readers} there"
        return f"{culprit.delegate} gets the output of {nodes} wrong, {when}.{error}"
    return _FINDINGS[culprit.kind].format(delegate=culprit.delegate, nodes=nodes or "this model") + error


def _node_json(graph: Subgraph, op: Operator) -> dict[str, Any]:
    return {
        "node": op.index,
        "op": op.name,
        "inputs": [tensor_json(tensor) for tensor in graph.tensors_at(op.inputs)],
        "outputs": [tensor_json(tensor) for tensor in graph.tensors_at(op.outputs)],
    }


def _node_lines(graph: Subgraph, op: Operator) -> list[str]:
    sides = (("in", op.inputs), ("out", op.outputs))
    # Converters join the names of all the ops that they fused, which can run to hundreds of characters.
    lines = table(
        (
            side,
            f"tensor {each.index}",
            describe_tensor(each),
            each.name if len(each.name) <= 50 else f"...{each.name[-47:]}",
        )
        for side, at in sides
        for each in graph.tensors_at(at)
    )
    ratio = scale_ratio(graph, op)
    if ratio is not None and ratio >= XNNPACK_RATIO_LIMIT:
        lines.append(f"Its scales are degenerate: input x weight / output = {ratio:.4g}, and should be well under 1.")
    return lines
