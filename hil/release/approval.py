"""Chooses which of a release's results may become its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from hil.errors import UsageError
from hil.release.entry import WORDS, Run
from hil.release.merge import Release
from hil.runner.result import Entry
from hil.runner.snapshots import has_baseline


@dataclass
class Approval:
    taken: list[Entry] = field(default_factory=list)
    also_passed: list[Entry] = field(default_factory=list)  # Of checks with no figures to compare, such as `finds`.
    left_out: list[tuple[str, str]] = field(default_factory=list)  # The name of each check, and why.

    @property
    def accepted_changes(self) -> list[tuple[str, str]]:
        changed = ((entry.result.subject.name, entry.change) for entry in self.taken)
        return [(name, change.text) for name, change in changed if change and change.trend == "regressed"]


def choose(release: Release, only: Sequence[str]) -> Approval:
    """Sort the results into those to approve and those to leave out.

    `only` holds glob patterns for the names of checks. If it is empty, every check is considered.
    """
    if (latest := release.runs[-1].header).never_began and not release.kept:
        raise UsageError(f"run {latest.id} ended before it used a board. Name an earlier run, or run pytest again.")
    with_baselines = [entry.result.subject.name for entry in release.entries if has_baseline(entry.result)]
    for pattern in only:
        if not any(fnmatchcase(name, pattern) for name in with_baselines):
            raise UsageError(f"--only '{pattern}' matches no check that has baselines. Try 'CASE-*'.")
    approval = Approval()
    for run, entry in release.kept:
        name = entry.result.subject.name
        if only and not any(fnmatchcase(name, pattern) for pattern in only):
            continue
        objection = _objection(release, run, entry, is_named=name in only)
        if not has_baseline(entry.result):
            if not objection:
                approval.also_passed.append(entry)
        elif objection:
            approval.left_out.append((name, objection))
        else:
            approval.taken.append(entry)
    return approval


def _objection(release: Release, run: Run, entry: Entry, is_named: bool) -> str | None:
    """Return why the entry cannot be approved, or None if it can."""
    if entry.flaky:
        return "flaky"
    # An earlier run's result may be about a model that has been replaced since.
    if run.header.id != release.runs[-1].header.id and release.staleness.since(run, entry).changed:
        return "stale"
    # A result that failed only against the old baseline is approved, because that is how a change is accepted. A result
    # that was inconclusive against it must be named with --only, because either measurement may be the noisy one.
    if entry.met_expectation and (entry.state != "inconclusive" or is_named):
        return None
    return WORDS[entry.state]
