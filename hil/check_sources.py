"""Finds the checks without importing them, since the plugin declares their markers in every pytest run."""

import os
from functools import cache
from importlib.metadata import EntryPoint, entry_points

GROUP = "hil.checks"
_FIRST = ("ops_resolved", "delegation", "parity", "thread_scaling")
_NOT_CHECKS = {"baseline", "check", "limits", "placement", "registry", "statistics", "timed", "verdict"}


@cache
def check_sources() -> list[EntryPoint]:
    """In the order in which they run: the `CHECK` of each module in hil/checks, and then those of other packages."""
    files = os.listdir(os.path.join(os.path.dirname(__file__), "checks"))
    names = {name.removesuffix(".py") for name in files if name[0].isalpha()} - _NOT_CHECKS
    own = dict.fromkeys([*_FIRST, *sorted(filter(str.isidentifier, names))])
    installed = sorted(entry_points(group=GROUP), key=lambda source: source.name)
    return [*(EntryPoint(name, f"hil.checks.{name}:CHECK", GROUP) for name in own), *installed]
