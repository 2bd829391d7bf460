"""Writes the message for a failed result: root cause, evidence and remedy first, and then the raw log."""

from hil.config.secrets import redact
from hil.diagnosis.cause import cause_lines
from hil.protocol.board import BoardInfo
from hil.runner.result import Result
from hil.text import printable

_LOG_LINES = 25
_LINE_WIDTH = 300


def board_label(board: BoardInfo) -> str:
    if board.software_gpu:
        return f"{board.name} (SIMULATED: the software GPU {board.software_gpu})"
    if board.simulated:
        return f"{board.name} (SIMULATED)"
    return board.name if board.identified else f"{board.name} (not identified as {board.soc})"


def explain_result(result: Result) -> str:
    """Write the message with its secrets already masked, since user tests receive it and the record truncates it."""
    verdict, evidence = result.verdict, result.evidence
    where = f" on {board_label(result.board)}" if result.board else ""
    lines = [f"{result.subject.check}{where}: {verdict.summary}"]
    causes = cause_lines(verdict.causes)
    if verdict.causes and verdict.causes[0].message == verdict.summary:
        lines = [f"{result.subject.check}{where}: {causes.pop(0)}"]
        # That line fully describes a mistake in a suite or a file, so the generic remedy is left out.
        causes = [] if verdict.causes[0].code in ("bad-input", "bad-model") and not evidence else causes
    lines += causes
    if details := [line for line in verdict.details if line != verdict.summary]:
        lines += ["", *details]
    if evidence:
        lines += log_lines("log", evidence.log)
        if evidence.status != "ok":
            lines += log_lines("kernel log", evidence.kernel_log) + log_lines("console", evidence.console)
    return printable(redact("\n".join(lines)))


def log_lines(title: str, log: str | None) -> list[str]:
    written = [line for line in (log or "").splitlines() if line.strip()]
    # Keep only the last copy of a line that repeats, as it does at each reload of a delegate.
    lines = list(dict.fromkeys(reversed(written)))[::-1] if len(written) > _LOG_LINES else written
    if not lines:
        return []
    heading = f"{title}, the end of {len(written)} lines without repeats:" if len(written) > _LOG_LINES else f"{title}:"
    return ["", heading, *(f"  {line:.{_LINE_WIDTH}}" for line in lines[-_LOG_LINES:])]
