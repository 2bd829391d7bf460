"""What the functions that read traits share: a view of one node, and classes of size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from hil.model import Model, Operator, Subgraph, Tensor, dtypes

Traits = Iterator[tuple[str, str]]  # Each is a name and its value.

# The position of the data among an op's inputs, for the ops that do not take it first.
DATA_INPUT = {"TRANSPOSE_CONV": 2, "CONV_3D_TRANSPOSE": 2} | dict.fromkeys(
    ("SELECT", "SELECT_V2", "SPLIT", "EMBEDDING_LOOKUP", "SCATTER_ND", "FILL"), 1
)
BIAS_INPUT = {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 2, "CONV_3D": 2, "TRANSPOSE_CONV": 3}
REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL")


@dataclass(frozen=True)
class NodeView:
    model: Model
    graph: Subgraph
    op: Operator
    options: dict[str, Any]  # The builtin options, by their names in TFLite's schema.
    data: Tensor  # The input that the op works on, as opposed to its weights or parameters.
    output: Tensor  # The first output.

    def input(self, position: int) -> Tensor | None:
        return next(iter(self.graph.tensors_at(self.op.inputs[position : position + 1])), None)

    def constant_integers(self, position: int) -> list[int]:
        """Return the values of an input, or nothing unless it is an int32 or int64 constant."""
        tensor = self.input(position)
        data = self.model.constant(tensor) if tensor and tensor.dtype in ("int32", "int64") else None
        if not tensor or not data or len(data) != dtypes.byte_size(tensor.dtype, tensor.shape):
            return []
        return [int(number) for number in np.frombuffer(data, tensor.dtype)]

    def is_constant(self, tensor: Tensor) -> bool:
        """Weights that a node only unpacks, as DEQUANTIZE does with float16, count as constant too."""
        return tensor.is_constant or tensor.index in _unpacked_weights(self.model, self.graph.index)


@lru_cache(maxsize=4)
def _unpacked_weights(model: Model, subgraph: int) -> frozenset[int]:
    graph = model.subgraphs[subgraph]
    unpacking = graph.constant_producers(range(len(graph.operators)))
    return frozenset(index for node in unpacking for index in graph.operators[node].outputs)


def size_classes(name: str, number: int, bounds: Sequence[int]) -> Traits:
    """Say on which side of each bound the number lies. The tightest bound comes first, so that it wins a tie."""
    for bound in (bound for bound in bounds if number <= bound):
        yield f"{name} against {bound}", f"up to {bound}" if bound > 1 else "1"
    for bound in (bound for bound in reversed(bounds) if number > bound):
        yield f"{name} against {bound}", f"above {bound}"
