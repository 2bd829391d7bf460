"""Turns entries into Allure's test results: suites by SoC and model, steps by phase, and attachments."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from allure_commons import hookimpl
from allure_commons.logger import AllureFileLogger
from allure_commons.model2 import Attachment, Label, Parameter, StatusDetails, TestResult, TestStepResult

from hil.checks import Picture
from hil.protocol.evidence import Evidence
from hil.release.describe import boards_of, class_tables, explanation, logs, placement_lines
from hil.release.entry import WORST_FIRST, board_title, hardware
from hil.runner.result import Entry
from hil.runner.snapshots import setup
from hil.suite import Subject
from hil.text import printable, table

FOLDER = "allure-results"
ENVIRONMENT = "environment.properties"
ITEM_LABEL = "_hil_item"  # Allure does not show labels that start with an underscore
_STATUS = {"pass": "passed", "fail": "failed", "lab-fault": "broken"}
_PREFIX = {"lab-fault": "Lab fault: ", "inconclusive": "Inconclusive: ", "known-failure": "Known failure: "}
CATEGORIES = [
    {
        "name": "Regressions: approved models that broke",
        "matchedStatuses": ["failed"],
        "messageRegex": r"^Broke: [\s\S]*",
    },
    {"name": "Lab faults", "matchedStatuses": ["broken"], "messageRegex": r"^Lab fault: [\s\S]*"},
    {"name": "Regressions", "matchedStatuses": ["failed"], "messageRegex": r"^Regression: [\s\S]*"},
    {"name": "Model, delegate or BSP faults", "matchedStatuses": ["failed"]},
    {"name": "Never ran", "matchedStatuses": ["unknown"], "messageRegex": r"^Never ran: [\s\S]*"},
    {"name": "Known failures", "matchedStatuses": ["skipped"], "messageRegex": r"^Known failure: [\s\S]*"},
    {"name": "Inconclusive timings", "matchedStatuses": ["skipped"], "messageRegex": r"^Inconclusive: [\s\S]*"},
]


class FileLogger(AllureFileLogger):  # type: ignore[misc]
    """Writes the same files as its base, whose way of making JSON costs more than a warm check does."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._folder = folder

    @hookimpl  # type: ignore[untyped-decorator]
    def report_result(self, result: TestResult) -> None:
        stem = f"{self._folder}/{uuid.uuid4()}-result"
        with open(f"{stem}.tmp", "wb") as partial:
            partial.write(as_json(result).encode())
        os.replace(partial.name, f"{stem}.json")


class AllureDescriber:
    def __init__(self, run_id: str, folder: Path, pictures: Callable[[Entry], Iterable[Picture]]) -> None:
        self._pictures = pictures
        self._run_id = run_id
        self._folder = folder
        self._written: dict[bytes, str] = {}  # by the hash of the content

    def describe(self, test: TestResult, entries: Sequence[Entry]) -> None:
        worst = min(entries, key=lambda entry: WORST_FIRST.index(entry.state))
        self._identify(test, worst)
        # pytest's own status stands where it is the graver one, as under --hil-strict or for an expected exception.
        own = _STATUS.get(worst.state, "skipped")
        if test.status is None or (worst.state != "pass" and test.status != "passed"):
            test.status = "failed" if worst.state == "inconclusive" and test.status == "failed" else own
            test.statusDetails = _details(worst)
        if len(entries) == 1:
            self._fill(test, worst)
            return
        for entry in entries:
            step = _verdict_step(entry)
            self._fill(step, entry)
            test.steps.append(step)

    def _identify(self, test: TestResult, entry: Entry) -> None:
        subject, board = entry.result.subject, entry.result.board
        kind, suffix = hardware(board), _suffix(entry)
        labels = {"parentSuite": subject.soc + suffix, "suite": subject.case, "subSuite": "", "host": entry.board}
        test.labels = [label for label in test.labels if label.name not in labels]
        labels |= {"tag": kind or "", "feature": subject.check}
        test.labels += [Label(name, printable(value)) for name, value in labels.items() if value]
        test.labels.append(Label(ITEM_LABEL, item_key(self._run_id, entry)))
        test.name = printable(test.name) + suffix
        # History follows the item, whichever board answers and whatever the release is called.
        test.testCaseId = test.historyId = _history_id(entry.item)
        shown = {"board": ", ".join(boards_of(entry.result).values()) or "none"}
        if entry.result.job:
            shown["model"] = f"{entry.result.job.model.name} {entry.result.job.model.sha256[:12]}"
        shown |= {name: f"{value:.6g}" for name, value in entry.result.verdict.figures.items()}
        test.parameters += [Parameter(name, printable(value), excluded=True) for name, value in shown.items()]

    def _fill(self, parent: TestResult | TestStepResult, entry: Entry) -> None:
        evidence = entry.result.evidence
        if evidence:
            parent.steps += _phase_steps(evidence, entry.result.started)
        if isinstance(parent, TestResult):
            parent.steps.append(_verdict_step(entry))
        for picture in self._pictures(entry):
            parent.attachments.append(self._attachment(picture.title, picture.svg, "image/svg+xml", "svg"))
        texts = {"placement": "\n".join(placement_lines(evidence.placement))} if evidence and evidence.placement else {}
        for shown in class_tables(entry):
            texts["by class"] = "\n".join([shown.title, *table([shown.headings, *shown.rows])])
        for title, text in (texts | logs(entry)).items():
            parent.attachments.append(self._attachment(title, printable(text), "text/plain", "txt"))

    def _attachment(self, title: str, text: str, media_type: str, extension: str) -> Attachment:
        """Allure 3 shows a file in one place only, so what several checks share is written once and linked."""
        body = text.encode()
        source = f"{uuid.uuid4()}-attachment.{extension}"
        path, digest = os.path.join(self._folder, source), hashlib.sha256(body).digest()
        try:
            os.link(self._written[digest], path)
        except (KeyError, OSError):
            with open(path, "wb") as file:
                file.write(body)
            self._written[digest] = path
        return Attachment(title, source, media_type)


