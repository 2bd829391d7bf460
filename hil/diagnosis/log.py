"""A log as people paste it, made searchable."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass

from hil.encoding import decode_text

_ESCAPES = re.compile(r"\x1b\[[0-?]{0,32}[ -/]{0,4}[@-~]")
# Mail, forums and word processors change these.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u00a0\t\r", "''\"\"  \n", "\x00\ufeff\u200b")
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # unlike str.lower, it keeps positions
_QUOTED = 240


def decode_log(data: bytes) -> str:
    """A serial line's noise at power-on can look like the first bytes of UTF-16, in which half the bytes are zero."""
    is_wide = data.count(0) > len(data) // 3
    return decode_text(data if is_wide else b"  " + data)


@dataclass(frozen=True)
class LogMatch:
    start: int
    line: str
    groups: dict[str, str]  # those that took part in the match


class SearchableLog:
    def __init__(self, text: str) -> None:
        self.text = _ESCAPES.sub("", text.translate(_TYPOGRAPHY))
        self._lower = self.text.translate(_LOWER)

    def find(self, pattern: str) -> Iterator[LogMatch]:
        """`pattern` is written in lower case and matches any."""
        for match in re.finditer(pattern, self._lower):
            spans = {name: match.span(name) for name, value in match.groupdict().items() if value is not None}
            groups = {name: self.text[start:end] for name, (start, end) in spans.items()}
            yield LogMatch(match.start(), self._line_at(match.start()), groups)

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self._lower) is not None

    def line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def _line_at(self, position: int) -> str:
        before = self.text[max(position - _QUOTED, 0) : position].rpartition("\n")[2]
        return (before + self.text[position : position + _QUOTED].partition("\n")[0]).strip()
