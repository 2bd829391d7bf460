"""Frozen dataclasses to JSON values and back, checked against their annotations.

Unknown keys are ignored and missing ones take their defaults, so adding a field with a default keeps stored data
readable. A field whose metadata is `LOCAL` stays on the machine that set it.
"""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, Callable, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
LOCAL = {"local": True}
_NONE = type(None)
_TAG = "@"
_UNIONS = ("Union", "UnionType")


class DecodeError(ValueError):
    """The data does not have the shape of the type that it claims to be."""


def encode(value: object, put_bytes: Callable[[bytes], Any] = bytes.hex) -> Any:
    """`put_bytes` gives the JSON value that stands for a byte string, so that bulk data can go around the JSON."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (tuple, list)):
        return [encode(item, put_bytes) for item in value]
    if isinstance(value, bytes):
        return put_bytes(value)
    if isinstance(value, Mapping):
        return {key: encode(item, put_bytes) for key, item in value.items()}
    encoded = {}
    for name, hint in _fields(cast(Any, type(value))).items():
        item = getattr(value, name)
        encoded[name] = encode(item, put_bytes)
        if dataclasses.is_dataclass(item) and len(_choices(hint)) > 1:
            encoded[name][_TAG] = type(item).__name__
    return encoded


def decode(kind: type[T], data: Any, get_bytes: Callable[[Any], bytes] = bytes.fromhex) -> T:
    try:
        return cast(T, _decode(kind, data, get_bytes))
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise DecodeError(f"not a valid {kind.__name__}: {error}") from None


@cache
def _fields(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if not field.metadata.get("local")}


@cache
def _choices(hint: Any) -> tuple[Any, ...]:
    origin = get_origin(hint)
    if origin is Union or getattr(origin, "__name__", "") in _UNIONS:
        return tuple(choice for choice in get_args(hint) if choice is not _NONE)
    return ()


def _decode(hint: Any, data: Any, get_bytes: Callable[[Any], bytes]) -> Any:
    if hint in (str, int, bool):
        return _expect(hint, data)
    if hint is float:
        return float(data) if type(data) is int else _expect(float, data)
    if hint is bytes:
        return get_bytes(data)
    if hint is Any:
        return data
    if dataclasses.is_dataclass(hint):
        given = _expect(dict, data)
        values = {name: _decode(kind, given[name], get_bytes) for name, kind in _fields(hint).items() if name in given}
        return cast(Any, hint)(**values)
    if _choices(hint):
        return None if data is None and _NONE in get_args(hint) else _decode(_choose(hint, data), data, get_bytes)
    return _decode_generic(hint, data, get_bytes)


def _decode_generic(hint: Any, data: Any, get_bytes: Callable[[Any], bytes]) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Literal:
        if data not in args:
            raise ValueError(f"{data!r:.60} is not one of {args}")
        return data
    if origin is tuple:
        items = _expect(list, data)
        kinds = args[:1] * len(items) if args[-1] is ... else args
        if len(kinds) != len(items):
            raise ValueError(f"expected {len(kinds)} items, got {len(items)}")
        return tuple(_decode(kind, item, get_bytes) for kind, item in zip(kinds, items))
    return {key: _decode(args[1], item, get_bytes) for key, item in _expect(dict, data).items()}


def _choose(hint: Any, data: Any) -> Any:
    choices = _choices(hint)
    if len(choices) == 1:
        return choices[0]
    name = data.get(_TAG) if isinstance(data, dict) else type(data).__name__
    return {choice.__name__: choice for choice in choices}[name]


def _expect(kind: type[T], data: Any) -> T:
    if type(data) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {data!r:.60}")
    return data
