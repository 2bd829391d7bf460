"""Merges the layers of a suite file into the settings of one case on one target."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from hil.checks.registry import BASE_JOB_CHECKS, CHECKS, ON_REQUEST
from hil.config import Document
from hil.config.document import Location, explain
from hil.errors import UsageError
from hil.lab.inventory.android.refusals import CANNOT, because
from hil.lab.inventory.board import Board
from hil.suite.merging import merge_expect, switched_off
from hil.suite.schema import InheritableKeys, KnownFailure, Settings
from hil.text import did_you_mean

# `{case}` is a placeholder. Doubled braces escape it, so that `{{case}}` gives the text `{case}`.
_PLACEHOLDER = r"\{(?:(?P<name>NAME)|(?P<literal>\{+(?:NAME)\}+))\}"
_OWN_NAME, _BOARD_NAME = "case|target", r"board\.[\w-]+"
_SUITE_PLACEHOLDERS, _BOARD_PLACEHOLDERS = (
    re.compile(_PLACEHOLDER.replace("NAME", name)) for name in (_OWN_NAME, _BOARD_NAME)
)
_BOARD_PREFIX = "{board."
_SHARED_KEYS = frozenset(InheritableKeys.model_fields)


@dataclass(frozen=True)
class Subject:
    """Identifies one check of one target, whichever board runs it."""

    suite: str  # The suite's file, relative to pytest's root directory.
    case: str
    target: str
    soc: str
    check: str

    @property
    def name(self) -> str:
        return f"{self.case}-{self.target}-{self.check}"

    @property
    def is_python(self) -> bool:
        return self.suite.endswith(".py")


@dataclass(frozen=True)
class Layer:
    """The keys of `defaults`, of a case or of a target, with their location in the file."""

    at: Location
    data: Mapping[str, Any]


def literal(text: str) -> str:
    """Escape text for a suite, so that nothing in it is read as a variable or a placeholder."""
    return re.sub(rf"\{{+(?:{_OWN_NAME}|{_BOARD_NAME})\}}+", r"{\g<0>}", text).replace("${", "$${")


@dataclass(frozen=True, eq=False)
class Target:
    """One case on one target."""

    document: Document
    case: str
    name: str
    soc: str
    tags: tuple[str, ...]
    case_layers: tuple[Layer, ...]
    target_layers: tuple[Layer, ...] = ()
    known_failures: tuple[KnownFailure, ...] = ()
    # Caches the settings by the board's name, or under "" if they are the same for every board.
    _by_board: dict[str, Settings] = field(default_factory=dict)

    @property
    def checks(self) -> tuple[str, ...]:
        return (*BASE_JOB_CHECKS, *(check for check in ON_REQUEST if check in self._merged["expect"]))

    def runs_on(self, board: Board) -> bool:
        return self.soc in board.socs and set(self.tags) <= set(board.tags)

    def skip_reason(self, check: str) -> str | None:
        expectation = self._merged["expect"].get(check)
        reason = expectation.get("skip") if isinstance(expectation, Mapping) else None
        return reason and str(reason)

    def android_refusal(self, check: str) -> str | None:
        """Say why Android's benchmark_model cannot run the check. Return None if it can."""
        expectation = self._merged["expect"].get(check)
        keys = ["*", *(expectation if isinstance(expectation, Mapping) else ())]
        chain = self._merged.get("delegates")
        uses = [use for use in chain if isinstance(use, Mapping)] if isinstance(chain, list) else []
        features = {
            "engine": str(self._merged.get("engine")).lower() == "litert",
            "custom_ops": self._merged.get("custom_ops"),
            "exclude_nodes": any(use.get("exclude_nodes") for use in uses),
        }
        reasons = [*map(CHECKS[check].android_cannot.get, keys), *(CANNOT[key] for key in features if features[key])]
        return next(map(because, filter(None, reasons)), None)

    def subject(self, suite: str, check: str) -> Subject:
        return Subject(suite, self.case, self.name, self.soc, check)

    def model_size(self) -> int:
        """Return the model's size in bytes, or 0 if the file is missing or the settings depend on the board."""
        try:
            return self._by_board[""].model.stat().st_size
        except (KeyError, OSError):
            return 0

    def validate(self) -> None:
        """Check everything that can be checked without knowing the board."""
        for check in BASE_JOB_CHECKS:
            if switched_off(self._merged["expect"].get(check)):
                can_skip = "skip" in getattr(CHECKS[check].expectation, "model_fields", ())
                way_out = "write {skip: REASON}" if can_skip else "list it under 'known_failures'"
                raise self.error(["expect", check], f"this check always runs. If it cannot pass, {way_out}.")
        try:
            settings = Settings.model_validate(self._merged, context=self.document.context)
        except ValidationError as error:
            if errors := [found for found in error.errors() if not _depends_on_board(found["input"])]:
                raise self.error(*explain(errors, self._merged)) from None
        else:
            if not self.varies_with_board:
                self._by_board[""] = settings

    def settings(self, board: Board | None) -> Settings:
        """Return the validated settings. `board` may be None only if the target uses no variable of a board."""
        key = board.name if board and self.varies_with_board else ""
        if key not in self._by_board:
            data = _substitute(
                self._merged, (), _BOARD_PLACEHOLDERS, lambda name, at: self._board_value(board, name, at)
            )
            try:
                self._by_board[key] = Settings.model_validate(data, context=self.document.context)
            except ValidationError as error:
                raise self.error(*explain(error.errors(), data)) from None
        return self._by_board[key]

    def error(self, at: Location, message: str) -> UsageError:
        """Make an error for the setting `at`, which points to the layer that gave that setting."""
        layers = (*self.case_layers, *self.target_layers)
        if at and str(at[0]).startswith("source_"):
            layers, at = self.case_layers, (str(at[0]).removeprefix("source_"), *at[1:])
        if at and at[0] == "expect":
            layers = _defaults_first(layers)
        layer = max(reversed(layers), key=lambda layer: _depth_given(layer, at))
        if _depth_given(layer, at):
            return self.document.error((*layer.at, *at), message)
        return self.document.error(self.case_layers[-1].at, message)

    def _board_value(self, board: Board | None, name: str, at: Location) -> str:
        if board is None:
            raise self.error(at, f"{{{name}}} needs the board's entry in the inventory.")
        values = {"name": board.name, "soc": board.soc, **board.vars}
        variable = name.removeprefix("board.")
        if variable not in values:
            raise self.error(
                at, f"board {board.name} has no '{variable}' in its vars. {did_you_mean(variable, values)}"
            )
        return values[variable]

    @cached_property
    def varies_with_board(self) -> bool:
        return _BOARD_PREFIX in repr(self._merged)

    @cached_property
    def _merged(self) -> dict[str, Any]:
        """The raw settings of all the layers. Only the placeholders for a board's variables are left to fill in."""
        of_case, of_target = _merge(self.case_layers), _merge(self.target_layers)
        merged = _merge((*self.case_layers, *self.target_layers))
        # A target gives either a compiled `model` or a `compile` command. The last layer that gives one of them
        # cancels an inherited value of the other.
        choosing = [layer.data for layer in self.target_layers if "model" in layer.data or "compile" in layer.data]
        last = choosing[-1] if choosing else {}
        if last.get("compile") and not last.get("model"):
            of_target.pop("model", None)
            merged |= {key: of_case.get(key) for key in ("model", "sha256")}
        if switched_off(merged.get("compile")) or (last.get("model") and not last.get("compile")):
            merged.pop("compile", None)
        if "model" in of_target and "model" in of_case:  # The target's model was compiled from the case's.
            merged["source_model"], merged["source_sha256"] = of_case["model"], of_case.get("sha256")
            merged["sha256"] = of_target.get("sha256")
        names = {"case": self.case, "target": self.name}
        return dict(_substitute(merged, (), _SUITE_PLACEHOLDERS, lambda name, _at: names[name]))


