"""Converts labelled outlines and a model's masks to COCO's run-length encoding, on one grid over the picture."""

import math
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from hil.inputs.arrays import Array
from hil.inputs.images import PictureRegion
from hil.inputs.labelled.sets import Annotations

RunLengths = dict[str, Any]
_LONGEST_SIDE = 1280  # A finer grid would only be slower: a model's masks are far coarser.
_MOST_PIXELS = 1 << 27


def grid_for(labels: Annotations, picture: tuple[int, int]) -> tuple[int, int]:
    """Return the grid's width and height. Labels that are already run-length encoded dictate the grid."""
    for each in labels.objects:
        if isinstance(each.outline, dict):
            return each.outline["size"][1], each.outline["size"][0]
    shrink = min(1, _LONGEST_SIDE / max(picture))
    return math.ceil(picture[0] * shrink), math.ceil(picture[1] * shrink)


def labelled_runs(outline: Any, units: tuple[float, float], grid: tuple[int, int]) -> RunLengths:
    """Encode a labelled outline. Raise ValueError if its runs do not fill the grid, since pycocotools would hang."""
    width, height = grid
    if isinstance(outline, dict):
        counts = outline["counts"]
        pixels = sum(_unpacked(counts) if isinstance(counts, str) else counts)
        if tuple(outline["size"]) != (height, width) or not pixels == width * height <= _MOST_PIXELS:
            raise ValueError("its counts do not add up to the picture's size")
        runs: RunLengths = outline if isinstance(counts, str) else coco_mask.frPyObjects(outline, height, width)
        return runs
    points = (np.reshape(polygon, (-1, 2)) * np.divide(grid, units) for polygon in outline if len(polygon) >= 6)
    polygons = [np.clip(each, -max(grid), 2 * max(grid)).ravel().tolist() for each in points]
    return dict(coco_mask.merge(coco_mask.frPyObjects(polygons or [[0] * 6], height, width)))


def found_runs(mask: Array, region: PictureRegion, grid: tuple[int, int]) -> RunLengths:
    """Encode a model's mask, which covers its whole input. Only the part around the object is enlarged."""
    whole = np.zeros(grid[::-1], np.uint8, order="F")
    columns, rows = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    if rows.size:
        cells = np.tile(mask.shape[::-1], 2)
        around = np.array([columns[0] - 1, rows[0] - 1, columns[-1] + 2, rows[-1] + 2]) / cells
        left, top, right, bottom = window = np.rint(region.in_picture(around) * np.tile(grid, 2)).astype(int)
        if right > left and bottom > top:
            extent = region.in_input(window / np.tile(grid, 2)) * cells
            enlarged = Image.fromarray(mask.astype(np.uint8) * 255).transform(
                (right - left, bottom - top), Image.Transform.EXTENT, extent.tolist(), Image.Resampling.BILINEAR
            )
            whole[top:bottom, left:right] = np.asarray(enlarged) > 127
    runs: RunLengths = coco_mask.encode(whole)
    return runs


def _unpacked(text: str) -> list[int]:
    """Decode COCO's compressed run lengths.

    Each character holds five bits, and a count is stored as its difference from the last run of the same value.
    """
    counts: list[int] = []
    value = shift = 0
    for code in (letter - 48 for letter in text.encode("ascii")):
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if not code & 0x20:
            counts.append(value - (1 << shift if code & 0x10 else 0) + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    if shift or min(counts, default=0) < 0:
        raise ValueError("its counts are garbled")
    return counts
