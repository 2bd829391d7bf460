"""A labelled set, whichever form it was stored in. It holds the labels, and only the paths of the samples."""

import hashlib
import heapq
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from hil.config.reading import look_for, note
from hil.encoding import decode_text
from hil.errors import UsageError, file_errors
from hil.text import count

MAX_INDEX_BYTES = 512 << 20  # COCO's largest annotation file has 450 MB.
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
PICTURE_SUFFIXES = (*_JPEG_SUFFIXES, ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".avif")
SAMPLE_SUFFIXES = (*PICTURE_SUFFIXES, ".npy", ".npz", ".bin", ".raw", ".dat", ".wav", ".wave", ".flac")
VALIDATION_SPLITS = ("val", "valid", "validation", "test")  # The first that a set has is scored.

LabelKind = Literal["classes", "objects", "pixels"]
# What the set's class ids say about a model without names: they are its outputs, they rise in the order of its
# outputs but may have gaps, or they say nothing.
Numbering = Literal["outputs", "ordered", "none"]


@dataclass(frozen=True, slots=True)
class Annotation:
    class_id: int
    box: tuple[float, float, float, float]  # left, top, width, height
    is_crowd: bool = False
    outline: Any = None  # COCO's `segmentation`: a list of polygons, or run lengths
    # A set's digest is made from the repr, and a baseline for boxes must not depend on these two.
    keypoints: tuple[float, ...] = field(default=(), repr=False)  # x, y and visibility, which is 0 if not labelled
    area: float | None = field(default=None, repr=False)

    @property
    def has_pose(self) -> bool:
        return not self.is_crowd and any(visibility > 0 for visibility in self.keypoints[2::3])


@dataclass(frozen=True, slots=True)
class Annotations:
    objects: tuple[Annotation, ...]
    size: tuple[float, float] | None  # The picture's width and height in the objects' units. None means its pixels.


@dataclass(frozen=True, slots=True)
class Example:
    file: Path
    label: int | Annotations | Path  # a class id, the objects in the picture, or its PNG mask


@dataclass(frozen=True)
class LabelledSet:
    path: Path
    kind: LabelKind
    examples: tuple[Example, ...]
    numbering: Numbering
    names: Mapping[int, str] = field(default_factory=dict)  # by class id; empty when the set has only numbers
    notes: tuple[str, ...] = ()  # What was passed over while reading.
    mask_ids: Mapping[int, int | None] = field(default_factory=dict)  # The class that an id stands for, or none.

    def of_classes(self, ids: Collection[int]) -> "LabelledSet":
        return replace(self, examples=tuple(example for example in self.examples if example.label in ids))

    def sampled(self, limit: int | None, seed: int) -> "LabelledSet":
        """The choice depends only on the files' names, and a larger limit keeps all that a smaller one chose."""
        if limit is None or limit >= len(self.examples):
            return self
        chosen = set(chosen_by_lot([str(example.file) for example in self.examples], limit, seed))
        return replace(self, examples=tuple(example for example in self.examples if str(example.file) in chosen))

    def first_uses(self) -> dict[int, Path]:
        """A file for each class that has examples. Masks are read only when scored, so all their classes count."""
        if self.kind == "pixels":
            return dict.fromkeys(self.names, self.path)
        uses: dict[int, Path] = {}
        for example in self.examples:
            label = example.label
            for class_id in [each.class_id for each in label.objects] if isinstance(label, Annotations) else [label]:
                assert isinstance(class_id, int)
                uses.setdefault(class_id, example.file)
        return uses


def by_class(path: Path, labelled: Sequence[tuple[Path, str]], notes: Iterable[str] = ()) -> LabelledSet:
    """A set with one class for each file, given as a name or as a number."""
    ids, names = class_ids(label for _, label in labelled)
    examples = tuple(Example(file, ids[label]) for file, label in sorted(labelled))
    return LabelledSet(path, "classes", examples, "none" if names else "outputs", names, tuple(notes))


def class_ids(labels: Iterable[str]) -> tuple[dict[str, int], dict[int, str]]:
    """Each label's id and, unless all labels are numbers, each id's name."""
    numbers = {label: whole_number(label) for label in set(labels)}
    ids = {label: number for label, number in numbers.items() if number is not None}
    names = {}
    if len(ids) < len(numbers):
        names = dict(enumerate(sorted(numbers)))
        ids = {label: class_id for class_id, label in names.items()}
    return ids, names


def chosen_by_lot(files: Sequence[str], limit: int, seed: int) -> list[str]:
    # What the first and the last in the alphabet share, all share.
    root = len(os.path.commonpath([min(files), max(files)]))
    return heapq.nsmallest(limit, files, lambda file: hashlib.sha256(os.fsencode(f"{seed}:{file[root:]}")).digest())


def read_text(path: Path) -> str:
    note(path)
    with file_errors(path, remedy="Check its permissions."):
        if not path.is_file() or path.stat().st_size > MAX_INDEX_BYTES:
            raise UsageError(f"{path}: not a file of at most {MAX_INDEX_BYTES >> 20} MiB. Give a smaller set.")
        return decode_text(path.read_bytes())


def read_names(path: Path) -> dict[int, str]:
    return dict(enumerate(line.strip() for line in read_text(path).split("\n") if line.strip()))


def whole_number(text: object) -> int | None:
    """A spreadsheet may have written 7 as 7.0 or 7,00, and numpy as 7.000000000000000000e+00."""
    if not re.fullmatch(r"\s*[+-]?\d{1,9}([.,]0{1,2}|([.,]\d+)?[eE][+-]0?\d)?\s*", str(text)):
        return None
    number = float(str(text).replace(",", "."))
    return int(number) if number.is_integer() else None


def files_under(folder: Path, suffixes: Sequence[str] = SAMPLE_SUFFIXES) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename}: cannot be listed ({error.strerror}). Check the path.")

    note(folder, "tree")
    found: list[Path] = []
    for parent, subfolders, names in os.walk(folder, onerror=refuse):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        found += [
            Path(parent, name) for name in names if name.lower().endswith(tuple(suffixes)) and not is_hidden(name)
        ]
    return sorted(found)


def has_folder(folder: Path, name: str) -> bool:
    return look_for(folder / name) and (folder / name).is_dir()


def validation_folder(folder: Path) -> Path | None:
    spellings = (spelling for name in VALIDATION_SPLITS for spelling in (name, name.title(), name.upper()))
    return next((folder / name for name in spellings if has_folder(folder, name)), None)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def locate(name: str, *folders: Path) -> Path:
    """Where a file or folder that a set names is. If it is nowhere, this is where it was looked for first."""
    places = [Path(os.path.normpath(folder / name.strip().replace("\\", "/"))) for folder in folders]
    return next((place for place in places if look_for(place)), places[0])


def require_files(where: Path, files: Iterable[Path], remedy: str) -> None:
    if missing := [file for file in files if not os.path.isfile(file)]:
        others = f", and {count(len(missing) - 1, 'more file')} too" if len(missing) > 1 else ""
        raise UsageError(f"{where}: {missing[0]} is missing{others}. {remedy}")
