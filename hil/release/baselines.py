"""Stores approved results, in one small file for each case and target: LABEL/HARDWARE/SUITE/CASE@TARGET.json."""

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
from hil.checks.baseline import ScoresByClass
from hil.checks.placement import Node
from hil.checks.registry import PYTHON_FIGURES, check_named
from hil.protocol.codec import decode
from hil.release import stored
from hil.release.checkout import Checkout
from hil.release.entry import hardware
from hil.runner.result import Entry, Result
from hil.runner.snapshots import is_gross, snapshot

_VERSION = 2  # It adds `passed` and `by_class` to version 1.
_LONGEST_NAME = 100
_REMEDY = "Restore it from version control, or delete it and run `hil approve` again."


@dataclass(frozen=True)
class ApprovedSnapshot:
    """A snapshot in the form that is stored for people to review. Each node is one line, such as "0:12 CONV_2D"."""

    figures: Mapping[str, float]
    model: str = ""
    machine: str = ""
    off_accelerator: tuple[str, ...] | None = None
    setup: Mapping[str, str] = field(default_factory=dict)
    basis: Mapping[str, str] = field(default_factory=dict)
    invoke_ms: float | None = None  # a rough time from the shared job, so only a gross change counts
    by_class: ScoresByClass = field(default_factory=dict)  # only shown beside later scores

    def __post_init__(self) -> None:
        self.snapshot()  # parse now, so that a bad hand edit is reported with the file's name

    @classmethod
    def of(cls, seen: Snapshot) -> "ApprovedSnapshot":
        nodes = seen.off_accelerator
        lines = None if nodes is None else tuple(f"{n.subgraph}:{n.node} {n.op}" for n in nodes)
        figures = {name: float(f"{value:.8g}") for name, value in sorted(seen.figures.items())}
        # The checks that share a job have the same time, so only the check that stores the placement stores it.
        invoke_ms = float(f"{seen.invoke_ms:.3g}") if seen.invoke_ms and nodes is not None else None
        by_class = {
            figure: {name: round(score, 4) for name, score in sorted(scores.items())}
            for figure, scores in seen.by_class.items()
        }
        return cls(figures, seen.model, seen.machine, lines, seen.setup, seen.basis, invoke_ms, by_class)

    def replacing(self, old: "ApprovedSnapshot | None") -> "ApprovedSnapshot":
        """Return `old` if only the rough time differs, and not grossly, so that noise does not rewrite the file."""
        if old and old.invoke_ms and self.invoke_ms and not is_gross(*sorted((old.invoke_ms, self.invoke_ms))):
            return old if replace(self, invoke_ms=old.invoke_ms) == old else self
        return self

    def snapshot(self) -> Snapshot:
        nodes = None if self.off_accelerator is None else tuple(map(_node, self.off_accelerator))
        written = re.fullmatch(r"(.*) \((\w+)\)", self.setup.get("TFLite", ""))  # stored as "2.17.1 (c)"
        runtime = (written[2], written[1]) if written else None
        return Snapshot(
            self.figures,
            self.model,
            self.machine,
            nodes,
            self.setup,
            self.basis,
            {},
            runtime,
            self.invoke_ms,
            self.by_class,
        )


@dataclass(frozen=True)
class BaselineFile:
    checks: Mapping[str, ApprovedSnapshot]
    passed: tuple[str, ...] = ()  # The case's other checks that passed. They have no figures to compare.


def _load(path: Path) -> BaselineFile:
    with stored.opened(path, _VERSION, _REMEDY) as data:
        return decode(BaselineFile, data)


