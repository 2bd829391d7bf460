"""Axes that start at zero, with round ticks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hil.drawing import svg

WIDTH, HEIGHT = 640, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, WIDTH - 24, svg.HEADER + 24, HEIGHT - 48
Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    x_title: str
    x_ticks: Sequence[float]
    y_title: str
    y_ticks: Sequence[float]

    def at(self, x: float, y: float) -> Point:
        across = (x - self.x_ticks[0]) / (self.x_ticks[-1] - self.x_ticks[0] or 1)
        return _LEFT + across * (_RIGHT - _LEFT), _BOTTOM - min(1, y / self.y_ticks[-1]) * (_BOTTOM - _TOP)

    def line(self, points: Iterable[Point], colour: str, style: str = 'stroke-width="2"') -> str:
        return svg.line((self.at(*point) for point in points), colour, style)

    def dots(self, points: Iterable[Point], colour: str, size: int = 5) -> str:
        path = "".join("M{:.0f} {:.0f}h0".format(*self.at(*point)) for point in points)
        return f'<path d="{path}" stroke="{colour}" stroke-width="{size}" stroke-linecap="round"/>'

    def level(self, y: float, colour: str) -> str:
        return self.line([(self.x_ticks[0], y), (self.x_ticks[-1], y)], colour, 'stroke-dasharray="6 4"')

    def document(self, title: str, stamp: str, legend: Iterable[tuple[str, str]], parts: Iterable[str]) -> str:
        return svg.document(title, stamp, WIDTH, HEIGHT, [svg.legend(svg.HEADER + 6, legend), *self._axes(), *parts])

    def _axes(self) -> Iterator[str]:
        centred = f'text-anchor="middle" fill="{svg.FAINT}"'
        for value in self.y_ticks:
            _, y = self.at(0, value)
            yield svg.line([(_LEFT, y), (_RIGHT, y)], svg.GRID)
            yield svg.text(_LEFT - 8, y + 4, f"{value:.4g}", f'text-anchor="end" fill="{svg.FAINT}"')
        for value in self.x_ticks:
            yield svg.text(self.at(value, 0)[0], _BOTTOM + 18, f"{value:g}", centred)
        yield svg.text((_LEFT + _RIGHT) / 2, HEIGHT - 10, self.x_title, centred)
        yield svg.text(-(_TOP + _BOTTOM) / 2, 16, self.y_title, f'transform="rotate(-90)" {centred}')


def ticks(highest: float, whole: bool = False) -> list[float]:
    """From zero to a round number that is at least `highest`."""
    highest = highest if 1e-300 < highest < 1e300 else 1.0
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power * 5 >= highest)
    step = max(step, 1) if whole else step
    return [index * step for index in range(max(1, math.ceil(highest / step - 1e-9)) + 1)]
