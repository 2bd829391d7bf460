"""Checks that a model is also right when it starts from the delegate's graph cache.

The plain run compiles the graph on a fresh board and loads it from the cache later, so it tests only one of the two.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from hil.agent.tasks.graph_cache import has_one_graph, without_cache
from hil.checks import Observation
from hil.checks.parity.comparison import OutputComparison
from hil.checks.parity.outputs import Incomparable
from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.diagnosis.diagnose import describe_failure
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job

_FIRST_SAMPLES = 2
_CLEARLY_WORSE = 2
_REMEDY = (
    "Turn the cache off for this model, and report it to the delegate's vendor: a product would be right at its first "
    "start and wrong from then on. If the cache has a `model_token` of yours, it may hold another model's graph."
)

Compare = Callable[[Evidence], OutputComparison | Incomparable]


@dataclass(frozen=True)
class CachedStart:
    note: str = ""
    cause: Cause | None = None
    evidence: Evidence | None = None  # the evidence of the start that went wrong


class _CacheFault(NamedTuple):
    over_limit: float
    text: str = ""


def uses_a_cache(seen: Observation) -> bool:
    job, placement = seen.job, seen.evidence.placement
    uncached = without_cache(job)
    if uncached.env != job.env:
        return True
    parts = {part.name: part for part in placement.delegates} if placement else {}
    for spec, plain in zip(job.delegates, uncached.delegates, strict=True):
        part = parts.get(spec.name)
        # The agent turns VX's cache off where one file cannot hold what it compiles.
        is_off = spec.kind == "vx" and part and (part.partitions > 1 or not has_one_graph(job))
        if spec != plain and not is_off and (not placement or placement.nodes_taken().get(spec.name)):
            return True
    return False


def start_from_the_cache(
    seen: Observation, compared: OutputComparison | Incomparable, compare: Compare, run: Callable[[Job], Evidence]
) -> CachedStart:
    """Start the model from the cache that the plain run left, and judge that start.

    A start without the cache compiles the graph again, so it is tried only if the cached start is wrong.
    """
    job, plain = seen.job, seen.evidence

    def fault_of(evidence: Evidence) -> _CacheFault:
        if evidence.status != "ok":
            return _CacheFault(math.inf, f"It {describe_failure(evidence)}.")
        if _taken(evidence) != _taken(plain):
            return _CacheFault(math.inf, "Its delegates took other nodes.")
        return _fault_in(compared if evidence is plain else compare(evidence))

    cached = run(replace(job, samples=job.samples[:_FIRST_SAMPLES]))
    if _is_alike(cached, plain):
        cached = plain
    elif cached.status == "ok" and len(job.samples) > _FIRST_SAMPLES:
        cached = run(job)
    if (fault := fault_of(cached)).over_limit <= 1:
        return CachedStart("a start from it is right too")
    compiled = fault_of(run(without_cache(job))).over_limit
    if compiled <= 1 or fault.over_limit > _CLEARLY_WORSE * compiled:
        other = "right" if compiled <= 1 else "much closer"
        message = f"A start from the graph cache goes wrong, while one that compiles the graph is {other}."
        return CachedStart("", Cause("cache-mismatch", message, _REMEDY, (fault.text,)), cached)
    if _fault_in(compared).over_limit <= 1:
        message = "Only the first of three starts is right, with the graph cache or without."
        return CachedStart("", Cause("output-drift", message, "Run `stability` on this case.", (fault.text,)), cached)
    return CachedStart("a start without it is no closer to the reference")


def with_cached_start(verdict: Verdict, start: CachedStart, job: Job) -> Verdict:
    if not (start.cause and start.evidence):
        return replace(verdict, details=(*verdict.details, f"graph cache: {start.note}")) if start.note else verdict
    # The cache explains the wrong outputs, so their causes are dropped. Nodes are compared without the cache, so a
    # wrong node is a separate fault.
    causes = (start.cause, *(each for each in verdict.causes if each.code in ("wrong-node", "uninitialised-memory")))
    return replace(verdict, outcome="fail", summary=start.cause.message, causes=causes, at_fault=(job, start.evidence))


def _fault_in(compared: OutputComparison | Incomparable) -> _CacheFault:
    if isinstance(compared, Incomparable):
        return _CacheFault(math.inf, compared.cause.message)
    if compared.faults:
        return _CacheFault(math.inf, compared.faults[0].message)
    return max((_CacheFault(each.over_limit, str(each)) for each in compared.failed), default=_CacheFault(0))


def _is_alike(few: Evidence, plain: Evidence) -> bool:
    same = all(ours == theirs for ours, theirs in zip(few.outputs, plain.outputs, strict=False))
    return few.status == "ok" and same and _taken(few) == _taken(plain)


def _taken(evidence: Evidence) -> dict[str, int] | None:
    return evidence.placement.nodes_taken() if evidence.placement else None
