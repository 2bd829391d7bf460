"""Run labgrid-client. It is never imported: its fork of pyserial would overwrite ours."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hil.lab.faults import NoAccess

CALL_TIMEOUT_S = 60
# These would choose another place or environment, or put this process's packages before labgrid's.
_NOT_INHERITED = ("LG_PLACE", "LG_TOKEN", "LG_ENV", "LG_STATE", "LG_INITIAL_STATE", "PYTHONPATH", "PYTHONHOME")


@dataclass(frozen=True)
class LabgridPlace:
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


def parse_places(text: str) -> list[LabgridPlace]:
    places = []
    for name, body in _sections("Place", text):
        tags = dict(re.findall(r"([^\s=]+)=([^\s,]*)", _value("tags", body)))
        owner = _value("acquired", body)
        places.append(LabgridPlace(name, tags, None if owner in ("", "None") else owner))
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


class LabgridError(NoAccess):
    """The coordinator could not be reached or said no. The board is not to blame."""


class LabgridClient:
    def __init__(self, program: str, coordinator: str | None, user: str) -> None:
        self._program = os.path.expanduser(program)
        self._env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        self.user = user
        self.identity = {"LG_USERNAME": user, **({"LG_COORDINATOR": coordinator} if coordinator else {})}
        self._env |= {**self.identity, "PYTHONUNBUFFERED": "1"}
        self.coordinator = self._env.get("LG_COORDINATOR", "its default address")

    def start(self, *arguments: str, stderr: int = subprocess.PIPE) -> "subprocess.Popen[str]":
        try:
            return subprocess.Popen(
                [self._program, *arguments],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise LabgridError(
                f"cannot run {self._program} ({error.strerror}). Install labgrid in an environment of its own, "
                "as with `pipx install labgrid`, or set `labgrid.client` to the program's path."
            ) from None

    def call(self, *arguments: str) -> str:
        if (output := self.call_within(CALL_TIMEOUT_S, *arguments)) is None:
            raise self._error(arguments, f"no answer within {CALL_TIMEOUT_S} s")
        return output

    def call_within(self, timeout_s: float, *arguments: str) -> str | None:
        """None at the deadline."""
        with self.start(*arguments) as process:
            try:
                output, errors = process.communicate(timeout=timeout_s)
            except subprocess.TimeoutExpired:
                return None
            finally:
                process.kill()
        if process.returncode:
            raise self._error(arguments, " ".join((errors or output).strip().splitlines()[-2:]))
        return output

    def places(self) -> list[LabgridPlace]:
        return parse_places(self.call("--verbose", "places"))

    def reservations(self) -> list[Reservation]:
        return parse_reservations(self.call("reservations"))

    def reserve(self, *filters: str) -> Reservation:
        output = self.call("reserve", *filters)
        if not (made := parse_reservations(output)):
            raise self._error(("reserve",), f"unexpected answer {output[:200]!r}")
        return made[0]

    def _error(self, arguments: tuple[str, ...], reason: str) -> LabgridError:
        return LabgridError(
            f"`labgrid-client {' '.join(arguments)}` failed: {reason}. "
            f"Check the coordinator at {self.coordinator} and the place's exporter."
        )
