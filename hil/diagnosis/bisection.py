"""Finds the nodes that a delegate cannot be trusted with, by fencing it off from more or fewer of them."""

from bisect import bisect_left
from collections import Counter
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
    "drift",  # only rounds differently, and tips the sum of such errors over the tolerance
    "combination",  # works by itself, and fails together with nodes before it
    "opaque",  # has no CPU kernel, so the fence cannot go round it or into it
    "delegate",  # the delegate goes wrong whatever it is given
    "model",  # the file cannot run here, whatever is delegated
]
MOST_NODES = 4  # after so many, the rest are excluded without a search
_OF_THE_MODEL = ("bad-model", "flex-op", "op-version", "unresolved-custom-op", "wrong-target")
ROUNDING_STEPS = 2.5  # a node whose own output is closer than this to the CPU's computes correctly
# How many steps a node's own output differs by between two chains; None when that cannot be measured.
OwnError = Callable[[int, Chain, Chain], float | None]


@dataclass(frozen=True)
class Trial:
    evidence: Evidence
    problem: str | None  # None when the chain worked
    causes: tuple[Cause, ...] = ()


@dataclass(frozen=True)
class Culprit:
    delegate: str
    kind: Kind
    nodes: tuple[int, ...]  # one; for `opaque` all that it could be, and for `delegate` and `model` none
    trial: Trial  # the smallest that shows it
    excluded: tuple[int, ...] = ()
    own_error: float | None = None


@dataclass(frozen=True)
class Bisection:
    first: Trial  # of the chain as given
    culprits: tuple[Culprit, ...]
    working: Chain | None  # the chain with exclusions, which `last` has shown to work
    last: Trial
    runs: int


def bisect(chain: Chain, graph: Subgraph, run: Callable[[Chain], Trial], own_error: OwnError) -> Bisection:
    search = _Search(graph, run, own_error)
    first = search.trial(chain)
    if first.problem and first.causes and first.causes[0].code in _OF_THE_MODEL:
        return Bisection(first, (Culprit(chain[0].name, "model", (), first),), None, first, search.runs)
    culprits: list[Culprit] = []
    while (last := search.trial(chain)).problem:
        position, culprit = search.culprit(chain)
        culprits.append(culprit)
        if culprit.kind in ("opaque", "delegate"):
            return Bisection(first, tuple(culprits), None, last, search.runs)
        chain = _excluding(chain, position, culprit.excluded)
    return Bisection(first, tuple(culprits), chain, last, search.runs)


class _Search:
    def __init__(self, graph: Subgraph, run: Callable[[Chain], Trial], own_error: OwnError) -> None:
        self._run = run
        self._own_error = own_error
        self._found: Counter[str] = Counter()
        self.runs = 0
        self._trials: dict[tuple[tuple[str, tuple[int, ...]], ...], Trial] = {}
        self._pinned = {op.index for op in graph.operators if op.custom and op.name not in custom_ops.IN_TFLITE}
        everything = range(len(graph.operators))
        # Nodes that unpack weights go wherever the node that needs them goes.
        self._movable = sorted(set(everything) - self._pinned - graph.constant_producers(everything))

    def trial(self, chain: Chain) -> Trial:
        key = tuple((spec.name, spec.exclude_nodes) for spec in chain)
        if key not in self._trials:
            self._trials[key] = self._run(chain)
            self.runs += 1
        return self._trials[key]

    def culprit(self, chain: Chain) -> tuple[int, Culprit]:
        """In a chain that goes wrong: the place of the first delegate to do so, and what it goes wrong on."""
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
            if not needs_the_rest or found.kind not in ("opaque", "delegate"):
                return position, found
        return len(chain) - 1, self._within(chain, len(chain) - 1, taken)

    def _within(self, chain: Chain, position: int, taken: set[int]) -> Culprit:
        spec, whole = chain[position], self.trial(chain)
        free = [node for node in self._movable if node not in taken and node not in spec.exclude_nodes]
        took = _nodes(whole, [spec]) if whole.evidence.placement else None
        suspects = [node for node in free if took is None or node in took]
        if spec.kind == "npu" or (spec.kind == "neutron" and self._pinned):
            suspects = []  # it takes nothing but compiled graphs

        def given(allowed: Iterable[int]) -> Chain:
            return _excluding(chain, position, set(suspects).difference(allowed))

        def is_bad(number: int) -> bool:
            return bool(self.trial(given(suspects[:number])).problem)

        enough = bisect_left(range(len(suspects)), True, key=is_bad)
        if enough == 0:
            return self._unfenceable(
                spec, self.trial(given([])), self._pinned - taken if took is None else self._pinned & took
            )
        return self._classify(spec.name, suspects, enough, given)

    def _classify(
        self, name: str, suspects: list[int], enough: int, given: Callable[[Iterable[int]], Chain]
    ) -> Culprit:
        """The first `enough` suspects go wrong together, and one fewer do not."""
        node = suspects[enough - 1]
        smallest, alone = self.trial(given(suspects[:enough])), self.trial(given([node]))
        others_work = not self.trial(given(set(suspects) - {node})).problem
        kind: Kind = "node" if alone.problem else "drift" if smallest.evidence.status == "ok" else "combination"
        own = None
        if smallest.evidence.status == alone.evidence.status == "ok" and not (alone.problem and others_work):
            # Later layers can blow one step of rounding up, or hide a real fault, so look at the node's own output.
            own = self._own_error(node, given([node]), given([]))
            if own is not None:
                kind = "drift" if own < ROUNDING_STEPS else "node"
                self.runs += 2
        self._found[name] += 1
        with_the_rest = not others_work and (kind == "drift" or self._found[name] >= MOST_NODES)
        excluded = tuple(suspects[enough - 1 :]) if with_the_rest else (node,)
        return Culprit(name, kind, (node,), alone if alone.problem else smallest, excluded, own)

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
