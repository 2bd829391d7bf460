"""Finds the nodes on which a compiler or its output fails, by compiling ever smaller parts of the model."""

from collections.abc import Callable
from dataclasses import replace

from hil.compiling import CompileFailed, Compiler, through
from hil.diagnosis.fewest import fewest_that_fail, working_nodes
from hil.errors import UsageError
from hil.inputs import InputsConfig, make_samples
from hil.inputs.models import model_of
from hil.model import Model
from hil.nodes.selection import computed_tensors
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask
from hil.surgery import part_of


def nodes_that_do_not_compile(model: Model, subgraph: int, compiler: Compiler) -> tuple[int, ...]:
    def fails(part: Blob) -> bool:
        try:
            compiler.compile(part)
        except CompileFailed:
            return True
        return False

    return _fewest_that_fail(model, subgraph, fails)


def nodes_that_do_not_run(
    model: Model, compiler: Compiler, job: Job, failed: Evidence, run: Callable[[Job], Evidence]
) -> tuple[int, ...]:
    """Find the fewest nodes that, once compiled, fail on the board with the same status as `job` did."""
    chain = tuple(replace(spec, exclude_nodes=()) for spec in job.delegates)

    def fails(part: Blob) -> bool:
        try:
            samples = make_samples(InputsConfig(random=1), model_of(part))
        except UsageError:
            return False
        own = replace(job, model=part, samples=samples, delegates=chain, signature=None, task=InferTask())
        evidence = through(compiler, run)(own)
        return evidence.status == failed.status and evidence.phase != "compile"

    return _fewest_that_fail(model, model.entry(job.signature).subgraph, fails)


def _fewest_that_fail(model: Model, subgraph: int, fails: Callable[[Blob], bool]) -> tuple[int, ...]:
    graph = model.subgraphs[subgraph]
    computed = computed_tensors(graph)
    return fewest_that_fail(working_nodes(graph), lambda nodes: fails(part_of(model, subgraph, nodes, computed).file))
