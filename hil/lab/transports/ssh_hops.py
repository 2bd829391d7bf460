"""The hosts on the way to a board, from the inventory and ~/.ssh/config."""

import glob
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hil.errors import UsageError
from hil.lab.transports.ssh_config import SshConfig

_MAX_DEPTH = 8
_INCLUDE = re.compile(r"\s*include[\s=]+(.*)", re.IGNORECASE)
_BLOCK = re.compile(r"\s*(host|match)[\s=]", re.IGNORECASE)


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
    hops = [Hop(config, _options_for(config))]
    while jump := _jump_of(hops[0]):
        hops.insert(0, Hop(jump, _options_for(jump)))
        if len(hops) > _MAX_DEPTH:
            raise UsageError(
                f"the way to {config} has more than {_MAX_DEPTH} jump hosts. Look for a loop of ProxyJump."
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


def _options_for(config: SshConfig) -> Mapping[str, Any]:
    path = Path.home() / ".ssh" / "config"
    if not path.is_file():
        return {}
    import paramiko  # slow to import, and many hosts have no such file

    try:
        # The first value wins, so that %p and %r stand for what the inventory says.
        given = [f"{key} {value}" for key, value in (("Port", config.port), ("User", config.user)) if value]
        options = paramiko.SSHConfig.from_text("\n".join([*given, *_lines(path, path.parent, 0)])).lookup(config.host)
        int(options.get("port", 22))
    except (paramiko.SSHException, OSError, ValueError) as error:
        raise UsageError(f"{path}: cannot be used ({error}). Correct it.") from None
    return options


def _lines(path: Path, folder: Path, depth: int) -> list[str]:
    """With each `Include` spelt out, which paramiko would pass over."""
    if depth > _MAX_DEPTH:
        raise ValueError("files include each other")
    lines, block = [], "Host *"
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        block = line if _BLOCK.match(line) else block
        if include := _INCLUDE.match(line):
            patterns = [str(folder / Path(word).expanduser()) for word in shlex.split(include[1], comments=True)]
            for name in (name for pattern in patterns for name in sorted(glob.glob(pattern))):
                lines += [*_lines(Path(name), folder, depth + 1), block]
        else:
            lines.append(line)
    return lines
