"""Time invokes, and witness how much of the machine they were given meanwhile."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Optional

from hil.agent.sensors import read, read_int
from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.loaded import LoadedModel
from hil.protocol.files import Sample

_RENEW_S = 0.25  # the phase's deadline is for one invoke, not for the whole loop
_BATCH_S = 0.01


def median(values: Sequence[float]) -> float:
    """The statistics module is a package of its own under Yocto."""
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def thread_ids() -> set[str]:
    return set(os.listdir("/proc/self/task"))


def usable_cores(root: str = "") -> float:
    """The cores that this process may run on, or its cgroups' CPU quota if that is less."""
    return min([float(len(os.sched_getaffinity(0))), *map(_quota, _cpu_cgroups(root))])


def _cpu_cgroups(root: str) -> list[str]:
    """This process's cgroup and those above it, in both versions' layouts."""
    groups = []
    for line in (read(f"{root}/proc/self/cgroup") or "").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            parts = [part for part in path.split("/") if part]
            top = f"{root}/sys/fs/cgroup/{controllers}"
            groups += [os.path.join(top, *parts[:depth]) for depth in range(len(parts) + 1)]
    return groups


def _quota(group: str) -> float:
    version_1 = f"{read_int(f'{group}/cpu.cfs_quota_us')} {read_int(f'{group}/cpu.cfs_period_us')}"
    quota, _, period = (read(f"{group}/cpu.max") or version_1).partition(" ")
    return int(quota) / int(period) if quota.isdigit() and period.isdigit() else float("inf")


def _waits_s() -> dict[str, float]:
    """For each thread, how long it has stood in a run queue. That includes being held back by a cgroup's quota."""
    stats = {thread: (read(f"/proc/self/task/{thread}/schedstat") or "").split() for thread in thread_ids()}
    # A kernel that has the file and does not count gives three zeros.
    return {thread: int(fields[1]) / 1e9 for thread, fields in stats.items() if fields[2:] not in ([], ["0"])}


def _steal_s() -> float:
    """How long a hypervisor has kept this process's cores for others."""
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = (line.split() for line in (read("/proc/stat") or "").splitlines() if line.startswith("cpu"))
    return sum(int(row[8]) for row in rows if row[0] in ours and len(row) > 8) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class CpuTimes:
    wall_s: float
    cpu_s: float
    worker_cpu_s: float
    lost_s: Optional[float]

    @property
    def contention(self) -> Optional[float]:
        return contention([self])


def contention(readings: Sequence[CpuTimes]) -> Optional[float]:
    lost = [reading.lost_s for reading in readings if reading.lost_s is not None]
    return min(1.0, sum(lost) / sum(reading.wall_s for reading in readings)) if lost else None


class Meter:
    """Runs from its creation."""

    def __init__(self) -> None:
        self._waits, self._steal = _waits_s(), _steal_s()
        self._wall, self._caller, self._cpu = time.perf_counter(), time.thread_time(), time.process_time()

    def read(self) -> CpuTimes:
        cpu, caller = time.process_time() - self._cpu, time.thread_time() - self._caller
        wall = time.perf_counter() - self._wall
        waited = [wait - self._waits.get(thread, 0.0) for thread, wait in _waits_s().items()]
        lost = sum(waited) + _steal_s() - self._steal if waited else None
        return CpuTimes(wall, cpu, max(0.0, cpu - caller), lost)


def time_invokes(
    loaded: LoadedModel, sample: Sample, progress: ProgressReporter, runs: int, duration_s: float
) -> list[float]:
    return [taken_ms for batch in timed_batches(loaded, sample, progress, runs, duration_s) for taken_ms in batch]


def timed_batches(
    loaded: LoadedModel, sample: Sample, progress: ProgressReporter, runs: int, duration_s: float
) -> Iterator[list[float]]:
    """Milliseconds for each of at least `runs` invokes, going on until `duration_s` has passed."""
    clock, invoke = time.perf_counter, loaded.invoke
    batch: list[float] = []
    began = renewed = batch_began = ended = clock()
    while runs > 0 or ended - began < duration_s:
        if batch and ended - batch_began > _BATCH_S:
            yield batch
            batch, batch_began = [], clock()
        loaded.write(sample)  # an invoke may overwrite its inputs
        started = clock()
        invoke()
        ended = clock()
        batch.append((ended - started) * 1000)
        runs -= 1
        if ended - renewed > _RENEW_S:
            progress.phase("invoke")
            renewed = ended
    yield batch
