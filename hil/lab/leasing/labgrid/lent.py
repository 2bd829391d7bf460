"""A place that `hil boards hold` has acquired, as the command that it runs sees it."""

import json
import os

from hil.lab.faults import BoardBusy
from hil.lab.inventory.labgrid import LabgridConfig
from hil.lab.leasing.broker import BoardAccess
from hil.lab.leasing.labgrid.client import Client, parse_places
from hil.lab.leasing.labgrid.resources import access_to

_VARIABLE = "HIL_HELD_PLACES"


def lending(board: str, client: Client, place: str) -> dict[str, str]:
    """Variables with which hil and labgrid's own tools act as the place's owner."""
    return {**client.identity, "LG_PLACE": place, _VARIABLE: json.dumps({**_lent(), board: [client.user, place]})}


def _lent() -> dict[str, list[str]]:
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))


class LentPlace:
    """A broker that neither queues nor releases: the hold does both."""

    def __init__(self, config: LabgridConfig, name: str) -> None:
        self._config, self._name = config, name
        user, self._place = _lent()[name]
        self._client = Client(config.client, config.coordinator, user)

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
