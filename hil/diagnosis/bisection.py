"""Finds the nodes that a delegate computes wrongly, or on which it fails, crashes or hangs.

Comparing each node with the host names most of them in one run. For a crash, or for outputs that are wrong while every
node is right, a binary search uses `exclude_nodes` (the fence) to give the delegate more or fewer nodes.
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

CulpritKind = Literal[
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
MOST_NODES = 8  # After this many culprits of one delegate, its remaining nodes are excluded without a search.
_MOST_EXAMINED = 4  # Examining a wrong node may cost a run, so only this many are examined at a time.
_CODES_OF_MODEL_FAULTS = ("bad-model", "flex-op", "op-version", "unresolved-custom-op", "wrong-target")


@dataclass(frozen=True)
class ChainTrial:
    """The result of one run of a chain of delegates."""

    evidence: Evidence
    problem: str | None  # None when the chain worked
    causes: tuple[Cause, ...] = ()
    wrong_nodes: tuple[NodeResult, ...] = ()
    has_right_nodes: bool = False  # Every node was compared, and none is wrong.
    wrong_inside: tuple[NodeResult, ...] = ()  # These are in a compiled graph, and numbered as in its source.


class ChainRunner(Protocol):
    def run(self, chain: Chain, with_nodes: bool) -> ChainTrial: ...

    def at_full_precision(self, chain: Chain) -> Chain: ...

    def look_inside(self, chain: Chain, failed: ChainTrial) -> tuple[int, ...]:
        """Return the nodes of a compiled graph's source that fail in the same way. This needs a compiler."""


@dataclass(frozen=True)
class Culprit:
    delegate: str
    kind: CulpritKind
    # This is usually one node. `opaque` and `precision` list every candidate; `cache`, `delegate` and `model` none.
    nodes: tuple[int, ...]
    trial: ChainTrial  # The run with the fewest delegated nodes that shows the fault.
    excluded: tuple[int, ...] = ()
    error: str = ""  # how far the node's own output is off
    readers: tuple[int, ...] = ()  # It goes wrong only while the delegate also has these.


@dataclass(frozen=True)
class Bisection:
    first: ChainTrial  # The run of the chain as the user gave it.
    culprits: tuple[Culprit, ...]
    working: Chain | None  # the chain with exclusions, which `last` has shown to work
    last: ChainTrial
    runs: int


# The culprits of one failure, and the chain that avoids them. That is None if no chain can.
_Blame = tuple[list[Culprit], Chain | None]


def bisect(chain: Chain, graph: Subgraph, runner: ChainRunner) -> Bisection:
    search = _CulpritSearch(graph, runner)
    first = search.trial(chain, with_nodes=True)
    if first.problem and _is_the_models_fault(first):
        return Bisection(first, (Culprit(chain[0].name, "model", (), first),), None, first, search.runs)
    is_miscomputed = first.problem and first.evidence.status == "ok" and not _is_the_caches_fault(first)
    if is_miscomputed and (precise := runner.at_full_precision(chain)) != chain:
        last = search.trial(precise, with_nodes=True)
        if not last.problem:
            name = next(ours.name for ours, theirs in zip(chain, precise, strict=True) if ours != theirs)
            error = first.wrong_nodes[0].text if first.wrong_nodes else ""
            culprit = Culprit(name, "precision", tuple(each.node for each in first.wrong_nodes), first, error=error)
            return Bisection(first, (culprit,), precise, last, search.runs)
    return _exclude_until_it_works(chain, search)


def _exclude_until_it_works(chain: Chain, search: "_CulpritSearch") -> Bisection:
    """Run the chain, find what is to blame and work around it, until the chain works or nothing more can be done."""
    first = last = search.trial(chain, with_nodes=True)
    culprits: list[Culprit] = []
    while last.problem:
        found, next_chain = _blame(chain, last, search)
        culprits += found
        if next_chain is None:
            return Bisection(first, tuple(culprits), None, last, search.runs)
        chain = next_chain
        last = search.trial(chain, with_nodes=True)
    return Bisection(first, tuple(culprits), chain, last, search.runs)


def _blame(chain: Chain, failed: ChainTrial, search: "_CulpritSearch") -> _Blame:
    if _is_the_caches_fault(failed):
        return _blame_the_cache(chain, failed)
    if inside := failed.wrong_inside:
        return [Culprit(each.delegate, "compiled", (each.node,), failed, error=each.text) for each in inside], None
    if wrong := [each for each in failed.wrong_nodes if each.delegate and not each.is_the_files_fault]:
        return _blame_wrong_nodes(chain, wrong, failed, search)
    if _is_the_models_fault(failed):
        return [Culprit(chain[0].name, "model", (), failed)], None
    return _blame_by_bisecting(chain, failed, search)


