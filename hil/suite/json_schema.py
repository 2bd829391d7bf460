"""Writes the JSON Schemas with which editors check suites and inventories.

Pydantic's own schemas describe values after validation, and so would mark every short form and variable as a mistake.
"""

import json
from collections.abc import Sequence
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator

from hil.checks.finds.expectation import FindsExpectation
from hil.compiling.command import CompileCommand
from hil.config.document import FORMAT_VERSION
from hil.lab.inventory.schema import InventoryConfig
from hil.lab.transports.ssh_config import SshConfig
from hil.suite.schema import BoardSelector, Expect, InheritableKeys, KnownFailures

SUITE_SCHEMA = "suite.schema.json"
EDITOR_LINE = f"# yaml-language-server: $schema={SUITE_SCHEMA}\n"
_Schema = dict[str, Any]
_SCALAR: _Schema = {"type": ["string", "number", "boolean"]}
_SWITCH: _Schema = {"enum": [True, False, None, "on", "off", "yes", "no"]}
_VARIABLE: _Schema = {"type": "string", "pattern": r"\{.+\}"}
_NUMERAL: _Schema = {"type": "string", "pattern": r"^[-+.\d]"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def schema_text(kind: Literal["suite", "inventory"]) -> str:
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"hil {kind}", "type": "object"}
    version = {"version": {"enum": [FORMAT_VERSION, str(FORMAT_VERSION)]}}
    if kind == "inventory":
        login = {"definitions": {"login": _either(_object_with(_properties(SshConfig)), _SCALAR)}}
        return json.dumps(_object_with(version | _properties(InventoryConfig)) | head | login) + "\n"
    shared = {key: {"$ref": f"#/definitions/{key}"} for key in InheritableKeys.model_fields}
    target = _either(_object_with(shared | _properties(BoardSelector)), _SWITCH)
    case = _object_with(shared | _properties(KnownFailures) | {"targets": _mapping_of(target)})
    a_case = {"$ref": "#/definitions/case"}
    root = _object_with(version | {"defaults": a_case, "cases": _mapping_of(a_case)})
    return (
        json.dumps(root | head | {"required": ["cases"], "definitions": _properties(InheritableKeys) | {"case": case}})
        + "\n"
    )


def _either(*choices: _Schema) -> _Schema:
    return {"anyOf": [each for choice in choices for each in choice.get("anyOf", [choice])]}


def _object_with(keys: dict[str, _Schema]) -> _Schema:
    """Describe an object with these keys. No key is required, since any may be inherited."""
    return {"type": ["object", "null"], "properties": keys, "additionalProperties": False}


def _mapping_of(value: _Schema) -> _Schema:
    """Describe an object whose keys the user chooses."""
    return {"type": ["object", "null"], "additionalProperties": _either(value, {"type": "null"})}


def _properties(model: type[BaseModel]) -> dict[str, _Schema]:
    empty = _SWITCH if model is Expect else {"type": "null"}
    model.model_rebuild()  # This resolves the annotations of a class that refers to itself.
    fields = model.model_fields.items()
    return {field.alias or name: _either(_schema_of(field.annotation, field.metadata), empty) for name, field in fields}


def _schema_of(annotation: Any, metadata: Sequence[Any] = ()) -> _Schema:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        nested = (part for each in arguments[1:] for part in getattr(each, "metadata", [each]))
        return _schema_of(arguments[0], [*metadata, *nested])
    if any(isinstance(each, BeforeValidator) for each in metadata):
        # Such a validator may accept other spellings, or a single value in place of a list.
        return _either(_schema_of(annotation), _SCALAR, {"type": "array"})
    if origin in (Union, UnionType):
        return _either(*(_schema_of(each, metadata) for each in arguments if each is not type(None)))
    if origin is Literal:
        return _either({"enum": list(arguments)}, _VARIABLE)
    if origin in (tuple, list, set, frozenset):
        item = _either(*(_schema_of(each) for each in arguments if each is not ...))
        return _either({"type": "array", "items": item}, item)
    if origin is dict:
        return _mapping_of(_schema_of(arguments[1]))
    return _schema_of_class(annotation, metadata) if isinstance(annotation, type) and annotation is not Any else {}


def _schema_of_class(kind: type, metadata: Sequence[Any]) -> _Schema:
    if kind is CompileCommand:
        return _either({"type": "array", "items": _SCALAR}, _SCALAR)
    if kind is SshConfig:  # This type is recursive, since a jump host may have a jump host of its own.
        return {"$ref": "#/definitions/login"}
    if kind is FindsExpectation:
        return {"type": "object"}  # Its keys are the user's pictures.
    if issubclass(kind, BaseModel):
        return _either(_object_with(_properties(kind)), _SCALAR if getattr(kind, "short_form", None) else _SWITCH)
    if kind is bool:
        return _either(_SWITCH, _VARIABLE)
    if kind in (int, float):
        bounds = {word: getattr(each, key) for each in metadata for key, word in _BOUNDS.items() if hasattr(each, key)}
        return _either({"type": "integer" if kind is int else "number", **bounds}, _NUMERAL, _VARIABLE)
    return _SCALAR
