"""Text that holds a secret, which exported code has to put together from the application's environment."""

import os
import re
from dataclasses import dataclass

from hil.config.secrets import names_a_secret, redact


@dataclass(frozen=True)
class TextPart:
    text: str
    is_variable: bool = False


def pieces_of(text: str, own_variable: str) -> tuple[TextPart, ...]:
    """Split text into plain parts and the names of the environment variables that hold its secrets.

    If it has a secret that came from no variable, the application must read the whole text from `own_variable`.
    """
    names = {value: name for name, value in os.environ.items() if names_a_secret(name) and redact(value) != value}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    parts = filter(None, re.split(f"({pattern})", text) if names else [text])
    pieces = tuple(TextPart(names[part], is_variable=True) if part in names else TextPart(part) for part in parts)
    plain = "".join(piece.text for piece in pieces if not piece.is_variable)
    return pieces if redact(plain) == plain else (TextPart(own_variable, is_variable=True),)