def _merge(layers: tuple[Layer, ...]) -> dict[str, Any]:
    """Merge the layers. A later layer replaces a key, except that it adds to `env` and to `expect`."""
    merged: dict[str, Any] = {"env": {}}
    for layer in layers:
        for key, value in layer.data.items():
            if key in _SHARED_KEYS and value is not None:
                merged[key] = {**merged[key], **value} if key == "env" else value
    return merged | {"expect": merge_expect(layer.data.get("expect") or {} for layer in _defaults_first(layers))}


def _defaults_first(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """Order the layers for `expect`, where a case's own limits override those of a target under `defaults`."""
    return tuple(sorted(layers, key=lambda layer: layer.at[:1] != ("defaults",)))


def _depth_given(layer: Layer, at: Location) -> int:
    """Count the leading steps of `at` that the layer contains.

    Only `expect` and `env` are followed below the top level, since any other key comes whole from one layer.
    """
    if not at or layer.data.get(str(at[0])) is None:
        return 0
    value, depth = layer.data[str(at[0])], 1
    for step in at[1:] if at[0] in ("expect", "env") else ():
        if not isinstance(value, Mapping) or step not in value:
            break
        value, depth = value[step], depth + 1
    return depth


def _depends_on_board(value: object) -> bool:
    return isinstance(value, str) and _BOARD_PREFIX in value


def _substitute(data: Any, at: Location, pattern: re.Pattern[str], value_of: Callable[[str, Location], str]) -> Any:
    if isinstance(data, str):
        return pattern.sub(lambda match: match["literal"] or value_of(match["name"], at), data) if "{" in data else data
    if isinstance(data, dict):
        return {key: _substitute(value, (*at, key), pattern, value_of) for key, value in data.items()}
    if isinstance(data, list):
        return [_substitute(value, (*at, index), pattern, value_of) for index, value in enumerate(data)]
    return data
