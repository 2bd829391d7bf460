"""Finds outputs that depend on uninitialised memory, by comparing starts with a zeroed and a poisoned heap."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hil.agent.tasks.graph_cache import without_cache
from hil.checks import Observation
from hil.checks.parity.outputs import Incomparable, OutputPair, Pairing
from hil.diagnosis.cause import Cause
from hil.diagnosis.diagnose import describe_failure
from hil.model.ops import RANDOM_OPS
from hil.protocol.evidence import Evidence
from hil.protocol.heap import HEAP_VARIABLE, POISONED, ZEROED
from hil.protocol.job import Job

_MOST_SAMPLES = 4
_REMEDY = (
    f"Whether they are right is luck, which may differ in your application. `{HEAP_VARIABLE}={POISONED}` in its "
    "environment shows the fault there: report that to the vendor of the delegate or op, with the small model that "
    "`hil reduce` writes. `hil bisect` and this test's name looks for a node to keep off the delegate."
)


@dataclass(frozen=True)
class HeapFinding:
    note: str
    cause: Cause | None = None


def with_heap(job: Job, fill: str = POISONED) -> Job:
    return replace(job, env={**job.env, HEAP_VARIABLE: fill})


def try_poisoned_heap(
    plain: Observation, run: Callable[[Job], Evidence], max_steps: int = 0, max_rel: float = 1e-5
) -> HeapFinding:
    """Compare the two kinds of start. A healthy model needs one of each, and a suspect one two.

    Outputs that differ by no more than `max_steps` or `max_rel` count as equal.
    """
    if HEAP_VARIABLE in plain.job.env:
        return HeapFinding(f"not collected, as `env` sets {HEAP_VARIABLE}")
    if any(op.name in RANDOM_OPS for op in plain.model.operators()):
        return HeapFinding("not collected, as the model draws random numbers")
    job = replace(plain.job, samples=plain.job.samples[:_MOST_SAMPLES])
    pairing = Pairing(plain.model, plain.model, job.signature)

    def start(fill: str) -> Evidence:
        return run(with_heap(without_cache(job), fill))  # A cached graph would skip the compiler's own reads.

    def change(before: Evidence, after: Evidence) -> str:
        return _change(pairing, before, after, max_steps, max_rel)

    # Compare with a zeroed heap and not with the plain run, whose heap may have held garbage too.
    zeroed = start(ZEROED)
    if zeroed.status != "ok":
        return HeapFinding(f"not judged, as a start with a zeroed heap {describe_failure(zeroed)}")
    if not zeroed.has_filled_heap:
        return HeapFinding("not collected, as the board's C library is not glibc")
    if _idle(zeroed) != _idle(plain.evidence):
        return HeapFinding("not judged, as a delegate took no node in one of the starts")
    if not (found := change(zeroed, start(POISONED))):
        return HeapFinding("the same answers as with a zeroed one")
    # Two starts may differ for other reasons, so blame the heap only if both results repeat.
    if change(zeroed, start(ZEROED)) or not change(zeroed, start(POISONED)):
        return HeapFinding(f"not judged, as {found}, but that does not follow what the heap holds")
    message = f"The answers depend on uninitialised memory: with a poisoned heap in place of a zeroed one, {found}."
    return HeapFinding(found, Cause("uninitialised-memory", message, _REMEDY))


def _idle(evidence: Evidence) -> list[str]:
    return [name for name, nodes in evidence.placement.nodes_taken().items() if not nodes] if evidence.placement else []


@np.errstate(all="ignore")  # Garbage from a board may overflow.
def _change(pairing: Pairing, before: Evidence, after: Evidence, max_steps: int, max_rel: float) -> str:
    """Describe how the two runs differ, or return an empty text.

    The pairing leaves out the unused end of a list of detections, which is never written.
    """
    if after.status != "ok":
        return f"the job {describe_failure(after)}"
    if after.placement != before.placement:
        return "the delegates took other nodes"
    for sample, (first, now) in enumerate(zip(before.outputs, after.outputs, strict=False)):
        try:
            pairs = pairing.pairs(sample, first, now) if first != now else []
        except Incomparable:
            return "an output became NaN, infinite or of another size"
        for pair in pairs:
            if pair.largest_error > _limit(pair, max_steps, max_rel):
                return f"{pair.output} changed by up to {pair.output.size(pair.largest_error)}"
    return ""


def _limit(pair: OutputPair, max_steps: int, max_rel: float) -> float:
    if "float" in pair.output.spec.dtype or not pair.output.step:
        return max_rel * pair.peak
    return (max_steps + 0.5) * pair.output.step
