"""The figures of the checks that a case asks for, each with its trend. Checks declare what they mean."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from hil.checks import Figure
from hil.checks.baseline import UNIT_OF
from hil.checks.registry import BASE_JOB_CHECKS, check_named
from hil.release.entry import hardware
from hil.release.merge import Release
from hil.runner.result import Earlier, Entry
from hil.runner.snapshots import snapshot, unlike

_WIDTH, _HEIGHT, _MARGIN = 96, 24, 4
_LEAST_RANGE = 0.2  # of the largest value, so that noise does not fill the height


class TrendPoint(NamedTuple):
    label: str
    value: float


@dataclass(frozen=True)
class FigureTrend:
    title: str
    figure: Figure
    earlier: float | None  # what it was compared with
    points: tuple[TrendPoint, ...]  # oldest first; the last is this release's

    @property
    def value(self) -> float:
        return self.points[-1].value

    @property
    def difference(self) -> str:
        change = round(self.value / self.earlier - 1, 3) if self.earlier and self.earlier > 0 else 0
        return f"{change:+.1%}" if change else ""

    @property
    def corners(self) -> list[tuple[float, float]]:
        """The points of its trend line, in a picture of _WIDTH by _HEIGHT."""
        values = [point.value for point in self.points]
        middle = max(values) / 2 + min(values) / 2
        span = max(max(values) - min(values), _LEAST_RANGE * max(map(abs, values))) or 1.0
        step, height = (_WIDTH - 2 * _MARGIN) / max(1, len(values) - 1), _HEIGHT - 2 * _MARGIN
        return [
            (round(_MARGIN + index * step, 1), round(_HEIGHT / 2 - (value - middle) / span * height, 1))
            for index, value in enumerate(values)
        ]


@dataclass(frozen=True)
class ResultFigures:
    entry: Entry
    series: tuple[FigureTrend, ...]
    others: tuple[str, ...]  # figures that are neither better nor worse, in words


def measured(release: Release, history: Iterable[Release]) -> dict[str, list[ResultFigures]]:
    """By check, less those that only the matrix shows. `history` is slow, so it is read only if there is a figure."""
    entries = [
        entry for entry in release.entries if entry.result.subject.check not in BASE_JOB_CHECKS and _titled(entry)
    ]
    points: list[dict[str, list[TrendPoint]]] = [defaultdict(list) for _ in entries]
    for earlier in history if entries else ():
        for old, by_figure in zip(_counterparts(entries, earlier), points, strict=True):
            for name, value in old.result.verdict.figures.items() if old else ():
                by_figure[name].append(TrendPoint(earlier.label, value))
    by_check = defaultdict(list)
    for entry, by_figure in zip(entries, points, strict=True):
        by_check[entry.result.subject.check].append(_measured(entry, by_figure, release.label))
    place = attrgetter("entry.result.subject.case", "entry.result.subject.target", "entry.board")
    return {check: sorted(by_check[check], key=place) for check in sorted(by_check)}


def _titled(entry: Entry) -> dict[str, Figure]:
    verdict = entry.result.verdict
    declared = {**check_named(entry.result.subject.check).figures, **verdict.declared}
    return {
        name: figure for name, figure in declared.items() if name in verdict.figures and (figure.title or figure.better)
    }


def _measured(entry: Entry, earlier: dict[str, list[TrendPoint]], label: str) -> ResultFigures:
    verdict, before = entry.result.verdict, entry.earlier or Earlier("", {})
    users_own = not check_named(entry.result.subject.check).figures
    series, others = [], []
    for name, figure in _titled(entry).items():
        if figure.better or users_own:
            points = (*earlier[name], TrendPoint(label, verdict.figures[name]))
            same_unit = before.basis.get(UNIT_OF + name, figure.unit) == figure.unit
            was = before.figures.get(name) if same_unit else None
            series.append(FigureTrend(figure.title or name, figure, was, points))
        else:
            others.append(f"{figure.title} {figure.text(verdict.figures[name])}")
    return ResultFigures(entry, tuple(series), tuple(others))


def _counterparts(entries: Sequence[Entry], earlier: Release) -> Iterator[Entry | None]:
    """For each entry, the latest comparable result from its own board, or else from a sibling."""
    by_subject = defaultdict(list)
    for old in earlier.entries:
        if old.result.verdict.figures:
            by_subject[old.result.subject, hardware(old.result.board)].append(old)
    for entry in entries:
        check, now = check_named(entry.result.subject.check), snapshot(entry)
        candidates = by_subject[entry.result.subject, hardware(entry.result.board)]
        alike = [old for old in reversed(candidates) if not unlike(check, snapshot(old), now)]
        yield next((old for old in alike if old.board == entry.board), alike[0] if alike else None)