class Baselines:
    def __init__(self, folder: Path, label: str, checkout: Checkout | None = None) -> None:
        """If `checkout` is given, a case keeps its baseline when it moves to another suite."""
        self.label = label
        self.folder = folder / file_name(label)
        self._checkout = checkout
        self._last: tuple[Path, BaselineFile] | None = None
        self._exists = self.folder.is_dir()

    def approved(self, result: Result) -> Snapshot:
        if not self._exists:
            raise NotCompared(f"there is no baseline '{self.label}'")
        file = self._read(self._source(result))
        if approved := file.checks.get(result.subject.check):
            return approved.snapshot()
        if result.subject.check in file.passed:
            return Snapshot({})
        raise NotCompared(f"baseline '{self.label}' does not have it")

    def approve(self, entries: Iterable[Entry], also_passed: Iterable[Entry] = ()) -> dict[Path, bool]:
        """Write the entries' figures, and keep the other checks in each file. Return whether each file changed."""
        by_path: dict[Path, dict[str, Entry]] = defaultdict(dict)
        sources = {}
        for entry in sorted(entries, key=_badness):
            path = sources[self.path(entry.result)] = self.path(entry.result)
            by_path[path][entry.result.subject.check] = entry
            with suppress(NotCompared):
                sources[path] = self._source(entry.result)
        passed = defaultdict(set)
        for entry in also_passed:
            passed[self.path(entry.result)].add(entry.result.subject.check)
        before = {path: self._read(sources[path]) for path in sorted(by_path)}
        changed = {}
        for path, old in before.items():
            now = {check: ApprovedSnapshot.of(snapshot(entry)) for check, entry in by_path[path].items()}
            new = {
                **old.checks,
                **{check: approved.replacing(old.checks.get(check)) for check, approved in now.items()},
            }
            if PYTHON_FIGURES in new and not new[PYTHON_FIGURES].figures:  # approving no figures drops the old ones
                del new[PYTHON_FIGURES]
            file = BaselineFile(dict(sorted(new.items())), tuple(sorted({*old.passed, *passed[path]})))
            changed[path] = file != old or sources[path] != path
            if changed[path]:
                stored.save(path, file, _VERSION, indent=2)
            if sources[path] != path:
                sources[path].unlink(missing_ok=True)
        self._last, self._exists = None, self.folder.is_dir()
        vars(self).pop("_by_name", None)
        return changed

    def gone(self, results: Sequence[Result]) -> Iterator[tuple[str, Path]]:
        """Yield the name and file of each approved check that has no result, on the kinds of hardware that ran."""
        answered = set()
        for result in results:
            with suppress(NotCompared):
                answered.add((self._source(result), result.subject.check))
        # A check whose board was offline is not gone: a suite still asks for it, and it has a verdict of its own.
        unreached = {result.subject.name for result in results if result.board is None}
        for kind in sorted({str(hardware(result.board)) for result in results}):
            for path in sorted((self.folder / kind).rglob("*@*.json")):
                case, _, target = map(unquote, path.stem.rpartition("@"))
                unanswered = (check for check in self._read(path).checks if (path, check) not in answered)
                names = (f"{case}-{target}-{check}" for check in unanswered)
                yield from ((name, path) for name in names if name not in unreached)

    def path(self, result: Result) -> Path:
        subject = result.subject
        suite = [file_name(part) for part in Path(subject.suite).parts]
        name = f"{file_name(subject.case)}@{file_name(subject.target)}.json"
        return self.folder.joinpath(str(hardware(result.board)), *suite, name)

    def _source(self, result: Result) -> Path:
        """Return the case's baseline file. For a case that has moved, that is the file under its former suite."""
        own, top = self.path(result), self.folder / str(hardware(result.board))
        if self._checkout is None or own.exists():
            return own
        namesakes = {path: path.parent.relative_to(top) for path in self._by_name[own.name] if top in path.parents}
        left = [
            path for path, suite in namesakes.items() if not self._checkout.has(unquote(str(suite)), result.subject)
        ]
        if len(left) > 1 and result.job:
            model = result.job.model.sha256
            models = {path: {one.model for one in self._read(path).checks.values()} for path in left}
            left = [path for path in left if model in models[path]] or left
        if len(left) > 1:
            raise NotCompared(f"several suites that are gone had a case of this name. Move its baseline to {own}")
        return left[0] if left else own

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for path in self.folder.rglob("*@*.json"):
            files[path.name].append(path)
        return files

    def _read(self, path: Path) -> BaselineFile:
        if self._last is None or self._last[0] != path:
            self._last = path, _load(path) if path.exists() else BaselineFile({})
        return self._last[1]


def file_name(text: str) -> str:
    """Turn any text into a safe file name. Different texts give different names."""
    name = quote(text, safe=" +,=", errors="backslashreplace")
    if len(name) > _LONGEST_NAME:
        return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return f"%2E{name[1:]}" if name.startswith(".") else name or "%"


def _badness(entry: Entry) -> tuple[float, ...]:
    """Sort key that puts the worst result last.

    When several boards ran one target, the worst result is approved, so that all of those boards pass next time.
    """
    verdict = entry.result.verdict
    declared = {**check_named(entry.result.subject.check).figures, **verdict.declared}
    signs = {name: 1 if figure.better == "lower" else -1 for name, figure in declared.items() if figure.better}
    return len(entry.off_accelerator or ()), *(sign * verdict.figures.get(name, 0) for name, sign in signs.items())


def _node(line: str) -> Node:
    place, op = line.split(" ", 1)
    subgraph, node = place.split(":")
    return Node(int(subgraph), int(node), op)
