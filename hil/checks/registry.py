"""Every check, by the name that suites and markers use."""

from collections.abc import Iterable
from typing import Any

from hil.check_sources import check_sources
from hil.checks import Check, Observation, Picture, Recorded, Verdict
from hil.errors import UsageError

ALWAYS = ("ops_resolved", "delegation", "parity")  # they run for every case, on one lease of a board


def _load() -> dict[str, Check[Any]]:
    checks: dict[str, Check[Any]] = {}
    for source in check_sources():
        check = source.load()
        if source.name in (*checks, "test", "measure", "cpu_ops") or getattr(check, "name", None) != source.name:
            raise UsageError(f"{source.value} must be a check with the name '{source.name}', which no other may have.")
        checks[source.name] = check
    return checks


CHECKS = _load()
ON_REQUEST = tuple(name for name in CHECKS if name not in ALWAYS)


class _Unlisted(Check[None]):
    """Stands for a Python test's own verdict, and for a recorded check whose package is not installed here."""

    name, expectation = "test", None

    def judge(self, expectation: None, seen: Observation) -> Verdict:
        raise TypeError("no suite can ask for this check")

    def pictures(self, result: Recorded) -> Iterable[Picture]:
        return CHECKS["delegation"].pictures(result)


def check_named(name: str) -> Check[Any]:
    return CHECKS.get(name) or _Unlisted()
