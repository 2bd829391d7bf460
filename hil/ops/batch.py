"""Puts many probes side by side in one model, since each job on a board and each compilation takes seconds."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from hil.inputs.arrays import Array, to_input
from hil.model import Model, Operator
from hil.nodes.selection import computed_tensors
from hil.ops.probe import OpProbe
from hil.protocol.files import Blob, Sample
from hil.surgery.graph import DraftGraph, serialize

MOST_PROBES = 128
_SMALLEST_DATA = 8  # A smaller input may be a shape or a list of axes, whose order matters.


class ProbeBatch:
    def __init__(self, probes: Sequence[OpProbe]) -> None:
        graph, places = DraftGraph(), []
        self.arrays: list[Array] = []
        for probe in probes:
            own, arrays = probe.build()
            places.append(slice(len(graph.ops), len(graph.ops) + len(own.ops)))
            graph.inputs += own.inputs
            graph.outputs += own.outputs
            graph.ops += own.ops
            self.arrays += arrays
        tensors = (tensor for op in graph.ops for tensor in (*op.inputs, *op.outputs) if tensor)
        for number, tensor in enumerate(dict.fromkeys(tensors)):  # A compiled file's nodes are matched by these.
            tensor.name = f"{tensor.name}_{number}"
        data = serialize(graph, description="tflite-hil probes")
        self.file, self.model = Blob.of_bytes(data, "probes.tflite"), Model.from_bytes(data)
        self.sample: Sample = tuple(
            to_input(*pair) for pair in zip(self.arrays, (one.dtype for one in graph.inputs), strict=True)
        )
        # Invoking on other values first exposes a board that repeats old outputs, or is right only the first time.
        others = map(_shifted, self.arrays)
        self.first_sample: Sample = tuple(
            to_input(array, own.dtype) for array, own in zip(others, self.sample, strict=True)
        )
        operators = self.model.subgraphs[0].operators
        computed = computed_tensors(self.model.subgraphs[0])  # A node that only unpacks weights tests nothing.
        self.nodes: dict[OpProbe, tuple[Operator, ...]] = {
            probe: tuple(op for op in operators[place] if computed.intersection(op.outputs))
            for probe, place in zip(probes, places, strict=True)
        }


def _shifted(array: Array) -> Array:
    """Rotate the values to make a second input. Plain integers may be coordinates, so they move by whole rows."""
    if array.size <= _SMALLEST_DATA:
        return array
    return np.roll(array, array.shape[-1] if array.dtype.name in ("int32", "int64") and array.ndim > 1 else 1)


def in_batches(probes: Sequence[OpProbe]) -> Iterator[list[OpProbe]]:
    """Batch the probes by type and then by op, so that what a delegate logs about an op applies to all its probes."""
    # Patterns go last, since one that is half refused splits its whole batch into several partitions.
    ordered = sorted(probes, key=lambda probe: (probe.dtype, "+" in probe.op, probe.op))
    for _, group in groupby(ordered, lambda probe: probe.dtype):
        alike = list(group)
        yield from (alike[start : start + MOST_PROBES] for start in range(0, len(alike), MOST_PROBES))


def halves(probes: Sequence[OpProbe]) -> tuple[Sequence[OpProbe], Sequence[OpProbe]]:
    """Split a failing batch near its middle, and between two ops if possible, since most faults belong to one op."""
    borders = [at for at in range(1, len(probes)) if probes[at].op != probes[at - 1].op]
    cut = min(borders or [len(probes) // 2], key=lambda at: abs(at - len(probes) / 2))
    return probes[:cut], probes[cut:]
