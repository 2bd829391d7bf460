"""The names of a model's classes."""

import re
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from hil.answers.kinds import IMPOSSIBLE_CLASS
from hil.errors import UsageError
from hil.inputs.labelled.description import DatasetYaml
from hil.inputs.labelled.sets import read_text

_MAX_BYTES = 4 << 20
_PADDING = ' \t\xa0,;"'  # Spreadsheets add quotes and empty columns.
_NUMBERED = re.compile(r"(\d{1,5})(?:\.0)?[\s:,;\"]+(.+)")
_BACKGROUND = ("background", "???", "__background__", "_background_", "bg", "unlabeled", "dummy")
_COUNTS_WITH_BACKGROUND = (21, 91, 1001)  # Pascal VOC, COCO and ImageNet. Elsewhere a name may simply be missing.


def read_labels(path: Path) -> tuple[str, ...]:
    """From a list of names, or from the `names` of a YAML or JSON file such as Ultralytics' data.yaml."""
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path}: missing, or not a list of names of at most {_MAX_BYTES >> 20} MiB. Check the path.")
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        names = _by_id(DatasetYaml(path).names)
    else:
        names = parse_labels(read_text(path).splitlines())
    if not names:
        raise UsageError(
            f"{path}: it names no class. Write one name on each line, in the order of the model's classes."
        )
    return names


def parse_labels(lines: Sequence[str]) -> tuple[str, ...]:
    """Each line is a name. Either all of them or none have the class's number in front."""
    names = [name for line in lines if (name := line.strip(_PADDING)) and not name.startswith("# ")]
    rows = list(dropwhile(lambda match: match is None, map(_NUMBERED.fullmatch, names)))
    numbered = {int(match[1]): match[2] for match in rows if match}
    if not rows or len(numbered) < len(rows):
        return tuple(names)
    # Names such as "20 km/h" begin with a number too. Ids begin with 0 or 1, and below a heading they have no gaps.
    is_complete = len(rows) > 1 and sorted(numbered) == list(range(len(rows)))
    return _by_id(numbered) if is_complete or (len(rows) == len(names) and min(numbered) <= 1) else tuple(names)


def _by_id(names: Mapping[int, str]) -> tuple[str, ...]:
    ids = range(min(max(names, default=-1) + 1, IMPOSSIBLE_CLASS))
    return tuple(names.get(index, f"class {index}" if index else "background") for index in ids)


def fit_labels(labels: Sequence[str], class_count: int | None, with_background: bool = False) -> tuple[str, ...]:
    """Lists and models differ in whether they count the background. Empty when the list is for another model."""
    if not labels or class_count in (None, len(labels)):
        return tuple(labels)
    has_background = labels[0].lower() in _BACKGROUND
    if has_background and class_count == len(labels) - 1:
        return tuple(labels[1:])
    with_background = with_background or class_count in _COUNTS_WITH_BACKGROUND
    if not has_background and class_count == len(labels) + 1 and with_background:
        return ("background", *labels)
    return ()
