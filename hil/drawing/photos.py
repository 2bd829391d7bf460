"""Rows of photos with captions. Rows are plain data, so a run record can keep them."""

import base64
import io
from collections.abc import Sequence
from html import escape

from PIL import Image

from hil.drawing import svg

Panel = tuple[str, str]  # a caption, and a JPEG in base64 or nothing
PhotoRow = tuple[str, Sequence[Panel]]  # a heading, and the panels under it

SIDE = 360
_TEXT_HEIGHT = 15  # larger than a chart's, since a printout shrinks a gallery more
_LINE = 20


def scaled(image: Image.Image) -> Image.Image:
    """To the size of a panel. Draw on the result, so that lines and text stay sharp."""
    zoom = SIDE / max(image.size)
    return image.convert("RGB").resize((max(1, round(image.width * zoom)), max(1, round(image.height * zoom))))


def panel(caption: str, image: Image.Image | None) -> Panel:
    if image is None:
        return caption, ""
    scaled(image).save(file := io.BytesIO(), "JPEG", quality=80)
    return caption, base64.b64encode(file.getvalue()).decode()


def gallery(title: str, stamp: str, rows: Sequence[PhotoRow]) -> str:
    parts, y = [], svg.HEADER
    for heading, panels in rows:
        parts.append(svg.text(svg.MARGIN, y + _LINE, svg.shortened(heading, 38 * len(panels)), 'font-weight="600"'))
        y += 2 * _LINE
        for column, (caption, jpeg) in enumerate(panels):
            x = svg.MARGIN + column * (SIDE + svg.MARGIN)
            parts.append(svg.text(x, y, svg.shortened(caption, 42)))
            if jpeg:
                place = f'x="{x}" y="{y + 6}" width="{SIDE}" height="{SIDE}" preserveAspectRatio="xMinYMin"'
                parts.append(f'<image {place} href="data:image/jpeg;base64,{escape(jpeg)}"/>')
        y += 6 + SIDE * any(jpeg for _, jpeg in panels)
    width = svg.MARGIN + max(len(panels) for _, panels in rows) * (SIDE + svg.MARGIN)
    return svg.document(title, stamp, width, y + svg.MARGIN, [f'<g font-size="{_TEXT_HEIGHT}">', *parts, "</g>"])
