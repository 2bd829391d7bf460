"""The few SVG shapes that the pictures are made of. Every text goes through `text`, which escapes it."""

from collections.abc import Iterable
from html import escape

from hil.text import printable

INK, FAINT, GRID = "#1c2430", "#5b6675", "#dfe3e8"
# Okabe and Ito's colours, which stay apart for people with any common colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#e69f00", "#007a58", "#c44e00", "#a8467d"
MARGIN = 16
HEADER = 44


def document(title: str, stamp: str, width: float, height: float, parts: Iterable[str]) -> str:
    """`stamp` warns of a board that is not real, so that the picture says so wherever it is pasted."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="system-ui,sans-serif" font-size="12" fill="{INK}">'
        '<rect width="100%" height="100%" fill="#fff"/>'
        + text(MARGIN, 26, shortened(title, int((width - 150) / 8.5)), 'font-size="14" font-weight="600"')
        + text(width - MARGIN, 26, stamp.upper(), f'text-anchor="end" font-weight="700" fill="{PURPLE}"')
        + "".join(parts)
        + "</svg>"
    )


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(printable(content))}</text>'


def rect(x: float, y: float, width: float, height: float, style: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" {style}/>'


def line(points: Iterable[tuple[float, float]], colour: str, style: str = "") -> str:
    joined = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{joined}" fill="none" stroke="{colour}" {style}/>'


def legend(y: float, entries: Iterable[tuple[str, str]]) -> str:
    parts, x = [], float(MARGIN)
    for name, colour in entries:
        parts += [rect(x, y - 10, 12, 12, f'rx="2" fill="{colour}"'), text(x + 17, y, name)]
        x += 36 + 7 * len(name)
    return "".join(parts)


def shortened(content: str, most: int) -> str:
    return content if len(content) <= most else f"{content[: most - 1]}…"
