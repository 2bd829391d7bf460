"""The energy task and what it measures. Times are the board's uptime, in seconds."""

from dataclasses import dataclass
from typing import Literal, Optional

BUSY_WINDOWS = 5


@dataclass(frozen=True)
class PowerSensor:
    kind: Literal["hwmon", "power_supply"]
    device: str  # its name in that class, or a path
    channel: int = 1


@dataclass(frozen=True)
class EnergyTask:
    window_s: float = 2.0
    sensor: Optional[PowerSensor] = None  # None when the host reads the meter


@dataclass(frozen=True)
class PowerWindow:
    start: float
    end: float
    invokes: int = 0  # none while it idles
    contention: Optional[float] = None


@dataclass(frozen=True)
class EnergyMeasurement:
    windows: tuple[PowerWindow, ...] = ()  # idle and busy in turn, with an idle one at each end
    readings: tuple[tuple[float, float], ...] = ()  # the time and the watts
    time_error_s: float = 0.0  # how far the host's idea of a reading's time may be off
    problem: str = ""  # what the meter gave in place of a reading
