"""Steady the board for a timed job, and put everything back afterwards."""

import json
import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Callable

from hil.agent.sensors import Sensors, read
from hil.protocol.board import BoardState
from hil.protocol.timing import Tuning

_JOURNAL = "governors.v1.json"
_COOL_POLL_S = 0.25
_sensors = cache(Sensors)


@contextmanager
def tuned(tuning: Tuning, state_dir: str, sysfs: str = "/sys") -> Iterator[Callable[[], BoardState]]:
    """Children forked inside the block inherit the cores. What cannot be applied is listed in the state, not raised."""
    sensors = _sensors(sysfs)
    journal = os.path.join(state_dir, _JOURNAL)
    not_set: list[str] = []
    _restore_governors(sensors, journal)
    with ExitStack() as undo:
        # Cool first: the performance governor would keep the board warm.
        if tuning.cool_to_c is not None:
            not_set += _cool(sensors, tuning.cool_to_c, tuning.cool_timeout_s)
        if tuning.governor:
            not_set += _govern(sensors, tuning.governor, journal, undo)
        if tuning.cores:
            not_set += _pin(tuning.cores, undo)
        yield lambda: BoardState(
            governor=sensors.governor(),
            clocks_mhz=sensors.clocks_mhz(),
            temperature_c=sensors.temperature_c(),
            cores=tuple(sorted(os.sched_getaffinity(0))),
            not_set=tuple(not_set),
        )


def _cool(sensors: Sensors, limit_c: float, timeout_s: float) -> list[str]:
    deadline = time.monotonic() + timeout_s
    while (now_c := sensors.temperature_c()) is not None:
        if now_c <= limit_c:
            return []
        if time.monotonic() >= deadline:
            return [f"cool_to_c: still {now_c:.1f} C after {timeout_s:g} s"]
        time.sleep(_COOL_POLL_S)
    return ["cool_to_c: the board has no readable temperature"]


def _pin(cores: tuple[int, ...], undo: ExitStack) -> list[str]:
    before = os.sched_getaffinity(0)
    undo.callback(os.sched_setaffinity, 0, before)
    # The kernel drops absent cores silently unless none is left.
    with suppress(OSError):
        os.sched_setaffinity(0, cores)
    if missing := sorted(set(cores) - os.sched_getaffinity(0)):
        os.sched_setaffinity(0, before)
        return [f"cores: {missing} cannot be used; the board offers {sorted(before)}"]
    return []


def _govern(sensors: Sensors, governor: str, journal: str, undo: ExitStack) -> list[str]:
    current = {policy: name for policy in sensors.policies if (name := read(f"{policy}/scaling_governor"))}
    if not current:
        return ["governor: the kernel has no CPU frequency control"]
    changing = {policy: name for policy, name in current.items() if name != governor}
    for policy in changing:
        offered = (read(f"{policy}/scaling_available_governors") or governor).split()
        if governor not in offered:
            return [f"governor: the board offers {', '.join(offered)}, not {governor}"]
    if not changing:
        return []
    try:
        _write_journal(journal, changing)
        undo.enter_context(_even_if_killed(lambda: _restore_governors(sensors, journal)))
        for policy in changing:
            _set_governor(policy, governor)
    except OSError as error:
        _restore_governors(sensors, journal)
        return [f"governor: {'setting it needs root' if isinstance(error, PermissionError) else error}"]
    return []


def _set_governor(policy: str, governor: str) -> None:
    with open(f"{policy}/scaling_governor", "w", encoding="utf-8") as file:
        file.write(governor)


def _write_journal(journal: str, governors: Mapping[str, str]) -> None:
    with open(f"{journal}.new", "w", encoding="utf-8") as file:
        json.dump(governors, file)
    os.replace(f"{journal}.new", journal)


def _restore_governors(sensors: Sensors, journal: str) -> None:
    """Also run before every job, for when an agent and its guardian were killed together."""
    if (text := read(journal)) is None:
        return
    for policy in sensors.policies:
        with suppress(OSError, ValueError, LookupError, TypeError):
            _set_governor(policy, str(json.loads(text)[policy]))
    with suppress(OSError):
        os.unlink(journal)


@contextmanager
def _even_if_killed(restore: Callable[[], None]) -> Iterator[None]:
    """Call `restore` after the block; or, should this process die inside it, from a guardian process."""
    agent = os.getpid()
    guardian = os.fork()
    if guardian == 0:
        try:
            os.setsid()
            # Polled, because a pipe would be held open by a job's child that is stuck in a driver.
            while os.getppid() == agent:
                time.sleep(0.1)
            restore()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        restore()
        os.kill(guardian, signal.SIGKILL)
        os.waitpid(guardian, 0)
