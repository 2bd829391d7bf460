"""Host keys: accepted on first use, and refused once they change."""

import fcntl
from contextlib import suppress
from pathlib import Path

import paramiko
from paramiko.hostkeys import HostKeyEntry

from hil.lab.faults import NoAccess
from hil.lab.transports.ssh_config import Hop
from hil.places import state_dir


class KnownHost(paramiko.MissingHostKeyPolicy):
    """`retrust` accepts a new key, and forgets the old ones only once it has one."""

    def __init__(self, hop: Hop, *, retrust: bool = False) -> None:
        options = hop.options
        self._name = options.get("hostkeyalias") or (hop.host if hop.port == 22 else f"[{hop.host}]:{hop.port}")
        self.path = hop.given.known_hosts or state_dir() / "known_hosts"
        # The user's own file is consulted for a host that is new here, and never written.
        own = (options.get("userknownhostsfile") or "~/.ssh/known_hosts").split()
        self._fallbacks = [] if hop.given.known_hosts else [Path(name).expanduser() for name in own]
        opted_out = options.get("stricthostkeychecking", "").lower() in ("no", "off")
        self._checked = hop.given.check_host_key and not opted_out
        self._retrust = retrust
        self.accepted: str | None = None  # the fingerprint of a key that was new

    def install(self, client: paramiko.SSHClient, name: str) -> None:
        """Knowing the keys beforehand, paramiko asks for one of their type, and raises BadHostKeyException."""
        client.set_missing_host_key_policy(self)
        if self._checked and not self._retrust:
            for key in next(filter(None, map(self._keys_in, [self.path, *self._fallbacks])), []):
                client.get_host_keys().add(name, key.get_name(), key)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if not self._checked:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "a+", encoding="utf-8", errors="surrogateescape") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(0)
                text, entry = file.read(), f"{self._name} {key.get_name()} {key.get_base64()}"
                if self._retrust:
                    kept = [rest for line in text.splitlines() if (rest := self._without_this_host(line)) is not None]
                    file.truncate(0)
                    file.write("\n".join([*kept, entry]) + "\n")
                elif entry not in text.splitlines():  # another worker may have been first
                    file.write(("\n" if text[-1:].strip() else "") + entry + "\n")
        except OSError as error:
            raise NoAccess(
                f"cannot keep its host key in {self.path} ({error.strerror}). Set ssh.known_hosts."
            ) from None
        self.accepted = key.fingerprint

    def _keys_in(self, path: Path) -> list[paramiko.PKey]:
        keys = []
        with suppress(OSError):
            for line in path.read_text(errors="replace").splitlines():
                if any(map(self._is_this_host, line.strip().partition(" ")[0].split(","))):
                    with suppress(Exception):  # a line that is damaged, or of a type that paramiko lacks
                        entry = HostKeyEntry.from_line(line.strip())
                        keys += [entry.key] if entry and entry.key else []
        return keys

    def _without_this_host(self, line: str) -> str | None:
        names, space, rest = line.partition(" ")
        others = [name for name in names.split(",") if not self._is_this_host(name)]
        return ",".join(others) + space + rest if others else None

    def _is_this_host(self, name: str) -> bool:
        if not name.startswith("|1|"):
            return name.lower() == self._name.lower()
        with suppress(ValueError, AssertionError):
            return paramiko.HostKeys.hash_host(self._name, name) == name
        return False
