"""Masks secrets in a result or a gate before it is written. Every text field is masked unless it is listed here."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from hil.config.secrets import MASK, names_a_secret, redact
from hil.protocol.codec import LOCAL
from hil.runner.result import Result
from hil.suite import Subject

# Results are matched by these, so a password such as "load" must not garble them.
_IDENTITIES = {"subject", "board", "meant_for", "manifest", "basis", "declared", "sha256", "code", "kind", "phase"}
# These fields are large, and come from the model, so they hold none of the lab's secrets.
_FROM_THE_MODEL = {"placement", "loads", "outputs", "reference", "samples"}
_SETTINGS = {"env", "options"}

T = TypeVar("T")


def redacted(result: Result) -> Result:
    return cast(Result, _masked(result, frozenset()))


def redacted_gate(gate: T) -> T:
    """Mask a gate, which quotes the checkout's suites unmasked. Names stay, because reports match results by them."""
    return cast(T, _masked(gate, frozenset({"name"})))


def _masked(value: Any, spared: frozenset[str], name: str = "") -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, tuple):
        return tuple(_masked(each, spared) for each in value)
    if isinstance(value, Mapping):
        secret = set(filter(names_a_secret, value)) if name in _SETTINGS else set()
        return {key: MASK if key in secret else _masked(each, spared) for key, each in value.items()}
    if is_dataclass(value) and not isinstance(value, type | Subject):
        names = (name for name in _free_text_fields(type(value)) if name not in spared)
        return replace(value, **{name: _masked(getattr(value, name), spared, name) for name in names})
    return value


@cache
def _free_text_fields(kind: type) -> tuple[str, ...]:
    """Return the names of the dataclass's fields that may hold free text, and so need masking."""
    hints, kept = get_type_hints(kind), _IDENTITIES | _FROM_THE_MODEL
    names = (field.name for field in fields(kind) if field.name not in kept and field.metadata != LOCAL)
    return tuple(name for name in names if not _is_literal(hints[name]))


def _is_literal(hint: Any) -> bool:
    return get_origin(hint) is Literal or any(map(_is_literal, get_args(hint)))
