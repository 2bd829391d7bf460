"""Ultralytics' data.yaml, with a text file of boxes or polygons for each picture."""

import math
from dataclasses import replace
from pathlib import Path

from hil.config.reading import look_for
from hil.errors import UsageError
from hil.inputs.labelled.description import DatasetYaml
from hil.inputs.labelled.lost import lost_among, require_none_lost
from hil.inputs.labelled.sets import (
    PICTURE_SUFFIXES,
    Annotation,
    Annotations,
    Example,
    LabelledSet,
    files_under,
    is_hidden,
    locate,
    read_text,
    require_files,
    whole_number,
)
from hil.text import count

_LINE = "A line is `class x y width height`, or a class and a polygon's points, in fractions of the picture."
_OVERHANG = 0.05  # A coordinate may lie this far outside the picture, as a fraction of its size.
_MOST_STRAY = 0.1  # Published sets have a few label files whose pictures were withdrawn.


def read_ultralytics(description: DatasetYaml, images: Path | None) -> LabelledSet:
    places = [images] if images else description.places
    return read_yolo(description.path, places, description.names, keypoint_shape=_keypoint_shape(description))


def read_yolo(
    path: Path,
    places: list[Path],
    names: dict[int, str],
    *,
    labels: Path | None = None,
    keypoint_shape: tuple[int, int] | None = None,
) -> LabelledSet:
    """Read a set in YOLO's format. `places` are folders of pictures, or text files that list pictures.

    `labels` is the folder of label files. Without it, each label file is found from the path of its picture.
    """
    label_files = {
        picture: labels / f"{picture.stem}.txt" if labels else _label_file(picture)
        for place in places
        for picture in _pictures(place)
    }
    unlabelled = [picture for picture, file in label_files.items() if not look_for(file)]
    if unlabelled and len(unlabelled) == len(label_files):
        raise UsageError(f"{path}: no picture has a label file. The first should be {label_files[unlabelled[0]]}.")
    examples = tuple(
        Example(picture, Annotations(_objects(file, names, keypoint_shape) if file.exists() else (), (1, 1)))
        for picture, file in sorted(label_files.items())
    )
    notes = []
    if unlabelled:
        missing = label_files[unlabelled[0]]
        notes.append(f"{count(len(unlabelled), 'picture')} with no label file counted as empty: {missing} is missing.")
    if all(place.is_dir() for place in places):
        notes += _stray_label_notes(path, set(label_files.values()))
    return LabelledSet(path, "objects", examples, "outputs", names, tuple(notes))


def _stray_label_notes(path: Path, expected: set[Path]) -> list[str]:
    """Note the label files that have no picture. Raise UsageError if there are so many that pictures must be lost."""
    folders = {file.parent for file in expected}
    present = {file for folder in folders for file in folder.glob("*.txt") if not is_hidden(file.name)}
    stray = sorted(file for file in present - expected if file.name != "classes.txt")
    if not stray:
        return []
    note = f"{count(len(stray), 'label file')} had no picture, such as {stray[0]}."
    if len(stray) > max(1, _MOST_STRAY * len(present)):
        raise UsageError(f"{path}: {note} Restore the pictures, or remove their label files.")
    return [note]


def _keypoint_shape(description: DatasetYaml) -> tuple[int, int] | None:
    if (given := description.keys.get("kpt_shape")) is None:
        return None
    match [whole_number(each) for each in given] if isinstance(given, list) else []:
        case [int(points), int(values)] if points > 0 and values in (2, 3):
            return points, values
    raise UsageError(f"{description.path}: `kpt_shape` must be the number of points and then 2 or 3, as in [17, 3].")


def _pictures(place: Path) -> list[Path]:
    if place.is_dir():
        files = files_under(place, [""])
        pictures = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
        require_none_lost(place, lost_among(files, pictures), len(pictures), "JPEG or PNG")
        return pictures
    lines = (line for line in read_text(place).splitlines() if line.strip())
    # A list that was made with `find` names the files in which macOS keeps attributes.
    listed = [locate(line, place.parent) for line in lines if not Path(line.strip()).name.startswith("._")]
    require_files(place, listed, "Names are relative to this file's folder.")
    return listed


def _label_file(picture: Path) -> Path:
    beside = picture.with_suffix(".txt")
    before, found, after = beside.as_posix().rpartition("/images/")
    apart = Path(f"{before}/labels/{after}")
    return apart if found and (look_for(apart) or not look_for(beside)) else beside


def _objects(file: Path, names: dict[int, str], keypoint_shape: tuple[int, int] | None) -> tuple[Annotation, ...]:
    found = {}
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            values = tuple(map(float, words[:5] if keypoint_shape else words))
            found[values] = _object(*values)  # Ultralytics drops a repeated line too.
            if keypoint_shape:
                found[values] = replace(found[values], keypoints=_keypoints(words[5:], *keypoint_shape))
        except ValueError as error:
            raise UsageError(f"{file}:{number}: {error}. {_LINE}") from None
        if names and found[values].class_id not in names:
            raise UsageError(
                f"{file}:{number}: the class {words[0]} is not among the set's `names`, which has {len(names)} "
                f"from {min(names)} to {max(names)}. Add it there, or correct the line."
                + (" COCO's own ids go up to 90, with gaps." if len(names) == 80 else "")
            )
    return tuple(found.values())


def _keypoints(words: list[str], points: int, values: int) -> tuple[float, ...]:
    """Return no keypoints if their number does not fit `kpt_shape`, since the box can still be scored."""
    if len(words) != points * values:
        return ()
    numbers, found = [float(word) for word in words], []
    for at in range(0, len(numbers), values):
        x, y = numbers[at : at + 2]
        visibility = numbers[at + 2] if values == 3 else float(x >= 0 and y >= 0)
        if visibility > 0 and not (-1 <= x <= 2 and -1 <= y <= 2):
            raise ValueError(f"the keypoint at {x:g}, {y:g} is far outside the picture")
        found += [x, y, visibility] if visibility > 0 else [0.0, 0.0, 0.0]
    return tuple(found)


def _object(class_id: float, *numbers: float) -> Annotation:
    if not (math.isfinite(class_id) and class_id.is_integer()):
        raise ValueError(f"{class_id} is not a class")
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError(f"{count(len(numbers), 'number')} after the class")
    if outside := [number for number in numbers if not -_OVERHANG <= number <= 1 + _OVERHANG]:
        raise ValueError(f"{outside[0]:g} is not between 0 and 1")
    if len(numbers) == 4:
        x, y, width, height = numbers
        return Annotation(int(class_id), (x - width / 2, y - height / 2, width, height))
    xs, ys = numbers[::2], numbers[1::2]
    return Annotation(int(class_id), (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)), outline=[numbers])
