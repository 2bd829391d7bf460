"""Names the checks without importing them, since the plugin declares their markers in every pytest run."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

GROUP = "hil.checks"
# Each is a module in hil/checks that defines `CHECK`. A case runs its checks in this order.
OWN_CHECKS = (
    "ops_resolved",
    "delegation",
    "parity",
    "thread_scaling",
    "accuracy",
    "contention",
    "energy",
    "finds",
    "latency",
    "stability",
    "startup",
    "zero_copy",
)


@cache
def check_sources() -> list[EntryPoint]:
    """hil's own checks, and then those of other packages."""
    installed = sorted(entry_points(group=GROUP), key=lambda source: source.name)
    return [*(EntryPoint(name, f"hil.checks.{name}:CHECK", GROUP) for name in OWN_CHECKS), *installed]
