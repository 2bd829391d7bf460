"""Switch a board's power. Each kind of switch is one module."""

from hil.lab.transports.power.command import CommandSwitch
from hil.lab.transports.power.config import PowerConfig
from hil.lab.transports.power.http import HttpSwitch
from hil.lab.transports.power.qemu import QemuSwitch
from hil.lab.transports.power.switch import PowerSwitch

__all__ = ["PowerConfig", "PowerSwitch", "power_switch"]


def power_switch(config: PowerConfig) -> PowerSwitch:
    if config.http:
        return HttpSwitch(config, config.http)
    if config.qemu:
        return QemuSwitch(config, config.qemu)
    return CommandSwitch(config)
