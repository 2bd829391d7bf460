"""Keeps the user's text as text in generated code."""

import os
import re


def c_string(text: str) -> str:
    """Safe in a `//` comment too. An octal escape, unlike a hexadecimal one, cannot swallow the next character."""
    plain = re.compile(r"[ -~]")
    characters = (chr(byte) for byte in os.fsencode(text))
    return '"' + "".join(c if plain.match(c) and c not in '"\\?' else f"\\{ord(c):03o}" for c in characters) + '"'


def identifier(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")
