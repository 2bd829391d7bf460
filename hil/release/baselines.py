"""Approved results, one small file for each case and target: LABEL/HARDWARE/SUITE/CASE@TARGET.json."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

from hil.checks import NotCompared, Snapshot
from hil.checks.placement import Node
from hil.checks.registry import check_named
from hil.protocol.codec import decode
from hil.release import stored
from hil.release.checkout import Checkout
from hil.release.entry import hardware
from hil.runner.result import Entry, Result
from hil.runner.snapshots import is_gross, snapshot

_VERSION = 1
_LONGEST_NAME = 100
_REMEDY = "Restore it from version control, or delete it and run `hil approve` again."


@dataclass(frozen=True)
class ApprovedSnapshot:
    """A snapshot as people review it: a node is one line, such as "0:12 CONV_2D"."""

    figures: Mapping[str, float]
    model: str = ""
    machine: str = ""
    off_accelerator: tuple[str, ...] | None = None
    setup: Mapping[str, str] = field(default_factory=dict)
    basis: Mapping[str, str] = field(default_factory=dict)
    invoke_ms: float | None = None  # taken in passing, so only a gross change is held against it

    def __post_init__(self) -> None:
        self.snapshot()  # so that a line spoilt by hand is reported with its file

    @classmethod
    def of(cls, seen: Snapshot) -> "ApprovedSnapshot":
        nodes = seen.off_accelerator
        lines = None if nodes is None else tuple(f"{n.subgraph}:{n.node} {n.op}" for n in nodes)
        figures = {name: float(f"{value:.8g}") for name, value in sorted(seen.figures.items())}
        # The checks that share a job have one time between them, which is kept with the placement.
        invoke_ms = float(f"{seen.invoke_ms:.3g}") if seen.invoke_ms and nodes is not None else None
        return cls(figures, seen.model, seen.machine, lines, seen.setup, seen.basis, invoke_ms)

    def replacing(self, old: "ApprovedSnapshot | None") -> "ApprovedSnapshot":
        """A time taken in passing differs in every run, so only a gross difference rewrites a file."""
        if old and old.invoke_ms and self.invoke_ms and not is_gross(*sorted((old.invoke_ms, self.invoke_ms))):
            return old if replace(self, invoke_ms=old.invoke_ms) == old else self
        return self

    def snapshot(self) -> Snapshot:
        nodes = None if self.off_accelerator is None else tuple(map(_node, self.off_accelerator))
        written = re.fullmatch(r"(.*) \((\w+)\)", self.setup.get("TFLite", ""))  # the format has "2.17.1 (c)"
        runtime = (written[2], written[1]) if written else None
        return Snapshot(
            self.figures, self.model, self.machine, nodes, self.setup, self.basis, {}, runtime, self.invoke_ms
        )


@dataclass(frozen=True)
class BaselineFile:
    checks: Mapping[str, ApprovedSnapshot]


def _load(path: Path) -> Mapping[str, ApprovedSnapshot]:
    with stored.opened(path, _VERSION, _REMEDY) as data:
        return decode(BaselineFile, data).checks


class Baselines:
    def __init__(self, folder: Path, label: str, checkout: Checkout | None = None) -> None:
        """With the project's checkout, a case keeps its baseline when it moves to another suite."""
        self.label = label
        self.folder = folder / file_name(label)
        self._checkout = checkout
        self._last: tuple[Path, Mapping[str, ApprovedSnapshot]] | None = None
        self._present = self.folder.is_dir()

    def approved(self, result: Result) -> Snapshot:
        if not self._present:
            raise NotCompared(f"there is no baseline '{self.label}'")
        if approved := self._read(self._source(result)).get(result.subject.check):
            return approved.snapshot()
        raise NotCompared(f"baseline '{self.label}' does not have it")

    def approve(self, entries: Iterable[Entry]) -> dict[Path, bool]:
        """Write the entries' figures, keeping what else a file holds. Gives each file, and whether it changed."""
        by_path: dict[Path, dict[str, Entry]] = defaultdict(dict)
        sources = {}
        for entry in sorted(entries, key=_how_bad):
            path = sources[self.path(entry.result)] = self.path(entry.result)
            by_path[path][entry.result.subject.check] = entry
            with suppress(NotCompared):
                sources[path] = self._source(entry.result)
        before = {path: self._read(sources[path]) for path in sorted(by_path)}
        changed = {}
        for path, old in before.items():
            now = {check: ApprovedSnapshot.of(snapshot(entry)) for check, entry in by_path[path].items()}
            new = {**old, **{check: approved.replacing(old.get(check)) for check, approved in now.items()}}
            if "measure" in new and not new["measure"].figures:  # The test has stopped measuring, as intended.
                del new["measure"]
            changed[path] = new != old or sources[path] != path
            if changed[path]:
                stored.save(path, BaselineFile(dict(sorted(new.items()))), _VERSION, indent=2)
            if sources[path] != path:
                sources[path].unlink(missing_ok=True)
        self._last, self._present = None, self.folder.is_dir()
        vars(self).pop("_by_name", None)
        return changed

    def gone(self, results: Sequence[Result]) -> Iterator[tuple[str, Path]]:
        """The name and file of each approved check, on the kinds of hardware that ran, that none of these is."""
        answered = set()
        for result in results:
            with suppress(NotCompared):
                answered.add((self._source(result), result.subject.check))
        # A check whose board was offline is still asked for, and has its own verdict.
        unreached = {result.subject.name for result in results if result.board is None}
        for kind in sorted({str(hardware(result.board)) for result in results}):
            for path in sorted((self.folder / kind).rglob("*@*.json")):
                case, _, target = map(unquote, path.stem.rpartition("@"))
                names = (f"{case}-{target}-{check}" for check in self._read(path) if (path, check) not in answered)
                yield from ((name, path) for name in names if name not in unreached)

    def path(self, result: Result) -> Path:
        subject = result.subject
        suite = [file_name(part) for part in Path(subject.suite).parts]
        name = f"{file_name(subject.case)}@{file_name(subject.target)}.json"
        return self.folder.joinpath(str(hardware(result.board)), *suite, name)

    def _source(self, result: Result) -> Path:
        """The case's own file, or else the one that it left behind in a suite that no longer has it."""
        own, top = self.path(result), self.folder / str(hardware(result.board))
        if self._checkout is None or own.exists():
            return own
        namesakes = {path: path.parent.relative_to(top) for path in self._by_name[own.name] if top in path.parents}
        left = [
            path for path, suite in namesakes.items() if not self._checkout.has(unquote(str(suite)), result.subject)
        ]
        if len(left) > 1 and result.job:
            model = result.job.model.sha256
            left = [path for path in left if any(one.model == model for one in self._read(path).values())] or left
        if len(left) > 1:
            raise NotCompared(f"several suites that are gone had a case of this name. Move its baseline to {own}")
        return left[0] if left else own

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for path in self.folder.rglob("*@*.json"):
            files[path.name].append(path)
        return files

    def _read(self, path: Path) -> Mapping[str, ApprovedSnapshot]:
        if self._last is None or self._last[0] != path:
            self._last = path, _load(path) if path.exists() else {}
        return self._last[1]


def file_name(text: str) -> str:
    """A different, harmless name for each text."""
    name = quote(text, safe=" +,=", errors="backslashreplace")
    if len(name) > _LONGEST_NAME:
        return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return f"%2E{name[1:]}" if name.startswith(".") else name or "%"


def _how_bad(entry: Entry) -> tuple[float, ...]:
    """When sibling boards answered for one target, the worst of them is approved, so that all pass next time."""
    verdict = entry.result.verdict
    declared = {**check_named(entry.result.subject.check).figures, **verdict.declared}
    signs = {name: 1 if figure.better == "lower" else -1 for name, figure in declared.items() if figure.better}
    return len(entry.off_accelerator or ()), *(sign * verdict.figures.get(name, 0) for name, sign in signs.items())


def _node(line: str) -> Node:
    place, op = line.split(" ", 1)
    subgraph, node = place.split(":")
    return Node(int(subgraph), int(node), op)
