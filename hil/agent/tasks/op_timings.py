"""How long each op takes. It has an interpreter of its own, since a profiler slows down the one that it watches."""

from collections import Counter

from hil.agent.tasks import Progress
from hil.agent.tasks.loaded import AnyExecutor, load
from hil.protocol.evidence import OpTiming
from hil.protocol.job import Job
from hil.runtime.profiler import Profiler

_RUNS = 5
# XNNPACK reports its own operators in place of its partitions, under numbers that are not the model's.
INSIDE_DELEGATE = -1


def time_ops(job: Job, progress: Progress) -> tuple[OpTiming, ...]:
    profiler = Profiler()
    with load(job, progress, report=False, profiler=profiler) as loaded:
        loaded.first_invoke(job.samples[0])
        profiler.clear()
        for _ in range(_RUNS):
            progress.phase("profile")
            loaded.write(job.samples[0])
            loaded.invoke()
        nodes = _model_nodes(loaded.interpreter)
    microseconds: Counter[tuple[int, int, str]] = Counter()
    for op, node, subgraph, duration_us in profiler.events():
        microseconds[subgraph, nodes.get((subgraph, node, op), INSIDE_DELEGATE), op] += duration_us
    return tuple(OpTiming(*key, total / _RUNS / 1000) for key, total in microseconds.items())


def _model_nodes(executor: AnyExecutor) -> dict[tuple[int, int, str], int]:
    """By subgraph, node and name as the profiler gives them. A partition goes by the first node that it replaces."""
    nodes = {}
    for subgraph in executor.graphs:
        plan = executor.ledger.plan(subgraph)
        nodes.update({(subgraph, node, executor.ledger.op_name(subgraph, node)): node for node in plan.cpu_nodes})
        nodes.update({(subgraph, each.node, each.kernel): min(each.replaced) for each in plan.partitions})
    return nodes
