"""Draws what was found on the photo."""

from __future__ import annotations

import numpy as np
from head import Found
from PIL import Image, ImageDraw

COLOURS = ("#56b4e9", "#e69f00", "#00c592", "#f0e442", "#cc79a7", "#ff7f50")
MASK_OPACITY = 110


def draw(photo: Image.Image, found: Found, names: list[str]) -> Image.Image:
    image = photo.copy()
    pen = ImageDraw.Draw(image)
    for index in reversed(range(len(names))):
        left, top, right, bottom = np.rint(found.boxes[index]).astype(int).tolist()
        if right <= left or bottom <= top:
            continue
        colour = COLOURS[index % len(COLOURS)]
        if found.masks is not None:
            logits = Image.fromarray(found.masks[index]).resize((right - left, bottom - top), Image.BILINEAR)
            pen.bitmap((left, top), Image.fromarray((np.asarray(logits) > 0) * np.uint8(MASK_OPACITY)), fill=colour)
        pen.rectangle((left, top, right, bottom), outline=colour, width=max(1, photo.width // 400))
        text, corner = f" {names[index]} {found.scores[index]:.2f} ", (max(left, 0), max(top, 0))
        pen.rectangle(pen.textbbox(corner, text), fill=colour)
        pen.text(corner, text, fill="black")
    return image
