"""Read what labgrid-client prints about places and reservations."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    name: str
    tags: Mapping[str, str]
    owner: str | None  # HOST/USER

    def matches(self, tags: Mapping[str, str]) -> bool:
        return tags.items() <= {**self.tags, "name": self.name}.items()


@dataclass(frozen=True)
class Reservation:
    token: str
    owner: str
    state: str  # waiting, allocated, acquired, expired or invalid
    filters: str
    place: str | None


def parse_places(text: str) -> list[Place]:
    places = []
    for name, body in _sections("Place", text):
        tags = dict(re.findall(r"([^\s=]+)=([^\s,]*)", _value("tags", body)))
        owner = _value("acquired", body)
        places.append(Place(name, tags, None if owner in ("", "None") else owner))
    return places


def parse_reservations(text: str) -> list[Reservation]:
    return [
        Reservation(
            token,
            _value("owner", body),
            _value("state", body),
            _value("filters:\n    main", body),
            _value("allocations:\n    main", body) or None,
        )
        for token, body in _sections("Reservation", text)
    ]


def _sections(title: str, text: str) -> Iterator[tuple[str, str]]:
    parts = re.split(rf"^{title} '(.*)':$", text, flags=re.MULTILINE)
    return zip(parts[1::2], parts[2::2], strict=True)


def _value(key: str, body: str) -> str:
    match = re.search(rf"^  {key}: (.*)$", body, re.MULTILINE)
    return match[1] if match else ""
