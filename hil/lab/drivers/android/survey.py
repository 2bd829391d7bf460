"""What a device says about itself: properties, sensors and, where it is allowed, the kernel log."""

import re
import shlex
import time
from dataclasses import dataclass, replace

from hil.lab.drivers.android.device import Device
from hil.protocol.board import BoardState, Fingerprint
from hil.protocol.timing import Tuning

_SOC_PROPERTIES = ("ro.soc.manufacturer", "ro.soc.model", "ro.board.platform", "ro.hardware")
_FACTS = {
    **{name: f"getprop {name}" for name in (*_SOC_PROPERTIES, "ro.build.fingerprint")},
    "machine": "uname -m",
    "kernel": "uname -r",
    "cores": "grep -c ^processor /proc/cpuinfo",
    "boot": "cat /proc/sys/kernel/random/boot_id",
}
_CPUS = "/sys/devices/system/cpu"
_SENSORS = (
    f"grep -s . {_CPUS}/cpu[0-9]*/cpufreq/scaling_governor {_CPUS}/cpu[0-9]*/cpufreq/scaling_cur_freq "
    f"{_CPUS}/cpu[0-9]*/cpufreq/cpuinfo_max_freq /sys/class/thermal/thermal_zone*/temp "
    "/sys/class/thermal/thermal_zone*/type /dev/null; grep Cpus_allowed_list /proc/self/status"
)
_DSP_LINES = "[ac]dsprpc|fastrpc|qnn|hexagon"
_COOLING_POLL_S = 2


@dataclass(frozen=True)
class Conditions:
    state: BoardState
    mixed_cores: bool
    launcher: tuple[str, ...]  # goes before a command, to pin it


def identify(device: Device) -> tuple[Fingerprint, str | None]:
    """The fingerprint and the boot id."""
    lines = device.text("; ".join(f'echo "$({command})"' for command in _FACTS.values())).split("\n")
    facts = {name: line.strip() or None for name, line in zip(_FACTS, lines, strict=False)}
    fingerprint = Fingerprint(
        machine=facts.get("machine"),
        compatible=tuple(dict.fromkeys(filter(None, map(facts.get, _SOC_PROPERTIES)))),
        bsp=facts.get("ro.build.fingerprint"),
        kernel=facts.get("kernel"),
        cores=int(cores) if (cores := facts.get("cores") or "").isdecimal() else None,
    )
    return fingerprint, facts.get("boot")


def prepare(device: Device, tuning: Tuning) -> Conditions:
    """Waits for the device to cool. What cannot be done is listed in the state."""
    not_set = ["governor: Android needs root for it"] if tuning.governor else []
    launcher = ("taskset", f"{sum(1 << core for core in set(tuning.cores)):x}") if tuning.cores else ()
    conditions = _conditions(device, launcher)
    if launcher and set(conditions.state.cores) != set(tuning.cores):
        not_set.append(f"cores: the device does not offer all of {','.join(map(str, tuning.cores))}")
        conditions = _conditions(device, ())
    deadline = time.monotonic() + tuning.cool_timeout_s
    while tuning.cool_to_c is not None:
        if (now_c := conditions.state.temperature_c) is None:
            not_set.append("cool_to_c: no temperature can be read")
        elif now_c > tuning.cool_to_c and time.monotonic() < deadline:
            time.sleep(_COOLING_POLL_S)
            conditions = _conditions(device, conditions.launcher)
            continue
        elif now_c > tuning.cool_to_c:
            not_set.append(f"cool_to_c: still at {now_c:.1f} C after {tuning.cool_timeout_s:g} s")
        break
    return replace(conditions, state=replace(conditions.state, not_set=tuple(not_set)))


def state_after(device: Device, before: Conditions) -> BoardState:
    """A timed job heats the device, which the state from before it would hide."""
    return replace(_conditions(device, before.launcher).state, not_set=before.state.not_set)


def free_bytes(device: Device, folder: str) -> int | None:
    blocks = re.fullmatch(r"(\d+) (\d+)\s*", device.text(f"stat -f -c '%a %S' {shlex.quote(folder)}"))
    return int(blocks[1]) * int(blocks[2]) if blocks else None


def _conditions(device: Device, launcher: tuple[str, ...]) -> Conditions:
    return parse_conditions(device.text(f"{' '.join(launcher)} sh -c '{_SENSORS}'"), launcher)


def parse_conditions(text: str, launcher: tuple[str, ...] = ()) -> Conditions:
    allowed = re.search(r"Cpus_allowed_list:\s*(\S+)", text)
    spans = re.findall(r"(\d+)(?:-(\d+))?", allowed[1] if allowed else "")
    cores = tuple(core for first, last in spans for core in range(int(first), int(last or first) + 1))

    def of_cores(file: str) -> list[str]:
        values = dict(re.findall(rf"/cpu(\d+)/cpufreq/{file}:(\w+)", text))
        return [values[str(core)] for core in cores if str(core) in values]

    # Qualcomm also lists battery levels and currents as thermal zones.
    zones = re.findall(r"zone(\d+)/type:.*(?:cpu|gpu|nsp|npu|dsp|tsens)", text)
    degrees = [int(value) / 1000 for zone, value in re.findall(r"zone(\d+)/temp:(\d+)", text) if zone in zones]
    state = BoardState(
        governor=",".join(dict.fromkeys(of_cores("scaling_governor"))) or None,
        clocks_mhz=tuple(int(khz) // 1000 for khz in of_cores("scaling_cur_freq") if khz.isdecimal()),
        temperature_c=max((value for value in degrees if 0 < value < 150), default=None),
        cores=cores,
    )
    return Conditions(state, len(set(of_cores("cpuinfo_max_freq"))) > 1, launcher)


def kernel_log(device: Device) -> list[str] | None:
    """Most phones keep it from the shell."""
    *lines, status = device.text("(dmesg; echo $?) | tail -n 2000").splitlines() or [""]
    return lines if status == "0" else None


def kernel_log_since(device: Device, before: list[str] | None) -> str | None:
    if before is None or (now := kernel_log(device)) is None:
        return None
    return new_lines(before, now)


def dsp_log(device: Device) -> list[str]:
    """FastRPC and QNN say why they failed in logcat alone."""
    return device.text(f"logcat -d -t 5000 '*:W' | grep -iE '{_DSP_LINES}' | tail -n 200").splitlines()


def new_lines(before: list[str], now: list[str]) -> str:
    old = set(before)
    return "".join(f"{line}\n" for line in now if line not in old)
