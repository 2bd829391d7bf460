"""Merges the `expect` of several layers key by key, so that writing one limit does not drop an inherited one."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_origin

from hil.checks.registry import BASE_JOB_CHECKS, CHECKS
from hil.config import Strict
from hil.suite.schema import Expect

_OPTIONAL_KEYS = frozenset(Expect.model_fields) - set(BASE_JOB_CHECKS)


def switched_off(value: object) -> bool:
    return value is False or (isinstance(value, str) and value.lower() in ("false", "no", "off"))


def _switched_on(value: object) -> bool:
    return value is None or value is True or (isinstance(value, str) and value.lower() in ("true", "yes", "on"))


def merge_expect(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge the layers. A later layer overrides an earlier one."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for check, value in layer.items():
            given = {} if check in CHECKS and _switched_on(value) else value
            merged[check] = _merge_value(merged.get(check), given, _type_of(Expect, check))
    return {check: value for check, value in merged.items() if not (check in _OPTIONAL_KEYS and switched_off(value))}


def _merge_value(inherited: Any, given: Any, annotation: Any) -> Any:
    """Merge a value into the inherited one if both are mappings. Otherwise the given value replaces it."""
    schema = _schema_in(annotation)
    old, new = _as_keys(inherited, schema), _as_keys(given, schema)
    if old is None or new is None:
        return given
    # An inherited `skip` is dropped, since a layer that gives limits means them to be checked.
    can_skip = "skip" in getattr(schema, "model_fields", ())
    merged = {key: value for key, value in old.items() if not (can_skip and key == "skip")}
    for key, value in new.items():
        merged.pop(key, None)  # Move the key to the end, since the last of two spellings of a key wins.
        if value is not None or key not in old:
            merged[key] = _merge_value(old.get(key), value, _type_of(schema, key))
    return merged


def _as_keys(value: Any, schema: Any) -> Mapping[str, Any] | None:
    """Expand a short form, such as `accuracy: FOLDER`, into a mapping. Return None for a value that has no keys."""
    if isinstance(value, Mapping):
        return value
    if schema is None or value is None or switched_off(value):
        return None
    if _switched_on(value):
        return {}
    short_form = getattr(schema, "short_form", None)
    return {short_form: value} if short_form and isinstance(value, str | float) else None


def _schema_in(annotation: Any) -> Any:
    """Return the `Strict` class or the dictionary type that an annotation allows, if any."""
    origin = get_origin(annotation)
    if origin is dict or (origin is None and isinstance(annotation, type) and issubclass(annotation, Strict)):
        return annotation
    return None if origin in (tuple, list) else next(filter(None, map(_schema_in, get_args(annotation))), None)


def _type_of(schema: Any, key: str) -> Any:
    if get_origin(schema) is dict:
        return get_args(schema)[1]
    fields = getattr(schema, "model_fields", {})
    return next((field.annotation for name, field in fields.items() if (field.alias or name) == key), None)
