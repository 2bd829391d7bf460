"""Spells out a stored format: every key, tag and fixed word that a type can be written with."""

import dataclasses
from typing import Literal, get_args, get_origin, get_type_hints

from hil.protocol.codec import _choices


def keys(hint, at, within=()):
    if dataclasses.is_dataclass(hint):
        for field in dataclasses.fields(hint) if hint not in within else ():
            if not field.metadata.get("local"):
                key = f"{at}.{field.metadata.get('stored_as', field.name)}"
                yield from list(keys(get_type_hints(hint)[field.name], key, (*within, hint))) or [key]
    elif get_origin(hint) is Literal:
        yield from (f"{at}={word}" for word in get_args(hint))
    else:
        for part in get_args(hint):
            tagged = len(_choices(hint)) > 1 and dataclasses.is_dataclass(part)
            yield from keys(part, f"{at}@{getattr(part, 'stored_as', part.__name__)}" if tagged else at, within)
