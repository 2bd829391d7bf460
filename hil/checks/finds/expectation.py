"""Declares the keys under a case's `finds`."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field, model_validator

from hil.config import HostPath, Strict
from hil.config.fields import problem_at

_EXAMPLE = "as in `street.jpg: {person: 2}` or `cat.jpg: tabby`"


class ExpectedPicture(Strict):
    files: HostPath
    name: str = ""  # The class that a classifier must rank first, or that any other model must find at least once.
    counts: dict[str, int] = Field(default_factory=dict)


class FindsExpectation(Strict):
    """In a suite, each picture's file name is a key beside `min_score`. The validator moves them into `pictures`."""

    pictures: tuple[ExpectedPicture, ...]
    min_score: float = Field(default=0.25, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _pictures_as_keys(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        if not isinstance(data, Mapping) or not data.keys() - {"min_score"}:
            raise ValueError(f"say what each picture shows, {_EXAMPLE}")
        pictures = [_picture_keys(str(files), shown) for files, shown in data.items() if files != "min_score"]
        return {"pictures": pictures, "min_score": data.get("min_score")}


def _picture_keys(files: str, shown: Any) -> dict[str, Any]:
    if isinstance(shown, str | int) and str(shown).strip():
        return {"files": files, "name": str(shown).strip()}
    if not isinstance(shown, Mapping) or not shown:
        raise problem_at(files, f"say what the picture shows, {_EXAMPLE}.")
    for name, number in shown.items():
        if not re.fullmatch(r"\s*[0-9]{1,6}\s*", str(number)):
            raise problem_at(files, f"'{name!s:.60}' needs a whole number, {_EXAMPLE}.")
    return {"files": files, "counts": {str(name): int(number) for name, number in shown.items()}}
