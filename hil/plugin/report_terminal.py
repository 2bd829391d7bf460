"""Prints progress lines during a run, and the summary table at its end. Under xdist, only the controller does so."""

import os
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest

from hil.agent.background import in_background
from hil.protocol.codec import decode, encode
from hil.release.entry import WORDS
from hil.report.rows import CaseRow, CheckDigest, headings, rows, tally
from hil.text import count, printable, table

_DIGESTS = "hil_digests"
_COLOURS = {"pass": "green", "fail": "red", "lab-fault": "red"}
_MOST_NAMED = 3


def attach_digests(report: pytest.TestReport, digests: Iterable[CheckDigest]) -> None:
    """Put the digests on the report as plain data, which is all that xdist can send to the controller."""
    setattr(report, _DIGESTS, encode(tuple(digests)))


class TerminalSummary:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config = config
        self._folder = folder
        self._digests: dict[str, list[CheckDigest]] = {}  # keyed by item, so that a rerun item counts once
        self._running: dict[str, float] = {}
        self._done: set[str] = set()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._running[nodeid] = time.monotonic()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, _DIGESTS):
            self._digests[report.nodeid] = [decode(CheckDigest, data) for data in getattr(report, _DIGESTS)]
        if report.when == "teardown":
            self._running.pop(report.nodeid, None)
            self._done.add(report.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._config.option.hil_progress <= 0 or self._config.option.verbose < -1:
            return (yield)
        # pytest points descriptor 1 at its capture file while a test runs; here it is still the real output.
        with in_background(partial(self._show_progress, session, os.dup(1))):
            return (yield)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        digests = self._all_digests()
        if not digests:
            return
        terminalreporter.section("hil")
        found = rows(digests)
        figures = headings(found)
        titles = ("case", "target", "board", "verdict", *figures, "")
        heading, *lines = table([titles, *(_cells(row, figures) for row in found)])
        terminalreporter.line(heading, bold=True)
        for row, line in zip(found, lines, strict=True):
            terminalreporter.line(line, **{_COLOURS.get(row.state, "yellow"): True})
        if simulated := sum(check.hardware == "simulated" for check in digests):
            warning = f"SIMULATED: {simulated} of {count(len(digests), 'result')} came from simulated boards"
            terminalreporter.line(f"{warning}, which say nothing about real hardware.", yellow=True, bold=True)
        here = self._config.invocation_params.dir
        folder = self._folder.relative_to(here) if self._folder.is_relative_to(here) else self._folder
        terminalreporter.line(f"Recorded in {printable(str(folder))}; `hil report` makes the dashboards.")

    def _all_digests(self) -> list[CheckDigest]:
        return [check for checks in list(self._digests.values()) for check in checks]

    def _show_progress(self, session: pytest.Session, descriptor: int, stop: threading.Event) -> None:
        began = time.monotonic()
        with open(descriptor, "w", errors="backslashreplace") as output:
            while not stop.wait(min(self._config.option.hil_progress, threading.TIMEOUT_MAX)):
                print(f"\n{self._progress(session.testscollected, began)}", file=output, flush=True)

    def _progress(self, total: int, began: float) -> str:
        now, done = time.monotonic(), len(self._done)
        parts = [f"hil: {done} of {total} done in {_clock(now - began)}"]
        if 0 < done < total:
            parts[0] += f", about {_clock((now - began) / done * (total - done))} to go"
        if digests := self._all_digests():
            simulated = any(check.hardware == "simulated" for check in digests)
            parts.append(tally(check.state for check in digests) + " (simulated)" * simulated)
        if longest := sorted(self._running.copy().items(), key=lambda pair: pair[1])[:_MOST_NAMED]:
            names = (f"{item.rpartition('::')[2]} ({_clock(now - since)})" for item, since in longest)
            parts.append(f"running {', '.join(names)}")
        return printable("; ".join(parts))


def _cells(row: CaseRow, names: list[str]) -> tuple[str, ...]:
    figures = (row.cells.get(name) or "-" for name in names)
    uncompared = (f"{c.subject.check} not compared: {c.not_compared}" for c in row.checks if c.not_compared)
    return (
        row.case,
        row.target,
        row.board or "-",
        WORDS[row.state],
        *figures,
        "; ".join(filter(None, (row.problems, row.slowdown, *uncompared, *_signatures(row)))),
    )


def _signatures(row: CaseRow) -> Iterator[str]:
    for name in dict.fromkeys(check.failed_signature for check in row.checks if check.failed_signature):
        yield f"signature '{name}' failed, and the figures are the main graph's"
    for names in dict.fromkeys(check.untested for check in row.checks if check.untested):
        checks = ", ".join(check.subject.check for check in row.checks if check.untested == names)
        yield f"signature {names} not tested by {checks}"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
