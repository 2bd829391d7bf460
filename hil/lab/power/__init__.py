"""Switch a board's power. Each kind of switch is one module."""

from hil.lab.power.command import CommandSwitch
from hil.lab.power.config import PowerConfig
from hil.lab.power.http import HttpSwitch
from hil.lab.power.qemu import QemuSwitch
from hil.lab.power.switch import PowerSwitch

__all__ = ["PowerConfig", "PowerSwitch", "power_switch"]


def power_switch(config: PowerConfig) -> PowerSwitch:
    if config.http:
        return HttpSwitch(config, config.http)
    if config.qemu:
        return QemuSwitch(config, config.qemu)
    return CommandSwitch(config)
