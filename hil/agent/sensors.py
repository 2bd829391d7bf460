"""Clocks, temperature and core sizes, from sysfs. What cannot be read is left out."""

import glob
import os
from typing import Optional

# Most zones of a Snapdragon are batteries, modems and power chips, which are slow to read and say nothing of inference.
_COMPUTE_ZONES = ("cpu", "soc", "a55", "a53", "npu", "nsp", "gpu", "x86_pkg")
_PLAUSIBLE_C = (-40.0, 150.0)


def read(path: str) -> Optional[str]:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace").strip()
    except OSError:
        return None


def read_int(path: str) -> Optional[int]:
    try:
        return int(read(path) or "")
    except ValueError:
        return None


def _numbered(folder: str, prefix: str) -> list[str]:
    return sorted(glob.glob(f"{glob.escape(folder)}/{prefix}*"), key=lambda path: (len(path), path))


class Sensors:
    """Finds the files once, so that each reading is a few small reads."""

    def __init__(self, sysfs: str = "/sys") -> None:
        self._cpus = f"{sysfs}/devices/system/cpu"
        self.policies = _numbered(f"{self._cpus}/cpufreq", "policy")
        zones = _numbered(f"{sysfs}/class/thermal", "thermal_zone")
        compute = [zone for zone in zones if any(word in (read(f"{zone}/type") or "") for word in _COMPUTE_ZONES)]
        self._zones = compute or zones

    def governor(self) -> Optional[str]:
        """Several names joined by commas when the clusters disagree."""
        names = (read(f"{policy}/scaling_governor") for policy in self.policies)
        return ",".join(dict.fromkeys(name for name in names if name)) or None

    def clocks_mhz(self) -> tuple[int, ...]:
        clocks_khz = (read_int(f"{policy}/scaling_cur_freq") for policy in self.policies)
        return tuple(khz // 1000 for khz in clocks_khz if khz)

    def temperature_c(self) -> Optional[float]:
        """That of the hottest zone."""
        readings = (read_int(f"{zone}/temp") for zone in self._zones)
        degrees = [milli / 1000 for milli in readings if milli is not None]
        return max((value for value in degrees if _PLAUSIBLE_C[0] < value < _PLAUSIBLE_C[1]), default=None)

    def mixed_cores(self) -> bool:
        """Whether this process may run on both fast and slow cores."""
        capacities = {read_int(f"{self._cpus}/cpu{core}/cpu_capacity") for core in os.sched_getaffinity(0)}
        return len(capacities - {None}) > 1
