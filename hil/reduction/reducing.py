"""The steps of a reduction, from the run that fails to the smallest piece that does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from hil.agent.tasks.graph_cache import without_cache
from hil.checks.parity.follow_up import run_a_copy
from hil.checks.parity.heap import with_heap
from hil.checks.parity.measurement import HostWork
from hil.compiling import Compiler, SourceView, through
from hil.diagnosis.bisection import ChainTrial
from hil.inputs import InputsConfig, make_samples
from hil.inputs.arrays import real_values, to_array
from hil.inputs.models import model_of
from hil.lab.session import Session
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, Outputs, Sample
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask
from hil.reduction.bench import FailingPiece, ReductionBench
from hil.reduction.generating import RECIPES, has_weights, is_opaque, with_generated_inputs, with_generated_weights
from hil.reduction.locating import FaultLocator
from hil.reduction.piece import ModelPiece
from hil.reduction.shrinking import shrunk
from hil.reduction.symptom import Symptom, symptom_of
from hil.runner.bisecting import BisectionRunner
from hil.runner.prepared import PreparedCase
from hil.runner.reference import host_reference
from hil.surgery.naming import nameless
from hil.surgery.tables import LARGEST_FILE, tables_of

Real = Literal["weights", "inputs"]
_SAMPLES = 2  # Some faults show only from the second invoke on.
_WHOLE = "`hil bundle` packs the whole failure, with the model and its inputs."


@dataclass(frozen=True)
class Reduction:
    problem: str | None  # This is how the original failed. It is None if it did not.
    failure: FailingPiece | None = None
    needs: tuple[Real, ...] = ()  # The piece has these from the original.
    note: str = ""  # It says why there is no piece.
    other_wrong_nodes: tuple[int, ...] = ()
    runs: int = 1


def reduce_case(session: Session, case: PreparedCase, host_work: HostWork) -> Reduction:
    trials = BisectionRunner(session, case, host_work)
    first = trials.run(case.delegates, with_nodes=True)
    if not first.problem:
        return Reduction(None, note="" if trials.compares else trials.note)
    if reason := _why_not(case, first):
        return Reduction(first.problem, note=reason)
    job, evidence, wrong = case.base_job, first.evidence, first.wrong_nodes
    if case.compiler:  # The source is cut, and each piece of it is compiled.
        view = SourceView(case.uncompiled, case.model, job.signature)
        job, evidence = view.job_for_source(job), view.evidence_for_source(evidence)
        numbers = {after: before for before, after in view.kept.items()}
        wrong = (*first.wrong_inside, *(replace(each, node=numbers[each.node]) for each in wrong))
    suspects = sorted((each for each in wrong if not each.is_the_files_fault), key=lambda each: each.node)
    job = replace(without_cache(job), task=InferTask())
    if any(cause.code == "uninitialised-memory" for cause in first.causes):
        job = with_heap(job)
    symptom = Symptom("wrong", suspects[0].delegate if suspects else "")
    if evidence.status != "ok":
        symptom = symptom_of(evidence, case.uncompiled)
    bench = ReductionBench(
        job, symptom, partial(run_a_copy, session), partial(case.run_on_host, keep=False), case.compiler
    )
    choices = _sample_choices(bench, case.uncompiled, job, evidence)
    found = _reduce(first.problem, bench, case.uncompiled, job.signature, choices, [each.node for each in suspects])
    return found if case.settings.inputs.files else _with_made_up_inputs(found, case.uncompiled)


def reduce_for_compiler(file: Blob, compiler: Compiler) -> Reduction:
    """Reduce a model that does not compile. This runs only the compiler, so it needs no board."""
    model = model_of(file)
    job = Job(file, make_samples(InputsConfig(random=1), model))
    evidence = through(compiler, lambda _job: Evidence())(job)
    on_host = partial(host_reference, keep=False)
    bench = ReductionBench(job, symptom_of(evidence, model), lambda _job: Evidence(), on_host, compiler)
    found = _reduce(evidence.error, bench, model, None, iter([job.samples]), ())
    return _with_made_up_inputs(found, model)


def _with_made_up_inputs(found: Reduction, model: Model) -> Reduction:
    """Inputs that hil generated are not private, but inner tensors computed from them do reveal the weights."""
    if "inputs" not in found.needs:
        return found
    return replace(found, needs=("weights",) if has_weights(model) else ())


def _why_not(case: PreparedCase, first: ChainTrial) -> str:
    """Return the reason why this failure cannot be reduced, or an empty string if it can."""
    codes, evidence = {cause.code for cause in first.causes}, first.evidence
    if case.blockers or "bad-model" in codes:
        return "The file cannot run on this board at all, so no part of it is to blame. `hil inspect` says why."
    if evidence.status != "ok" and (
        evidence.phase in ("start", "load") or any(each.state == "not-created" for each in evidence.delegates)
    ):
        return "It fails before any node is looked at, so no part of the model is to blame. `hil run` says why."
    if "cache-mismatch" in codes:
        return f"It fails only when it starts from a cached graph, which a reduction never does. {_WHOLE}"
    if first.wrong_nodes and all(each.is_the_files_fault for each in first.wrong_nodes):
        return "The board computes the file rightly, but the file differs from its source. Convert it again."
    return f"The file is too large to copy. {_WHOLE}" if len(case.uncompiled.data) > LARGEST_FILE else ""


def _reduce(
    problem: str,
    bench: ReductionBench,
    model: Model,
    signature: str | None,
    choices: Iterator[tuple[Sample, ...]],
    suspects: Sequence[int],
) -> Reduction:
    located = next(
        filter(None, (FaultLocator(bench, model, signature, each).locate(suspects) for each in choices)), None
    )
    if located is None:
        note = "No part of the model fails so when it is cut out."
        if bench.symptom.status == "wrong" and is_opaque(model):
            note += " hil cannot cut a compiled graph: give it the source model, and `--compile`."
        elif bench.symptom.status == "wrong":
            note += " Rounding may add up over many nodes, which `hil bisect` would show."
        return Reduction(problem, note=f"{note} {_WHOLE}", runs=1 + bench.runs)
    for needs, pieces in _disguises(bench, located.piece):
        if failure := _plainest(map(bench.failure_of, pieces), located):
            failure = bench.with_fewest_values(shrunk(bench, failure))
            others = tuple(node for node in suspects if node not in failure.piece.numbers)
            return Reduction(problem, failure, needs, other_wrong_nodes=others, runs=1 + bench.runs)
    note = "The part that failed did not fail again without its names, so the fault hangs on those or on luck."
    return Reduction(problem, note=f"{note} {_WHOLE}", runs=1 + bench.runs)


def _disguises(bench: ReductionBench, real: ModelPiece) -> Iterator[tuple[tuple[Real, ...], Iterable[ModelPiece]]]:
    """Yield versions of the piece, each with the real data that it keeps. Those that keep the least come first."""
    real = real.with_tables(nameless(tables_of(real.model)))
    weights: tuple[Real, ...] = ("weights",) if has_weights(real.model) else ()
    if not is_opaque(real.model):
        is_valid = bench.all_on_host(real) is not None
        drawn = (with_generated_weights(with_generated_inputs(real, recipe), recipe) for recipe in RECIPES)
        # A vendor must not be sent a file that only the new scales have broken.
        yield (), (piece for piece in drawn if not is_valid or bench.all_on_host(piece) is not None)
    if weights:
        yield weights, (with_generated_inputs(real, recipe) for recipe in RECIPES[:2])
    yield (*weights, "inputs"), [real]


def _plainest(tries: Iterable[FailingPiece | None], like: FailingPiece) -> FailingPiece | None:
    """Return the first failure that is about as clear as `like`, or else the clearest one."""
    faint = []
    for failure in filter(None, tries):
        if failure.is_as_plain_as(like):
            return failure
        faint.append(failure)
    return max(faint, key=lambda each: each.wrong.over_limit if each.wrong else 0, default=None)


def _sample_choices(bench: ReductionBench, model: Model, job: Job, evidence: Evidence) -> Iterator[tuple[Sample, ...]]:
    """A fault may depend on the data, so the samples that are furthest off come first, and all of them last."""
    order, entry = list(range(len(job.samples))), model.entry(job.signature)
    if evidence.status == "ok" and not model.is_stateful and len(order) > _SAMPLES:
        right = bench.on_host(model, job.samples, (), job.signature)
        if right is not None:
            expected = list(zip(*(right[tensor.index] for tensor in entry.outputs), strict=True))
            order.sort(key=lambda at: -_distance(evidence.outputs[at], expected[at]))
    shapes = [[tensor.shape for tensor in sample] for sample in job.samples]
    alike = tuple(job.samples[at] for at in order if shapes[at] == shapes[order[0]])
    yield alike[:_SAMPLES]
    if len(alike) > _SAMPLES:
        yield alike


@np.errstate(all="ignore")  # Garbage from a board may overflow.
def _distance(got: Outputs, expected: Outputs) -> float:
    distance = 0.0
    for ours, theirs in zip(got, expected, strict=False):
        if ours.shape == theirs.shape and len(ours.data) == len(theirs.data) and ours.dtype != "string":
            one, other = (real_values(to_array(each), each.scale, each.zero_point) for each in (ours, theirs))
            distance += float(np.nan_to_num(np.abs(one - other).sum() / (np.abs(other).sum() or 1), nan=np.inf))
    return distance
