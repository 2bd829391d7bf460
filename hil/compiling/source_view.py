"""Tells what a compiled file did in the terms of the file that it was compiled from."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hil.compiling.compiler import CompileFailed, Compiler
from hil.errors import UsageError
from hil.inputs import adapt_samples
from hil.inputs.models import model_of
from hil.inputs.tensor_specs import pair_by_name
from hil.model import EntryPoint, Model, Operator, Subgraph
from hil.protocol.evidence import Evidence
from hil.protocol.files import LazyOutputs, Outputs
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.placement import CpuNode, Placement
from hil.protocol.tasks import TapTask


class SourceView:
    """A compiler folds some nodes into graphs of its own. It keeps the rest, though under other numbers.

    Raises UsageError if the outputs of the two files do not pair.
    """

    def __init__(self, source: Model, compiled: Model, signature: str | None) -> None:
        self._source, self._compiled, self._signature = source, compiled, signature
        self._before, self._after = source.entry(signature), compiled.entry(signature)
        self._graph, self._folded = source.subgraphs[self._before.subgraph], compiled.subgraphs[self._after.subgraph]
        self.kept = _kept_nodes(self._graph, self._folded)  # The number in the compiled file, by that in the source.
        self.output_order = _output_order(self._before, self._after)

    def job_for_compiled(self, job: Job) -> Job:
        samples = adapt_samples(job.samples, self._source, self._compiled, self._signature)
        return replace(job, samples=samples, delegates=_renumbered(job.delegates, self.kept))

    def job_for_source(self, job: Job) -> Job:
        samples = adapt_samples(job.samples, self._compiled, self._source, self._signature)
        numbers = {after: before for before, after in self.kept.items()}
        return replace(job, samples=samples, delegates=_renumbered(job.delegates, numbers))

    def evidence_for_source(self, evidence: Evidence, is_tapped: bool = False) -> Evidence:
        order, outputs = self.output_order, evidence.outputs
        reordered = (
            _TappedInOrder(outputs, order) if is_tapped else [tuple(each[at] for at in order) for each in outputs]
        )
        return replace(
            evidence, outputs=reordered, placement=evidence.placement and self._placement(evidence.placement)
        )

    def _placement(self, compiled: Placement) -> Placement:
        """A node that the compiler did not keep is on the delegate that took the compiler's own nodes."""
        owners = {node: part.name for part in compiled.delegates for node in part.node_indices}
        made = (op.index for op in self._folded.operators if op.custom and op.index not in self.kept.values())
        inside = next((owners[node] for node in made if node in owners), None)
        ops = self._graph.operators
        places = [owners.get(self.kept[op.index]) if op.index in self.kept else inside for op in ops]
        parts = (
            replace(part, node_indices=tuple(op.index for op in ops if places[op.index] == part.name))
            for part in compiled.delegates
        )
        on_cpu = tuple(CpuNode(op.index, op.name) for op in ops if places[op.index] is None)
        return replace(compiled, total_nodes=len(ops), delegates=tuple(parts), undelegated=on_cpu)


def through(compiler: Compiler, run: Callable[[Job], Evidence]) -> Callable[[Job], Evidence]:
    """Gives a `run` that compiles each job's model first, and whose evidence is as if the board had run that model."""

    def compile_and_run(job: Job) -> Evidence:
        try:
            file = compiler.compile(job.model)
            view = SourceView(model_of(job.model), model_of(file), job.signature)
            compiled_job = view.job_for_compiled(replace(job, model=file))
        except UsageError as error:
            log = error.log if isinstance(error, CompileFailed) else ""
            said = f"{error}: {_errors_in(log)}" if log.strip() else str(error)
            return Evidence("failed", "compile", error=said, error_type=type(error).__name__, log=log)
        return view.evidence_for_source(run(compiled_job), isinstance(job.task, TapTask))

    return compile_and_run


@dataclass(frozen=True)
class _TappedInOrder(LazyOutputs):
    """A `TapTask` gives an entry for each tensor of each sample, and they may not all fit in memory."""

    outputs: Sequence[Outputs]
    order: Sequence[int]

    def __len__(self) -> int:
        return len(self.outputs)

    def of_sample(self, index: int) -> Outputs:
        sample, position = divmod(index, len(self.order))
        return self.outputs[sample * len(self.order) + self.order[position]]


def _errors_in(log: str) -> str:
    """The first of a compiler's errors is often harmless, so a few are quoted. With none, it is the last line."""
    lines = [" ".join(line.split()) for line in log.strip().splitlines()]
    errors = dict.fromkeys(line for line in lines if re.search(r"(?i)\berror\b", line))
    return "; ".join(list(errors)[:3] or lines[-1:])


def _output_order(source: EntryPoint, compiled: EntryPoint) -> list[int]:
    """For each output of the source, its position in the compiled file."""
    order = [at for at in pair_by_name(source.output_names, compiled.output_names) if at is not None]
    types = [compiled.outputs[at].dtype for at in order]
    if len(order) != len(compiled.outputs) or types != [tensor.dtype for tensor in source.outputs]:
        raise UsageError("the compiler changed the number or the types of the outputs")
    return order


def _kept_nodes(source: Subgraph, compiled: Subgraph) -> dict[int, int]:
    """A kept node has its op and its output's name. Where names do not tell nodes apart, shapes and order do."""
    names = Counter(_name(source, op) for op in source.operators)
    waiting, kept = list(source.operators), {}
    for op in compiled.operators:
        name, shapes = _name(compiled, op), [tensor.shape for tensor in compiled.tensors_at(op.outputs)]
        for own in (own for own in waiting if own.name == op.name):
            own_name = _name(source, own)
            is_telling = own_name and names[own_name] == 1
            if (
                own_name == name
                if is_telling
                else [tensor.shape for tensor in source.tensors_at(own.outputs)] == shapes
            ):
                kept[own.index] = op.index
                waiting.remove(own)
                break
    return kept


def _name(graph: Subgraph, op: Operator) -> str:
    return graph.tensors[op.outputs[0]].name if op.outputs else ""


def _renumbered(chain: Sequence[DelegateSpec], numbers: dict[int, int]) -> tuple[DelegateSpec, ...]:
    return tuple(
        replace(spec, exclude_nodes=tuple(numbers[node] for node in spec.exclude_nodes if node in numbers))
        for spec in chain
    )
