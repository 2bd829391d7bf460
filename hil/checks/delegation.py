"""Checks that each delegate took the nodes that it should, and that only allowed ops stayed on the CPU."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, model_validator

from hil.checks import Change, Figure, NotCompared, Observation, Picture, Recorded, Snapshot
from hil.checks.board_check import BaseJobCheck
from hil.checks.placement import Node, by_op, cpu_delegates, cpu_nodes, placement_picture, refusal_lines
from hil.checks.verdict import Figures, Verdict
from hil.config import Strict
from hil.config.fields import Text, problem_at
from hil.diagnosis import remedies
from hil.diagnosis.cause import Cause
from hil.protocol.placement import Placement
from hil.text import count, did_you_mean, percent

CPU_NODES_OF = "cpu_nodes_of_"  # A figure named with this prefix and a signature counts that signature's CPU nodes.
_MOST_NAMED = 12


class DelegateLimits(Strict):
    """What one delegate must take of the model."""

    nodes: NonNegativeInt | None = None
    min_nodes: NonNegativeInt | None = None
    min_share: Annotated[float, Field(ge=0, le=1)] | None = None
    max_partitions: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _one_count(self) -> "DelegateLimits":
        if self.nodes is not None and self.nodes < (self.min_nodes or 0):
            raise ValueError("'nodes' is less than 'min_nodes', so this can never pass. Keep one of them.")
        return self


def _by_delegate(value: Any) -> Any:
    """Explain two common mistakes under `delegation`, and read a delegate with no value as one with no limits."""
    if not isinstance(value, Mapping):
        return value
    for key in value:
        if key in DelegateLimits.model_fields:
            raise problem_at(key, f"name the delegate first, as in 'delegation: {{neutron: {{{key}: ...}}}}'.")
        if key == "cpu_ops":
            raise problem_at(key, "'cpu_ops' belongs beside 'delegation'. Move it out.")
    return {name: {} if limits is None else limits for name, limits in value.items()}


class DelegationKeys(Strict):
    """The keys that this check reads from a case's `expect`."""

    delegation: Annotated[dict[str, DelegateLimits], BeforeValidator(_by_delegate)] = Field(default_factory=dict)
    cpu_ops: tuple[Text, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_empty_cpu_ops(cls, data: Any) -> Any:
        """Reject `cpu_ops:` with no value. The default allows every op, whereas the writer may mean none."""
        if isinstance(data, Mapping) and data.get("cpu_ops", ()) is None:
            raise problem_at("cpu_ops", "list the ops. Write [] to allow none, or false to allow any.")
        return data

    def unknown_delegate_problem(self, chain: list[str]) -> str | None:
        for name in self.delegation:
            if name not in chain:
                return f"delegation names '{name}', which is not among the delegates. {did_you_mean(name, chain)}"
        return None


@dataclass(frozen=True)
class DelegationExpectation:
    delegates: Mapping[str, DelegateLimits] = field(default_factory=dict)
    cpu_ops: tuple[str, ...] | None = None


@dataclass(frozen=True)
class _DelegatedPart:
    """What one delegate took, summed over every subgraph that can run."""

    nodes: int
    partitions: int
    share: float
    description: str


class Delegation(BaseJobCheck[DelegationExpectation]):
    name, expectation, heading, keeps_placement = "delegation", DelegationExpectation, "share", True
    figures = {
        "share": Figure(better="higher"),
        "nodes": Figure(),
        "partitions": Figure(better="lower"),
    }

    def expectation_in(self, expect: BaseModel) -> DelegationExpectation:
        assert isinstance(expect, DelegationKeys)
        return DelegationExpectation(expect.delegation, expect.cpu_ops)

    def keys_for_another_signature(
        self, expectation: DelegationExpectation, delegates: list[str]
    ) -> Mapping[str, object]:
        """Carry over only the shares and `cpu_ops`, since node counts describe the main graph."""
        shares = {name: limits.min_share for name, limits in expectation.delegates.items()}
        limits = {name: DelegateLimits(min_nodes=0, min_share=shares.get(name)) for name in delegates}
        return {"delegation": limits, "cpu_ops": expectation.cpu_ops}

    def judge(self, expectation: DelegationExpectation, seen: Observation) -> Verdict:
        if seen.evidence.placement is None:
            return Verdict("fail", "the board did not report where the nodes ran")
        graphs = (seen.evidence.placement, *seen.evidence.placement.subgraphs)
        parts_by_name = {spec.name: _delegated_part(spec.name, graphs, seen) for spec in seen.job.delegates}
        on_cpu = cpu_nodes(seen.evidence.placement, seen.model, cpu_delegates(seen.job, seen.evidence.placement))
        causes = [
            *_undone(seen),
            *(
                cause
                for name in parts_by_name
                for cause in _broken_limits(name, parts_by_name[name], expectation, seen)
            ),
            *_forbidden_ops(on_cpu, expectation.cpu_ops),
        ]
        details = [f"{name}: {part.description}" for name, part in parts_by_name.items()]
        summary = "; ".join(details) or f"no delegates: {count(len(on_cpu), 'node')} on plain CPU kernels"
        details += [
            f"{out.name}: dropped, being optional: {out.error}"
            for out in seen.evidence.delegates
            if out.state == "dropped"
        ]
        details.append(f"on the CPU: {by_op(on_cpu) or 'nothing'}")
        details += refusal_lines(on_cpu, seen.model, seen.evidence.log)
        first = next(iter(parts_by_name.values()), _DelegatedPart(0, 0, 0.0, ""))
        figures = {"share": first.share, "nodes": first.nodes, "partitions": first.partitions}
        if causes:
            return Verdict("fail", causes[0].message, tuple(causes), tuple(details), figures)
        return Verdict("pass", summary, (), tuple(details), figures)

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        if before.off_accelerator is None or after.off_accelerator is None:
            raise NotCompared("one of the two results has no placement")
        same_file = before.model == after.model
        if before.figures.get("nodes") and after.figures.get("nodes") == 0:
            lost = f"the accelerator took {count(round(before.figures['nodes']), 'node')}, and now takes none"
            return Change("regressed", lost, broke=True)
        if left := _new_nodes(before.off_accelerator, after.off_accelerator, same_file):
            return Change("regressed", f"{count(len(left), 'node')} left the accelerator: {_named(left, same_file)}")
        for name, was in before.figures.items():
            if name.startswith(CPU_NODES_OF) and (more := round(after.figures.get(name, was) - was)) > 0:
                signature = name.removeprefix(CPU_NODES_OF)
                return Change("regressed", f"{count(more, 'node')} of signature '{signature}' left the accelerator")
        old, new = before.figures.get("partitions"), after.figures.get("partitions")
        if joined := _new_nodes(after.off_accelerator, before.off_accelerator, same_file):
            return Change(
                "improved", f"{count(len(joined), 'node')} joined the accelerator: {_named(joined, same_file)}"
            )
        if old is not None and new is not None and new > old:
            share = f" at a share of {percent(after.figures['share'])}" if "share" in after.figures else ""
            return Change("regressed", f"partitions rose from {old:g} to {new:g}{share}")
        return Change("same")

    def cell(self, figures: Figures) -> str:
        return percent(figures["share"]) if "share" in figures else ""

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        if result.evidence.placement:
            yield Picture("graph", placement_picture(result.job, result.evidence.placement, result.stamp))


CHECK = Delegation()


def _effective_limits(name: str, expectation: DelegationExpectation, seen: Observation) -> DelegateLimits:
    """Add `min_nodes: 1` for the first delegate, and for one that is named with no limits, unless a count is set."""
    limits = expectation.delegates.get(name, DelegateLimits())
    counted = (limits.nodes, limits.min_nodes, limits.min_share) != (None, None, None)
    must_take_one = name == seen.job.delegates[0].name or (name in expectation.delegates and limits == DelegateLimits())
    return limits.model_copy(update={"min_nodes": 1}) if must_take_one and not counted else limits


def _delegated_part(name: str, graphs: tuple[Placement, ...], seen: Observation) -> _DelegatedPart:
    parts = [(graph.subgraph, part) for graph in graphs for part in graph.delegates if part.name == name]
    ops = [seen.model.subgraphs[subgraph].operators[node] for subgraph, part in parts for node in part.node_indices]
    partitions = sum(part.partitions for _, part in parts)
    total = sum(graph.total_nodes for graph in graphs)
    description = f"{len(ops)} of {count(total, 'node')} in {count(partitions, 'partition')}"
    source, own = (model.operators(model.entry(seen.job.signature).subgraph) for model in (seen.source, seen.model))
    source_ops = [op.name for op in source]
    compiled_ops = {op.name for op in own if op.custom} - set(source_ops)
    if not compiled_ops:  # The file is not compiled. It is the source, or a variant such as a quantised one.
        share = len(ops) / total if total else 0.0
        return _DelegatedPart(len(ops), partitions, share, f"{description} ({share:.0%})")
    # A node that the compiler made stands for all the source ops that are no longer in the file.
    if any(op.name in compiled_ops for op in ops):
        share = max(0.0, 1 - (total - len(ops)) / max(1, len(source_ops)))
    else:
        share = len(ops) / max(1, total, len(source_ops))
    return _DelegatedPart(len(ops), partitions, share, f"{description} ({share:.0%} of {len(source_ops)} source ops)")


def _undone(seen: Observation) -> Iterator[Cause]:
    for outcome in seen.evidence.delegates:
        if outcome.state == "undone":
            yield Cause(
                "delegate-rollback", f"{outcome.name} was undone when a later delegate failed", remedies.ROLLBACK
            )


def _broken_limits(
    name: str, part: _DelegatedPart, expectation: DelegationExpectation, seen: Observation
) -> Iterator[Cause]:
    limits, problems = _effective_limits(name, expectation, seen), []
    if limits.nodes is not None and part.nodes != limits.nodes:
        problems.append(f"exactly {count(limits.nodes, 'node')}")
    if limits.min_nodes is not None and part.nodes < limits.min_nodes:
        problems.append(f"at least {count(limits.min_nodes, 'node')}")
    # The margin allows for rounding: in floating point, 1 - 9/10 is less than 0.1.
    if limits.min_share is not None and part.share < limits.min_share - 1e-9:
        problems.append(f"a share of at least {limits.min_share:g}, not {part.share:.4g}")
    if limits.max_partitions is not None and part.partitions > limits.max_partitions:
        problems.append(f"at most {count(limits.max_partitions, 'partition')}")
    if not problems:
        return
    wanted = f"expected {' and '.join(problems)}"
    if part.nodes == 0:
        remedy = f"Check that the model is converted and quantised for {name}; `hil inspect --target SOC` tells."
        yield Cause("nothing-delegated", f"{name} took no node; {wanted}", remedy)
    else:
        remedy = "Compare the ops on the CPU with those that the delegate supports, or update the expectation."
        if limits.min_share and seen.source is seen.model and seen.model.is_compiled:
            remedy = (
                "With no source model, a compiled node counts as one op. Make the case's `model` the file from before "
                "compilation, with the compiled one under its target."
            )
        yield Cause("cpu-fallback", f"{name} took {part.description}; {wanted}", remedy)


def _forbidden_ops(on_cpu: Sequence[Node], allowed: tuple[str, ...] | None) -> Iterator[Cause]:
    if allowed is None:
        return
    names = {name.casefold() for name in allowed}
    if forbidden := [node for node in on_cpu if node.op.casefold() not in names]:
        needed = ", ".join(sorted({node.op for node in on_cpu}))
        remedy = f"Change the model so that the accelerator takes them, or allow them: cpu_ops: [{needed}]"
        yield Cause("cpu-fallback", f"ops that cpu_ops does not allow ran on the CPU: {by_op(forbidden)}", remedy)


def _new_nodes(known: Sequence[Node], nodes: Sequence[Node], same_file: bool) -> list[Node]:
    """Return the nodes that are not in `known`. Indices differ between files, so then only op counts are compared."""
    remaining = Counter(node if same_file else node.op for node in known)
    extra = []
    for node in nodes:
        key = node if same_file else node.op
        remaining[key] -= 1
        if remaining[key] < 0:
            extra.append(node)
    return extra


def _named(nodes: Sequence[Node], same_file: bool) -> str:
    if same_file and len(nodes) <= _MOST_NAMED:
        return ", ".join(f"{n.op} ({f'subgraph {n.subgraph} ' if n.subgraph else ''}node {n.node})" for n in nodes)
    return ", ".join(f"{number} {op}" for op, number in Counter(node.op for node in nodes).most_common())