def suites_by_soc(entries: Iterable[Entry]) -> dict[str, str]:
    """The name of each SoC's suite, for the checks that no board answered."""
    answered_last = sorted(entries, key=lambda entry: entry.result.board is not None)
    return {entry.result.subject.soc: entry.result.subject.soc + _suffix(entry) for entry in answered_last}


def _suffix(entry: Entry) -> str:
    result = entry.result
    kind = hardware(result.board) or ("simulated" if any(board.simulated for board in result.meant_for) else "real")
    return "" if kind == "real" else f" ({kind})"


def never_ran(subject: Subject, suite: str) -> TestResult:
    """A result for a check that has none. Without it, a release that lacks a whole job would be all green."""
    item = f"{subject.suite}::{subject.name}"
    test = TestResult(name=printable(subject.name), uuid=str(uuid.uuid4()), fullName=printable(item), status="unknown")
    test.testCaseId = test.historyId = _history_id(item)
    test.statusDetails = StatusDetails(message=printable(f"Never ran: {subject.suite} asks for it"))
    test.labels = [Label("parentSuite", printable(suite)), Label("suite", printable(subject.case))]
    return test


def _history_id(item: str) -> str:
    return hashlib.sha256(printable(item).encode()).hexdigest()[:32]


def as_json(test: TestResult) -> str:
    return json.dumps(test, default=lambda part: {name: value for name, value in vars(part).items() if value})


def item_key(run_id: str, entry: Entry) -> str:
    return printable(f"{run_id} {entry.item}")


def environment(entry: Entry) -> dict[str, str]:
    board = entry.result.board
    return {"board": board_title(board), **setup(board, entry.result.evidence)} if board else {}


def properties(pairs: Iterable[tuple[str, str]]) -> str:
    """Java's properties format, as Allure's environment file has it."""
    return "".join(f"{_escaped(name, ' :=#!')}={_escaped(value, '')}\n" for name, value in pairs)


def _escaped(text: str, special: str) -> str:
    return "".join(f"\\{char}" if char in special else char for char in json.dumps(printable(text))[1:-1])


def _details(entry: Entry) -> StatusDetails:
    verdict = entry.result.verdict
    prefix = _PREFIX.get(entry.state, "")
    if entry.state == "fail" and entry.worked_before:
        prefix = "Broke: "
    elif entry.state == "fail" and entry.change and entry.change.trend == "regressed":
        prefix = "Regression: "
    message = prefix + verdict.summary
    if entry.state == "known-failure":
        message += f" ({entry.result.known_failure})"
    return StatusDetails(message=printable(message), trace=printable("\n".join(explanation(entry))))


def _phase_steps(evidence: Evidence, started: float) -> list[TestStepResult]:
    steps = []
    now = started * 1000
    for phase, took in {**evidence.phase_ms, evidence.phase: evidence.phase_ms.get(evidence.phase, 0.0)}.items():
        stopped_here = phase == evidence.phase and evidence.status != "ok"
        step = TestStepResult(printable(phase), "failed" if stopped_here else "passed")
        if stopped_here:
            step.statusDetails = StatusDetails(
                message=printable(f"{evidence.status}: {evidence.signal or evidence.error}")
            )
        step.start, step.stop = round(now), round(now := now + took)
        steps.append(step)
    return steps


def _verdict_step(entry: Entry) -> TestStepResult:
    result = entry.result
    name = printable(f"{result.subject.check}: {result.verdict.summary}")
    step = TestStepResult(name, _STATUS.get(entry.state, "skipped"))
    step.start = step.stop = round((result.started + result.duration_s) * 1000)
    return step
