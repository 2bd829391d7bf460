"""Logging in: with nothing, as on NXP's images, with keys, through an agent or with a password."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import paramiko

from hil.lab.faults import LoginRefused, NoAccess
from hil.lab.transports.ssh_config import Hop

_USUAL_KEYS = ("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
_PASSWORD_METHODS = frozenset({"password", "keyboard-interactive"})

LoginAttempt = tuple[str, Callable[[], object]]


class Login:
    """A strategy for paramiko, which stops at the first way that works and can say which were tried."""

    def __init__(self, hop: Hop, user: str, is_board: bool) -> None:
        self._hop, self._user, self._is_board = hop, user, is_board
        self._tried: list[str] = []
        self._has_locked_key = False

    def authenticate(self, transport: paramiko.Transport) -> None:
        try:
            offered = transport.auth_none(self._user)
        except paramiko.BadAuthenticationType as refusal:
            offered = refusal.allowed_types
        if transport.is_authenticated():
            return
        with closing(paramiko.Agent()) as agent:
            for name, attempt in self._attempts(transport, agent, offered):
                self._tried.append(name)
                try:
                    attempt()
                except paramiko.AuthenticationException as error:
                    # A link that breaks in mid-login is no verdict on the key; a server tired of guesses is.
                    if "timeout" in str(error) or (not transport.is_active() and len(self._tried) == 1):
                        raise paramiko.SSHException("the login was cut short") from None
                if transport.is_authenticated():
                    return
                if not transport.is_active():
                    break
        raise LoginRefused(
            f"{self._hop} refused the login (tried {', '.join(self._tried) or 'no key, as none was found'}).",
            takes_password=not _PASSWORD_METHODS.isdisjoint(offered),
            by_jump_host=not self._is_board,
        )

    def _attempts(
        self, transport: paramiko.Transport, agent: paramiko.Agent, offered: list[str]
    ) -> Iterator[LoginAttempt]:
        given = self._hop.given
        takes_password = not _PASSWORD_METHODS.isdisjoint(offered)
        by_password = partial(transport.auth_password, self._user, given.password or "")
        # What the inventory names goes first, since servers allow only a few attempts.
        password_first = bool(given.password) and not given.key
        if takes_password and password_first:
            yield "the password", by_password
        if "publickey" in offered:
            for name, key in self._keys(agent):
                yield name, partial(transport.auth_publickey, self._user, key)
        if takes_password and not password_first and (given.password or not given.key):
            yield "the password" if given.password else "an empty password", by_password

    def _keys(self, agent: paramiko.Agent) -> Iterator[tuple[str, paramiko.PKey]]:
        given, options = self._hop.given, self._hop.options
        if given.key and not given.key.is_file():
            raise NoAccess(f"the key {given.key} does not exist. Correct ssh.key.")
        yield from self._from_files([str(given.key)] if given.key else options.get("identityfile", []))
        if self._has_locked_key or not (given.key or options.get("identitiesonly", "").lower() == "yes"):
            yield from (("a key of ssh-agent", key) for key in agent.get_keys())
        if not given.key and "identityfile" not in options:
            yield from self._from_files(list(_USUAL_KEYS))

    def _from_files(self, names: list[str]) -> Iterator[tuple[str, paramiko.PKey]]:
        for path in (Path(name).expanduser() for name in names):
            if path.is_file() and (key := self._read(path)):
                yield f"the key {path}", key

    def _read(self, path: Path) -> paramiko.PKey | None:
        passphrase = self._hop.given.passphrase
        for secret in (None, passphrase.encode()) if passphrase else (None,):
            with suppress(Exception):  # paramiko passes on whatever the parser of each format raises
                return paramiko.PKey.from_path(path, secret)  # type: ignore[arg-type]  # it does want bytes
        self._has_locked_key = True
        self._tried.append(f"to read {path}, which is no private key or needs ssh.passphrase or ssh-agent")
        return None
