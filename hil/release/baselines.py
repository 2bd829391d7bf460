"""Approved results, one small file for each case and target: LABEL/HARDWARE/SUITE/CASE@TARGET.json."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.release import stored
from hil.release.changes import COMPARED, Snapshot, change, setup_changes, snapshot
from hil.release.entry import Change, Entry, Node, hardware

_LONGEST_NAME = 100
_REMEDY = "Restore it from version control, or delete it and run `hil approve` again."


@dataclass(frozen=True)
class Approved:
    """A snapshot as people review it: a node is one line, such as "0:12 CONV_2D"."""

    figures: Mapping[str, float]
    model: str = ""
    machine: str = ""
    off_accelerator: tuple[str, ...] | None = None
    setup: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.snapshot()  # so that a line spoilt by hand is reported with its file

    @classmethod
    def of(cls, seen: Snapshot) -> "Approved":
        nodes = seen.off_accelerator
        lines = None if nodes is None else tuple(f"{n.subgraph}:{n.node} {n.op}" for n in nodes)
        figures = {name: float(f"{value:.8g}") for name, value in sorted(seen.figures.items())}
        return cls(figures, seen.model, seen.machine, lines, seen.setup)

    def snapshot(self) -> Snapshot:
        nodes = None if self.off_accelerator is None else tuple(map(_node, self.off_accelerator))
        return Snapshot(self.figures, self.model, self.machine, nodes, self.setup)


@dataclass(frozen=True)
class BaselineFile:
    checks: Mapping[str, Approved]


class Baselines:
    def __init__(self, folder: Path, label: str) -> None:
        self.label = label
        self.folder = folder / file_name(label)
        self._last: tuple[Path, Mapping[str, Approved]] | None = None
        self._present = self.folder.is_dir()

    def judged(self, entry: Entry) -> Entry:
        """The entry with its change since the baseline. A pass that regressed becomes a failure."""
        result = entry.result
        if not (self._present and comparable(entry) and result.verdict.outcome in ("pass", "fail")):
            return entry
        approved = self._read(self.path(entry)).get(result.subject.check)
        if approved is None:
            return entry
        before, after = approved.snapshot(), snapshot(entry)
        found = change(result.subject.check, before, after)
        if found is None:
            return entry
        found = replace(found, since=self.label)
        verdict = _amended(result.verdict, found, tuple(setup_changes(before, after)))
        return replace(entry, result=replace(result, verdict=verdict), change=found)

    def approve(self, entries: Iterable[Entry]) -> dict[Path, bool]:
        """Write the entries' figures, keeping what else a file holds. Gives each file, and whether it changed."""
        by_path: dict[Path, dict[str, Entry]] = defaultdict(dict)
        for entry in sorted(entries, key=_slack):
            by_path[self.path(entry)][entry.result.subject.check] = entry
        before = {path: self._read(path) for path in sorted(by_path)}
        changed = {}
        for path, old in before.items():
            new = {**old, **{check: Approved.of(snapshot(entry)) for check, entry in by_path[path].items()}}
            changed[path] = new != old
            if changed[path]:
                stored.save(path, BaselineFile(dict(sorted(new.items()))), indent=2)
        self._last, self._present = None, self.folder.is_dir()
        return changed

    def path(self, entry: Entry) -> Path:
        subject = entry.result.subject
        suite = [file_name(part) for part in Path(subject.suite).parts]
        name = f"{file_name(subject.case)}@{file_name(subject.target)}.json"
        return self.folder.joinpath(str(hardware(entry.result.board)), *suite, name)

    def _read(self, path: Path) -> Mapping[str, Approved]:
        if self._last is None or self._last[0] != path:
            self._last = path, stored.load(path, BaselineFile, _REMEDY).checks if path.exists() else {}
        return self._last[1]


def confirmed(first: Entry, again: Callable[[], Entry]) -> Entry:
    """Now and then a whole run is slow with nothing to show for it. A second that matches the baseline overrules it."""
    found = first.change
    if not (first.result.subject.check == "latency" and first.met_expectation and found and found.trend == "regressed"):
        return first
    second = again()
    # That a sibling board is fast says nothing of the one that was slow.
    if second.state != "pass" or second.change is None or second.board != first.board:
        return first
    verdict = second.result.verdict
    details = (*verdict.details, f"This is a second run. The first looked like a regression: {found.text}")
    return replace(second, result=replace(second.result, verdict=replace(verdict, details=details)))


def comparable(entry: Entry) -> bool:
    return entry.result.board is not None and entry.result.subject.check in COMPARED


def file_name(text: str) -> str:
    """A different, harmless name for each text."""
    name = quote(text, safe=" +,=", errors="backslashreplace")
    if len(name) > _LONGEST_NAME:
        return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return f"%2E{name[1:]}" if name.startswith(".") else name or "%"


def _slack(entry: Entry) -> tuple[float, ...]:
    """When sibling boards answered for one target, the worst of them is approved, so that all pass next time."""
    figures = Counter(entry.result.verdict.figures)
    return len(entry.off_accelerator or ()), figures["median_ms"], figures["max_steps"], figures["max_abs"]


def _node(line: str) -> Node:
    place, op = line.split(" ", 1)
    subgraph, node = place.split(":")
    return Node(int(subgraph), int(node), op)


def _amended(verdict: Verdict, found: Change, also_changed: tuple[str, ...]) -> Verdict:
    message = f"{found.text}, against baseline '{found.since}'"
    if found.trend == "inconclusive" and verdict.outcome == "pass":
        return replace(verdict, outcome="inconclusive", summary=message)
    if found.trend != "regressed":
        return verdict
    remedy = "Look at what else changed since the baseline. If the change is intended, accept it with `hil approve`."
    cause = Cause("regression", message, remedy, also_changed)
    if verdict.outcome == "pass":
        return replace(verdict, outcome="fail", summary=message, causes=(cause, *verdict.causes))
    return replace(verdict, causes=(*verdict.causes, cause))
