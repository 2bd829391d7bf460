"""Labelled sets, in the forms that users have them."""

from dataclasses import replace
from pathlib import Path

from hil.config.reading import look_for, reading_a_labelled_set
from hil.errors import UsageError
from hil.inputs.labelled.coco import read_coco
from hil.inputs.labelled.description import DatasetYaml
from hil.inputs.labelled.folders import read_class_folders, split_to_score
from hil.inputs.labelled.masks import read_masks
from hil.inputs.labelled.semantic import mask_ids, read_semantic
from hil.inputs.labelled.sets import LabelledSet, has_folder
from hil.inputs.labelled.table import read_table
from hil.inputs.labelled.ultralytics import read_ultralytics
from hil.inputs.labelled.yolo_folders import read_yolo_folder

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")


def read_set(data: Path, images: Path | None = None, *, is_sampled: bool = False) -> LabelledSet:
    """With `is_sampled`, the caller goes on to `sampled`, and a long table leaves its files until then."""
    for key, path in (("data", data), ("images", images)):
        if path and not path.exists():
            raise UsageError(f"{path} is missing. `{key}` is relative to the suite file, and case matters.")
    with reading_a_labelled_set():
        found = _read_folder(data, images) if data.is_dir() else _read_file(data, images, is_sampled)
    if not found.examples:
        raise UsageError(f"{data}: the set is empty. Check that its samples are in place.")
    return found


def _read_folder(data: Path, images: Path | None) -> LabelledSet:
    if images:
        return read_yolo_folder(data, images) or read_masks(data, images)
    described = next(filter(look_for, (data / "data.yaml", data / "dataset.yaml")), None)
    has_masks = has_folder(data, "images") and has_folder(data, "masks")
    if has_masks and not (described and DatasetYaml(described).is_semantic):
        return read_masks(data / "masks", data / "images")
    if described:
        return _read_file(described, None)
    if found := read_yolo_folder(data, None):
        return found
    return _read_folder(split, None) if (split := split_to_score(data)) else read_class_folders(data)


def _read_file(data: Path, images: Path | None, is_sampled: bool = False) -> LabelledSet:
    suffix = data.suffix.lower()
    if suffix == ".json":
        return read_coco(data, images)
    if suffix in _TABLE_SUFFIXES:
        return read_table(data, images, is_sampled)
    if suffix not in (".yaml", ".yml"):
        raise UsageError(f"{data}: not a kind of set that hil reads. Give COCO JSON, a data.yaml, a CSV or a folder.")
    description = DatasetYaml(data)
    if isinstance(split := description.split, dict):
        pictures = images or description.find(split.get("images"))
        found = read_masks(description.find(split.get("masks")), pictures, description.names)
        return replace(found, mask_ids=mask_ids(description, found.names))
    if description.is_semantic:
        return read_semantic(description, images)
    return read_ultralytics(description, images)
