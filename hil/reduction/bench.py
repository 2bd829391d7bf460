"""Runs a piece of a model on the board, and says whether it fails in the same way as the whole model."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hil.compiling import Compiler, through
from hil.diagnosis.fewest import working_nodes
from hil.inputs.tensor_specs import quantisation
from hil.model import Model, Operator
from hil.nodes import NodeResult
from hil.nodes.comparison import RunJob
from hil.nodes.judging import NodeJudge
from hil.nodes.precision import Precision, precision_of
from hil.nodes.reference import NodeReference
from hil.nodes.selection import computed_tensors, obstacle
from hil.nodes.values import Values
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, Outputs, OutputTensor, Sample
from hil.protocol.job import Job
from hil.reduction.piece import ModelPiece
from hil.reduction.symptom import Symptom, symptom_of
from hil.surgery import tapped

Tensors = Mapping[int, Sequence[OutputTensor]]  # Each has a value for every sample.

_UNSEEN_ROUNDING = 3  # Allow this much more error where a node's operands come from inside the piece, unseen.
_PLAINLY_WRONG = 8
# These take effect when the agent starts, so emptying one for a job would not show that the fault can do without it.
_NOT_TO_EMPTY = re.compile("(LD_|MALLOC_|GLIBC_|PYTHON).*|PATH|HOME|TMPDIR")


@dataclass(frozen=True)
class FailingPiece:
    """A piece that reproduced the fault, with the run that showed it."""

    piece: ModelPiece
    job: Job  # The job as the board got it. If there is a compiler, its model is the compiled file.
    evidence: Evidence
    wrong: NodeResult | None = None  # The worst node, numbered as in the piece.
    got: Sequence[Outputs] = ()  # These two are in the order of the piece's outputs.
    expected: Sequence[Outputs] = ()

    def is_as_plain_as(self, other: "FailingPiece") -> bool:
        """Whether this piece is about as clearly wrong as the other.

        An error that is barely over its limit would not convince a vendor, and may be a different fault.
        """
        if not (self.wrong and other.wrong):
            return True
        return self.wrong.over_limit >= min(_PLAINLY_WRONG, (other.wrong.over_limit + 1) / 2)


class ReductionBench:
    """Runs pieces with the delegates and settings of `job`, whose `exclude_nodes` are numbered as in the original."""

    def __init__(
        self, job: Job, symptom: Symptom, on_board: RunJob, on_host: RunJob, compiler: Compiler | None
    ) -> None:
        self.symptom, self.runs = symptom, 0
        self._job, self._on_board, self._on_host, self._compiler = job, on_board, on_host, compiler
        self._tried: dict[tuple[Blob, tuple[Sample, ...], tuple[int, ...]], FailingPiece | None] = {}

    def failure_of(self, piece: ModelPiece) -> FailingPiece | None:
        """Run the piece, and return the failure if it has the original's symptom. Results are cached."""
        if (key := (piece.file, piece.samples, tuple(piece.numbers))) not in self._tried:
            self._tried[key] = self._try(piece, self._job.env)
        return self._tried[key]

    def with_fewest_values(self, failure: FailingPiece) -> FailingPiece:
        """Empty each environment variable that the fault does not need, since values may name customers and servers.

        They are emptied instead of removed because a job cannot unset what the board's agent was started with, and the
        vendor must be sent the settings that really ran.
        """
        names = [name for name, value in failure.job.env.items() if value and not _NOT_TO_EMPTY.fullmatch(name)]
        groups = [names] * bool(names)
        while groups:
            group = groups.pop()
            again = self._try(failure.piece, {**failure.job.env, **dict.fromkeys(group, "")})
            if again and again.is_as_plain_as(failure):
                failure = again
            elif half := len(group) // 2:
                groups += [group[:half], group[half:]]
        return failure

    def on_host(
        self, model: Model, samples: tuple[Sample, ...], tensors: Iterable[int], signature: str | None = None
    ) -> Tensors | None:
        """Compute these tensors and the outputs with the host's plain kernels. Return None if they cannot."""
        entry = model.entry(signature)
        fed = {
            tensor.index: [OutputTensor("", each.dtype, each.shape, each.data.read()) for each in column]
            for tensor, column in zip(entry.inputs, zip(*samples, strict=True), strict=True)
        }
        copy = tapped(model, entry, (index for index in tensors if index not in fed))
        evidence = self._on_host(replace(self._job, model=copy.file, samples=samples, signature=signature))
        if evidence.status != "ok":
            return None
        return {**dict(zip(copy.outputs, zip(*evidence.outputs, strict=True), strict=True)), **fed}

    def all_on_host(self, piece: ModelPiece) -> Tensors | None:
        return self.on_host(piece.model, piece.samples, sorted(computed_tensors(piece.graph)))

    def _try(self, piece: ModelPiece, env: Mapping[str, str]) -> FailingPiece | None:
        right = self.all_on_host(piece) if self.symptom.status == "wrong" else {}
        if right is None:
            return None
        job = replace(self._job_for(piece), env=dict(env))
        sent: list[FailingPiece] = []

        def on_board(own: Job) -> Evidence:
            sent.append(FailingPiece(piece, own, self._on_board(own)))
            return sent[0].evidence

        self.runs += 1
        evidence = (through(self._compiler, on_board) if self._compiler else on_board)(job)
        failure = sent[0] if sent else FailingPiece(piece, job, evidence)
        if evidence.status != "ok":
            return failure if symptom_of(evidence, piece.model) == self.symptom else None
        if not right:
            return None
        wrong = max(self._wrong_nodes(piece, job, evidence, right), key=lambda each: each.over_limit, default=None)
        expected = list(zip(*(right[index] for index in piece.graph.outputs), strict=True))
        return replace(failure, wrong=wrong, got=list(evidence.outputs), expected=expected) if wrong else None

    def _job_for(self, piece: ModelPiece) -> Job:
        chain = tuple(
            replace(
                spec, exclude_nodes=tuple(at for at, node in enumerate(piece.numbers) if node in spec.exclude_nodes)
            )
            for spec in self._job.delegates
        )
        names = {op.name for op in piece.model.operators()}
        custom_ops = tuple(op for op in self._job.custom_ops if op.name in names)
        return replace(
            self._job, model=piece.file, samples=piece.samples, delegates=chain, custom_ops=custom_ops, signature=None
        )

    def _wrong_nodes(self, piece: ModelPiece, job: Job, evidence: Evidence, right: Tensors) -> Iterator[NodeResult]:
        """The piece runs untapped, as the vendor will run it, since a tap may undo the fault or cause one."""
        graph, reference = piece.graph, NodeReference(piece.model, 0, job, self._on_host)
        got = {**right, **dict(zip(graph.outputs, zip(*evidence.outputs, strict=True), strict=True))}
        parts = evidence.placement.delegates if evidence.placement else ()
        placed = {node: part.name for part in parts for node in part.node_indices}
        for op in graph.operators:
            if obstacle(graph, op) or not set(op.outputs) & set(graph.outputs):
                continue
            is_fed = set(reference.operands(op)) <= set(graph.inputs)
            delegate = placed.get(op.index, "")
            if is_fed and placed and not op.calls and self.symptom.where not in ("", delegate):
                continue
            # The error of a node on the CPU may come from the nodes before it.
            delegate = delegate or self.symptom.where
            spec = next((spec for spec in job.delegates if spec.name == delegate), None)
            precision = precision_of(spec if placed else next(iter(job.delegates), None), piece.model)
            found = NodeJudge(reference, op, precision, right.__getitem__, got.__getitem__, right).result(delegate)
            if isinstance(found, NodeResult) and found.is_wrong:
                slack = 1 if is_fed else _slack(reference, op, right.__getitem__, right, precision)
                if found.over_limit > slack:
                    yield replace(found, over_limit=found.over_limit / slack)


def _slack(reference: NodeReference, op: Operator, values: Values, right: Tensors, precision: Precision) -> float:
    """Return the factor by which to widen a node's limit, for the rounding of the nodes before it in the piece."""
    moved, gain = reference.sensitivity(op, values, right, precision, {}), 1.0
    for tensor in reference.graph.tensors_at(op.outputs):
        if step := quantisation(tensor)[0]:
            gain = max(
                gain, *(float(np.max(each, initial=0)) / step / _UNSEEN_ROUNDING for each in moved[tensor.index])
            )
    return _UNSEEN_ROUNDING * gain * math.sqrt(len(working_nodes(reference.graph)) - 1 or 1)
