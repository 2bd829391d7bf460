"""YAML to dictionaries, lists and strings that remember their lines.

Every scalar but null stays a string, and the schema converts it. So `on` is a key, `3.10` stays 3.10 where text is
wanted, and `"4"` is as good as `4`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from hil.config.variables import expand

MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # with aliases expanded
# Text copied from a web page has non-breaking spaces, which YAML would take as part of a key.
_PASTED_SPACES = re.compile("^[ \\xa0]+-?\\xa0*|[:,]\\xa0+", re.MULTILINE)
# An error about this unknown key would show the secret.
_RUN_IN_SECRET = re.compile(r"pass(word|phrase)[:= ]")
_NULLS = ("", "~", "null", "Null", "NULL")


class ParseError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Table(dict[str, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}


class Row(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[int, int] = {}


def parse(text: str) -> Any:
    text = _PASTED_SPACES.sub(lambda match: match[0].replace("\xa0", " "), text)
    # libyaml is ten times faster. It knows only YAML 1.1 and explains less, so what it refuses is read again.
    with suppress(YAMLError, ValueError):
        return _Builder(YAML(typ="safe").parse(text)).document()
    try:
        return _Builder(YAML(typ="safe", pure=True).parse(text)).document()
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        nearby = text.split("\n")[(error.context_mark or mark).line : mark.line + 1]
        raise ParseError(mark.line + 1, f"not valid YAML: {error.problem}. {_syntax_hint(nearby[-3:])}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ParseError(line, f"the character U+{error.character:04X} is not allowed in YAML. Remove it.") from None
    except (YAMLError, ValueError, AssertionError, OverflowError) as error:
        raise ParseError(1, f"not valid YAML: {error}") from None


def _syntax_hint(lines: list[str]) -> str:
    text = "\n".join(lines)
    if "\t" in text:
        return "Use spaces, not tabs."
    if "```" in text:
        return "Remove the Markdown fence lines."
    if re.search(r"\$\{|\{[\w.-]+\}|\*|: +[@%`]", text):
        return "Put quotes around a value that holds { } or starts with a sign such as * or @."
    return "Check the indentation, quotes and brackets here and just above."


class _Builder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self._stream = stream
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # with their sizes and depths
        self._values = 0
        self._deepest = 0

    def document(self) -> Any:
        data = None
        for event in self._stream:
            if isinstance(event, events.NodeEvent):
                found = self._node(event, 0)
                if data is not None and found is not None:
                    raise ParseError(_line(event), "a second YAML document starts here. Give it a file of its own.")
                data = data if found is None else found
        return data

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, events.AliasEvent):
            return self._alias(event, depth)
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            raise ParseError(_line(event), "YAML tags are not read. Quote a value that starts with !.")
        before, deepest_before, self._deepest = self._values, self._deepest, depth
        self._count(1, depth, event)
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = _scalar(event)
        else:
            value = self._table(depth) if isinstance(event, events.MappingStartEvent) else self._row(depth)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise ParseError(_line(event), "no anchor above has this name. Quote a value that starts with *.")
        value, size, height = self._anchors[event.anchor]
        self._count(size, depth + height, event)
        return value

    def _count(self, values: int, depth: int, event: Any) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise ParseError(_line(event), f"nested deeper than the limit of {MAX_DEPTH} levels")
        self._values += values
        if self._values > MAX_VALUES:
            raise ParseError(_line(event), f"more than the limit of {MAX_VALUES:,} values, with aliases expanded")

    def _row(self, depth: int) -> Row:
        row = Row()
        while not isinstance(event := next(self._stream), events.SequenceEndEvent):
            row.lines[len(row)] = _line(event)
            row.append(self._node(event, depth + 1))
        return row

    def _table(self, depth: int) -> Table:
        table = Table()
        while not isinstance(event := next(self._stream), events.MappingEndEvent):
            key = self._node(event, depth + 1)
            if not isinstance(key, str):
                raise ParseError(_line(event), "a key must be a name. Put quotes around a value that holds { }.")
            if _RUN_IN_SECRET.match(key):
                raise ParseError(_line(event), "put a colon and a space between the key and its value.")
            if key in table:
                raise ParseError(_line(event), f"'{key}' is already on line {table.lines[key]}. Keep one of them.")
            table.lines[key] = _line(event)
            table[key] = self._node(next(self._stream), depth + 1)
        if "<<" in table:
            _merge(table)
        return table


def _merge(table: Table) -> None:
    merged = table.pop("<<")
    for other in merged if isinstance(merged, list) else [merged]:
        if not isinstance(other, Table):
            raise ParseError(table.lines["<<"], "'<<' takes a mapping or a list of mappings")
        for key in other:
            if key not in table:
                table[key], table.lines[key] = other[key], other.lines[key]


def _scalar(event: Any) -> str | None:
    if not event.style and event.value in _NULLS:
        return None
    try:
        return expand(event.value)
    except ValueError as error:
        raise ParseError(_line(event), str(error)) from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
