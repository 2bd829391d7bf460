"""A board's `ssh` key and the hosts on the way to it. An inventory needs them, and must not wait for fabric."""

import glob
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, model_validator

from hil.config import HostPath, Strict, secrets
from hil.config.fields import problem_at
from hil.encoding import decode_text
from hil.errors import UsageError

_Secret = Annotated[str, AfterValidator(secrets.register)]
_MAX_JUMPS = 8
_LOOPBACK = ("localhost", "::1", "127.0.0.1")
_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>[^\s:/]+)@)?"
    r"(?:\[(?P<bracketed>[\w:.%]+)\]|(?P<name>\w[\w.-]*)|(?P<ipv6>[0-9a-f]*:[0-9a-f]*:[\w:.%]*$))"
    r"(?::(?P<port>\d+))?/?",
    re.IGNORECASE,
)
_MAX_DEPTH = 8
_INCLUDE = re.compile(r"\s*include[\s=]+(.*)", re.IGNORECASE)
_BLOCK = re.compile(r"\s*(host|match)[\s=]", re.IGNORECASE)


class SshLogin(Strict):
    """All but the address."""

    user: str | None = None
    key: HostPath | None = None
    password: _Secret | None = Field(default=None, repr=False)
    passphrase: _Secret | None = Field(default=None, repr=False)
    known_hosts: HostPath | None = None
    check_host_key: bool = True
    jump: "SshConfig | None" = None


class SshConfig(SshLogin):
    """What is left out comes from ~/.ssh/config, and then from SSH's usual defaults."""

    short_form: ClassVar[str | None] = "host"

    host: str
    port: Annotated[int, Field(ge=1, le=65535)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _split_address(cls, data: Any) -> Any:
        data = {"host": data} if isinstance(data, str) else data
        if not isinstance(data, Mapping) or not isinstance(data.get("host"), str):
            return data
        match = _ADDRESS.fullmatch(data["host"].strip())
        if not match:
            raise problem_at("host", "expected HOST, USER@HOST or USER@HOST:PORT. A password has a key of its own.")
        parts = {key: match[key] for key in ("user", "port") if match[key]}
        for key, value in parts.items():
            if data.get(key) is not None and str(data[key]) != value:
                raise problem_at(key, f"'host' names another {key}. Keep one of them.")
        return {**data, **parts, "host": match["bracketed"] or match["name"] or match["ipv6"]}

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (f"{self.user}@" if self.user else "") + host + (f":{self.port}" if self.port else "")

    def address(self, _board_name: str) -> tuple[object, ...]:
        hops = hops_to(self)
        hosts = [("localhost" if hop.host in _LOOPBACK else hop.host.lower(), hop.port) for hop in hops]
        return hosts, hops[0].proxy_command


@dataclass(frozen=True)
class Hop:
    given: SshConfig
    options: Mapping[str, Any] = field(default_factory=dict)  # of ~/.ssh/config, in lower case

    @property
    def host(self) -> str:
        return str(self.options.get("hostname", self.given.host))

    @property
    def port(self) -> int:
        return self.given.port or int(self.options.get("port", 22))

    @property
    def user(self) -> str | None:
        return self.given.user or self.options.get("user")

    @property
    def proxy_command(self) -> str | None:
        return self.options.get("proxycommand")

    def __str__(self) -> str:
        return str(SshConfig.model_construct(host=self.host, port=self.port, user=self.user))


def hops_to(config: SshConfig) -> list[Hop]:
    """Jump hosts first, the board last."""
    hops = [Hop(config, options_for(config.host, config.port, config.user))]
    while jump := _jump_of(hops[0]):
        hops.insert(0, Hop(jump, options_for(jump.host, jump.port, jump.user)))
        if len(hops) > _MAX_JUMPS:
            raise UsageError(
                f"the way to {config} has more than {_MAX_JUMPS} jump hosts. Look for a loop of ProxyJump."
            )
    return hops


def _jump_of(hop: Hop) -> SshConfig | None:
    if hop.given.jump or hop.options.get("proxyjump", "none").lower() == "none":
        return hop.given.jump
    jump = None
    for address in hop.options["proxyjump"].split(","):
        try:
            jump = SshConfig(host=address, jump=jump)
        except ValueError:
            raise UsageError(f"~/.ssh/config: ProxyJump '{address}' is not [USER@]HOST[:PORT]. Correct it.") from None
    # A rule for `Host *` also matches the jump host itself.
    return None if jump and jump.host == hop.given.host and (jump.port or hop.port) == hop.port else jump


def options_for(host: str, port: int | None, user: str | None) -> Mapping[str, Any]:
    """What the user's own ~/.ssh/config says."""
    path = Path.home() / ".ssh" / "config"
    if not path.is_file():
        return {}
    import paramiko  # slow to import, and many hosts have no such file

    try:
        # The first value wins, so that %p and %r stand for what the inventory says.
        given = [f"{key} {value}" for key, value in (("Port", port), ("User", user)) if value]
        options = paramiko.SSHConfig.from_text("\n".join([*given, *_lines(path, path.parent, 0)])).lookup(host)
        int(options.get("port", 22))
    except (paramiko.SSHException, OSError, ValueError) as error:
        raise UsageError(f"{path}: cannot be used ({error}). Correct it.") from None
    return options


def _lines(path: Path, folder: Path, depth: int) -> list[str]:
    """The file's lines with each `Include` expanded, since paramiko ignores that keyword."""
    if depth > _MAX_DEPTH:
        raise ValueError("files include each other")
    lines, block = [], "Host *"
    for line in decode_text(path.read_bytes()).splitlines():
        block = line if _BLOCK.match(line) else block
        if include := _INCLUDE.match(line):
            patterns = [str(folder / Path(word).expanduser()) for word in shlex.split(include[1], comments=True)]
            for name in (name for pattern in patterns for name in sorted(glob.glob(pattern))):
                lines += [*_lines(Path(name), folder, depth + 1), block]
        else:
            lines.append(line)
    return lines
