"""Checks a delegate's options on the host. Vendors ignore a misspelt key, and some abort on a wrong value."""

import difflib
from collections.abc import Mapping

from hil.errors import UsageError
from hil.lab.inventory.delegate_options.kinds import LITERT_OPTIONS, OPTIONS
from hil.lab.inventory.delegate_options.values import ValueCheck
from hil.protocol.job import EngineName
from hil.text import did_you_mean

__all__ = ["KINDS", "check_options"]

KINDS = tuple(OPTIONS)
_NEAR_MISS = 0.88


def check_options(
    kind: str, options: Mapping[str, str], *, stock: bool, engine: EngineName = "tflite"
) -> dict[str, str]:
    """The options as the delegate wants them spelt. A build that is not `stock` may have keys of its own."""
    if kind not in OPTIONS:
        raise UsageError(f"Unknown kind of delegate {kind!r}. {did_you_mean(kind, KINDS)}")
    known = (LITERT_OPTIONS if engine == "litert" else OPTIONS)[kind]
    checked = {key: _checked(kind, known, key, value, stock) for key, value in options.items()}
    if kind == "qnn" and stock and "backend_type" not in checked:
        raise UsageError("qnn needs the option backend_type: htp, or dsp on a Hexagon v66 such as the RB5's, or gpu.")
    if kind == "vx" and "cache_file_path" in checked and checked.get("allowed_cache_mode") != "true":
        raise UsageError("vx ignores cache_file_path by itself. Add allowed_cache_mode: true.")
    if kind == "gpu" and int(checked.get("experimental_flags", 0)) & 6 == 6:
        raise UsageError("gpu's experimental_flags ask for OpenCL only (2) and OpenGL only (4). Choose one.")
    return checked


def _checked(kind: str, known: Mapping[str, ValueCheck], key: str, value: str, stock: bool) -> str:
    if not key or "\0" in key + value:
        raise UsageError(f"The option {key!r} of {kind} has an empty name or holds a NUL character.")
    if key in known:
        try:
            return known[key](value)
        except ValueError as expected:
            raise UsageError(f"The option {key} of {kind} must be {expected}, not {value!r}.") from None
    if kind == "qnn" and key.startswith("dsp_encoding_"):  # a family of keys, which is passed on as it is
        return value
    if kind == "external" or not (stock or difflib.get_close_matches(key.lower(), known, cutoff=_NEAR_MISS)):
        return value
    if not known:
        raise UsageError(f"{kind} takes no options, and would ignore {key!r}. Remove it.")
    raise UsageError(f"Unknown option {key!r} of {kind}. {did_you_mean(key, known)}")
