"""Recomputes nodes on the host's plain kernels, from the inputs that they had on the board."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hil.inputs.arrays import Array, integer_range, to_array, to_buffer
from hil.inputs.tensor_specs import quantisation
from hil.model import Model, Operator
from hil.nodes.precision import Precision
from hil.nodes.rounding import input_step
from hil.nodes.selection import bytes_of, computed_tensors, in_groups
from hil.nodes.values import Values, as_samples, real
from hil.protocol.evidence import Evidence
from hil.protocol.files import OutputTensor
from hil.protocol.job import Job
from hil.surgery import cut_out

Results = Mapping[int, Sequence[OutputTensor]]

_GROUP_BYTES = 16 << 20
_NUDGES = 4


class NodeReference:
    """`run` takes a job to the host's CPU. `job` lends it the deadlines and the custom ops."""

    def __init__(self, model: Model, subgraph: int, job: Job, run: Callable[[Job], Evidence]) -> None:
        self.model, self.graph = model, model.subgraphs[subgraph]
        self._job, self._run = job, run
        self._computed = computed_tensors(self.graph)
        self._sizes = {tensor.index: bytes_of(tensor) for tensor in self.graph.tensors}

    def operands(self, op: Operator) -> list[int]:
        return [index for index in op.inputs if index in self._computed]

    def results(self, nodes: Sequence[int], values: Values) -> Iterator[tuple[Operator, Results | None]]:
        """It gives None for a node that the host cannot run. Only a few nodes' tensors are in memory at a time."""
        ops = [self.graph.operators[node] for node in nodes]
        # These may loop for ever or need XNNPACK, which must not touch other nodes.
        apart = [[op] for op in ops if op.custom or op.calls]
        others = (op for op in ops if not (op.custom or op.calls))
        for group in (*in_groups(others, self._sizes, _GROUP_BYTES), *apart):
            yield from self._halving(group, values)

    def sensitivity(
        self, op: Operator, values: Values, right: Results, precision: Precision, doubt: Mapping[int, float]
    ) -> dict[int, list[Array]]:
        """How far each result moves when the operands move by their own rounding, for each sample.

        That covers what no formula does: cancellation, steep or stepped functions, and ops that hold a whole network.
        """
        moved = {at: [np.zeros(()) for _ in right[at]] for at in op.outputs}
        for variant in range(_NUDGES):
            results = self._results([op], partial(self._nudged, op, values, precision, doubt, variant)) or {}
            for tensor in self.graph.tensors_at(results):
                for sample, (ours, theirs) in enumerate(zip(right[tensor.index], results[tensor.index], strict=True)):
                    if ours.shape == theirs.shape and ours.dtype != "string":
                        apart = np.abs(real(ours, tensor) - real(theirs, tensor))
                        moved[tensor.index][sample] = np.maximum(moved[tensor.index][sample], apart)
        return moved

    def _nudged(
        self, op: Operator, values: Values, precision: Precision, doubt: Mapping[int, float], variant: int, index: int
    ) -> list[OutputTensor]:
        tensor, nudged = self.graph.tensors[index], []
        random = np.random.default_rng([index, variant // 2])
        for value in values(index):
            stored = to_array(value)
            # Every other variant goes the opposite way, so that both sides of a threshold are seen.
            direction = random.choice((-1, 1), stored.shape) * (-1) ** variant
            if "float" in tensor.dtype:
                step = input_step(self.model, self.graph, op, float(np.abs(real(value, tensor)).max(initial=0)))
                stored = stored + direction * (step + doubt.get(index, 0) + precision.of_floats * np.abs(stored))
            elif scale := quantisation(tensor)[0]:
                steps = max(1, round(doubt.get(index, 0) / scale))
                stored = np.clip(stored + direction * steps, *integer_range(tensor.dtype))
            nudged.append(replace(value, data=to_buffer(np.asarray(stored), tensor.dtype)))
        return nudged

    def _halving(self, ops: list[Operator], values: Values) -> Iterator[tuple[Operator, Results | None]]:
        """One node can stop a whole job, as a GATHER does when the board gave it a wild index."""
        results = self._results(ops, values)
        if results is not None or len(ops) == 1:
            yield from ((op, results) for op in ops)
        else:
            yield from self._halving(ops[: len(ops) // 2], values)
            yield from self._halving(ops[len(ops) // 2 :], values)

    def _results(self, ops: Sequence[Operator], values: Values) -> Results | None:
        fed = {index: values(index) for op in ops for index in self.operands(op)}
        shapes = {index: each[0].shape for index, each in fed.items()}
        copy = cut_out(self.model, self.graph.index, [op.index for op in ops], shapes)
        samples = as_samples([fed[index] for index in copy.added_inputs]) or ((),) * len(self._job.samples)
        job = replace(self._job, model=copy.file, samples=samples, signature=None)
        evidence = self._run(job)
        if evidence.status != "ok":
            return None
        return dict(zip(copy.outputs, zip(*evidence.outputs, strict=True), strict=True))
