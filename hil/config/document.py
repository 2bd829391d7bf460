"""A YAML file, checked against a schema, with errors that name the line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hil.config import secrets
from hil.config.parser import ParseError, YamlMapping, parse
from hil.encoding import decode_text
from hil.errors import NotHere, UsageError, file_errors
from hil.text import did_you_mean

Schema = TypeVar("Schema", bound=BaseModel)
Location = Sequence[str | int]
FORMAT_VERSION = 1
MAX_BYTES = 4 * 2**20
_WANTED = {
    "dict_type": "keys and values",
    "mapping_type": "keys and values",
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "one value",
    "path_type": "a path",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number, such as 1.5",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


@dataclass(frozen=True)
class Document:
    """`data` is without its `version` key, which `read` has checked."""

    path: Path | None  # None for values given in Python
    data: dict[str, Any]

    def validate(self, schema: type[Schema], data: Any = None, at: Location = ()) -> Schema:
        """Check `data`, by default the whole file. `at` is where in the file it came from."""
        data = self.data if data is None else data
        try:
            return schema.model_validate(data, context=self.context)
        except ValidationError as error:
            location, message = explain(error.errors(), data)
            raise self.error((*at, *location), message) from None

    @cached_property
    def context(self) -> dict[str, str]:
        """What a schema's validators need to know about the file."""
        return {"folder": str(self.path.absolute().parent) if self.path else ""}

    def error(self, at: Location, message: str, line: int | None = None) -> UsageError:
        place = [f"{self.path}:{line or line_of(self.data, at) or 1}"] if self.path else []
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key:.80}" for key in at).lstrip(".")
        return UsageError(": ".join(filter(None, [*place, keys, message])))


def read(path: Path) -> Document:
    try:
        data = parse(decode_text(_content(path)))
    except ParseError as error:
        kind = NotHere if isinstance(error.__cause__, NotHere) else UsageError
        raise kind(f"{path}:{error.line}: {error}") from None
    if not isinstance(data, YamlMapping):
        problem = "the file is empty" if data is None else "expected keys and values"
        raise UsageError(f"{path}:1: {problem}. Start it with 'version: {FORMAT_VERSION}'.")
    document = Document(path, data)
    version = data.pop("version", str(FORMAT_VERSION))
    if str(version).strip() not in (f"{FORMAT_VERSION}", f"{FORMAT_VERSION}.0"):
        message = f"this hil reads version {FORMAT_VERSION}, not '{version!s:.20}'. Correct it, or upgrade hil."
        raise document.error(["version"], message, line=data.lines["version"])
    return document


def _content(path: Path) -> bytes:
    with file_errors(path), path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MiB. Split it into several files.")
    return data


def load(path: Path, schema: type[Schema]) -> Schema:
    return read(path).validate(schema)


def line_of(data: Any, location: Location) -> int | None:
    """The line of the deepest part of `location` that the data has."""
    line = None
    for key in location:
        if not _has(data, key):
            break
        line = getattr(data, "lines", {}).get(key, line)
        data = data[key]
    return line


def _has(data: Any, key: str | int) -> bool:
    if isinstance(data, Mapping):
        return key in data
    return isinstance(data, list | tuple) and isinstance(key, int) and key < len(data)


def explain(errors: list[ErrorDetails], data: Any) -> tuple[Location, str]:
    """Pick one error: the first, or where a value matched no choice of a union, the choice that got furthest."""
    located = [(_location(error, data), error) for error in errors]
    first = located[0][0]
    rivals = [pair for pair in located if pair[0][: len(first)] == first]
    location, error = max(rivals, key=lambda pair: (not pair[1]["type"].endswith("_type"), len(pair[0])))
    return location, _message(error, secret=any(secrets.names_a_secret(str(key)) for key in location))


def _location(error: ErrorDetails, data: Any) -> tuple[str | int, ...]:
    """Pydantic's location without the names that it gives to a union's choices."""
    keys = (*error["loc"], error["ctx"]["key"]) if error["type"] == "at_key" else error["loc"]
    location = []
    for key in keys:
        if _has(data, key):
            location.append(key)
            data = data[key]
    return tuple(location)


def _message(error: ErrorDetails, secret: bool) -> str:
    kind, value = error["type"], error["input"]
    if kind == "missing":
        return f"the key '{error['loc'][-1]}' is missing. Add it."
    if kind in ("at_key", "value_error"):
        return error["msg"].removeprefix("Value error, ")
    found = _describe(value, secret)
    if kind == "literal_error" and isinstance(value, str):
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{found} is not known. {did_you_mean(value, choices)}"
    if kind == "keys_type":
        keys = error["ctx"]["keys"]
        return f"expected keys and values, found {found}." + (f" Its keys are: {keys}." if keys else " Write {}.")
    if kind in _WANTED:
        return f"expected {_WANTED[kind]}, found {found}."
    return f"{error['msg'].removeprefix('Input ')}, found {found}."


def _describe(value: object, secret: bool) -> str:
    if isinstance(value, Mapping):
        return "keys and values"
    if isinstance(value, list | tuple):
        return "a list" if value else "an empty list"
    if value is None:
        return "nothing"
    # It is masked before it is cut, since the first few characters of a secret cannot be recognised.
    return "another value" if secret else f"'{secrets.redact(str(value)):.60}'"