def _blame_the_cache(chain: Chain, failed: ChainTrial) -> _Blame:
    without_cache = uncached(chain)
    for spec, plain in zip(chain, without_cache, strict=True):
        if spec != plain:
            return [Culprit(spec.name, "cache", (), failed)], without_cache
    # No delegate has a cache option set, so the cache is the driver's own, and a suite cannot turn it off.
    return [Culprit(chain[0].name, "cache", (), failed)], None


def _blame_wrong_nodes(chain: Chain, wrong: list[NodeResult], failed: ChainTrial, search: "_CulpritSearch") -> _Blame:
    for each in wrong:
        if search.graph.operators[each.node].calls:  # The fence does not reach into the body of a WHILE or an IF.
            return [Culprit(each.delegate, "opaque", (each.node,), failed, error=each.text)], None
    culprits = [search.examine_wrong_node(chain, each, failed) for each in wrong[:_MOST_EXAMINED]]
    culprits += [_node_culprit(each, failed) for each in wrong[_MOST_EXAMINED:]]
    return culprits, without_nodes(chain, wrong)


def _blame_by_bisecting(chain: Chain, failed: ChainTrial, search: "_CulpritSearch") -> _Blame:
    position, culprit = search.culprit(chain)
    if culprit.kind == "opaque" and (nodes := search.runner.look_inside(chain, failed)):
        culprit = replace(culprit, kind="compiled", nodes=nodes)
    if culprit.kind in ("opaque", "compiled", "delegate"):
        return [culprit], None
    return [culprit], excluding(chain, position, culprit.excluded)


def _node_culprit(wrong: NodeResult, trial: ChainTrial) -> Culprit:
    return Culprit(wrong.delegate, "node", (wrong.node,), trial, (wrong.node,), wrong.text)


def _is_the_caches_fault(trial: ChainTrial) -> bool:
    return any(cause.code == "cache-mismatch" for cause in trial.causes)


def _is_the_models_fault(trial: ChainTrial) -> bool:
    if trial.wrong_nodes:
        return all(each.is_the_files_fault or not each.delegate for each in trial.wrong_nodes)
    return bool(trial.causes) and trial.causes[0].code in _CODES_OF_MODEL_FAULTS


