"""Finds the nodes that a delegate cannot be trusted with.

The node comparison names most of them at once. For a crash, or outputs that are wrong while every node is right, the
delegate is fenced off from more or fewer nodes.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from hil.agent.tasks.graph_cache import uncached
from hil.diagnosis import custom_ops
from hil.diagnosis.cause import Cause
from hil.diagnosis.exclusions import Chain, excluding, why_no_fence, without_nodes
from hil.errors import UsageError
from hil.model import Subgraph
from hil.nodes import NodeResult
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec

Kind = Literal[
    "node",  # goes wrong by itself
    "precision",  # works once it may not use float16
    "cache",  # works once its graph cache is off
    "drift",  # only rounds differently, and tips the sum of such errors over the tolerance
    "combination",  # works by itself, and fails together with other nodes
    "opaque",  # has no CPU kernel, or holds a subgraph, so the fence cannot go round it or into it
    "compiled",  # is inside a compiled graph, where only the compiler can leave it out
    "delegate",  # the delegate goes wrong whatever it is given
    "model",  # the file cannot run here, whatever is delegated
]
MOST_NODES = 8  # after so many, the rest are excluded without a search
_MOST_EXAMINED = 4  # Each may cost a run, to see whether its readers have a part in the fault.
_OF_THE_MODEL = ("bad-model", "flex-op", "op-version", "unresolved-custom-op", "wrong-target")


@dataclass(frozen=True)
class ChainTrial:
    evidence: Evidence
    problem: str | None  # None when the chain worked
    causes: tuple[Cause, ...] = ()
    wrong_nodes: tuple[NodeResult, ...] = ()
    has_right_nodes: bool = False  # All were compared, and none is wrong.
    wrong_inside: tuple[NodeResult, ...] = ()  # These are in a compiled graph, and numbered as in its source.


class ChainRunner(Protocol):
    def run(self, chain: Chain, with_nodes: bool) -> ChainTrial: ...

    def at_full_precision(self, chain: Chain) -> Chain: ...

    def look_inside(self, chain: Chain, failed: ChainTrial) -> tuple[int, ...]:
        """The nodes of a compiled graph's source that fail in the same way. There are none without a compiler."""


@dataclass(frozen=True)
class Culprit:
    delegate: str
    kind: Kind
    # One node. For `opaque` and `precision` it is all that it could be, and for `cache`, `delegate` and `model` none.
    nodes: tuple[int, ...]
    trial: ChainTrial  # the smallest that shows it
    excluded: tuple[int, ...] = ()
    error: str = ""  # how far the node's own output is off
    readers: tuple[int, ...] = ()  # It goes wrong only while the delegate also has these.


@dataclass(frozen=True)
class Bisection:
    first: ChainTrial  # of the chain as given
    culprits: tuple[Culprit, ...]
    working: Chain | None  # the chain with exclusions, which `last` has shown to work
    last: ChainTrial
    runs: int


def bisect(chain: Chain, graph: Subgraph, trials: ChainRunner) -> Bisection:
    search = _CulpritSearch(graph, trials)
    first = search.trial(chain, with_nodes=True)
    if first.problem and _is_the_models_fault(first):
        return Bisection(first, (Culprit(chain[0].name, "model", (), first),), None, first, search.runs)
    is_miscomputed = first.problem and first.evidence.status == "ok" and not _is_the_caches_fault(first)
    if is_miscomputed and (precise := trials.at_full_precision(chain)) != chain:
        last = search.trial(precise, with_nodes=True)
        if not last.problem:
            name = next(ours.name for ours, theirs in zip(chain, precise, strict=True) if ours != theirs)
            error = first.wrong_nodes[0].text if first.wrong_nodes else ""
            culprit = Culprit(name, "precision", tuple(each.node for each in first.wrong_nodes), first, error=error)
            return Bisection(first, (culprit,), precise, last, search.runs)
    return _exclude_until_it_works(chain, graph, trials, search)


def _exclude_until_it_works(chain: Chain, graph: Subgraph, trials: ChainRunner, search: "_CulpritSearch") -> Bisection:
    first = search.trial(chain, with_nodes=True)
    culprits: list[Culprit] = []
    while (last := search.trial(chain, with_nodes=True)).problem:
        if _is_the_caches_fault(last):
            owner = next((ours for ours, plain in zip(chain, uncached(chain), strict=True) if ours != plain), None)
            culprits.append(Culprit((owner or chain[0]).name, "cache", (), last))
            if not owner:  # It is the driver's cache, which no line for the chain turns off.
                return Bisection(first, tuple(culprits), None, last, search.runs)
            chain = uncached(chain)
            continue
        if last.wrong_inside:
            inside = (Culprit(one.delegate, "compiled", (one.node,), last, error=one.text) for one in last.wrong_inside)
            return Bisection(first, (*culprits, *inside), None, last, search.runs)
        if wrong := [each for each in last.wrong_nodes if each.delegate and not each.is_the_files_fault]:
            if loop := next((each for each in wrong if graph.operators[each.node].calls), None):
                culprit = Culprit(loop.delegate, "opaque", (loop.node,), last, error=loop.text)
                return Bisection(first, (*culprits, culprit), None, last, search.runs)
            culprits += [search.named(chain, each, last) for each in wrong[:_MOST_EXAMINED]]
            culprits += [_by_itself(each, last) for each in wrong[_MOST_EXAMINED:]]
            chain = without_nodes(chain, wrong)
            continue
        if _is_the_models_fault(last):
            return Bisection(first, (*culprits, Culprit(chain[0].name, "model", (), last)), None, last, search.runs)
        position, culprit = search.culprit(chain)
        if culprit.kind == "opaque" and (nodes := trials.look_inside(chain, last)):
            culprit = replace(culprit, kind="compiled", nodes=nodes)
        culprits.append(culprit)
        if culprit.kind in ("opaque", "compiled", "delegate"):
            return Bisection(first, tuple(culprits), None, last, search.runs)
        chain = excluding(chain, position, culprit.excluded)
    return Bisection(first, tuple(culprits), chain, last, search.runs)


