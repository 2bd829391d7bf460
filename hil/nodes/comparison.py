"""Runs tapped copies of a model on the board, and has the host recompute each node from the board's own inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hil.agent.tasks.graph_cache import without_cache
from hil.inputs.domains import POST_PROCESS
from hil.model import Model, Operator
from hil.nodes.judging import NodeJudge
from hil.nodes.precision import precision_of
from hil.nodes.reference import NodeReference
from hil.nodes.report import NodeReport, NodeResult, UncomparedNode
from hil.nodes.selection import in_groups, obstacle, tensor_sizes
from hil.nodes.source import source_nodes
from hil.nodes.values import Values, are_alike, as_samples, received, scrambled
from hil.protocol.evidence import Evidence
from hil.protocol.files import Outputs, Sample
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.protocol.tasks import TapTask
from hil.surgery import ModelCopy, cut_out, isolated, tapped

RunJob = Callable[[Job], Evidence]

# A delegate may hold its own copy of each output, and one tensor is on its way. That stays within 256 MB.
STAGE_BYTES = 80 << 20
_MOST_CUT_OUT = 4  # Each takes a job of its own.
_CONFIRMING = "the model that was to confirm a suspected error"


class NodeComparison:
    """Compares each node that a board ran with the host's plain kernel.

    `job` is that of the ordinary run, with only the samples to compare. `real` is that run's evidence for them.
    """

    def __init__(
        self, model: Model, source: Model, job: Job, real: Evidence, on_board: RunJob, on_host: RunJob
    ) -> None:
        self._model, self._real, self._on_board = model, real, on_board
        # A copy must not take the real model's cached graph, nor have its nodes blamed for a fault of the cache.
        self._job = replace(without_cache(job), task=TapTask())
        self._entry = model.entry(job.signature)
        self._graph = graph = model.subgraphs[self._entry.subgraph]
        self._sizes = tensor_sizes(model, job)
        self._delegates = self._placed(real.placement, range(len(graph.operators)))
        self._own = NodeReference(model, graph.index, job, on_host)
        source, self._shared, self._is_like_the_source = source_nodes(model, source, job.signature)
        self._source = NodeReference(source, source.entry(job.signature).subgraph, job, on_host)
        self._found: dict[int, NodeResult | UncomparedNode] = {}
        self._suspects: set[int] = set()
        self._had_a_failed_job = False
        self.outputs: list[Outputs] = []  # These are the model's own, as the tapped copy gave them for each sample.

    def run(self) -> NodeReport:
        ops = [op for op in self._graph.operators if self._sizes.keys() & set(op.outputs) or not op.outputs]
        for op in ops:
            if reason := obstacle(self._graph, op):
                self._leave_out([op], reason)
        for stage in in_groups((op for op in ops if op.index not in self._found), self._sizes, STAGE_BYTES):
            self._compare(stage)
        found = [self._found[op.index] for op in ops]
        compared = tuple(each for each in found if isinstance(each, NodeResult))
        return NodeReport(
            compared,
            tuple(each for each in found if isinstance(each, UncomparedNode)),
            tuple(each.node for each in compared if each.node in self._suspects and not each.is_wrong),
            self._is_like_the_source,
            self._had_a_failed_job,
        )

    def _compare(self, stage: list[Operator]) -> None:
        copy = tapped(self._model, self._entry, self._inner(stage))
        if (values := self._run_copy("the tapped model", copy, self._job, stage)) is None:
            return
        self.outputs = list(zip(*(values(tensor.index) for tensor in self._entry.outputs), strict=True))
        # Tapping can itself cause a fault, or show other values than the next node read, so confirm each in isolation.
        suspects = self._where(stage, lambda found: found.is_wrong)
        self._suspects.update(op.index for op in suspects)
        self._run_alone(suspects, values)
        # A node whose operands or result were all one value proves nothing, so run it again on random operands.
        flat = self._where(stage, lambda found: found.is_flat and bool(found.delegate) and not found.is_wrong)
        before = {op.index: self._found[op.index] for op in flat}
        self._run_alone([op for op in flat if set(op.inputs) & set(self._inner([op]))], scrambled(self._graph, values))
        self._found |= {node: found for node, found in before.items() if isinstance(self._found[node], UncomparedNode)}

    def _run_alone(self, ops: list[Operator], operands: Values) -> None:
        # An output of the model keeps its readers when it is isolated, so they wait for a run of their own.
        kept_whole = {at for op in ops for at in op.outputs} & {tensor.index for tensor in self._entry.outputs}
        readers = [op for op in ops if kept_whole.intersection(op.inputs)]
        for group in ([op for op in ops if op not in readers], readers):
            for few in in_groups(group, self._sizes, STAGE_BYTES / 2):
                shapes = {index: operands(index)[0].shape for index in self._inner(few)}
                copy = isolated(self._model, self._entry, {op.index for op in few}, shapes)
                job = replace(self._job, samples=_joined(self._job.samples, _fed(copy, operands)))
                self._run_copy(_CONFIRMING, copy, job, few, operands)
        # Where tapping changed the model's outputs, it may break this delegate in any copy of the whole graph.
        wrong = self._where(ops, lambda found: found.is_wrong)
        doubted = wrong if wrong and not self._gave_the_real_outputs else []
        self._cut_out(
            [op for op in ops if op in doubted or isinstance(self._found[op.index], UncomparedNode)], operands
        )

    @property
    def _gave_the_real_outputs(self) -> bool:
        """Whether tapping left the model's outputs unchanged.

        A list of detections may end in stale memory, so only its count is compared.
        """
        lists = {at for op in self._graph.operators if op.name == POST_PROCESS for at in op.outputs[:3]}
        positions = [position for position, tensor in enumerate(self._entry.outputs) if tensor.index not in lists]
        samples = zip(self.outputs, self._real.outputs, strict=True)
        return all(are_alike(ours[at], theirs[at]) for ours, theirs in samples for at in positions)

    def _cut_out(self, ops: list[Operator], operands: Values) -> None:
        """Run the first few nodes as models of one node each. Unless all are wrong again, leave the rest uncompared."""
        tried, untried = ops[:_MOST_CUT_OUT], ops[_MOST_CUT_OUT:]
        unfenced = tuple(replace(spec, exclude_nodes=()) for spec in self._job.delegates)
        for op in tried:
            shapes = {index: operands(index)[0].shape for index in self._own.operands(op)}
            copy = cut_out(self._model, self._graph.index, [op.index], shapes)
            chain = tuple(spec for spec in unfenced if spec.name == self._delegates.get(op.index))
            job = replace(self._job, samples=_fed(copy, operands) or ((),), delegates=chain, signature=None)
            self._run_copy(_CONFIRMING, copy, job, [op], operands)
        if self._where(tried, lambda found: found.is_wrong) != tried:
            self._leave_out(untried, "the delegate goes wrong on tapped copies of this model")

    def _run_copy(
        self, name: str, copy: ModelCopy, job: Job, ops: list[Operator], operands: Values | None = None
    ) -> Values | None:
        """Run the copy on the board and judge these nodes. Without `operands`, their inputs come from the copy too."""
        evidence = self._on_board(replace(job, model=copy.file))
        if evidence.status != "ok":
            self._had_a_failed_job = True
            error = evidence.error.strip().partition("\n")[0]
            self._leave_out(ops, f"{name} did not run: {error:.200}")
            return None
        got = received(self._entry, self._job.samples, copy.outputs, evidence.outputs)
        delegates = self._placed(evidence.placement, copy.nodes)
        in_place = [op.index for op in ops if delegates.get(op.index) == self._delegates.get(op.index)]
        for op in ops:
            self._leave_out([op], f"{name} placed the node on {delegates.get(op.index, 'the plain kernels')}")
        self._judge(self._own, [node for node in in_place if node not in self._shared], operands or got, got)
        self._judge(self._source, [node for node in in_place if node in self._shared], operands or got, got)
        if operands:
            self._blame_the_file([op.index for op in self._where(ops, lambda found: found.is_wrong)], operands, got)
        return got

    def _judge(self, reference: NodeReference, nodes: list[int], operands: Values, got: Values) -> None:
        self._found |= {each.node: each for each in self._judged(reference, nodes, operands, got)}

    def _blame_the_file(self, wrong: list[int], operands: Values, got: Values) -> None:
        """Blame the file for each node that differs from the source model but is right for the file that ran."""
        for own in self._judged(self._own, [node for node in wrong if node in self._shared], operands, got):
            if (
                isinstance(own, NodeResult)
                and not own.is_wrong
                and isinstance(found := self._found[own.node], NodeResult)
            ):
                self._found[own.node] = replace(found, is_the_files_fault=True)

    def _judged(
        self, reference: NodeReference, nodes: list[int], operands: Values, got: Values
    ) -> Iterator[NodeResult | UncomparedNode]:
        specs = {spec.name: spec for spec in self._job.delegates}
        for op, right in reference.results(nodes, operands):
            delegate = self._delegates.get(op.index, "")
            if right is None:
                yield UncomparedNode(op.index, delegate, "the host cannot run the op")
            else:
                precision = precision_of(specs.get(delegate), self._model)
                yield NodeJudge(reference, op, precision, operands, got, right).result(delegate)

    def _placed(self, placement: Placement | None, numbers: Sequence[int]) -> dict[int, str]:
        """Each node's delegate. A WHILE or an IF counts as on the first delegate that runs a part of its body."""
        if placement is None:
            return {}
        placed = {numbers[node]: part.name for part in placement.delegates for node in part.node_indices}
        for op in (self._graph.operators[node] for node in numbers if node not in placed):
            called = {index for call in op.calls for index in self._model.reachable(call)}
            bodies = (body for body in placement.subgraphs if body.subgraph in called)
            inside = {part.name for body in bodies for part in body.delegates if part.node_indices}
            if name := next((spec.name for spec in self._job.delegates if spec.name in inside), None):
                placed[op.index] = name
        return placed

    def _where(self, ops: list[Operator], test: Callable[[NodeResult], bool]) -> list[Operator]:
        return [op for op in ops if isinstance(found := self._found[op.index], NodeResult) and test(found)]

    def _leave_out(self, ops: list[Operator], reason: str) -> None:
        self._found |= {op.index: UncomparedNode(op.index, self._delegates.get(op.index, ""), reason) for op in ops}

    def _inner(self, ops: Sequence[Operator]) -> list[int]:
        """The computed tensors of these nodes, without the model's inputs."""
        tensors = (index for op in ops for index in (*op.inputs, *op.outputs))
        return [index for index in tensors if index in self._sizes and index not in self._graph.inputs]


def _fed(copy: ModelCopy, operands: Values) -> tuple[Sample, ...]:
    return as_samples([operands(index) for index in copy.added_inputs])


def _joined(samples: Sequence[Sample], added: Sequence[Sample]) -> tuple[Sample, ...]:
    return tuple((*own, *more) for own, more in zip(samples, added or [()] * len(samples), strict=True))
