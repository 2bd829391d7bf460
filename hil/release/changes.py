"""What has changed in the checkout since a result was recorded."""

from dataclasses import dataclass, field


@dataclass
class Changes:
    """Each field maps the name of a file, a board or a check to a message."""

    changed: dict[str, str] = field(default_factory=dict)
    unverified: dict[str, str] = field(default_factory=dict)

    def add(self, other: "Changes") -> None:
        self.changed |= other.changed
        self.unverified |= other.unverified
