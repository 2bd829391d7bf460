"""Gets a model's bytes, and says what a file is when it is not a model."""

import mmap
import os
import stat

from hil.model.flat import Data, ModelError

IDENTIFIER = b"TFL3"
# A mapping holds a descriptor and faults if the file shrinks, so it is kept for files where it pays.
_MAP_FROM = 8 << 20
_CONVERT = "Convert the model to .tflite first."
_LOOKALIKES = (
    (b"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to get the model itself."),
    (b"/annex/objects/", "a git-annex pointer", "Run `git annex get` to get the model itself."),
    (b"<!doctype", "a web page", "Download the raw file instead of the page that shows it."),
    (b"<html", "a web page", "Download the raw file instead of the page that shows it."),
    (b"PK\x03\x04", "a zip archive (as .task, .keras and .pt files are)", "Unpack the .tflite file, or convert it."),
    (b"\x1f\x8b", "compressed with gzip", "Unpack it first."),
    (b"\x89HDF", "a Keras HDF5 file", _CONVERT),
    (b"\x7fELF", "a program or shared library", "Name the .tflite file instead."),
)


def read_file(path: str, never_changes: bool = False) -> Data:
    """A file that `never_changes`, as in a board's cache, is mapped however small it is."""
    try:
        # Opening a pipe would wait for a writer.
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise ModelError(f"{path} is {kind}. Name the .tflite file itself.")
        with open(path, "rb") as file:
            if status.st_size < (1 if never_changes else _MAP_FROM):
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except FileNotFoundError:
        raise ModelError(f"{path} does not exist. Check the model's path, or build or download it first.") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelError(f"{path} cannot be read: {reason}. Check the path and its permissions.") from None


def check_identifier(data: Data, name: str) -> None:
    if data[4:8] == IDENTIFIER:
        return
    if not len(data):
        raise ModelError(f"{name} is empty. Copy or convert the model again.")
    head = data[:256].lstrip().lower()
    for start, kind, fix in _LOOKALIKES:
        if head.startswith(start.lower()):
            raise ModelError(f"{name} is {kind}, not a TFLite model. {fix}")
    raise ModelError(f"{name} is not a TFLite model: it lacks the identifier {IDENTIFIER.decode()}. {_CONVERT}")
