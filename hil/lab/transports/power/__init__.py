"""Switch a board's power. Each kind of switch is a module, whose `switch` raises OSError if it did not obey."""

import time

from hil.errors import LabFault
from hil.lab.transports.power import command, http, qemu
from hil.lab.transports.power.config import PowerConfig, PowerState


def cycle(config: PowerConfig) -> None:
    switch(config, "off")
    try:
        time.sleep(config.off_s)
    finally:  # Ctrl-C must not leave the board switched off
        switch(config, "on")


def switch(config: PowerConfig, state: PowerState) -> None:
    try:
        if config.http:
            http.switch(config.http, state, config.timeout_s)
        elif config.qemu:
            qemu.switch(config.qemu, state, config.timeout_s)
        else:
            command.switch(getattr(config, state), config.timeout_s)
    except OSError as error:
        raise LabFault(f"cannot switch the power {state}: {error}. Check the board's `power`.") from None
