"""Cuts out the nodes that have the fault, with their real weights and the values that they really read."""

from collections.abc import Iterator, Sequence

from hil.diagnosis.fewest import Nodes, fewest_that_fail, thinned, working_nodes
from hil.errors import UsageError
from hil.inputs import InputsConfig, make_samples
from hil.model import Model
from hil.nodes.selection import computed_tensors
from hil.nodes.values import as_samples
from hil.progress import Progress
from hil.protocol.files import Sample
from hil.reduction.bench import FailingPiece, ReductionBench
from hil.reduction.piece import ModelPiece
from hil.reduction.shrinking import fitted
from hil.surgery import part_of

_MOST_SUSPECTS = 3
_WINDOW = 6  # Delegates fuse a few neighbours, and over more nodes than this rounding would hide a fault.


class FaultLocator:
    def __init__(self, bench: ReductionBench, model: Model, signature: str | None, samples: tuple[Sample, ...]) -> None:
        self._bench, self._model, self._signature, self._samples = bench, model, signature, samples
        self._graph = model.graph(signature)
        self._computed, self._nodes = computed_tensors(self._graph), working_nodes(self._graph)
        self._found: dict[Nodes, FailingPiece | None] = {}
        self._runs_on_host = True

    def locate(self, suspects: Sequence[int]) -> FailingPiece | None:
        """`suspects` are the nodes that parity found wrong."""
        if self._bench.symptom.status != "wrong":
            nodes = fewest_that_fail(self._nodes, self._fails)
        else:
            nodes = thinned(next(filter(self._fails, self._guesses(suspects)), ()), self._fails)
        return self._found[nodes] if nodes else None

    def _guesses(self, suspects: Sequence[int]) -> Iterator[Nodes]:
        """Yield sets of nodes that may show the wrong values, the likeliest first.

        A binary search would be misled here, since later layers can hide wrong values or amplify rounding.
        """
        ops, nodes = self._graph.operators, self._nodes
        yield from ((node,) for node in suspects[:_MOST_SUSPECTS])
        for node in suspects[:_MOST_SUSPECTS]:
            readers = [each for each in nodes if set(ops[each].inputs) & set(ops[node].outputs)]
            makers = [each for each in nodes if set(ops[each].outputs) & set(ops[node].inputs)]
            yield from ((node, *readers), (*makers, node), (*makers, node, *readers))
            yield tuple(each for each in nodes if each <= node)
        if not suspects:
            progress = Progress("looking for nodes that are wrong together", len(nodes))
            for end in range(1, len(nodes) + 1):
                yield nodes[max(0, end - _WINDOW) : end]
                progress.advance()

    def _fails(self, nodes: Nodes) -> bool:
        if nodes not in self._found:
            piece = self._cut(nodes)
            self._found[nodes] = self._bench.failure_of(piece) if piece else None
        return self._found[nodes] is not None

    def _cut(self, nodes: Nodes) -> ModelPiece | None:
        copy = part_of(self._model, self._graph.index, nodes, self._computed)
        bare, values = ModelPiece(copy.file, (), copy.nodes), None
        if self._runs_on_host:
            values = self._bench.on_host(self._model, self._samples, copy.added_inputs, self._signature)
            self._runs_on_host = values is not None
        if values is None:
            try:
                return ModelPiece(
                    copy.file, make_samples(InputsConfig(random=len(self._samples)), bare.model), copy.nodes
                )
            except UsageError:
                return None
        piece = ModelPiece(copy.file, as_samples([values[index] for index in copy.added_inputs]) or ((),), copy.nodes)
        stored = [tensor.shape for tensor in bare.model.entry().inputs]
        # Free dimensions may have had other sizes in the run than they have in the file.
        return piece if stored == [each.shape for each in piece.samples[0]] else fitted(self._bench, piece)
