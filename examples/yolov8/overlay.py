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
        label = caption(f" {names[index]} {found.scores[index]:.2f} ", colour, zoom=max(1, photo.width // 600))
        image.paste(label, (max(left, 0), max(top, 0)))
    return image


def caption(text: str, colour: str, zoom: int) -> Image.Image:
    """It is drawn small and then enlarged, since the Pillow of older boards has its font in one size only."""
    _, _, width, height = ImageDraw.Draw(Image.new("RGB", (1, 1))).textbbox((0, 0), text)
    label = Image.new("RGB", (int(width), int(height) + 2), colour)
    ImageDraw.Draw(label).text((0, 0), text, fill="black")
    return label.resize((zoom * label.width, zoom * label.height), Image.BICUBIC)
