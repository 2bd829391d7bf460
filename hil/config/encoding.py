"""Text files as editors on any system save them."""

import codecs
from pathlib import Path

from hil.errors import UsageError

MAX_BYTES = 4 * 2**20
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MiB. Split it into several files.")
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        # Ctrl-Z is the end-of-file mark of some Windows tools.
        return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    raise UsageError(f"{path}: not a text file. Save it as UTF-8.")


def _likely_encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return (encoding,)
    if b"\0" in data[:2]:
        return ("utf-16-be" if data[0] == 0 else "utf-16-le",)
    return ("utf-8", "cp1252")
