"""The `compile` key of a suite, and the files that its command refers to."""

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from hil.config.fields import Argument, Strict
from hil.errors import UsageError

INPUT, OUTPUT = "{input}", "{output}"
_SYSTEM_FOLDERS = ("/bin", "/usr/bin")


def _as_words(given: Any) -> Any:
    """Split a single string as a shell would. Restore an unquoted {input}, which YAML reads as a mapping."""
    if not isinstance(given, list | tuple):
        return given
    if len(given) == 1 and isinstance(given[0], str):
        return shlex.split(given[0])
    return [f"{{{next(iter(word))}}}" if isinstance(word, dict) and len(word) == 1 else word for word in given]


def _complete(words: tuple[str, ...]) -> tuple[str, ...]:
    if not words:
        raise ValueError("the command is empty. To compile nothing, leave it out or write false.")
    if missing := [name for name in (INPUT, OUTPUT) if not any(name in word for word in words[1:])]:
        raise ValueError(f'the command needs "{missing[0]}", for which hil puts in the path of a .tflite file.')
    if operator := next((word for word in words if word in ("|", "&&", ";", ">", "2>&1")), None):
        raise ValueError(f"the command runs with no shell, so '{operator}' does nothing. Put it in a script.")
    return words


class CompileCommand(Strict):
    """A compiler's command line. Relative paths in it start at the folder of the suite."""

    words: Annotated[tuple[Argument, ...], BeforeValidator(_as_words), AfterValidator(_complete)]
    _folder: Path = PrivateAttr(Path())

    @model_validator(mode="wrap")
    @classmethod
    def _of_words(cls, data: Any, handler: ModelWrapValidatorHandler[Any], info: ValidationInfo) -> Any:
        if isinstance(data, cls):
            return data
        try:
            command = handler({"words": [data] if isinstance(data, str) else data})
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        command._folder = Path(os.path.abspath((info.context or {}).get("folder", "")))
        return command

    @property
    def folder(self) -> Path:
        return self._folder


def find_program(word: str, folder: Path) -> Path:
    path = os.path.expanduser(word)
    if found := shutil.which(os.path.join(folder, path) if "/" in path else path):
        return Path(os.path.abspath(found))
    if (folder / path).is_file():
        remedy = f"Write ./{word}" if "/" not in path else "Make it executable, or put its interpreter before it"
        raise UsageError(f"{folder / path} cannot be run as '{word}'. {remedy}.")
    where = f"in {folder}" if "/" in path and not os.path.isabs(path) else "on this machine"
    raise UsageError(f"there is no program '{word}' {where}. Install the compiler on the host, or give its path.")


def files_named(words: Sequence[str], folder: Path) -> Iterator[Path]:
    """Yield the program and every script, module, option file or SDK folder that the arguments seem to name."""
    yield find_program(words[0], folder)
    for before, word in pairwise(words):
        name = os.path.expanduser(word.rpartition("=")[2].removeprefix("@"))
        module = name.replace(".", "/")
        spellings = [f"{module}.py", f"{module}/__main__.py"] if before == "-m" else [name]
        found = [folder / each for each in spellings if os.path.isfile(folder / each)]
        # The project's own folder holds every run's outputs, so its content says nothing of the compiler.
        if name and os.path.isdir(folder / name) and not folder.is_relative_to(os.path.abspath(folder / name)):
            found.append(folder / name / "**" / "*")
        yield from found or map(Path, filter(None, [shutil.which(name)]))


def is_of_the_machine(file: Path) -> bool:
    """Whether the file is an interpreter or a launcher, which may differ between machines with the same compiler."""
    is_in_a_venv = any((place.parent.parent / "pyvenv.cfg").exists() for place in (file, file.resolve()))
    return (
        is_in_a_venv or str(file.parent) in _SYSTEM_FOLDERS or file.name.startswith("python3") or file.name == "python"
    )


def packages_beside(program: Path) -> list[str]:
    """List the Python packages, with versions, that are installed beside a program.

    They identify a compiler that pip installed, whose launcher script is the same in every release.
    """
    prefixes = {place.parent.parent for place in (program, program.resolve())}  # pipx and uv link to their launchers.
    return sorted(path.name for prefix in prefixes for path in prefix.glob("lib/python*/*-packages/*.dist-info"))
