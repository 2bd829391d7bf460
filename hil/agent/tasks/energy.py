"""Idle and run in turns, and read the board's own power sensor meanwhile, if that is its meter."""

import glob
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from hil.agent.background import in_background
from hil.agent.sensors import read, read_int
from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.loaded import LoadedModel
from hil.agent.tasks.meter import Meter, time_invokes
from hil.protocol.energy import BUSY_WINDOWS, EnergyMeasurement, EnergyTask, PowerSensor, PowerWindow
from hil.protocol.job import Job

_READINGS_PER_WINDOW = 50
_WARM_UP_S = 0.1


class SensorError(Exception):
    pass


def run(job: Job, progress: ProgressReporter) -> None:
    task = cast(EnergyTask, job.task)
    watts, problem = None, ""
    try:
        watts = watts_of(task.sensor) if task.sensor else None
    except SensorError as error:
        problem = str(error)
    # The host finds the board's time in the same file.
    ahead = float((read("/proc/uptime") or "0").split()[0]) - time.monotonic()

    def now() -> float:
        return time.monotonic() + ahead

    def sample(done: threading.Event) -> None:
        while watts and not done.wait(task.window_s / _READINGS_PER_WINDOW):
            with suppress(SensorError):  # an I2C read fails now and then; too many such gaps are found later
                readings.append((now(), watts()))

    readings: list[tuple[float, float]] = []
    windows: list[PowerWindow] = []
    with LoadedModel(job, progress) as loaded:
        loaded.first_invoke(job.samples[0])
        progress.phase("invoke")
        time_invokes(loaded, job.samples[0], progress, 1, _WARM_UP_S)
        with in_background(sample):
            for number in range(0 if problem else 2 * BUSY_WINDOWS + 1):
                busy = number % 2
                progress.phase("invoke" if busy else "idle", job.timeout_s + task.window_s)
                meter, start, invokes = Meter(), now(), 0
                if busy:
                    invokes = len(time_invokes(loaded, job.samples[0], progress, 1, task.window_s))
                else:
                    time.sleep(task.window_s)
                windows.append(PowerWindow(start, now(), invokes, meter.read().contention))
        progress.report(measurement=EnergyMeasurement(tuple(windows), tuple(readings), problem=problem))


def watts_of(sensor: PowerSensor, sysfs: str = "/sys") -> Callable[[], float]:
    """The units are those of the kernel's hwmon sysfs interface and of its power supply class."""
    folder, channel = _device(sensor, f"{sysfs}/class/{sensor.kind}"), sensor.channel
    if os.path.isfile(folder):
        folder, name = os.path.split(folder)
        if not re.fullmatch(r"power\d+_(input|average)|power_(now|avg)", name):
            raise SensorError(f"{name} is not a power. Name its folder, {folder}, and hil finds the files.")
        ways = [{name: 1e-6}]
    elif sensor.kind == "hwmon":
        ways = [{f"power{channel}_input": 1e-6}, {f"power{channel}_average": 1e-6}]
        ways.append({f"in{channel}_input": 1e-3, f"curr{channel}_input": 1e-3})
    else:
        ways = [{"power_now": 1e-6}, {"voltage_now": 1e-6, "current_now": 1e-6}]
    if read(f"{folder}/type") == "Battery" and (status := read(f"{folder}/status")) not in (None, "Discharging"):
        raise SensorError(f"The battery's status is '{status}', so it does not carry the board's load. Unplug it.")
    factors = next((way for way in ways if all(read_int(f"{folder}/{name}") is not None for name in way)), None)
    if factors is None:
        raise SensorError(f"{folder} has no readable {' or '.join(' with '.join(way) for way in ways)}.")

    def signed_watts() -> float:
        product = 1.0
        for name, unit in factors.items():
            if (value := read_int(f"{folder}/{name}")) is None:
                raise SensorError(f"{folder}/{name} cannot be read.")
            product *= value * unit
        return product

    # Drivers differ in the sign of a discharge, but each keeps to one. A reading of the other sign stays negative.
    sign = -1 if signed_watts() < 0 else 1
    return lambda: sign * signed_watts()


def _device(sensor: PowerSensor, of_its_class: str) -> str:
    """The numbers of hwmon devices change from boot to boot, so one may go by its name or label."""
    devices = sorted(glob.glob(f"{of_its_class}/*"))
    names = {path: (os.path.basename(path), read(f"{path}/name"), read(f"{path}/label")) for path in devices}
    found = glob.glob(sensor.device) if sensor.device.startswith("/") else []
    found += [path for path in devices if sensor.device in names[path]]
    if len(found) == 1:
        return found[0]
    if found:
        raise SensorError(f"{sensor.device} could be any of {', '.join(sorted(found))}. Give the path of one.")
    known = ", ".join(sorted({label or name or folder for folder, name, label in names.values()})) or "none"
    raise SensorError(f"The board has no {sensor.kind} device {sensor.device}. It has: {known}.")
