"""Runs a case's labelled set on the reference, and then on the boards."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from hil.cache import recall_value, remember_value
from hil.checks import Case, HeldBoard, Observation
from hil.checks.accuracy.dispatch import BoardShare, SampleDispatcher
from hil.checks.accuracy.evaluation import EvaluatedModel, Evaluation
from hil.checks.accuracy.expectation import AccuracyExpectation
from hil.checks.accuracy.marks import Mark
from hil.checks.parity import CHECK as PARITY
from hil.checks.stability.output_faults import OutputSequence
from hil.diagnosis.diagnose import describe_failure
from hil.errors import LabFault, UsageError
from hil.inputs.models import open_model
from hil.inputs.tensor_specs import input_specs
from hil.lab.drivers import SampleFeed
from hil.lab.session import redacted_evidence
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.protocol.stream import StreamTask
from hil.protocol.tasks import InferTask

_WORTH_A_SIBLING = 8  # With fewer samples left, another board would still be loading the model at the end.

P = TypeVar("P")


@dataclass(frozen=True)
class MarkedSet:
    """The marks that the boards and the reference got for each sample of the set."""

    evaluation: Evaluation
    board: tuple[Mark, ...]
    shares: tuple[BoardShare, ...]
    reference: tuple[Mark, ...]  # Empty without `max_drop`.
    reference_name: str
    jobs: Mapping[str, tuple[Job, Evidence]]  # The latest job of each board, by the board's name.
    # These two do work on the host, so they are called only once the boards are free.
    answered: Callable[[BoardShare], Iterator[OutputSequence]]
    # Makes the reference's marks for a case without `max_drop`. They are empty if the host cannot run the model.
    late_reference: Callable[[], tuple[Mark, ...]]


def _require_same_inputs(case: Case, other: Model) -> None:
    ours, theirs = (input_specs(each, case.settings.signature) for each in (case.source, other))
    sizes = [sorted(math.prod(spec.shape) for spec in specs) for specs in (ours, theirs)]
    if sizes[0] != sizes[1] and not case.inputs.shapes:
        raise UsageError(
            f"{other.name} takes {', '.join(map(str, theirs))}, and {case.source.name} takes "
            f"{', '.join(map(str, ours))}. Both get the same samples, so name a `reference_model` of the same size."
        )


class SetRun:
    """Holds a set's progress across retries, so that losing a board loses only its unanswered samples.

    The constructor runs the reference on the host, if the case needs it.
    """

    def __init__(self, expectation: AccuracyExpectation, case: Case) -> None:
        self._evaluation = evaluation = Evaluation(expectation, case)
        _ = evaluation.digest  # Computing the digest reads every file, so do it now, before a board is leased.
        self._tested_model = EvaluatedModel(evaluation, case.model)
        self._title = f"accuracy of {case.base_job.model.name} on {expectation.data.name}"
        self._dispatch, self._model_sha256 = (
            SampleDispatcher(self._tested_model, self._title),
            case.base_job.model.sha256,
        )
        chosen = expectation.reference or case.expectation_of(PARITY).reference
        self._reference_kind = (
            chosen if isinstance(chosen, str) else "host"
        )  # Golden files hold no answers to this set.
        job, model = case.source_job, case.source
        if expectation.reference_model:
            file, model = open_model(expectation.reference_model)
            job = replace(job, model=file)
            _require_same_inputs(case, model)
        reference = EvaluatedModel(evaluation, model)
        sample = reference.sample(0)
        self._reference_job = replace(job, samples=(sample,), task=StreamTask.like(sample))
        self._reference_dispatch = SampleDispatcher(reference, f"reference on {expectation.data.name}")
        self._reference: tuple[Mark, ...] = ()
        self._jobs: dict[str, tuple[Job, Evidence]] = {}
        if evaluation.max_drop and self._reference_kind != "board-cpu":
            self._reference = self._host_reference(case)

    def on(self, board: HeldBoard["SetRun"]) -> Observation["SetRun", MarkedSet]:
        """Run the remaining samples on the board, with the help of idle siblings."""
        if board.job.model.sha256 != self._model_sha256:
            # Each board may have a compiled file of its own, and one score must not mix two files.
            self._tested_model, self._model_sha256 = (
                EvaluatedModel(self._evaluation, board.case.model),
                board.job.model.sha256,
            )
            self._dispatch = SampleDispatcher(self._tested_model, self._title)
        if self._evaluation.max_drop and not self._reference:
            self._reference = self._run_reference(board.session.run)
        with self._dispatch.running(), board.siblings(self._help, self._wants_help):
            seen = self._stream(board, None)
        marks, shares = self._dispatch.marks, tuple(self._dispatch.shares)
        on_host = partial(self._answered, board.case), partial(self._late_reference, board.case)
        marked = MarkedSet(self._evaluation, marks, shares, self._reference, self._reference_name, self._jobs, *on_host)
        return seen.with_measured(marked)

    def _answered(self, case: Case, share: BoardShare) -> Iterator[OutputSequence]:
        return (self._tested_model.answered(case, stretch) for stretch in share.screen.stretches)

    def _late_reference(self, case: Case) -> tuple[Mark, ...]:
        with suppress(UsageError):
            return self._host_reference(case)
        return ()

    @property
    def _reference_name(self) -> str:
        return f"{self._reference_job.model.name} on {self._reference_kind}"

    def _wants_help(self) -> bool:
        return self._dispatch.samples_left >= _WORTH_A_SIBLING

    def _help(self, sibling: HeldBoard, must_leave: Callable[[], bool]) -> None:
        try:
            self._stream(sibling, must_leave)
        except LabFault:
            raise
        except Exception as error:
            self._dispatch.abandon(error)

    def _stream(self, board: HeldBoard[P], must_leave: Callable[[], bool] | None) -> Observation[P, None]:
        def accept(evidence: Evidence) -> Observation[P, None]:
            self._jobs[board.session.board.name] = board.job, evidence
            return board.accept(board.job, evidence)

        def accept_early(so_far: Evidence) -> None:
            """Keep the evidence from the model's load.

            If the board is lost later, its marks count and this is all there is.
            """
            accept(redacted_evidence(replace(so_far, board=board.session.info)))

        feed = self._dispatch.feed(board.session.board.name, accept_early, must_leave)
        evidence = board.session.run(board.job, feed)
        if evidence.status == "ok" or feed.stopped_at is None:
            return accept(evidence)
        # Record the failure as a job on that one sample, so that it can be bundled and run again.
        sample = self._tested_model.sample(feed.stopped_at)
        log = f"{evidence.log}hil: the sample was {self._evaluation.set.examples[feed.stopped_at].file}\n"
        return board.accept(replace(board.job, samples=(sample,), task=InferTask()), replace(evidence, log=log))

    def _host_reference(self, case: Case) -> tuple[Mark, ...]:
        xnnpack = self._reference_kind == "host-xnnpack"
        recipe = case.host_key(self._reference_job, xnnpack) + self._evaluation.recipe
        key = hashlib.sha256(recipe.encode(errors="backslashreplace")).hexdigest()
        if marks := recall_value("accuracy", key, tuple[Mark, ...]):
            return marks
        marks = self._run_reference(partial(case.stream_on_host, xnnpack=xnnpack))
        remember_value("accuracy", key, marks)
        return marks

    def _run_reference(self, run: Callable[[Job, SampleFeed], Evidence]) -> tuple[Mark, ...]:
        dispatch = self._reference_dispatch
        with dispatch.running():
            evidence = run(self._reference_job, dispatch.feed(self._reference_kind, lambda _: None, None))
        if evidence.status != "ok":
            raise UsageError(
                f"the reference ({self._reference_name}) {describe_failure(evidence)}. Name a model that runs on a CPU "
                "as `reference_model`, choose another `reference`, or give only `min`."
            )
        return dispatch.marks
