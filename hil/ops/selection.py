"""The probes that the user asks for."""

from collections.abc import Sequence

from hil.errors import UsageError
from hil.ops.probe import OpProbe
from hil.text import did_you_mean


def select(probes: Sequence[OpProbe], ops: Sequence[str], dtypes: Sequence[str]) -> tuple[OpProbe, ...]:
    """Return the probes of these ops and types. An empty list of names selects all."""
    wanted_ops = _named("op", ops, {probe.op for probe in probes})
    wanted_types = _named("dtype", dtypes, {probe.dtype for probe in probes})
    chosen = tuple(probe for probe in probes if probe.op in wanted_ops and probe.dtype in wanted_types)
    if not chosen:
        offered = ", ".join(sorted({probe.dtype for probe in probes if probe.op in wanted_ops}))
        raise UsageError(f"no probe of {', '.join(ops)} has the type {' or '.join(dtypes)}. Choose from: {offered}.")
    return chosen


def _named(option: str, names: Sequence[str], known: set[str]) -> set[str]:
    by_folded = {name.casefold(): name for name in known}
    for name in names:
        if name.casefold() not in by_folded:
            raise UsageError(f"--{option} {name}: there is no such probe. {did_you_mean(name, known)}")
    return {by_folded[name.casefold()] for name in names} or known
