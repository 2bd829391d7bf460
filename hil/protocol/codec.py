"""Frozen dataclasses to JSON values and back, checked against their annotations.

Unknown keys are ignored and missing ones take their defaults, so adding a field with a default keeps stored data
readable. A field whose metadata is `LOCAL` stays on the machine that set it. A field or a class that is renamed
keeps its old name in `stored_as`, an entry of its metadata or an attribute; tests/stored/ holds them to that.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, Callable, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
LOCAL = {"local": True}
_NONE = type(None)
_TAG = "@"
_UNIONS = ("Union", "UnionType")
_PLAIN_BASES = (str, int, float, bool, _NONE)
_PLAIN = frozenset(_PLAIN_BASES)
_ENCODED_FIELDS: dict[type, list[tuple[str, str, bool]]] = {}  # key, name, and whether the value's type is written
_GetBytes = Callable[[Any], bytes]
_Decoder = Callable[[Any, _GetBytes], Any]


class DecodeError(ValueError):
    """The data does not have the shape of the type that it claims to be."""


def encode(value: object, put_bytes: Callable[[bytes], Any] = bytes.hex) -> Any:
    """`put_bytes` gives the JSON value that stands for a byte string, so that bulk data can go around the JSON."""
    if fields := _ENCODED_FIELDS.get(type(value)):
        encoded = {}
        for key, name, tagged in fields:
            item = getattr(value, name)
            encoded[key] = item if type(item) in _PLAIN else encode(item, put_bytes)
            if tagged and dataclasses.is_dataclass(item):
                encoded[key][_TAG] = _tag(type(item))
        return encoded
    if isinstance(value, (tuple, list)):
        return [item if type(item) in _PLAIN else encode(item, put_bytes) for item in value]
    if isinstance(value, _PLAIN_BASES):
        return value
    if isinstance(value, bytes):
        return put_bytes(value)
    if isinstance(value, Mapping):
        return {key: encode(item, put_bytes) for key, item in value.items()}
    if isinstance(value, Sequence):
        return encode(tuple(value), put_bytes)
    hints = _fields(cast(Any, type(value)))
    _ENCODED_FIELDS[type(value)] = [(key, name, len(_choices(hint)) > 1) for key, (name, hint) in hints.items()]
    return encode(value, put_bytes) if hints else {}


def decode(kind: type[T], data: Any, get_bytes: Callable[[Any], bytes] = bytes.fromhex) -> T:
    try:
        return cast(T, _decoder(cast(Any, kind))(data, get_bytes))
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise DecodeError(f"not a valid {kind.__name__}: {error}") from None


@cache
def _fields(kind: Any) -> dict[str, tuple[str, Any]]:
    """The name and type of each field, by the key under which it is stored."""
    hints, fields = get_type_hints(kind), (each for each in dataclasses.fields(kind) if not each.metadata.get("local"))
    return {field.metadata.get("stored_as", field.name): (field.name, hints[field.name]) for field in fields}


def _tag(kind: Any) -> str:
    return getattr(kind, "stored_as", getattr(kind, "__name__", ""))


def _choices(hint: Any) -> tuple[Any, ...]:
    origin = get_origin(hint)
    if origin is Union or getattr(origin, "__name__", "") in _UNIONS:
        return tuple(choice for choice in get_args(hint) if choice is not _NONE)
    return ()


@cache
def _decoder(hint: Any) -> _Decoder:
    """Studying an annotation costs more than decoding its value, so it is done once for each."""
    if hint in (str, int, bool):
        return lambda data, _: data if type(data) is hint else _expect(hint, data)
    if hint is float:
        return lambda data, _: float(data) if type(data) is int else _expect(float, data)
    if hint is bytes:
        return lambda data, get_bytes: get_bytes(data)
    if hint is Any:
        return lambda data, _: data
    if dataclasses.is_dataclass(hint):
        return partial(_dataclass, hint)
    if choices := _choices(hint):
        by_name = {_tag(choice): _decoder(choice) for choice in choices}
        return partial(_union, by_name, _NONE in get_args(hint))
    origin, args = get_origin(hint), get_args(hint)
    if origin is Literal:
        return partial(_literal, args)
    if origin is Sequence:
        return partial(_tuple, [_decoder(args[0])], True)
    if origin is tuple:
        return partial(_tuple, [_decoder(arg) for arg in args if arg is not ...], args[-1] is ...)
    values = _decoder(args[1])
    return lambda data, get_bytes: {key: values(item, get_bytes) for key, item in _expect(dict, data).items()}


@cache
def _field_decoders(kind: Any) -> dict[str, tuple[str, _Decoder]]:
    """Apart from `_decoder`, since a dataclass may hold others of its kind."""
    return {key: (name, _decoder(hint)) for key, (name, hint) in _fields(kind).items()}


def _dataclass(kind: Any, data: Any, get_bytes: _GetBytes) -> Any:
    given, known = _expect(dict, data), _field_decoders(kind).items()
    return kind(**{name: decoder(given[key], get_bytes) for key, (name, decoder) in known if key in given})


def _union(choices: dict[str, _Decoder], optional: bool, data: Any, get_bytes: _GetBytes) -> Any:
    if data is None and optional:
        return None
    if len(choices) == 1:
        return next(iter(choices.values()))(data, get_bytes)
    return choices[data[_TAG] if isinstance(data, dict) else type(data).__name__](data, get_bytes)


def _literal(allowed: tuple[Any, ...], data: Any, _: _GetBytes) -> Any:
    if data not in allowed:
        raise ValueError(f"{data!r:.60} is not one of {allowed}")
    return data


def _tuple(decoders: list[_Decoder], repeated: bool, data: Any, get_bytes: _GetBytes) -> tuple[Any, ...]:
    items = _expect(list, data)
    if repeated:
        decoders = decoders * len(items)
    if len(decoders) != len(items):
        raise ValueError(f"expected {len(decoders)} items, got {len(items)}")
    return tuple([decoder(item, get_bytes) for decoder, item in zip(decoders, items)])


def _expect(kind: type[T], data: Any) -> T:
    if type(data) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {data!r:.60}")
    return data