def _by_itself(wrong: NodeResult, trial: ChainTrial) -> Culprit:
    return Culprit(wrong.delegate, "node", (wrong.node,), trial, (wrong.node,), wrong.text)


def _is_the_caches_fault(trial: ChainTrial) -> bool:
    return any(cause.code == "cache-mismatch" for cause in trial.causes)


def _is_the_models_fault(trial: ChainTrial) -> bool:
    if trial.wrong_nodes:
        return all(each.is_the_files_fault or not each.delegate for each in trial.wrong_nodes)
    return bool(trial.causes) and trial.causes[0].code in _OF_THE_MODEL


class _CulpritSearch:
    def __init__(self, graph: Subgraph, trials: ChainRunner) -> None:
        self._graph, self._run = graph, trials.run
        self._found: Counter[str] = Counter()
        self.runs = 0
        self._trials: dict[tuple[str, bool], ChainTrial] = {}
        self._pinned = {op.index for op in graph.operators if op.custom and op.name not in custom_ops.IN_TFLITE}
        everything = range(len(graph.operators))
        # Nodes that unpack weights go wherever the node that needs them goes.
        self._movable = sorted(set(everything) - self._pinned - graph.constant_producers(everything))

    def trial(self, chain: Chain, with_nodes: bool = False) -> ChainTrial:
        known = self._trials.get((repr(chain), not with_nodes))
        if known and known.evidence.status != "ok":  # It gave no outputs, so it is the same either way.
            return known
        if known and not with_nodes and known.problem and not known.wrong_nodes:  # Its outputs alone failed it.
            return known
        if (key := (repr(chain), with_nodes)) not in self._trials:
            self._trials[key] = self._run(chain, with_nodes)
            self.runs += 1
        return self._trials[key]

    def named(self, chain: Chain, wrong: NodeResult, trial: ChainTrial) -> Culprit:
        """Some delegates spoil a tensor only when it leaves them and is also read by another of their nodes."""
        position = [spec.name for spec in chain].index(wrong.delegate)
        leaving = set(self._graph.operators[wrong.node].outputs) & set(self._graph.outputs)
        took = _nodes(trial, [chain[position]])
        readers = tuple(op.index for op in self._graph.operators if op.index in took and leaving & set(op.inputs))
        culprit = _by_itself(wrong, trial)
        if readers and not self.trial(excluding(chain, position, readers), with_nodes=True).problem:
            return replace(culprit, kind="combination", readers=readers)
        return culprit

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
        if spec.kind in ("npu", "neutron") and self._pinned:
            suspects = []  # it takes nothing but compiled graphs
        elif reason := why_no_fence(spec):
            raise UsageError(f"cannot bisect, since {reason}. As given: {whole.problem}")

        def given(allowed: Iterable[int]) -> Chain:
            # Kept off its first choice, a delegate may take nodes that it had left alone, so those are fenced too.
            return excluding(chain, position, set(free if suspects else ()).difference(allowed))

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
        smallest, alone = self.trial(given(suspects[:enough])), self.trial(given([node]), with_nodes=True)
        others_work = not self.trial(given(set(suspects) - {node}), with_nodes=True).problem
        # Later layers can blow one step of rounding up, so a node that is right by itself is never to blame.
        is_to_blame = alone.problem and not (alone.has_right_nodes and not others_work)
        kind: Kind = "node" if is_to_blame else "drift" if smallest.evidence.status == "ok" else "combination"
        self._found[name] += 1
        with_the_rest = not others_work and (kind == "drift" or self._found[name] >= MOST_NODES)
        excluded = tuple(suspects[enough - 1 :]) if with_the_rest else (node,)
        return Culprit(name, kind, (node,), alone if alone.problem else smallest, excluded)

    def _unfenceable(self, spec: DelegateSpec, trial: ChainTrial, pinned: set[int]) -> Culprit:
        evidence = trial.evidence
        never_started = evidence.phase == "load" or any(each.state == "not-created" for each in evidence.delegates)
        if pinned and not never_started and not evidence.unresolved_ops:
            return Culprit(spec.name, "opaque", tuple(sorted(pinned)), trial)
        return Culprit(spec.name, "delegate", (), trial)


def _nodes(trial: ChainTrial, specs: Sequence[DelegateSpec]) -> set[int]:
    names = {spec.name for spec in specs}
    parts = trial.evidence.placement.delegates if trial.evidence.placement else ()
    return {node for part in parts if part.name in names for node in part.node_indices}


def _has_failed_delegate(trial: ChainTrial) -> bool:
    return any(outcome.state in ("undone", "not-created") for outcome in trial.evidence.delegates)
