"""Nodes whose output shapes are known only while the model runs."""

from collections.abc import Iterator

from hil.diagnosis.quantisation import node_name
from hil.model import Model, Operator, Subgraph

CONTROL_FLOW = ("IF", "WHILE", "CALL_ONCE", "STABLEHLO_WHILE", "STABLEHLO_CASE")
_ALWAYS = ("WHERE", "UNIQUE", "SEGMENT_SUM")
# The inputs whose values, not shapes, decide an op's output shape.
_SHAPE_INPUTS = {
    **dict.fromkeys(("RESHAPE", "PAD", "PADV2", "MIRROR_PAD", "TILE", "BROADCAST_TO", "EXPAND_DIMS"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "TRANSPOSE", "TOPK_V2", "ONE_HOT"), (1,)),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SPARSE_TO_DENSE"), (1,)),
    **dict.fromkeys(("SLICE", "SPLIT_V", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), (1, 2)),
    **dict.fromkeys(("FILL", "TRANSPOSE_CONV", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"), (0,)),
    **dict.fromkeys(("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SCATTER_ND"), (2,)),
    "STRIDED_SLICE": (1, 2, 3),
    "RANGE": (0, 1, 2),
}


def control_flow(model: Model) -> list[str]:
    return [node_name(graph, op) for graph in model.subgraphs for op in graph.operators if op.name in CONTROL_FLOW]


def runtime_shapes(model: Model) -> list[str]:
    """A free batch dimension is no such thing: it is fixed once tensors are allocated."""
    return [node_name(graph, op) for graph in model.subgraphs for op in _computed(graph)]


def _computed(graph: Subgraph) -> Iterator[Operator]:
    for op in graph.operators:
        deciding = graph.tensors_at(op.inputs[at] for at in _SHAPE_INPUTS.get(op.name, ()) if at < len(op.inputs))
        if not op.custom and (op.name in _ALWAYS or not all(tensor.is_constant for tensor in deciding)):
            yield op