class _CulpritSearch:
    def __init__(self, graph: Subgraph, runner: ChainRunner) -> None:
        self.graph, self.runner = graph, runner
        self._found: Counter[str] = Counter()
        self.runs = 0
        self._trials: dict[tuple[str, bool], ChainTrial] = {}
        self._delegate_only = {op.index for op in graph.operators if op.custom and op.name not in custom_ops.IN_TFLITE}
        everything = range(len(graph.operators))
        # Nodes that unpack weights go wherever the node that needs them goes.
        self._movable = sorted(set(everything) - self._delegate_only - graph.constant_producers(everything))

    def trial(self, chain: Chain, with_nodes: bool = False) -> ChainTrial:
        """Run the chain, unless an earlier run gives the answer. `with_nodes` also compares each node."""
        known = self._trials.get((repr(chain), not with_nodes))
        if known and known.evidence.status != "ok":  # It gave no outputs, so it is the same either way.
            return known
        if known and not with_nodes and known.problem and not known.wrong_nodes:  # Its outputs alone failed it.
            return known
        if (key := (repr(chain), with_nodes)) not in self._trials:
            self._trials[key] = self.runner.run(chain, with_nodes)
            self.runs += 1
        return self._trials[key]

    def examine_wrong_node(self, chain: Chain, wrong: NodeResult, trial: ChainTrial) -> Culprit:
        """Find out whether a node is wrong by itself, or only together with the nodes that read its output.

        Some delegates corrupt a tensor only when it is an output of the model and another of their nodes reads it too.
        """
        position = [spec.name for spec in chain].index(wrong.delegate)
        leaving = set(self.graph.operators[wrong.node].outputs) & set(self.graph.outputs)
        took = _nodes_taken(trial, [chain[position]])
        readers = tuple(op.index for op in self.graph.operators if op.index in took and leaving & set(op.inputs))
        culprit = _node_culprit(wrong, trial)
        if readers and not self.trial(excluding(chain, position, readers), with_nodes=True).problem:
            return replace(culprit, kind="combination", readers=readers)
        return culprit

    def culprit(self, chain: Chain) -> tuple[int, Culprit]:
        """Return the position of the first delegate in the chain that goes wrong, and what it goes wrong on."""
        taken: set[int] = set()
        for position in range(len(chain) - 1):
            context = chain[: position + 1]
            trial = self.trial(context)
            if not trial.problem:
                taken = _nodes_taken(trial, context)
                continue
            # A later delegate may be needed for a custom op; the fault can then be that delegate's too.
            needs_the_rest = bool(trial.evidence.unresolved_ops) and not _has_failed_delegate(trial)
            found = self._bisect_delegate(chain if needs_the_rest else context, position, taken)
            if not needs_the_rest or found.kind not in ("opaque", "delegate"):
                return position, found
        return len(chain) - 1, self._bisect_delegate(chain, len(chain) - 1, taken)

    def _bisect_delegate(self, chain: Chain, position: int, taken: set[int]) -> Culprit:
        """Find the first node with which one delegate goes wrong. Earlier delegates have the nodes in `taken`."""
        spec, whole = chain[position], self.trial(chain)
        free = [node for node in self._movable if node not in taken and node not in spec.exclude_nodes]
        took = _nodes_taken(whole, [spec]) if whole.evidence.placement else None
        suspects = [node for node in free if took is None or node in took]
        if spec.kind in ("npu", "neutron") and self._delegate_only:
            suspects = []  # it takes nothing but compiled graphs
        elif reason := why_no_fence(spec):
            raise UsageError(f"cannot bisect, since {reason}. As given: {whole.problem}")

        def given(allowed: Iterable[int]) -> Chain:
            # A delegate that is kept off some nodes may take others that it had left alone, so exclude those too.
            return excluding(chain, position, set(free if suspects else ()).difference(allowed))

        def is_bad(number: int) -> bool:
            return bool(self.trial(given(suspects[:number])).problem)

        enough = bisect_left(range(len(suspects)), True, key=is_bad)
        if enough == 0:
            return self._unfenceable(
                spec, self.trial(given([])), self._delegate_only - taken if took is None else self._delegate_only & took
            )
        return self._classify(spec.name, suspects, enough, given)

    def _classify(
        self, name: str, suspects: list[int], enough: int, given: Callable[[Iterable[int]], Chain]
    ) -> Culprit:
        """Decide the kind of fault, given that the first `enough` suspects fail together and one fewer do not."""
        node = suspects[enough - 1]
        smallest, alone = self.trial(given(suspects[:enough])), self.trial(given([node]), with_nodes=True)
        others_work = not self.trial(given(set(suspects) - {node}), with_nodes=True).problem
        # Later layers can amplify one step of rounding, so a node that is right by itself is never to blame.
        is_to_blame = alone.problem and not (alone.has_right_nodes and not others_work)
        kind: CulpritKind = "node" if is_to_blame else "drift" if smallest.evidence.status == "ok" else "combination"
        self._found[name] += 1
        with_the_rest = not others_work and (kind == "drift" or self._found[name] >= MOST_NODES)
        excluded = tuple(suspects[enough - 1 :]) if with_the_rest else (node,)
        return Culprit(name, kind, (node,), alone if alone.problem else smallest, excluded)

    def _unfenceable(self, spec: DelegateSpec, trial: ChainTrial, delegate_only: set[int]) -> Culprit:
        """Name the culprit when the delegate goes wrong even though it is kept off every node that the CPU can run."""
        evidence = trial.evidence
        never_started = evidence.phase == "load" or any(each.state == "not-created" for each in evidence.delegates)
        if delegate_only and not never_started and not evidence.unresolved_ops:
            return Culprit(spec.name, "opaque", tuple(sorted(delegate_only)), trial)
        return Culprit(spec.name, "delegate", (), trial)


def _nodes_taken(trial: ChainTrial, specs: Sequence[DelegateSpec]) -> set[int]:
    names = {spec.name for spec in specs}
    parts = trial.evidence.placement.delegates if trial.evidence.placement else ()
    return {node for part in parts if part.name in names for node in part.node_indices}


def _has_failed_delegate(trial: ChainTrial) -> bool:
    return any(outcome.state in ("undone", "not-created") for outcome in trial.evidence.delegates)
