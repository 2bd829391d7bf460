"""Holds the results of a batch of probes to the limits that parity has for nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hil.inputs.tensor_specs import quantisation
from hil.model import Operator
from hil.nodes import NodeResult, UncomparedNode
from hil.nodes.judging import NodeJudge
from hil.nodes.precision import Precision
from hil.nodes.reference import NodeReference
from hil.nodes.rounding import rounding
from hil.nodes.selection import computed_tensors
from hil.nodes.values import Values, received
from hil.ops.batch import ProbeBatch
from hil.protocol.evidence import Evidence
from hil.protocol.files import OutputTensor
from hil.protocol.job import Job
from hil.surgery import tapped


class BatchJudge:
    """`job` ran the batch on the board as a `TapTask`, and `on_host` takes a job to this machine's plain kernels."""

    def __init__(self, batch: ProbeBatch, job: Job, evidence: Evidence, on_host: Callable[[Job], Evidence]) -> None:
        self._model, self._job, self._on_host = batch.model, job, on_host
        self._graph, self._entry = batch.model.subgraphs[0], batch.model.entry(None)
        self._got = received(self._entry, job.samples, self._graph.outputs, evidence.outputs)
        self._reference = NodeReference(batch.model, 0, job, on_host)
        # Showing the tensors inside a pattern would undo the fusion that it is there to test.
        self._hidden = computed_tensors(self._graph) - {*self._graph.inputs, *self._graph.outputs}
        self._producers = {index: op for op in self._graph.operators for index in op.outputs}

    def results(self, precisions: Mapping[int, Precision]) -> Iterator[NodeResult | UncomparedNode]:
        """Of each of these nodes whose results are outputs."""
        shown = [node for node in precisions if {*self._graph.operators[node].outputs} <= {*self._graph.outputs}]
        for op, right in self._reference.results(shown, self._values):
            if right is None:
                yield UncomparedNode(op.index, "", "the host cannot run the op")
                continue
            precision = precisions[op.index]
            doubt = {index: self._doubt(index, precision) for index in self._hidden.intersection(op.inputs)}
            yield NodeJudge(self._reference, op, precision, self._values, self._got, right, doubt).result("")

    def _values(self, index: int) -> Sequence[OutputTensor]:
        return self._of_host(index) if index in self._hidden else self._got(index)

    @cached_property
    def _of_host(self) -> Values:
        copy = tapped(self._model, self._entry, sorted(self._hidden))
        evidence = self._on_host(replace(self._job, model=copy.file))
        assert evidence.status == "ok", f"a probe does not run on the host: {evidence.error}"
        return received(self._entry, self._job.samples, copy.outputs, [(each,) for each in evidence.outputs[0]])

    def _doubt(self, index: int, precision: Precision) -> float:
        """How far the board's value of a hidden tensor may lie from the host's, through the rounding before it."""
        op, tensor = self._producers[index], self._graph.tensors[index]
        values = {at: self._values(at)[0] for at in (*self._operands(op), index)}
        own = float(np.max(rounding(self._model, self._graph, op, tensor, precision, values)))
        before = sum(self._doubt(at, precision) for at in self._hidden.intersection(op.inputs))
        return max(own, quantisation(tensor)[0]) + before

    def _operands(self, op: Operator) -> list[int]:
        return self._reference.operands(op)
