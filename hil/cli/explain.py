"""`hil explain`: the causes in a pasted log, or what a cause's code means."""

import os
import re
import sys
import textwrap
from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.diagnosis.cause import cause_lines, explanation_of, explanations
from hil.diagnosis.explanation import Explanation, explain
from hil.diagnosis.log import decode_log
from hil.errors import UsageError, file_errors
from hil.text import count, did_you_mean, table

MAX_LOG_BYTES = 64 << 20
_EXITS = {"harmless": Exit.GOOD, "fault": Exit.FINDING, "unknown": Exit.INCONCLUSIVE}


def command(
    log: Annotated[
        str, typer.Argument(help="A file of stderr, logcat or dmesg output, - for stdin, or the code of a cause.")
    ] = "-",
    as_json: Json = False,
) -> None:
    """Say what went wrong in a log, and where the nodes ran; or say what a cause means."""
    if re.fullmatch(r"\w[\w-]*:?", log) and not os.path.isfile(log):
        _explain_code(log, as_json)
    found = explain(decode_log(_read(log)))
    data = {
        "status": found.status,
        "causes": [cause.as_json() for cause in found.causes],
        "notes": [note.as_json() for note in found.notes],
        "nodes_by_kernel": found.nodes_by_kernel,
        "interpreters": found.interpreters,
    }
    finish(_EXITS[found.status], as_json=as_json, data=data, lines=_lines(found))


def _explain_code(word: str, as_json: bool) -> None:
    code = word.lower().replace("_", "-").rstrip(":")
    if not (paragraphs := explanation_of(code)):
        raise UsageError(f"{word} is neither a log file nor the code of a cause. {did_you_mean(code, explanations())}")
    wrapped = (textwrap.fill(each, 100, break_on_hyphens=False, break_long_words=False) for each in paragraphs)
    data = {"code": code, "explanation": "\n\n".join(paragraphs)}
    finish(Exit.GOOD, as_json=as_json, data=data, lines=["\n\n".join((code, *wrapped))])


def _read(path: str) -> bytes:
    if path == "-" and sys.stdin.isatty():
        print("Paste the log, then press Ctrl-D.", file=sys.stderr)
    remedy = "Name a log file, or - for stdin."
    with file_errors(path, remedy=remedy), open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        data = file.read(MAX_LOG_BYTES + 1)
    name = "the log" if path == "-" else path
    if len(data) > MAX_LOG_BYTES:
        raise UsageError(f"{name} is over the limit of {MAX_LOG_BYTES >> 20} MiB. Cut it down to the run in question.")
    if data[4:8] == b"TFL3":
        raise UsageError(f"{name} is a model, not a log. Use `hil inspect` for it.")
    return data


def _lines(found: Explanation) -> list[str]:
    lines = cause_lines(found.causes) or ["Nothing in this log shows a fault."]
    if found.nodes_by_kernel:
        which = f"the last of {count(found.interpreters, 'interpreter')}" if found.interpreters > 1 else "the end"
        lines += ["", f"Nodes, {'in' if found.interpreters > 1 else 'at'} {which}:"]
        lines += [f"  {row}" for row in table(found.nodes_by_kernel.items())]
    if found.notes:
        lines += ["", "Worth knowing:", *cause_lines(found.notes)]
    return lines
