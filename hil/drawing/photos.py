"""Rows of photos with captions. Rows are plain data, so a run record can keep them."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple
from unicodedata import east_asian_width

from PIL import Image

from hil.drawing import svg

# The left and bottom edge as fractions of the photo's longer side, then the text and its background colour.
Label = tuple[float, float, str, str]
Panel = tuple[str, str, Sequence[Label]]  # a caption, a JPEG in base64 or nothing, and the photo's labels
PhotoRow = tuple[str, Sequence[Panel]]  # a heading, and the panels under it

SIDE = 360
_TEXT_HEIGHT = 15  # larger than a chart's, since a printout shrinks a gallery more
_LINE = 20
_LETTER_WIDTH = 9


class LabelledPhoto(NamedTuple):
    """Labels stay text and are not painted in, so that the browser's fonts show any script, sharply in print too."""

    image: Image.Image
    labels: Sequence[Label] = ()  # Of two that overlap, only the earlier is shown.


def scaled(image: Image.Image) -> Image.Image:
    """To the size of a panel. Draw on the result, so that lines stay sharp."""
    zoom = SIDE / max(image.size)
    return image.convert("RGB").resize((max(1, round(image.width * zoom)), max(1, round(image.height * zoom))))


def panel(caption: str, photo: LabelledPhoto | None) -> Panel:
    if photo is None:
        return caption, "", ()
    scaled(photo.image).save(file := io.BytesIO(), "JPEG", quality=80)
    return caption, base64.b64encode(file.getvalue()).decode(), photo.labels


def gallery(title: str, stamp: str, rows: Sequence[PhotoRow]) -> str:
    parts, y = [], svg.HEADER
    for heading, panels in rows:
        parts.append(svg.text(svg.MARGIN, y + _LINE, svg.shortened(heading, 38 * len(panels)), 'font-weight="600"'))
        y += 2 * _LINE
        for column, (caption, jpeg, *labels) in enumerate(panels):  # A version 1 record has no labels.
            x = svg.MARGIN + column * (SIDE + svg.MARGIN)
            parts.append(svg.text(x, y, svg.shortened(caption, 42)))
            if jpeg:
                place = f'x="{x}" y="{y + 6}" width="{SIDE}" height="{SIDE}" preserveAspectRatio="xMinYMin"'
                parts.append(f'<image {place} href="data:image/jpeg;base64,{escape(jpeg)}"/>')
                parts += _labels(x, y + 6, labels[0] if labels else ())
        y += 6 + SIDE * any(each[1] for each in panels)
    width = svg.MARGIN + max(len(panels) for _, panels in rows) * (SIDE + svg.MARGIN)
    return svg.document(title, stamp, width, y + svg.MARGIN, [f'<g font-size="{_TEXT_HEIGHT}">', *parts, "</g>"])


def _labels(x: float, y: float, labels: Sequence[Label]) -> Iterator[str]:
    taken: list[tuple[float, float, float]] = []
    for left, bottom, text, colour in labels:
        width = min(SIDE, 4 + _LETTER_WIDTH * sum(1 + (east_asian_width(letter) in "WF") for letter in text))
        left, top = min(left * SIDE, SIDE - width), max(0, bottom * SIDE - _LINE)
        if any(abs(top - at) < _LINE and left < end and start < left + width for start, end, at in taken):
            continue
        taken.append((left, left + width, top))
        yield svg.rect(x + left, y + top, width, _LINE, f'fill="{escape(colour)}"')
        yield svg.text(
            x + left + 2, y + top + _TEXT_HEIGHT, text, f'textLength="{width - 4}" lengthAdjust="spacingAndGlyphs"'
        )
