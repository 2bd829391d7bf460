"""Loads every check, under the name that suites and markers use."""

from collections.abc import Iterable
from typing import Any

from hil.check_sources import check_sources
from hil.checks import BoardCheck, Check, Observation, Picture, Recorded, UsageError, Verdict
from hil.checks.board_check import BaseJobCheck
from hil.checks.delegation import CHECK as DELEGATION

AnyCheck = BoardCheck[Any, Any, Any]
PYTHON_TEST = "test"  # The check's name in the result of a Python test's own assertions.
PYTHON_FIGURES = "measure"  # The same for the figures that a Python test gives to `board.measure`.
_RESERVED_NAMES = (PYTHON_TEST, PYTHON_FIGURES, "cpu_ops")


class _PlainCheck(BoardCheck[Any, Any, Any]):
    """Adapts a `Check` from another package, by giving it `BoardCheck`'s defaults for the members that it lacks."""

    name, expectation = "", None

    def __init__(self, check: Check[Any]) -> None:
        self._check = check
        members = (name for name in dir(self) if not name.startswith("_") and hasattr(check, name))
        vars(self).update({name: getattr(check, name) for name in members})

    def judge(self, expectation: object, seen: Observation) -> Verdict:
        return self._check.judge(expectation, seen)


class _UnlistedCheck(BoardCheck[None]):
    """The placeholder for a Python test's own verdict, and for a recorded check that is not installed here."""

    name, expectation = PYTHON_TEST, None

    def judge(self, expectation: None, seen: Observation) -> Verdict:
        raise TypeError("no suite can ask for this check")

    def pictures(self, result: Recorded) -> Iterable[Picture]:
        return DELEGATION.pictures(result)


def _load() -> dict[str, AnyCheck]:
    checks: dict[str, AnyCheck] = {}
    for source in check_sources():
        check = source.load()
        if source.name in (*checks, *_RESERVED_NAMES) or getattr(check, "name", None) != source.name:
            raise UsageError(f"{source.value} must be a check with the name '{source.name}', which no other may have.")
        checks[source.name] = check if isinstance(check, BoardCheck) else _PlainCheck(check)
    return checks


CHECKS = _load()
# Every case runs the checks in BASE_JOB_CHECKS. It runs a check in ON_REQUEST only if `expect` names it.
BASE_JOB_CHECKS = {name: check for name, check in CHECKS.items() if isinstance(check, BaseJobCheck)}
ON_REQUEST = tuple(name for name in CHECKS if name not in BASE_JOB_CHECKS)


def check_named(name: str) -> AnyCheck:
    return CHECKS.get(name) or _UnlistedCheck()
