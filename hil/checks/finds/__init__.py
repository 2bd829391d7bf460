"""Checks that the model, on the board, finds in each picture what the suite says that it shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hil.answers import Task, real_outputs
from hil.answers.kinds import Answer
from hil.answers.overlay import draw
from hil.checks import BoardCheck, Case, Figure, HeldBoard, Observation, Picture, Recorded, Verdict
from hil.checks.finds.expectation import FindsExpectation
from hil.checks.finds.expected_answers import ExpectedAnswer, expected_classes, in_words
from hil.checks.stability.output_faults import OutputSequence, failed_by
from hil.checks.verdict import Figures
from hil.diagnosis.cause import Cause
from hil.drawing.photos import PhotoRow, gallery, panel, scaled
from hil.errors import UsageError
from hil.inputs import InputsConfig, adapt_samples, make_samples
from hil.inputs.config import MAX_SAMPLES
from hil.inputs.files import MAX_BYTES
from hil.inputs.images import input_picture
from hil.inputs.ranges import better_range
from hil.protocol.files import Outputs
from hil.protocol.job import Job
from hil.text import count

_MOST_SHOWN = 6


@dataclass(frozen=True)
class _FindsHostWork:
    """What each sample should show, and what the host's CPU answered."""

    task: Task
    expected_answers: list[ExpectedAnswer]
    on_host: Sequence[Outputs]  # Empty if the model does not run on the host.
    # Advice on `mean` and `std`, if the model hardly responds to the pictures.
    better_range: str


@dataclass(frozen=True)
class _MissedSample:
    expected: ExpectedAnswer
    misses: list[str]
    answer: Answer
    host_answer: Answer | None

    def __str__(self) -> str:
        return f"{self.expected.name}: {'; '.join(self.misses)}"


class Finds(BoardCheck[FindsExpectation, _FindsHostWork, OutputSequence]):
    name, expectation = "finds", FindsExpectation
    figures = dict.fromkeys(("samples", "as_expected"), Figure())

    def job(self, expectation: FindsExpectation, case: Case) -> Job:
        samples = tuple(expected.sample for expected in _expected_answers(expectation, case, _task(case)))
        return replace(case.base_job, samples=adapt_samples(samples, case.source, case.model, case.settings.signature))

    def prepare(self, expectation: FindsExpectation, case: Case) -> _FindsHostWork:
        task = _task(case)
        expected_answers = _expected_answers(expectation, case, task)
        # The host's answers serve only to tell whether the board is to blame for a failure.
        job = replace(case.source_job, samples=tuple(expected.sample for expected in expected_answers))
        evidence = case.run_on_host(job)
        advice = better_range(job.samples, case.inputs, lambda other: case.run_on_host(replace(job, samples=other)))
        return _FindsHostWork(task, expected_answers, evidence.outputs if evidence.status == "ok" else (), advice)

    def measure(
        self, expectation: FindsExpectation, board: HeldBoard[_FindsHostWork]
    ) -> Observation[_FindsHostWork, OutputSequence]:
        seen, samples = board.run(board.job), [expected.sample for expected in board.prepared.expected_answers]
        names = [expected.name for expected in board.prepared.expected_answers]
        return seen.with_measured(OutputSequence(board.case, seen.evidence.outputs, samples, names))

    def judge(self, expectation: FindsExpectation, seen: Observation[_FindsHostWork, OutputSequence]) -> Verdict:
        """Look for gross output faults too, since zeros or NaN hold no object and would meet a count of 0."""
        verdict, fault = self._by_the_answers(expectation, seen), seen.measured.fault()
        return failed_by(fault, verdict) if fault else verdict

    def _by_the_answers(self, expectation: FindsExpectation, seen: Observation[_FindsHostWork]) -> Verdict:
        prepared = seen.prepared
        task, expected_answers = prepared.task, prepared.expected_answers

        def decode(outputs: Outputs) -> Answer:
            return task.decode(real_outputs(task.arranged(outputs)), expectation.min_score)

        shown, failed = [], 0
        for number, (expected, outputs) in enumerate(zip(expected_answers, seen.evidence.outputs, strict=True)):
            if misses := expected.misses(answer := decode(outputs), task):
                failed += 1
                if failed <= _MOST_SHOWN:
                    host_answer = decode(prepared.on_host[number]) if prepared.on_host else None
                    shown.append(_MissedSample(expected, misses, answer, host_answer))
        figures = {"samples": len(expected_answers), "as_expected": len(expected_answers) - failed}
        if not failed:
            return Verdict(
                "pass", f"found what was expected in {count(len(expected_answers), 'sample')}", figures=figures
            )
        more = f" (and {failed - 1} more of {len(expected_answers)})" if failed > 1 else ""
        summary = f"{shown[0]}{more}"
        remedy = f"{_remedy(shown, task)} {prepared.better_range}".rstrip()
        cause = Cause("wrong-answer", summary, remedy, tuple(_evidence(shown, task)))
        return Verdict("fail", summary, (cause,), figures=figures, kept=[_drawn(each, task) for each in shown])

    def cell(self, figures: Figures) -> str:
        return f"{figures['as_expected']:g} of {figures['samples']:g}" if "samples" in figures else ""

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        if result.verdict.kept:
            yield Picture("what was found", gallery("What was found", result.stamp, result.verdict.kept))


