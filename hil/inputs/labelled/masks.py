"""Pictures, each with a PNG of the same name that holds a class for every pixel."""

import re
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from hil.config.reading import look_for
from hil.errors import UsageError
from hil.inputs.arrays import Array
from hil.inputs.labelled.description import DatasetYaml
from hil.inputs.labelled.lost import is_clutter, require_none_lost
from hil.inputs.labelled.sets import PICTURE_SUFFIXES, Example, LabelledSet, files_under, read_names
from hil.text import count

VOID = 255  # Pascal VOC's id for pixels that nobody labelled, which most sets have taken over.
MASK_IDS = 1 << 16  # A PNG has at most 16 bits.
_MASK_ENDING = re.compile(r"[_.-](mask|label|seg|gt)$", re.IGNORECASE)


def read_masks(masks: Path, images: Path, names: dict[int, str] | None = None) -> LabelledSet:
    """A picture without a mask cannot be scored, and is left out with a note. A mask without a picture is an error."""
    found = files_under(masks, [".png"])
    unpaired = set(files_under(images, PICTURE_SUFFIXES))
    pictures = {_stem(file, images): file for file in sorted(unpaired - set(found))}
    examples = []
    for mask in found:
        stem = _stem(mask, masks)
        if (picture := pictures.get(stem) or pictures.get(_MASK_ENDING.sub("", stem))) is None:
            raise UsageError(
                f"{mask}: its picture, such as {images / stem}.jpg, is missing. Add it, or remove the mask."
            )
        examples.append(Example(picture, mask))
        unpaired -= {picture, mask}
    waiting = {stem for stem, picture in pictures.items() if picture in unpaired}
    others = set(files_under(masks, [""])) - {*found, *pictures.values()}
    if masks == images:  # There, only its ending tells a mask from a picture.
        others |= {file for file in unpaired if _MASK_ENDING.search(file.stem)}
    lost = [file for file in others if not is_clutter(file) and waiting & _picture_stems(file, masks)]
    require_none_lost(masks, sorted(lost), len(examples), "PNG")
    notes = [f"Left out {count(len(unpaired), 'picture')} with no mask, such as {min(unpaired)}."] if unpaired else []
    names = names or _names_near(masks)
    return LabelledSet(masks, "pixels", tuple(examples), "ordered" if names else "outputs", names, tuple(notes))


def read_mask(path: Path) -> Array:
    # Several threads read at once, so `catch_warnings` cannot be used.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    try:
        with Image.open(path, formats=["PNG"]) as image:
            if image.width * image.height > (Image.MAX_IMAGE_PIXELS or np.inf):
                raise Image.DecompressionBombError
            ids = np.asarray(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UsageError(f"{path}: over {Image.MAX_IMAGE_PIXELS} pixels. Scale the mask down.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise UsageError(f"{path}: not a readable PNG ({error}). Replace it.") from None
    if ids.ndim == 3:
        if ids.shape[2] > 2 and (ids[..., :3] != ids[..., :1]).any():
            raise UsageError(f"{path}: it holds colours, not class ids. Save the masks as grey or palette PNGs.")
        ids = ids[..., 0]
    return ids.astype(np.uint8) if ids.dtype == bool else ids


def _stem(file: Path, folder: Path) -> str:
    return str(file.relative_to(folder).with_suffix(""))


def _picture_stems(mask: Path, folder: Path) -> set[str]:
    return {_stem(mask, folder), _MASK_ENDING.sub("", _stem(mask, folder))}


def _names_near(masks: Path) -> dict[int, str]:
    for folder in (masks, masks.parent):
        if look_for(file := folder / "classes.yaml"):
            return DatasetYaml(file).names
        if look_for(file := folder / "classes.txt"):
            return read_names(file)
    return {}
