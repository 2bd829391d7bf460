"""YAML to dictionaries, lists and strings that remember their lines.

Every scalar but null stays a string, and the schema converts it. So `on` is a key, `3.10` stays 3.10 where text is
wanted, and `"4"` is as good as `4`.
"""

import re
from functools import cached_property
from itertools import chain, islice
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import ComposerError, MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import Reader, ReaderError
from ruamel.yaml.tag import Tag

from hil.config.variables import expand
from hil.errors import NotHere

MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # with aliases expanded
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_CONSTRUCTOR = SafeConstructor()
_MERGE = Tag(suffix="tag:yaml.org,2002:merge")
_NULLS = ("", "~", "null", "Null", "NULL")
# Text copied from a web page has non-breaking spaces, which YAML would take as part of a key.
_PASTED_SPACES = re.compile("^[ \\xa0]+-?\\xa0*|[:,]\\xa0+", re.MULTILINE)
# A tab that indents a line has no one meaning, so it stays an error.
_ALIGNING_TABS = re.compile(r"[^ \t\r\n].*|^[ \t]+(?=[#\r\n\0])", re.MULTILINE)
# An error about this unknown key would show the secret.
_RUN_IN_SECRET = re.compile(r"pass(word|phrase)[:= ]")


class ParseError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class FromVariable(str):
    """A text that was written with ${NAME}, and may be another in the next run."""


def has_a_variable(value: object) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, FromVariable) or any(map(has_a_variable, parts))


class YamlMapping(dict[str, Any]):
    lines: dict[str, int]


class YamlList(list[Any]):
    lines: dict[int, int]


class _TabsAsSpaces(Reader):
    """YAML allows tabs between tokens, but ruamel's scanner refuses them. It is shown spaces, and values keep tabs."""

    @cached_property
    def _scanned(self) -> str:
        return _ALIGNING_TABS.sub(lambda match: match[0].replace("\t", " "), self.buffer)

    def peek(self, index: int = 0) -> str:
        return self._scanned[self.pointer + index]


def yaml_reader() -> YAML:
    yaml = YAML(typ="safe", pure=True)  # The parser in C refuses some YAML 1.2, such as the anchor `&bsp-6.6`.
    yaml.Reader = _TabsAsSpaces
    yaml.max_depth, yaml.composer.warn_double_anchors = MAX_DEPTH + 1, False
    return yaml


def parse(text: str) -> Any:
    text = _PASTED_SPACES.sub(lambda match: match[0].replace("\xa0", " "), text)
    try:
        roots = [root for root in yaml_reader().compose_all(text) if not _is_null(root)]
        if len(roots) > 1:
            raise ParseError(_line(roots[1]), "a second YAML document starts here. Give it a file of its own.")
        return _value(_within_limits(roots[0])) if roots else None
    except MarkedYAMLError as error:
        raise ParseError((error.problem_mark or error.context_mark).line + 1, _explain(error, text)) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ParseError(line, f"the character U+{error.character:04X} is not allowed in YAML. Remove it.") from None
    except (YAMLError, ValueError, AssertionError, OverflowError) as error:
        raise ParseError(1, f"not valid YAML: {error}") from None


def _explain(error: MarkedYAMLError, text: str) -> str:
    if isinstance(error, MaxDepthExceededError):
        return _TOO_DEEP
    if isinstance(error, ComposerError):  # its own message would quote the value, which may be a password
        return "no anchor above has this name. Quote a value that starts with *."
    first, last = error.context_mark or error.problem_mark, error.problem_mark or error.context_mark
    return f"not valid YAML: {error.problem}. {_syntax_hint(text.splitlines()[first.line : last.line + 1][-3:])}"


def _syntax_hint(lines: list[str]) -> str:
    text = "\n".join(lines)
    if "\t" in text:
        return "Use spaces, not tabs."
    if "```" in text:
        return "Remove the Markdown fence lines."
    if re.search(r"\$\{|\{[\w.-]+\}|\*|: +[@%`]", text):
        return "Put quotes around a value that holds { } or starts with a sign such as * or @."
    return "Check the indentation, quotes and brackets here and just above."


def _within_limits(root: Node) -> Node:
    """Walks level by level through the aliases, since a few lines of them can stand for billions of values."""
    level, room = [root], MAX_VALUES
    for _ in range(MAX_DEPTH + 1):
        level = list(islice(chain.from_iterable(map(_children, level)), room))
        if not (room := room - len(level)):
            raise ParseError(_line(level[-1]), f"more than the limit of {MAX_VALUES:,} values, with aliases expanded")
    if level:
        raise ParseError(_line(level[0]), _TOO_DEEP)
    return root


def _children(node: Node) -> Any:
    if isinstance(node, MappingNode):
        return chain.from_iterable(node.value)
    return node.value if isinstance(node, SequenceNode) else ()


def _value(node: Node) -> Any:
    if not (node.tag or "").startswith("tag:yaml.org"):
        raise ParseError(_line(node), "YAML tags are not read. Quote a value that starts with !.")
    if isinstance(node, MappingNode):
        return _table(node)
    if isinstance(node, SequenceNode):
        row = YamlList(_value(item) for item in node.value)
        row.lines = dict(enumerate(map(_line, node.value)))
        return row
    try:
        if _is_null(node):
            return None
        return FromVariable(expand(node.value)) if "${" in node.value else node.value
    except (ValueError, NotHere) as error:
        raise ParseError(_line(node), str(error)) from error


def _table(node: MappingNode) -> YamlMapping:
    for key_node, _ in node.value:
        if key_node.value == "<<":
            key_node.tag = _MERGE  # in quotes too, as JSON has it
    _CONSTRUCTOR.flatten_mapping(node)  # puts what `<<` brings in before the mapping's own entries
    table, own_keys = YamlMapping(), set()
    table.lines = {}
    for position, (key_node, value_node) in enumerate(node.value):
        key, line = _value(key_node), _line(key_node)
        if not isinstance(key, str):
            raise ParseError(line, "a key must be a name. Put quotes around a value that holds { }.")
        if _RUN_IN_SECRET.match(key):
            raise ParseError(line, "put a colon and a space between the key and its value.")
        if key in own_keys:
            raise ParseError(line, f"'{key}' is already on line {table.lines[key]}. Keep one of them.")
        if position >= len(node.merge or ()):
            own_keys.add(key)
        table[key], table.lines[key] = _value(value_node), line
    return table


def _is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value in _NULLS


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
