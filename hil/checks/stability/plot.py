"""The soak over time: latency, memory, temperature and clock, one above the other."""

from collections.abc import Iterator, Sequence

from hil.drawing import svg
from hil.drawing.chart import WIDTH, Point, ticks
from hil.protocol.stability import Window

_LEFT, _RIGHT, _PANEL, _GAP = 64, WIDTH - 24, 64, 38
_FAINT = f'fill="{svg.FAINT}"'


def plot(title: str, stamp: str, windows: Sequence[Window]) -> str:
    timed = all(window.elapsed_s for window in windows)  # the first release recorded no times
    across = [window.elapsed_s if timed else window.usage.count for window in windows]
    # Each has the least span that its axis shows, so that noise does not look like a trend.
    series: list[tuple[str, str, float, list[float | None]]] = [
        ("median latency, ms", svg.BLUE, windows[0].median_ms / 2, [window.median_ms for window in windows]),
        ("memory, MiB", svg.GREEN, 1, [window.usage.memory_kib / 1024 for window in windows]),
        ("temperature, C", svg.RED, 10, [window.temperature_c for window in windows]),
        ("fastest clock, MHz", svg.PURPLE, 200, [window.clock_mhz for window in windows]),
    ]
    marks, parts, top = ticks(across[-1], whole=not timed), [], svg.HEADER + 16
    for name, colour, least_span, values in series:
        points = [(x / marks[-1], value) for x, value in zip(across, values, strict=True) if value is not None]
        heading = f"{name}: {points[0][1]:.4g} to {points[-1][1]:.4g}" if points else f"{name}: not collected"
        parts.append(svg.text(_LEFT, top - 8, heading, f'fill="{colour}" font-weight="600"' if points else _FAINT))
        parts += _panel(points, least_span, top, colour, marks) if points else ()
        top += _PANEL + _GAP + 8 if points else 20
    parts.append(
        svg.text((_LEFT + _RIGHT) / 2, top - 6, "seconds" if timed else "runs", f'text-anchor="middle" {_FAINT}')
    )
    return svg.document(title, stamp, WIDTH, top + 4, parts)


def _panel(points: Sequence[Point], least_span: float, top: int, colour: str, marks: Sequence[float]) -> Iterator[str]:
    low, high = min(value for _, value in points), max(value for _, value in points)
    spare = max(0.0, least_span - (high - low)) / 2
    low, high = max(min(low, 0), low - spare), high + spare

    def at(share: float, value: float) -> Point:
        return _LEFT + share * (_RIGHT - _LEFT), top + _PANEL * (high - value) / (high - low or 1)

    for value in (low, high):
        yield svg.line([at(0, value), at(1, value)], svg.GRID)
        yield svg.text(_LEFT - 8, at(0, value)[1] + 4, f"{value:.4g}", f'text-anchor="end" {_FAINT}')
    for mark in marks:
        yield svg.text(at(mark / marks[-1], low)[0], top + _PANEL + 16, f"{mark:g}", f'text-anchor="middle" {_FAINT}')
    yield svg.line((at(*point) for point in points), colour, 'stroke-width="2" stroke-linejoin="round"')
