"""What an inventory file may say."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from hil.config import BoardPath, Name, Strict, soc_name
from hil.config.fields import Argument, EnvironmentVariables, Variables, problem_at
from hil.lab.transports import Route, Timeouts
from hil.lab.transports.adb import AdbConfig
from hil.lab.transports.console import SerialConfig
from hil.lab.transports.local import LocalRoute
from hil.lab.transports.meter import MeterConfig
from hil.lab.transports.power.config import PowerConfig
from hil.lab.transports.ssh_config import SshConfig, SshLogin

ROUTES = ("ssh", "adb", "labgrid", "local")

Word = Annotated[Argument, Field(min_length=1)]
Soc = Annotated[str, AfterValidator(soc_name)]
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


class DelegateConfig(Strict):
    short_form = "path"

    kind: str | None = None  # by default its name, if that is a kind, and else `external`
    path: BoardPath | None = None
    options: dict[str, str] = Field(default_factory=dict)
    # Globs on the board. `hil doctor` wants one match in each list that is not empty.
    devices: tuple[str, ...] = ()
    firmware: tuple[str, ...] = ()
    skels: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # globs that are hashed into results as firmware is, but need not match


class Software(Strict):
    """What a profile sets for all of its boards, and each of them may override."""

    library: BoardPath | None = None
    litert: BoardPath | None = None
    env: EnvironmentVariables = Field(default_factory=dict)
    vars: Variables = Field(default_factory=dict)
    delegates: dict[Name, DelegateConfig] = Field(default_factory=dict)


class NpuConfig(Strict):
    kind: Word | None = None  # by default that of the profile that is extended
    target: Word | None = None


class ProfileConfig(Software):
    extends: Soc | None = None
    compatible: tuple[str, ...] = ()  # globs, of which one must match a device tree entry or an Android property
    chain: tuple[str, ...] = ()
    npu: NpuConfig = Field(default_factory=NpuConfig)


class BoardConfig(Software):
    soc: Soc
    ssh: SshConfig | None = None
    adb: AdbConfig | None = None
    labgrid: LabgridConfig | None = None
    local: bool = False
    serial: SerialConfig | None = None
    power: PowerConfig | None = None
    meter: MeterConfig | None = None
    tags: tuple[str, ...] = ()
    python: Word | None = None
    workdir: Word | None = None
    cache_mb: Annotated[int, Field(ge=1)] = 2048
    privilege: Literal["root", "sudo", "none"] | None = None  # None: whatever the login allows
    simulated: bool = False
    timeouts: Timeouts = Field(default_factory=Timeouts)

    @model_validator(mode="after")
    def _one_route(self) -> "BoardConfig":
        given = [route for route in ROUTES if getattr(self, route)]
        if not given:
            raise ValueError("there is no way to reach this board. Add one of ssh, adb, labgrid and 'local: true'.")
        if len(given) > 1:
            raise problem_at(given[1], f"a board is reached in one way. Keep either {given[0]} or {given[1]}.")
        return self

    @property
    def route_name(self) -> str:
        return next(route for route in ROUTES if getattr(self, route))

    @property
    def route(self) -> Route:
        return LocalRoute(self.simulated and not self.workdir) if self.local else getattr(self, self.route_name)


class InventoryConfig(Strict):
    profiles: dict[Name, ProfileConfig] = Field(default_factory=dict)
    boards: dict[Name, BoardConfig] = Field(default_factory=dict)
