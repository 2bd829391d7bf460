"""Read the catalogue's data files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any

from ruamel.yaml import YAML

ProbeSettings = Mapping[str, Any]
_DATA = files("hil.ops.catalogue") / "data"


@dataclass(frozen=True)
class BuiltinOp:
    """An entry of ops.yaml, which explains the fields."""

    family: str
    versions: Mapping[str, int]
    options: str | None = None
    scales: str = "free"
    defaults: ProbeSettings = field(default_factory=dict)
    raised: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class CatalogueRow:
    """It gives one probe for each of its types."""

    op: str
    description: str
    types: tuple[str, ...] = field(compare=False)
    settings: ProbeSettings = field(compare=False)


@cache
def builtins() -> Mapping[str, BuiltinOp]:
    return {name: BuiltinOp(**entry) for name, entry in _load(_DATA / "ops.yaml").items()}


def rows() -> Iterator[CatalogueRow]:
    for file in sorted((_DATA / "probes").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".yaml"):
            for group in _load(file):
                yield from rows_of(group)


def rows_of(group: ProbeSettings) -> Iterator[CatalogueRow]:
    """Each of a group's rows is crossed with each value of its axes. Its other keys hold for them all."""
    shared = {key: value for key, value in group.items() if key not in ("rows", "cross")}
    axes = group.get("cross", {})
    for row, *values in product(group.get("rows", [{}]), *axes.values()):
        settings = {**shared, **dict(zip(axes, values, strict=True)), **row}
        op, wanted = settings.pop("op"), settings.pop("types", None)
        names = op.split("+")
        types = tuple(
            dtype
            for dtype in wanted or builtins()[names[0]].versions
            if all(dtype in builtins()[name].versions for name in names)
        )
        if not types:
            raise ValueError(f"{op} has none of the types {wanted}")
        yield CatalogueRow(op, _describe(settings), types, settings)


def _describe(settings: ProbeSettings) -> str:
    phrases = _phrases()
    if unknown := {key for each in (settings, *settings.get("steps", ())) for key in each} - phrases.keys():
        raise ValueError(f"phrases.yaml has no words for {sorted(unknown)}")
    return ", ".join(_say(phrase, settings[key]) for key, phrase in phrases.items() if phrase and key in settings)


def _say(phrase: str | Mapping[Any, str], value: Any) -> str:
    if not isinstance(phrase, str):
        return phrase[value]
    items = value if isinstance(value, list) else [value]
    return phrase.format(*items, size="x".join(map(str, items)) or "scalar", all=str(value).replace(",", ""))


@cache
def _phrases() -> ProbeSettings:
    return dict(_load(_DATA / "phrases.yaml"))


def _load(file: Any) -> Any:
    return YAML(typ="safe", pure=True).load(file.read_text(encoding="utf-8"))