CHECK = Finds()


def _task(case: Case) -> Task:
    task = case.task
    if task.name == "tensor":
        raise UsageError(
            f"`finds` needs classes, but the task is {task}. Give the case `task`, `labels` or a `decoder`."
        )
    if task.name == "embed" or (task.name == "pose" and task.class_count is None):
        raise UsageError(f"`finds` needs classes, and there are none in {task.recognised_by}. Use parity instead.")
    return task


def _expected_answers(expectation: FindsExpectation, case: Case, task: Task) -> list[ExpectedAnswer]:
    expected_answers: list[ExpectedAnswer] = []
    size = 0
    for wanted in expectation.pictures:
        sought = expected_classes(wanted, task)
        inputs: InputsConfig = case.inputs.model_copy(update={"files": {"*": (wanted.files,)}})
        for sample in make_samples(inputs, case.source, case.settings.signature):
            expected_answers.append(ExpectedAnswer(sample, sought))
            size += sum(tensor.data.size for tensor in sample)
        if len(expected_answers) > MAX_SAMPLES or size > MAX_BYTES:
            raise UsageError(f"over {MAX_SAMPLES} samples or {MAX_BYTES >> 20} MiB. Use `accuracy` for a large set.")
    return expected_answers


def _evidence(failures: Sequence[_MissedSample], task: Task) -> Iterator[str]:
    for failure in failures:
        if len(failures) > 1:  # A single failure is already in the summary.
            yield str(failure)
        yield f"  on the board: {in_words(failure.answer, task)}"
        if failure.host_answer is not None:
            yield f"  on the host's CPU: {in_words(failure.host_answer, task)}"


def _remedy(failures: Sequence[_MissedSample], task: Task) -> str:
    settings = "the expectation, `min_score`, `labels`, and `resize`, `mean` and `std` under `inputs`"
    if failures[0].host_answer is None:
        return f"The model does not run on the host, so the board may or may not be to blame. Check {settings}."
    if all(each.host_answer is not None and each.expected.misses(each.host_answer, task) for each in failures):
        return f"The model misses this on the host's CPU too, so first check {settings}."
    return (
        "The host's CPU finds what is expected. If parity fails on these files as `inputs`, find the node with "
        "`hil bisect`. If it passes, a score lies too near a threshold: change `min_score`, or take a clearer picture."
    )


def _drawn(failure: _MissedSample, task: Task) -> PhotoRow:
    image = input_picture(failure.expected.sample[0])
    sides = {"Board": failure.answer, "Host's CPU": failure.host_answer}
    panels = [
        panel(f"{side}: {in_words(answer, task)}", draw(scaled(image), answer, task) if image else None)
        for side, answer in sides.items()
        if answer is not None
    ]
    return str(failure), panels
