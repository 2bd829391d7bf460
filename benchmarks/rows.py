"""What a benchmark's `measure()` gives: a list of these."""

from typing import Any

Row = dict[str, Any]


def figure(what: str, value: float, unit: str, target: str = "", met: bool | None = None) -> Row:
    return {"what": what, "value": value, "unit": unit, "target": target, "met": met}


def at_most(what: str, value: float, unit: str, limit: float) -> Row:
    return figure(what, value, unit, f"at most {limit:g}", value <= limit)


def at_least(what: str, value: float, unit: str, limit: float) -> Row:
    return figure(what, value, unit, f"at least {limit:g}", value >= limit)
