"""Power of a QEMU machine, through its QMP socket."""

import json
import socket
from typing import TextIO
from urllib.parse import urlsplit

from hil.lab.transports.power.config import PowerState

_COMMANDS = {"on": ("cont",), "off": ("stop", "system_reset")}


def switch(address: str, state: PowerState, timeout_s: float) -> None:
    parts = urlsplit(f"//{address}")
    with socket.create_connection((parts.hostname, parts.port or 0), timeout_s) as link, link.makefile("rw") as qmp:
        for command in ("qmp_capabilities", *_COMMANDS[state]):
            _execute(qmp, command, address)


def _execute(qmp: TextIO, command: str, address: str) -> None:
    print(json.dumps({"execute": command}), file=qmp, flush=True)
    try:
        for message in map(json.loads, qmp):  # the greeting and events come in between
            if "error" in message:
                raise OSError(f"QEMU refused `{command}`: {message['error']}")
            if "return" in message:
                return
    except (ValueError, TypeError) as error:
        raise OSError(f"{address} does not speak QMP") from error
    raise OSError(f"QEMU at {address} closed the connection")
