"""Finds the nodes that a delegate cannot be trusted with, by fencing it off from more or fewer of them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from hil.diagnosis import custom_ops
from hil.diagnosis.cause import Cause
from hil.model import Subgraph
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec

Chain = tuple[DelegateSpec, ...]
Kind = Literal[
    "node",  # goes wrong by itself
    "drift",  # is within the tolerance by itself, and tips the sum of errors over it
    "combination",  # works by itself, and fails together with nodes before it
    "opaque",  # has no CPU kernel, so the fence cannot go round it or into it
    "delegate",  # the delegate goes wrong whatever it is given
]
MOST_NODES = 4  # after so many, the rest are excluded without a search


@dataclass(frozen=True)
class Trial:
    evidence: Evidence
    problem: str | None  # None when the chain worked
    causes: tuple[Cause, ...] = ()


@dataclass(frozen=True)
class Culprit:
    delegate: str
    kind: Kind
    nodes: tuple[int, ...]  # one; for `opaque` all that it could be, and for `delegate` none
    trial: Trial  # the smallest that shows it


@dataclass(frozen=True)
class Bisection:
    first: Trial  # of the chain as given
    culprits: tuple[Culprit, ...]
    working: Chain | None  # the chain with exclusions, which `last` has shown to work
    last: Trial
    runs: int


def bisect(chain: Chain, graph: Subgraph, run: Callable[[Chain], Trial]) -> Bisection:
    search = _Search(graph, run)
    first = search.trial(chain)
    culprits: list[Culprit] = []
    while (last := search.trial(chain)).problem:
        position, culprit, later = search.culprit(chain)
        culprits.append(culprit)
        if culprit.kind in ("opaque", "delegate"):
            return Bisection(first, tuple(culprits), None, last, search.runs)
        many = sum(each.delegate == culprit.delegate for each in culprits) >= MOST_NODES
        chain = _excluding(chain, position, culprit.nodes + (later if many or culprit.kind == "drift" else ()))
    return Bisection(first, tuple(culprits), chain, last, search.runs)


class _Search:
    def __init__(self, graph: Subgraph, run: Callable[[Chain], Trial]) -> None:
        self._run = run
        self._trials: dict[tuple[tuple[str, tuple[int, ...]], ...], Trial] = {}
        self._pinned = {op.index for op in graph.operators if op.custom and op.name not in custom_ops.IN_TFLITE}
        everything = range(len(graph.operators))
        # Nodes that unpack weights go wherever the node that needs them goes.
        self._movable = sorted(set(everything) - self._pinned - graph.constant_producers(everything))

    @property
    def runs(self) -> int:
        return len(self._trials)

    def trial(self, chain: Chain) -> Trial:
        key = tuple((spec.name, spec.exclude_nodes) for spec in chain)
        if key not in self._trials:
            self._trials[key] = self._run(chain)
        return self._trials[key]

    def culprit(self, chain: Chain) -> tuple[int, Culprit, tuple[int, ...]]:
        """In a chain that goes wrong: the first delegate to do so, its first bad node, and its nodes after that."""
        taken: set[int] = set()
        for position in range(len(chain) - 1):
            context = chain[: position + 1]
            trial = self.trial(context)
            if not trial.problem:
                taken = _nodes(trial, context)
                continue
            # A later delegate may be needed for a custom op; the fault can then be that delegate's too.
            needs_the_rest = bool(trial.evidence.unresolved_ops) and not _has_failed_delegate(trial)
            found = self._within(chain if needs_the_rest else context, position, taken)
            if not needs_the_rest or found[0].kind not in ("opaque", "delegate"):
                return position, *found
        return len(chain) - 1, *self._within(chain, len(chain) - 1, taken)

    def _within(self, chain: Chain, position: int, taken: set[int]) -> tuple[Culprit, tuple[int, ...]]:
        spec, whole = chain[position], self.trial(chain)
        free = [node for node in self._movable if node not in taken and node not in spec.exclude_nodes]
        took = _nodes(whole, [spec]) if whole.evidence.placement else None
        suspects = [node for node in free if took is None or node in took]
        if spec.kind == "neutron" and self._pinned:
            suspects = []  # it takes nothing but compiled graphs

        def given(allowed: Sequence[int]) -> Trial:
            return self.trial(_excluding(chain, position, set(suspects).difference(allowed)))

        enough = bisect_left(range(len(suspects)), True, key=lambda number: bool(given(suspects[:number]).problem))
        if enough == 0:
            return self._unfenceable(spec, given([]), self._pinned - taken if took is None else self._pinned & took), ()
        node, smallest = suspects[enough - 1], given(suspects[:enough])
        alone = given([node])
        kind: Kind = "node" if alone.problem else "drift" if smallest.evidence.status == "ok" else "combination"
        return Culprit(spec.name, kind, (node,), alone if alone.problem else smallest), tuple(suspects[enough:])

    def _unfenceable(self, spec: DelegateSpec, trial: Trial, pinned: set[int]) -> Culprit:
        evidence = trial.evidence
        never_started = evidence.phase == "load" or any(each.state == "not-created" for each in evidence.delegates)
        if pinned and not never_started and not evidence.unresolved_ops:
            return Culprit(spec.name, "opaque", tuple(sorted(pinned)), trial)
        return Culprit(spec.name, "delegate", (), trial)


def _excluding(chain: Chain, position: int, nodes: Iterable[int]) -> Chain:
    spec = chain[position]
    fenced = replace(spec, exclude_nodes=tuple(sorted({*spec.exclude_nodes, *nodes})))
    return (*chain[:position], fenced, *chain[position + 1 :])


def _nodes(trial: Trial, specs: Sequence[DelegateSpec]) -> set[int]:
    names = {spec.name for spec in specs}
    parts = trial.evidence.placement.delegates if trial.evidence.placement else ()
    return {node for part in parts if part.name in names for node in part.node_indices}


def _has_failed_delegate(trial: Trial) -> bool:
    return any(outcome.state in ("undone", "not-created") for outcome in trial.evidence.delegates)
