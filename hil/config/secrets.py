"""Values that must never reach a log or a report."""

import re

SECRET_NAME = re.compile(
    r"pass(word|wd|phrase)|(^|_)(pass|pw|pwd)($|_)|secret|token|credential|api_?key", re.IGNORECASE
)
_MASK = "***"
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s]{1,200}@")
# Masking a shorter value would garble ordinary text and give the value away by doing so.
_SHORTEST = 4
_known: set[str] = set()


def register(value: str) -> None:
    if len(value) >= _SHORTEST:
        _known.add(value)


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, _MASK)
    return _URL_PASSWORD.sub(rf"\1{_MASK}@", text) if "://" in text else text
