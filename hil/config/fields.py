"""The base class and field types of every schema."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationInfo, model_validator
from pydantic.types import StringConstraints
from pydantic_core import PydanticCustomError

from hil.config.hashes import file_blob
from hil.config.reading import note
from hil.config.secrets import register, register_by_key
from hil.protocol.files import BoardFile
from hil.text import did_you_mean


def problem_at(key: str, message: str) -> PydanticCustomError:
    """For a model's validator to raise, so that the error points at one of its keys."""
    return PydanticCustomError("at_key", "{message}", {"key": key, "message": message})


class Strict(BaseModel):
    """Unknown keys are errors, a key without a value takes its default, and one value will do for a list."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, protected_namespaces=()
    )
    short_form: ClassVar[str | None] = None  # the key that a bare value stands for

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if cls.short_form and isinstance(data, str):
            data = {cls.short_form: data}
        if isinstance(data, cls):
            return data
        is_list = _keys(cls)
        if not isinstance(data, Mapping):
            raise PydanticCustomError("keys_type", "keys and values", {"keys": ", ".join(sorted(is_list))})
        for key, value in data.items():
            if key not in is_list:
                raise problem_at(str(key), f"unknown key '{key!s:.60}'. {did_you_mean(str(key), is_list)}")
            if is_list[key] and isinstance(value, str) and ", " in value:
                raise problem_at(key, f"put brackets around a list: [{value:.100}]")
        given = {key: value for key, value in data.items() if value is not None}
        return {
            key: [value] if is_list[key] and isinstance(value, str | int) else value for key, value in given.items()
        }


@cache
def _keys(schema: type[Strict]) -> dict[str, bool]:
    return {field.alias or name: _is_list(field.annotation) for name, field in schema.model_fields.items()}


def _is_list(annotation: Any) -> bool:
    if get_origin(annotation) in (Union, UnionType):
        return all(_is_list(choice) for choice in get_args(annotation) if choice is not type(None))
    if get_origin(annotation) is Annotated:
        return _is_list(get_args(annotation)[0])
    return get_origin(annotation) in (tuple, list, set, frozenset)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    _check_argument(str(path))
    folder = (info.context or {}).get("folder", "")
    return Path(os.path.abspath(os.path.join(folder, os.path.expanduser(path))))


def check_name(name: str) -> str:
    # macOS writes an accent as a character of its own.
    if not re.fullmatch(r"\w[\w.+= -]{0,127}", unicodedata.normalize("NFC", name)) or name.endswith(" "):
        raise ValueError(f"'{name:.60}' is not a usable name. Use up to 128 letters, digits, spaces and . _ + = -")
    return name


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"'{name:.60}' cannot name an environment variable. Use letters, digits and _")
    return name


def _check_argument(text: str) -> str:
    if "\0" in text:
        raise ValueError("a NUL character is not allowed here. Remove it.")
    return text


Argument = Annotated[str, AfterValidator(_check_argument)]
EnvironmentVariables = Annotated[
    dict[Annotated[str, AfterValidator(_check_variable)], Argument], AfterValidator(register_by_key)
]
Variables = Annotated[dict[str, str], AfterValidator(register_by_key)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]


def _keep_secret(value: SecretStr) -> SecretStr:
    register(value.get_secret_value())
    return value


Password = Annotated[SecretStr, AfterValidator(_keep_secret)]
HostPath = Annotated[Path, AfterValidator(_beside_the_file)]
Name = Annotated[str, AfterValidator(check_name)]


class Push(Strict):
    push: HostPath


BoardPath = str | Push


def board_file(path: BoardPath) -> BoardFile:
    if isinstance(path, str):
        return path
    note(path.push)
    return file_blob(path.push)


_SOC_SPELLINGS = {
    "imx95": "imx95",
    "imx8mp": "imx8mp",
    "imx8mplus": "imx8mp",
    "imx8m+": "imx8mp",
    "snapdragon": "snapdragon",
    "host": "host",
}


def soc_name(text: str) -> str:
    """The built-in SoC that `i.MX 95` or `IMX8M-Plus` means. Any other name is a profile's and stays as it is."""
    return _SOC_SPELLINGS.get(re.sub(r"[\s._-]", "", text).lower(), text)


def paths_in(value: object) -> Iterator[Path]:
    """Every path on the host that validated settings name."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel | Mapping | tuple | list):
        for part in value.items() if isinstance(value, Mapping) else value:
            yield from paths_in(part)
