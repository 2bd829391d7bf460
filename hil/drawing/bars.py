"""Rows of horizontal bars over one axis: lengths to compare, the parts of a whole, or spans of time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hil.drawing import svg
from hil.drawing.chart import WIDTH, ticks

_LEFT, _RIGHT, _STEP, _HEIGHT = 210, WIDTH - 110, 26, 18
_LEGEND_ENTRIES_PER_LINE = 4


class BarRow(NamedTuple):
    label: str
    bars: Sequence[tuple[float, float, str]]  # start, end and colour
    note: str = ""


def bars(
    title: str,
    stamp: str,
    legend: Iterable[tuple[str, str]],
    rows: Sequence[BarRow],
    axis: str,
    end: float | None = None,
) -> str:
    """Whatever lies beyond `end` is cut off."""
    marks = ticks(end or max(stop for row in rows for _, stop, _ in row.bars))
    end, entries = end or marks[-1], list(legend)
    lines = [entries[at : at + _LEGEND_ENTRIES_PER_LINE] for at in range(0, len(entries), _LEGEND_ENTRIES_PER_LINE)]
    parts = [svg.legend(svg.HEADER + 6 + 18 * number, line) for number, line in enumerate(lines)]
    top = svg.HEADER + 6 + 18 * len(lines)
    bottom, faint = top + _STEP * len(rows), f'text-anchor="middle" fill="{svg.FAINT}"'

    def x(value: float) -> float:
        return _LEFT + min(1, value / end) * (_RIGHT - _LEFT)

    for mark in (mark for mark in marks if mark <= end):
        parts += [
            svg.line([(x(mark), top), (x(mark), bottom)], svg.GRID),
            svg.text(x(mark), bottom + 16, f"{mark:g}", faint),
        ]
    for number, row in enumerate(rows):
        y = top + number * _STEP + (_STEP - _HEIGHT) / 2
        parts.append(svg.text(_LEFT - 8, y + 13, svg.shortened(row.label, 27), 'text-anchor="end"'))
        for start, stop, colour in (bar for bar in row.bars if bar[0] < end):
            # The gap keeps neighbours of one colour apart.
            parts.append(svg.rect(x(start), y, max(0.6, x(stop) - x(start) - 1), _HEIGHT, f'fill="{colour}"'))
        parts.append(svg.text(_RIGHT + 8, y + 13, row.note))
    parts.append(svg.text((_LEFT + _RIGHT) / 2, bottom + 34, axis, faint))
    return svg.document(title, stamp, WIDTH, bottom + 46, parts)
