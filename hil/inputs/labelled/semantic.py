"""Ultralytics' data.yaml for semantic segmentation, whose `masks_dir` stands in the place of `images` in each path."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hil.config.reading import look_for
from hil.errors import UsageError
from hil.inputs.labelled.description import DatasetYaml
from hil.inputs.labelled.masks import MASK_IDS, VOID, read_masks
from hil.inputs.labelled.sets import LabelledSet, whole_number


def read_semantic(description: DatasetYaml, images: Path | None) -> LabelledSet:
    names = description.names
    if list(names) == [0]:  # A set of one class names only that, and its masks hold 0 and 1.
        names = {0: "background", 1: names[0]}
    places = [images] if images else description.places
    parts = [read_masks(_masks_of(place, description), place, names) for place in places]
    return replace(
        parts[0],
        path=description.path,
        examples=tuple(example for part in parts for example in part.examples),
        notes=tuple(note for part in parts for note in part.notes),
        numbering="outputs",
        mask_ids={VOID: None} | mask_ids(description, names),  # Ultralytics ignores 255 even with two classes.
    )


def _masks_of(pictures: Path, description: DatasetYaml) -> Path:
    name = description.keys.get("masks_dir") or "masks"
    if not isinstance(name, str):
        raise UsageError(f"{description.path}: `masks_dir` must name one folder, as in `masks_dir: masks`.")
    before, found, after = f"{pictures.absolute().as_posix()}/".rpartition("/images/")
    if not (found and pictures.is_dir()):
        raise UsageError(
            f"{description.path}: `masks_dir` takes the place of `images` in the path of a folder of pictures, and "
            f"{pictures} is no such folder. Write `val: {{images: FOLDER, masks: FOLDER}}`."
        )
    if not look_for(masks := Path(before or "/", name.strip().replace("\\", "/"), after)):
        raise UsageError(f"{description.path}: {masks} is missing. Correct `masks_dir`.")
    return masks


def mask_ids(description: DatasetYaml, names: Mapping[int, str]) -> dict[int, int | None]:
    given = description.keys.get("label_mapping") or {}
    usage = "Write a mask's id and its class on each line, as in `7: 0` or `3: ignore_label`."
    if not isinstance(given, dict):
        raise UsageError(f"{description.path}: `label_mapping` is no mapping. {usage}")
    mapping: dict[int, int | None] = {}
    for key, value in given.items():
        source, target = whole_number(key), whole_number(value)
        is_ignored = value is None or str(value).strip().lower() == "ignore_label" or target in (VOID, -1)
        is_class = target is not None and 0 <= target < MASK_IDS and (not names or target in names)
        if source is None or not (is_ignored or is_class):
            raise UsageError(
                f"{description.path}: label_mapping: `{key}: {value}` leads to no class of `names`. {usage}"
            )
        if 0 <= source < MASK_IDS:  # Cityscapes lists -1, which no PNG can hold.
            mapping[source] = None if is_ignored else target
    return mapping
