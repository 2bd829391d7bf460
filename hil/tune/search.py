"""Tries chains, then threads and options one at a time, and times those that remain in turns."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

from hil.errors import UsageError
from hil.lab.inventory import litert
from hil.lab.inventory.delegate_use import DelegateUse
from hil.progress import Progress
from hil.runner.prepared import PreparedCase
from hil.tune.bench import TuningBench
from hil.tune.candidates import TuningCandidate, chains, knobs, thread_counts
from hil.tune.trial import TuningTrial, is_slower

_FAR_SLOWER = 1.5
_MOST_FROM_OPTIONS = 4  # Precision and performance mode together are not expected to gain more.
_ROUNDS_BEFORE_DROPPING = 3


def given(case: PreparedCase) -> TuningCandidate:
    uses = case.settings.delegates
    if uses is None:
        uses = tuple(DelegateUse(name=spec.name) for spec in case.delegates)
    return TuningCandidate(uses, case.settings.threads)


def chains_to_try(case: PreparedCase, only: Sequence[str]) -> list[tuple[DelegateUse, ...]]:
    """Return the chains to try, the case's own first. A delegate that the case names keeps its settings in each."""
    own, board, engine = given(case).uses, case.board, case.settings.engine
    offered = (*board.chain_for(engine), "xnnpack") if engine == "litert" else tuple(board.profile.delegates)
    if engine == "litert" and "gpu" in board.profile.delegates:
        offered = tuple(name for name in litert.ACCELERATORS if name in (*offered, "gpu"))
    written = {use.name: use for use in own}
    pool = [written.get(name, DelegateUse(name=name)) for name in dict.fromkeys(only or (*written, *offered))]
    for use in pool if only else ():
        case.chain_for(case.model, [use])  # An unknown --delegate must raise UsageError, not just fail a trial.
    cpu = [use for use in pool if board.delegate_kind(use.name, use.path) == "xnnpack"]
    first = [own] if all(use in pool for use in own) else []
    return [*first, *chains([use for use in pool if use not in cpu], cpu)]


