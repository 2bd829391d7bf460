"""Reserve a place by its tags, acquire it, and give it back."""

import contextlib
import json
import os
import threading
import time
from dataclasses import dataclass, field, replace

from hil.lab.faults import BoardBusy
from hil.lab.inventory.schema import LabgridConfig
from hil.lab.leasing.broker import BoardAccess
from hil.lab.leasing.labgrid.client import LabgridClient, LabgridError, LabgridPlace, Reservation, parse_places
from hil.lab.leasing.labgrid.owner import shared_owner
from hil.lab.leasing.labgrid.resources import access_to

_TURN_S = 120  # then a place goes back to the queue between two leases, however much work is left
_RECLAIM_EVERY_S = 20
_STILL_TRUE_S = 2  # of an ownership check
_VARIABLE = "HIL_HELD_PLACES"


@dataclass
class _AcquiredPlace:
    place: str
    token: str
    access: BoardAccess
    since: float = field(default_factory=time.monotonic)
    checked: float = field(default_factory=time.monotonic)


class LabgridBroker:
    def __init__(self, config: LabgridConfig, name: str) -> None:
        self._config = config
        self._name = name
        self._owner = shared_owner(config.client, config.coordinator)
        self._client = self._owner.client
        self._filters = [f"{key}={value}" for key, value in config.tags.items()]
        self._guard = threading.RLock()
        self._held: _AcquiredPlace | None = None
        self._lingering: threading.Timer | None = None

    def acquire(self, wait_s: float) -> BoardAccess:
        with self._guard:
            self._stop_lingering()
            if self._held and time.monotonic() - self._held.checked > _STILL_TRUE_S:
                with contextlib.suppress(BoardBusy):
                    self.verify()
            self._held = self._held or self._take(time.monotonic() + wait_s)
            return self._held.access

    def verify(self) -> None:
        with self._guard:
            if not (held := self._held):
                raise BoardBusy(f"board '{self._name}' holds no labgrid place")
            try:
                place = parse_places(self._client.call("--place", held.place, "show"))[0]
                if self._owner.is_named(place.owner):
                    self._owner.join(self)
                    held.checked = time.monotonic()
                    return
                reason = f"{place.owner} has it now" if place.owner else "it was released, or the coordinator restarted"
            except LabgridError as error:
                reason = str(error)
            self._give_back()
            raise BoardBusy(f"board '{self._name}' lost the labgrid place {held.place}, so no result counts: {reason}")

    def release(self) -> None:
        with self._guard:
            self._stop_lingering()
            if self._held and self._config.linger_s and time.monotonic() - self._held.since < _TURN_S:
                self._lingering = threading.Timer(self._config.linger_s, self._linger_ended)
                self._lingering.daemon = True
                self._lingering.start()
            else:
                self._give_back()

    def close(self) -> None:
        with self._guard:
            self._stop_lingering()
            self._give_back()
            self._owner.leave(self)

    def _take(self, deadline: float) -> _AcquiredPlace:
        self._owner.join(self)
        reservation = self._client.reserve(*self._filters)
        place = None
        try:
            place = self._wait_for_place(reservation, deadline)
            self._client.call("--place", place, "acquire")
            access = access_to(self._client, place, self._config.ssh)
            return _AcquiredPlace(
                place, reservation.token, replace(access, variables=lending(self._name, self._client, place))
            )
        except BaseException:
            self._cancel(reservation.token, place)
            raise

    def _wait_for_place(self, reservation: Reservation, deadline: float) -> str:
        while not reservation.place:
            places = self._client.places()
            matching = [place for place in places if place.matches(self._config.tags)]
            if not matching:  # the coordinator would let the reservation wait for ever
                raise LabgridError(
                    f"no labgrid place has the tags {' '.join(self._filters)}. "
                    "Correct `labgrid.tags`; `labgrid-client -v places` lists those in use."
                )
            self._owner.reclaim(places)
            if (left_s := deadline - time.monotonic()) > 0:
                self._client.call_within(min(left_s, _RECLAIM_EVERY_S), "wait", reservation.token)
            reservation = self._refreshed(reservation)
            if not reservation.place and time.monotonic() >= deadline:
                raise BoardBusy(f"board '{self._name}' found no free labgrid place: {_holders(matching)}")
        return reservation.place

    def _refreshed(self, reservation: Reservation) -> Reservation:
        for current in self._client.reservations():
            if current.token == reservation.token and current.state in ("waiting", "allocated"):
                return current
        raise BoardBusy(f"board '{self._name}' lost its labgrid reservation. The coordinator may have restarted.")

    def _stop_lingering(self) -> None:
        if self._lingering:
            self._lingering.cancel()
            self._lingering = None

    def _linger_ended(self) -> None:
        with self._guard:
            if self._lingering is threading.current_thread():  # and not overtaken by the next lease
                self._give_back()

    def _give_back(self) -> None:
        held, self._held = self._held, None
        if held:
            self._cancel(held.token, held.place)

    def _cancel(self, token: str, place: str | None) -> None:
        """Either step alone leaves the place blocked. In this order the next in the queue gets it at once."""
        with contextlib.suppress(LabgridError):
            self._client.call("cancel-reservation", token)
        if place:
            with contextlib.suppress(LabgridError):  # labgrid refuses to release another's
                self._client.call("--place", place, "release")


def _holders(places: list[LabgridPlace]) -> str:
    return ", ".join(f"{place.name} is {f'held by {place.owner}' if place.owner else 'reserved'}" for place in places)


def lending(board: str, client: LabgridClient, place: str) -> dict[str, str]:
    """Variables with which hil and labgrid's own tools act as the place's owner."""
    return {**client.identity, "LG_PLACE": place, _VARIABLE: json.dumps({**_lent(), board: [client.user, place]})}


def _lent() -> dict[str, list[str]]:
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))


class LentPlace:
    """A place as the command inside `hil boards hold` sees it. It neither queues nor releases: the hold does both."""

    def __init__(self, config: LabgridConfig, name: str) -> None:
        self._config, self._name = config, name
        user, self._place = _lent()[name]
        self._client = LabgridClient(config.client, config.coordinator, user)

    def acquire(self, wait_s: float) -> BoardAccess:
        self.verify()
        return access_to(self._client, self._place, self._config.ssh)

    def verify(self) -> None:
        place = parse_places(self._client.call("--place", self._place, "show"))[0]
        if not (place.owner or "").endswith(f"/{self._client.user}"):
            raise BoardBusy(f"the hold on board '{self._name}' lost its labgrid place, so no result counts")

    def release(self) -> None:
        pass

    def close(self) -> None:
        pass
