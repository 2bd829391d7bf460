"""The YAML file that describes a set: where its validation split is, and what its classes are called."""

from pathlib import Path
from typing import Any

from hil.config.parser import ParseError, parse
from hil.errors import UsageError
from hil.inputs.labelled.sets import VALIDATION_SPLITS, locate, read_text, whole_number


class DatasetYaml:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            data = parse(read_text(path))
        except ParseError as error:
            raise UsageError(f"{path}:{error.line}: {error}") from None
        if not isinstance(data, dict):
            raise UsageError(f"{path}:1: expected keys and values, such as `val` and `names`.")
        self.keys: dict[str, Any] = {key.strip().lower(): value for key, value in data.items()}

    @property
    def split(self) -> Any:
        return next(filter(None, map(self.keys.get, VALIDATION_SPLITS)), None)

    @property
    def places(self) -> list[Path]:
        """The split's folders of pictures, or its lists of them."""
        return [self.find(each) for each in (self.split if isinstance(self.split, list) else [self.split])]

    @property
    def is_semantic(self) -> bool:
        return bool(self.keys.get("masks_dir") or self.keys.get("label_mapping"))

    @property
    def names(self) -> dict[int, str]:
        given = self.keys.get("names") or self.keys.get("classes") or {}
        if not isinstance(given, list | dict):
            raise UsageError(f"{self.path}: `names` must list the classes, as in [person, car].")
        names = {}
        for key, name in given.items() if isinstance(given, dict) else enumerate(given):
            if (class_id := whole_number(key)) is None or not isinstance(name, str):
                raise UsageError(f"{self.path}: names: '{key}' needs a number and a name, as in `0: person`.")
            names[class_id] = name.strip()
        return names

    def find(self, name: object) -> Path:
        """Such files are moved with their set, so `path` is often stale. Roboflow also writes one `../` too many."""
        if not isinstance(name, str):
            raise UsageError(f"{self.path}: it names no pictures to validate on. Add them, as in `val: images/val`.")
        folder = self.path.parent
        root = locate(str(self.keys.get("path") or "."), folder, folder.parent, folder / "datasets")
        for spelling in (name, name.replace("\\", "/").removeprefix("../")):
            if (place := locate(spelling, root, folder, folder.parent)).exists():
                return place
        raise UsageError(f"{self.path}: {locate(name, root)} is missing. Correct `path` or `val`.")
