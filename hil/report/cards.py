"""What the page shows of one problem, and the files beside the page for what does not fit in it."""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hil.checks import Change
from hil.checks.placement import by_op
from hil.checks.registry import check_named
from hil.diagnosis.cause import Cause
from hil.release.describe import logs
from hil.release.kept_files import pictures_of
from hil.report.overview import Problem
from hil.runner.result import Entry
from hil.text import printable

FOLDER = "release-files"
FILE_NAME = re.compile(r"[0-9a-f]{16}\.(txt|svg)")
_PICTURE_BYTES = 8_000_000  # in the page itself
_LOG_LINES = 25
_LONGEST_LINE = 400


class LogExcerpt(NamedTuple):
    title: str
    lines: list[str]
    total: int  # of lines in the whole log
    whole: str  # the file that has it, when the lines are not all of it


@dataclass
class Card:
    causes: list[Cause]  # each without what the card has already said
    change: Change | None  # unless the verdict tells of it
    on_cpu: str
    details: list[str]
    logs: list[LogExcerpt]
    pictures: list[tuple[str, str]] = field(default_factory=list)  # title and data
    linked_pictures: list[tuple[str, str]] = field(default_factory=list)  # title and file


class Cards:
    """Makes the cards. The page has room for only so many pictures, so make the worst problems' cards first."""

    def __init__(self, after_the_fact: bool) -> None:
        self._after_the_fact = after_the_fact
        self.files: dict[str, bytes] = {}  # by their path from the page
        self._room = _PICTURE_BYTES

    def card(self, problem: Problem) -> Card:
        result = problem.entry.result
        said = _SaidLines(result.verdict.summary)
        causes = [
            replace(
                cause,
                message=said.once(cause.message),
                evidence=said.new(cause.evidence),
                remedy=said.once(cause.remedy),
            )
            for cause in result.verdict.causes
        ]
        # One board's fault may stop several checks, each with a summary of its own.
        others = dict.fromkeys(entry.result.verdict.summary for entry in problem.entries)
        faults = [f"Lab fault on the way: {fault}" for fault in said.new(dict.fromkeys(result.lab_faults))]
        details = [*said.new([*others, *result.verdict.details]), *faults]
        excerpts = [self._log(*pair) for pair in logs(problem.entry).items()]
        card = Card(causes, self._change(problem.entry), _on_cpu(problem.entry), details, excerpts)
        for entry in problem.entries if problem.entry.state != "lab-fault" else ():
            for title, svg in pictures_of(problem.run, entry):
                self._add_picture(card, title, svg.encode())
        return card

    def _change(self, entry: Entry) -> Change | None:
        """A verdict already names a regression from its baseline, but not one that `--against` found later."""
        unsaid = ("regressed", "inconclusive", "improved") if self._after_the_fact else ("improved",)
        return entry.change if entry.change and entry.change.trend in unsaid else None

    def _add_picture(self, card: Card, title: str, svg: bytes) -> None:
        """It is embedded as an image, in which a browser runs no script."""
        if title in dict([*card.pictures, *card.linked_pictures]):
            return
        self._room -= len(svg)
        if self._room < 0:
            card.linked_pictures.append((title, self._file(svg, "svg")))
        else:
            card.pictures.append((title, f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"))

    def _log(self, title: str, text: str) -> LogExcerpt:
        written = [line for line in text.splitlines() if line.strip()]
        last = list(dict.fromkeys(reversed(written)))[:_LOG_LINES][::-1]  # of a line that repeats, the last
        shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} […]" for line in last]
        return LogExcerpt(
            title, shown, len(written), "" if shown == written else self._file(printable(text).encode(), "txt")
        )

    def _file(self, content: bytes, extension: str) -> str:
        path = f"{FOLDER}/{hashlib.sha256(content).hexdigest()[:16]}.{extension}"
        self.files[path] = content
        return path


def _on_cpu(entry: Entry) -> str:
    """Empty if that is not known, or if the check has judged the placement and so lists these ops itself."""
    is_listed = check_named(entry.result.subject.check).keeps_placement and entry.result.verdict.figures
    return "" if is_listed or entry.off_accelerator is None else by_op(entry.off_accelerator) or "nothing"


class _SaidLines:
    """A verdict often has one sentence as its summary, as its cause and among its details. A card has it once."""

    def __init__(self, summary: str) -> None:
        self._said = {summary}

    def once(self, line: str) -> str:
        return "".join(self.new([line]))

    def new(self, lines: Iterable[str]) -> tuple[str, ...]:
        """Repeats within `lines` are kept, or a traceback would have holes."""
        kept = tuple(line for line in lines if line not in self._said)
        self._said.update(filter(None, kept))
        return kept
