"""A known failure is excused until it expires, passes or fails for another reason."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from hil.checks.verdict import Verdict
from hil.runner.result import Result
from hil.suite.schema import KnownFailure

# A missing file or a typo is not the failure that anybody meant to excuse.
_ONLY_BY_NAME = ("bad-input", "bad-model")


def with_known_failures(result: Result, known: Sequence[KnownFailure], today: date) -> Result:
    verdict = result.verdict
    entries = [entry for entry in known if entry.check in (None, result.subject.check)]
    if not entries or verdict.outcome not in ("pass", "fail"):
        return result
    if verdict.outcome == "pass":
        problem = (
            f"passes, but is listed as a known failure ({entries[0].reason}). Remove the entry, or name its check."
        )
        return replace(result, verdict=_failed(verdict, problem))
    objections = [_objection(entry, verdict, today) for entry in entries]
    if all(objections):
        return replace(result, verdict=_failed(verdict, str(objections[0])))
    entry = entries[objections.index(None)]
    return replace(result, known_failure=entry.reason, known_until=str(entry.until) if entry.until else None)


def _objection(entry: KnownFailure, verdict: Verdict, today: date) -> str | None:
    codes = [cause.code for cause in verdict.causes] or ["unknown"]
    if entry.until and today > entry.until:
        return f"the known failure ({entry.reason}) expired on {entry.until}. Fix it, or set a later date."
    if (entry.cause not in codes) if entry.cause else (codes[0] in _ONLY_BY_NAME):
        expected = f", not {entry.cause}" if entry.cause else ""
        return f"this is not the known failure ({entry.reason}): the cause is {codes[0]}{expected}."
    return None


def _failed(verdict: Verdict, problem: str) -> Verdict:
    return replace(verdict, outcome="fail", summary=problem, details=(verdict.summary, *verdict.details))
