"""Power of a QEMU machine, through its QMP socket."""

import json
import socket
from typing import TextIO
from urllib.parse import urlsplit

from hil.lab.transports.power.config import PowerConfig
from hil.lab.transports.power.switch import PowerSwitch, State

_COMMANDS = {"on": ("cont",), "off": ("stop", "system_reset")}


class QemuSwitch(PowerSwitch):
    def __init__(self, config: PowerConfig, address: str) -> None:
        super().__init__(config)
        self._address = urlsplit(f"//{address}")

    def switch(self, state: State) -> None:
        address = (self._address.hostname, self._address.port or 0)
        with socket.create_connection(address, self.config.timeout_s) as link, link.makefile("rw") as qmp:
            for command in ("qmp_capabilities", *_COMMANDS[state]):
                self._execute(qmp, command)

    def _execute(self, qmp: TextIO, command: str) -> None:
        print(json.dumps({"execute": command}), file=qmp, flush=True)
        try:
            for message in map(json.loads, qmp):  # the greeting and events come in between
                if "error" in message:
                    raise OSError(f"QEMU refused `{command}`: {message['error']}")
                if "return" in message:
                    return
        except (ValueError, TypeError) as error:
            raise OSError(f"{self._address.netloc} does not speak QMP") from error
        raise OSError(f"QEMU at {self._address.netloc} closed the connection")
