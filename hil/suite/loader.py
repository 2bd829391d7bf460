"""Loads a suite file into its targets, and reports every mistake that can be found without a board."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hil.config import Document, read, soc_name
from hil.config.document import Location
from hil.config.fields import check_name
from hil.suite.merging import switched_off
from hil.suite.schema import BoardSelector, Expect, InheritableKeys, KnownFailure, KnownFailures
from hil.suite.target import Layer, Subject, Target
from hil.text import did_you_mean

MAX_TARGETS = 50_000
_FILE_KEYS = ("version", "defaults", "cases")
_CASE_KEYS = (*InheritableKeys.model_fields, "targets", "known_failures")
_TARGET_KEYS = (*InheritableKeys.model_fields, *BoardSelector.model_fields)


@dataclass(frozen=True)
class Suite:
    path: Path
    targets: tuple[Target, ...]

    def name(self, root: Path) -> str:
        return Path(os.path.relpath(self.path, root)).as_posix()

    def subjects(self, root: Path) -> list[Subject]:
        """List the checks that the suite asks for on each target, except those that it skips."""
        name = self.name(root)
        wanted = ((target, check) for target in self.targets for check in target.checks)
        return [target.subject(name, check) for target, check in wanted if not target.skip_reason(check)]


def load_suite(path: Path) -> Suite:
    document = read(path)
    _checked_mapping(document, (), document.data, _FILE_KEYS)
    defaults = _layer(document, ("defaults",), document.data.get("defaults"), _CASE_KEYS)
    cases = _checked_mapping(document, ("cases",), document.data.get("cases"))
    if not cases:
        raise document.error(["cases"], "the suite has no case. Add one under 'cases'.")
    targets: dict[str, Target] = {}
    for name, data in cases.items():
        for target in _targets_of_case(document, name, (defaults, _layer(document, ("cases", name), data, _CASE_KEYS))):
            item = f"{name}-{target.name}"
            if targets.setdefault(item, target) is not target:
                raise document.error(["cases", name], f"another case's tests are named {item} too. Rename one.")
        if len(targets) > MAX_TARGETS:
            raise document.error(["cases", name], f"over the limit of {MAX_TARGETS:,} targets. Split the suite.")
    return Suite(path, tuple(targets.values()))


def target_of_keys(subject: Subject, keys: dict[str, Any], source_keys: dict[str, Any]) -> Target:
    """Make a target from the keys that a Python test gives. `source_keys` describe the source model."""
    document = Document(None, keys)
    layers = (Layer((), source_keys),), (_layer(document, (), keys, InheritableKeys.model_fields),)
    return Target(document, subject.case, subject.target, subject.soc, (), *layers)


def _targets_of_case(document: Document, case: str, layers: tuple[Layer, ...]) -> Iterator[Target]:
    _check_name(document, layers[-1].at)
    targets = _target_layers(document, layers)
    if not targets:
        raise document.error(layers[-1].at, "the case has no target. Add 'targets: {host: {delegates: [xnnpack]}}'.")
    known = [pair for layer in layers for pair in _known_failures(document, layer)]
    built = {}
    for name, own in targets.items():
        selector = _board_selector(document, name, own)
        mine = tuple(failure for _, failure in known if soc_name(failure.target or name) == name)
        built[name] = Target(document, case, name, selector.soc, selector.tags, layers, own, mine)
        built[name].validate()
    for at, failure in known:
        _check_known_failure(document, at, failure, built)
    yield from built.values()


def _target_layers(document: Document, layers: tuple[Layer, ...]) -> dict[str, tuple[Layer, ...]]:
    """Collect each target's layers from `defaults` and the case, and drop the targets that the case switches off."""
    targets: dict[str, tuple[Layer, ...]] = {}
    for layer in layers:
        given = _checked_mapping(document, (*layer.at, "targets"), layer.data.get("targets"))
        for written, data in given.items():
            at, name = (*layer.at, "targets", written), soc_name(written)
            _check_name(document, at)
            if name != written and sum(soc_name(other) == name for other in given) > 1:
                raise document.error(at, f"this is a second target named {name}. Keep one.")
            if not switched_off(data):
                targets[name] = (*targets.get(name, ()), _layer(document, at, data, _TARGET_KEYS))
            elif targets.pop(name, None) is None:
                raise document.error(at, f"defaults has no such target to switch off. {did_you_mean(name, targets)}")
    return targets


def _board_selector(document: Document, name: str, layers: tuple[Layer, ...]) -> BoardSelector:
    given: dict[str, Any] = {"soc": name}
    for layer in layers:
        if own := {key: layer.data[key] for key in BoardSelector.model_fields if layer.data.get(key) is not None}:
            given = dict(document.validate(BoardSelector, given | own, layer.at))
    return BoardSelector.model_construct(**given)


def _known_failures(document: Document, layer: Layer) -> Iterator[tuple[Location, KnownFailure]]:
    if given := layer.data.get("known_failures"):
        failures = document.validate(KnownFailures, {"known_failures": given}, layer.at).known_failures
        yield from (((*layer.at, "known_failures", index), failure) for index, failure in enumerate(failures))


def _check_known_failure(document: Document, at: Location, failure: KnownFailure, targets: dict[str, Target]) -> None:
    name = failure.target and soc_name(failure.target)
    if at[0] == "defaults":
        if name and name not in _every_target_name(document):
            raise document.error([*at, "target"], f"no case has this target. {did_you_mean(name, targets)}")
        return
    if name and name not in targets:
        raise document.error([*at, "target"], f"the case has no such target. {did_you_mean(name, targets)}")
    checks = {check for target in targets.values() if name in (None, target.name) for check in target.checks}
    if failure.check and failure.check not in checks:
        raise document.error([*at, "check"], f"'expect' does not ask for {failure.check}. Remove this entry.")


def _every_target_name(document: Document) -> Iterator[str]:
    for layer in (document.data["defaults"], *document.data["cases"].values()):
        if isinstance(layer, Mapping) and isinstance(layer.get("targets"), Mapping):
            yield from map(soc_name, layer["targets"])


def _layer(document: Document, at: Location, data: Any, keys: Collection[str]) -> Layer:
    table = _checked_mapping(document, at, data, keys)
    for key in ("expect", "env"):
        _checked_mapping(document, (*at, key), table.get(key))
    return Layer(at, table)


def _checked_mapping(document: Document, at: Location, data: Any, keys: Collection[str] = ()) -> Mapping[str, Any]:
    """Require `data` to be a mapping or empty. If `keys` are given, it may have no others."""
    if data is None:
        return {}
    if not isinstance(data, Mapping):
        found = "a list" if isinstance(data, list) else "one value"
        raise document.error(at, f"expected keys and values, found {found}. Write each entry as 'NAME: ...'.")
    for key in data if keys else ():
        if key not in keys:
            raise document.error([*at, key], f"unknown key '{key:.60}'. {_hint(key, keys)}")
    return data


def _hint(key: str, keys: Collection[str]) -> str:
    if key in Expect.model_fields:
        return "It belongs under 'expect'."
    if key in (*_CASE_KEYS, *_TARGET_KEYS):
        return f"It belongs under a {'case' if key in _CASE_KEYS else 'target'}."
    return did_you_mean(key, keys)


def _check_name(document: Document, at: Location) -> None:
    try:
        check_name(str(at[-1]))
    except ValueError as error:
        raise document.error(at, str(error)) from None