class TuningSearch:
    def __init__(self, bench: TuningBench, threads: Sequence[int], rounds: int) -> None:
        self._bench, self._rounds = bench, rounds
        self._threads = sorted(set(threads)) or thread_counts(bench.cores)
        own = bench.case.settings.threads
        self._first_threads = own if own in threads or not threads else self._threads[0]
        self._trials: list[TuningTrial] = []
        self._seen: set[str] = set()

    def run(self, to_try: Sequence[tuple[DelegateUse, ...]]) -> list[TuningTrial]:
        progress, starts = Progress("chains", len(to_try)), []
        for uses in to_try:
            if start := self._start(TuningCandidate(uses, self._first_threads)):
                starts.append(start)
            if not self._bench.parity.compares:
                break
            progress.advance()
        progress = Progress("threads and options", len(starts))
        for start in sorted(starts, key=_quick_ms):
            if not self._is_far_behind(start, _MOST_FROM_OPTIONS * self._threads[-1]):
                self._vary(start)
            progress.advance()
        self._shortlist()
        self._race()
        return self._trials

    def _start(self, candidate: TuningCandidate, may_mend: bool = True) -> TuningTrial | None:
        """Try a chain, and return its trial if it is right. If it is wrong, try once more with a bisection's fix."""
        trial = self._look_at(candidate)
        if trial is None:
            return None
        if trial.result == "not-compared":
            self._drop_if_redundant(trial)
        if trial.result == "not-compared":
            self._bench.check(trial)
        if trial.result in ("wrong", "failed") and may_mend and (mended := self._bench.mended(trial)):
            return self._start(mended, may_mend=False)
        return trial if trial.result == "right" else None

    def _look_at(self, candidate: TuningCandidate) -> TuningTrial | None:
        """Time a candidate briefly. Return None if it was tried already, or cannot run on this board and engine."""
        try:
            key = repr((self._bench.chain(candidate), candidate.threads))
        except UsageError:
            return None
        if key in self._seen or self._bench.lacks_a_delegate_of(candidate):
            return None
        self._seen.add(key)
        trial = TuningTrial(candidate)
        self._trials.append(trial)
        trial.quick_ms = min(self._bench.time(trial), default=None)
        return trial

    def _drop_if_redundant(self, trial: TuningTrial) -> None:
        taken, uses = trial.placement.nodes_taken() if trial.placement else {}, trial.candidate.uses
        # Keep the case's own chain even if its fallback delegates took no node.
        needed = uses[:1] if uses == given(self._bench.case).uses else uses
        if idle := [use.name for use in needed if not taken.get(use.name)]:
            trial.drop("redundant", f"{idle[0]} took no node")
        elif twin := next((each for each in self._trials if _does_the_same(trial, each)), None):
            trial.drop("redundant", f"it runs as {twin.candidate.text} does")

    def _vary(self, leader: TuningTrial) -> None:
        """Try other thread counts and then each option in turn, keeping every change that makes it faster."""
        case = self._bench.case
        leader = self._best_of(leader, (replace(leader.candidate, threads=number) for number in self._threads))
        taken = leader.placement.delegates if leader.placement else ()
        for position, spec in enumerate(self._bench.chain(leader.candidate)):
            if nodes := [node for part in taken if part.name == spec.name for node in part.node_indices]:
                for knob in knobs(spec, case.settings.engine, _computes_floats(case, nodes)):
                    leader = self._best_of(leader, [leader.candidate.with_options(position, each) for each in knob])

    def _best_of(self, leader: TuningTrial, candidates: Iterable[TuningCandidate]) -> TuningTrial:
        looked_at = [each for each in map(self._look_at, candidates) if each and each.result == "not-compared"]
        for trial in sorted(looked_at, key=_quick_ms):
            if is_slower(_quick_ms(leader), _quick_ms(trial)):
                self._bench.check(trial)
                if trial.result == "right":
                    return trial
        return leader

    def _is_far_behind(self, trial: TuningTrial, factor: float) -> bool:
        """Drop the trial if it is `factor` times slower than the fastest correct one, even when timed again."""
        pace = min((_quick_ms(each) for each in self._trials if each.result == "right"), default=math.inf)
        if is_slower(_quick_ms(trial), pace, factor):
            trial.quick_ms = min((_quick_ms(trial), *self._bench.time(trial)))
        if trial.result != "failed" and is_slower(_quick_ms(trial), pace, factor):
            trial.drop("slow", "dropped after a first look")
        return trial.result in ("slow", "failed")

    def _shortlist(self) -> None:
        for trial in sorted(self._trials, key=_quick_ms):
            is_open = trial.result in ("right", "not-compared")
            if is_open and not self._is_far_behind(trial, _FAR_SLOWER) and trial.result != "right":
                self._bench.check(trial)

    def _race(self) -> None:
        """Time the finalists in rounds. Every other round is in reverse order, so that heat favours none of them."""
        progress = Progress("rounds", self._rounds)
        for number in range(1, self._rounds + 1):
            running = [each for each in self._trials if each.result == "right"]
            for trial in running if number % 2 else reversed(running):
                if times := self._bench.time(trial):
                    trial.rounds_ms.append(median(times))
            if number == _ROUNDS_BEFORE_DROPPING:
                running = [each for each in running if each.result == "right"]
                pace = min((max(each.rounds_ms) for each in running), default=math.inf)
                for trial in running:
                    if is_slower(min(trial.rounds_ms), pace, _FAR_SLOWER):
                        trial.drop("slow", f"dropped after {number} rounds")
            progress.advance()


def _quick_ms(trial: TuningTrial) -> float:
    return math.inf if trial.quick_ms is None else trial.quick_ms


def _does_the_same(trial: TuningTrial, other: TuningTrial) -> bool:
    """Whether they differ only in the order of delegates that want different nodes, or in an idle one."""

    def work(each: TuningTrial) -> object:
        parts = each.placement.delegates if each.placement else ()
        options = {use.name: use.options for use in each.candidate.uses}
        nodes = {part.name: (part.node_indices, options.get(part.name)) for part in parts if part.node_indices}
        return nodes, each.placement and each.placement.subgraphs, each.candidate.threads

    return other.result == "right" and work(trial) == work(other)


def _computes_floats(case: PreparedCase, nodes: Sequence[int]) -> bool:
    """A QUANTIZE at the edge of an integer model does not count."""
    graph = case.model.graph(case.settings.signature)
    ops = (op for op in map(graph.operators.__getitem__, nodes) if op.name != "QUANTIZE")
    return any("float" in str(graph.tensors[index].dtype) for op in ops for index in op.inputs if index >= 0)
