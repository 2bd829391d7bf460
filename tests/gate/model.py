"""When a release is shown to be good, as docs/releases.md has it. This shares no code with hil."""

from dataclasses import dataclass, field
from typing import NamedTuple

BOARDS = ("a", "b")
CHECKS = ("ops_resolved", "delegation", "parity")


class Question(NamedTuple):
    suite: str
    case: str
    check: str


PYTHON_TEST = Question("test_own.py", "test_own", "test")
# The run ends before any test has used a board.
FALSE_STARTS = ("usage error", "killed in collection", "no board test")


@dataclass
class Case:
    """Each number stands for one content."""

    model: int = 0
    photo: int = 0
    timeout: int = 0
    parity_is_known_to_fail: bool = False


@dataclass
class Project:
    suite: str = "test_a.yaml"
    cases: dict = field(default_factory=lambda: {"x": Case()})
    threads: int = 1  # from the environment
    sdk: dict = field(default_factory=lambda: dict.fromkeys(BOARDS, 0))  # a variable of each board
    delegate: int = 0  # a pushed library
    comments: int = 0
    limits: int = 0  # a file that the Python test opens
    cards: int = 1  # how many files its glob finds
    notes: int = 0  # a file beside them that nothing reads

    def questions(self):
        return [*(Question(self.suite, case, check) for case in self.cases for check in CHECKS), PYTHON_TEST]

    def excuses(self, question):
        return question.check == "parity" and self.cases[question.case].parity_is_known_to_fail

    def facts(self, question, board):
        """All that an answer depends on."""
        if question == PYTHON_TEST:
            return self.limits, self.cards, self.sdk[board]
        case = self.cases[question.case]
        return (
            case.model,
            case.photo,
            case.timeout,
            self.excuses(question),
            self.threads,
            self.sdk[board],
            self.delegate,
        )


@dataclass
class Run:
    planned: list
    each_board: bool = False
    ending: str = "finished"  # or interrupted, killed, or a false start
    answers: dict = field(default_factory=dict)  # facts, by question and board
    failed: bool = False
    damaged: bool = False

    def note(self, project, question, board, outcome):
        if outcome in ("pass", "fail"):
            # A known failure must fail.
            self.failed |= (outcome == "fail") != project.excuses(question)
            self.answers[question, board] = project.facts(question, board)


def shown_good(project, runs):
    if not runs or runs[-1].ending in FALSE_STARTS:
        return False
    if any(run.failed or run.damaged or run.ending == "killed" for run in runs):
        return False
    latest = {key: facts for run in runs for key, facts in run.answers.items()}
    asked = project.questions()

    def answered(question, board):
        facts = latest.get((question, board))
        return facts is not None and (question not in asked or facts == project.facts(question, board))

    by_any = {*asked, *(question for run in runs for question in run.planned)}
    by_each = {question for run in runs if run.each_board for question in run.planned}
    return all(any(answered(question, board) for board in BOARDS) for question in by_any) and all(
        answered(question, board) for question in by_each for board in BOARDS
    )
