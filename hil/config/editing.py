"""Sets values in the text of a YAML file, and leaves every other character as it is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import events
from ruamel.yaml.error import YAMLError

from hil.config.parser import ParseError, parse, yaml_reader
from hil.text import yaml_flow

_Splice = tuple[int, int, str]  # What takes the place of the text between two positions.
_SHARED = "an anchor, an alias or unusual YAML is in the way"


class NotEditable(Exception):
    """The values cannot be set without changing something else too."""


@dataclass
class _YamlNode:
    start: int
    end: int
    column: int
    text: str | None = None  # Only a scalar has one.
    is_flow: bool = False
    is_mapping: bool = False
    entries: dict[str | None, tuple["_YamlNode", "_YamlNode"]] = field(default_factory=dict)


def with_values(text: str, values: Mapping[str, Any], comments: Mapping[str, str]) -> str:
    """Merges nested `values` into the file. A key that gets a line of its own also gets its comment."""
    try:
        stream = iter(yaml_reader().parse(text))
        root = _node(next(event for event in stream if isinstance(event, events.NodeEvent)), stream)
        edited = text
        # Of two insertions at one place, the deeper comes first, and so is made last.
        for start, end, new in sorted(_splices(text, root, values, comments), key=lambda each: each[0])[::-1]:
            edited = edited[:start] + new + edited[end:]
        if parse(edited) != _merged(parse(text), parse(yaml_flow(dict(values)))):
            raise NotEditable(_SHARED)
    except (YAMLError, ParseError):
        raise NotEditable(_SHARED) from None
    return edited


def _node(event: Any, stream: Iterator[Any]) -> _YamlNode:
    node = _YamlNode(event.start_mark.index, event.end_mark.index, event.start_mark.column)
    if isinstance(event, events.ScalarEvent):
        node.text = event.value
    if not isinstance(event, events.CollectionStartEvent):
        return node
    children = []
    while not isinstance(last := next(stream), events.CollectionEndEvent):
        children.append(_node(last, stream))
    node.is_flow, node.is_mapping = bool(event.flow_style), isinstance(event, events.MappingStartEvent)
    # The parser ends a block at the next key, which is after the comments that belong to that key.
    node.end = last.end_mark.index if node.is_flow else children[-1].end
    if node.is_mapping:
        node.entries = {key.text: (key, value) for key, value in zip(children[::2], children[1::2], strict=True)}
        key, value = children[-2:] or (node, node)
        if not node.is_flow and value.start == value.end:
            node.end = key.end
    return node


def _splices(text: str, node: _YamlNode, values: Mapping[str, Any], comments: Mapping[str, str]) -> Iterator[_Splice]:
    for name in [name for name in values if name in node.entries]:
        (key, old), new = node.entries[name], values[name]
        if old.is_mapping and isinstance(new, dict):
            yield from _splices(text, old, new, comments)
        elif "${" in text[old.start : old.end]:
            raise NotEditable(f"'{name}' is set by a variable")
        elif old.start < old.end and (old.text is not None or old.is_flow):
            yield old.start, old.end, yaml_flow(new)
        elif old.start < old.end:
            yield key.end, old.end, f": {yaml_flow(new)}"
        elif node.is_flow or not isinstance(new, dict):
            yield key.end, key.end + text.startswith(":", key.end), f": {yaml_flow(new)}"
        else:
            yield _lines_after(text, key.end, _block(new, key.column + 2, comments))
    if not (added := {name: value for name, value in values.items() if name not in node.entries}):
        return
    if node.is_flow:
        at = node.start + text[node.start :].index("{") + 1
        if node.entries:
            key, value = list(node.entries.values())[-1]
            at = value.end if value.start < value.end else key.end + text.startswith(":", key.end)
        gap = " " * text.endswith(":", 0, at) + ", " * bool(node.entries)
        yield at, at, gap + yaml_flow(added)[1:-1]
    else:
        column = next(iter(node.entries.values()))[0].column
        yield _lines_after(text, node.end, _block(added, column, comments))


def _block(values: Mapping[str, Any], column: int, comments: Mapping[str, str]) -> Iterator[str]:
    for name, value in values.items():
        start, comment = f"{' ' * column}{yaml_flow(name)}:", f"  # {comments[name]}" if name in comments else ""
        if isinstance(value, dict) and (name == "expect" or any(isinstance(part, dict) for part in value.values())):
            yield start + comment
            yield from _block(value, column + 2, comments)
        else:
            yield f"{start} {yaml_flow(value)}{comment}"


def _lines_after(text: str, position: int, lines: Iterator[str]) -> _Splice:
    newline = "\r\n" if "\r\n" in text else "\n"
    # A block scalar ends after its last line break.
    found = text.find(newline, position - len(newline) * text.endswith(newline, 0, position))
    at = len(text) if found < 0 else found
    return at, at, "".join(newline + line for line in lines)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}
    return new
