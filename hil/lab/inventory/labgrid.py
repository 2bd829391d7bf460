"""The inventory's `labgrid:` key."""

from typing import Annotated

from pydantic import Field, StringConstraints

from hil.config import Strict
from hil.lab.transports.ssh_config import SshLogin

# The coordinator's own rules, checked here so that a mistake gets a file and a line.
TagKey = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]+$")]
TagValue = Annotated[str, StringConstraints(pattern=r"^[^\s=,]+$")]


class LabgridConfig(Strict):
    tags: dict[TagKey, TagValue] = Field(min_length=1)  # `name: PLACE` asks for one place
    coordinator: str | None = None  # HOST:PORT; by default labgrid's own LG_COORDINATOR
    client: str = "labgrid-client"  # installed in an environment of its own
    ssh: SshLogin = Field(default_factory=SshLogin)  # adds to the place's NetworkService
    linger_s: float = Field(default=3.0, ge=0, le=600)  # keeps the place for the next case, which saves six calls

    def address(self, board_name: str) -> tuple[object, ...]:
        """The coordinator chooses the place, so two entries with the same tags are two boards."""
        return self.coordinator, sorted(self.tags.items()), board_name
