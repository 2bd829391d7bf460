"""Bytes to text, for every file that a person may have saved."""

import codecs
from json import detect_encoding  # YAML and JSON tell UTF-8, UTF-16 and UTF-32 apart by the same rule.
from typing import Any


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Older Windows editors save Windows-1252. It applies byte by byte, so one such byte cannot spoil the UTF-8 around it.
codecs.register_error("hil.windows-1252", _as_windows_1252)


def decode_verbatim(data: bytes) -> str:
    return data.decode(detect_encoding(data), "hil.windows-1252")


def decode_text(data: bytes) -> str:
    """Every line ends in a line feed. The Ctrl-Z with which some Windows tools end a file is dropped."""
    return decode_verbatim(data).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def encode_like(original: bytes, edited: str) -> bytes:
    """Encode an edited file. Each line that was not edited keeps its bytes, whatever code page it was saved in."""
    if (encoding := detect_encoding(original)) != "utf-8":
        return edited.encode(encoding)
    saved = dict(zip(decode_verbatim(original).split("\n"), original.split(b"\n"), strict=True))
    return b"\n".join(saved.get(line, line.encode()) for line in edited.split("\n"))
