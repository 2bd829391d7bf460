"""The outcome of `hil layers`, for the terminal and for programs."""

from dataclasses import asdict
from typing import Any

from hil.diagnosis.cause import cause_lines
from hil.diagnosis.layer_errors import LayerError
from hil.nodes import NodeResult, UncomparedNode
from hil.runner.layers import BoardErrors, LayerResult, LayerTimings, QuantisationErrors
from hil.text import count, table

_Report = tuple[dict[str, Any], list[str]]


def layers_report(result: LayerResult) -> _Report:
    """Give the result as JSON data and as text."""
    if isinstance(result, LayerTimings):
        return _timings_report(result)
    if isinstance(result, BoardErrors):
        return _board_errors_report(result)
    if isinstance(result, QuantisationErrors):
        return _quantisation_report(result)
    return {"causes": [cause.as_json() for cause in result.causes]}, [result.summary, *cause_lines(result.causes)]


def _timings_report(result: LayerTimings) -> _Report:
    timings = result.timings
    rows: list[tuple[object, ...]] = [("node", "op", "ms", "share")]
    total = sum(each.mean_ms for each in timings if not each.subgraph) or 1.0
    for each in timings:
        node = f"{each.node} of subgraph {each.subgraph}" if each.subgraph else str(each.node)
        if each.node < 0:  # This is one of XNNPACK's own operators, and no node of the model.
            node = "-"
        rows.append((node, each.op, f"{each.mean_ms:.3f}", f"{each.mean_ms / total:.0%}"))
    return {"timings": [asdict(each) for each in timings]}, table(rows)


def _board_errors_report(result: BoardErrors) -> _Report:
    found: list[NodeResult | UncomparedNode] = [*result.report.compared, *result.report.not_compared]
    found.sort(key=lambda each: each.node)
    nodes = [_node_json(each, result.operators[each.node].name) for each in found]
    rows = [(each["node"], each["op"], each["delegate"] or "plain", each["result"], each["error"]) for each in nodes]
    return {"nodes": nodes}, [*table([("node", "op", "on", "result", "error"), *rows]), "", result.summary]


def _node_json(found: NodeResult | UncomparedNode, op: str) -> dict[str, Any]:
    node = {"node": found.node, "op": op, "delegate": found.delegate or None}
    if isinstance(found, UncomparedNode):
        return node | {"result": "not compared", "over_limit": None, "error": found.reason}
    return node | {
        "result": "wrong" if found.is_wrong else "right",
        "over_limit": found.over_limit,
        "error": found.text,
    }


def _quantisation_report(result: QuantisationErrors) -> _Report:
    def shown(value: float | None) -> str:
        return "" if value is None else f"{value:.2f}"

    layers = [_layer_json(*pair) for pair in zip(result.layers, result.losses_db, strict=True)]
    rows: list[tuple[object, ...]] = [("node", "op", "rms steps", "SNR dB", "loss dB", "clipped", "tensor")]
    for each in layers:
        figures = (shown(each[key]) for key in ("rms_steps", "snr_db", "loss_db"))
        rows.append((each["node"], each["op"], *figures, f"{each['clipped']:.1%}", f"{each['tensor']:.50}"))
    lines = table(rows)
    worst = max(
        (each for each in layers if each["loss_db"] is not None), key=lambda each: each["loss_db"], default=None
    )
    if worst:
        node = f"node {worst['node']} ({worst['op']})"
        lines += ["", f"Of {count(len(layers), 'layer')}, {node} loses most: {worst['loss_db']:.1f} dB."]
    return {"layers": layers, "worst_node": worst and worst["node"]}, lines


def _layer_json(error: LayerError, loss_db: float | None) -> dict[str, Any]:
    return {
        "node": error.layer.op.index,
        "op": error.layer.op.name,
        "tensor": error.layer.tensor.name,
        "float_node": error.twin.op.index,
        "rms_steps": error.rms_steps,
        "snr_db": error.snr_db,
        "loss_db": loss_db,
        "clipped": error.clipped / error.values,
    }
