"""The lab's driver for an Android device."""

import secrets
import shlex
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from hil.agent.shell import OWNER_VARIABLE
from hil.config import file_blob
from hil.errors import LabFault, UsageError
from hil.lab.drivers import FinishedCommand, LockRequest, SampleFeed
from hil.lab.drivers.android import survey
from hil.lab.drivers.android.device import Device
from hil.lab.drivers.android.lock import take_lock
from hil.lab.drivers.android.store import DeviceStore
from hil.lab.drivers.android.tasks import perform
from hil.lab.drivers.android.tool import BenchmarkTool
from hil.lab.faults import LinkLost
from hil.lab.inventory.android.refusals import job_refusal
from hil.lab.inventory.board import Board
from hil.lab.transports import Channel
from hil.lab.transports.adb import AdbTransport
from hil.model import Model
from hil.protocol.board import BoardInfo, Fingerprint
from hil.protocol.evidence import EngineInfo, Evidence
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask

_ON_THE_DSP = ("qnn", "hexagon", "nnapi")
_WORKDIR = "/data/local/tmp/tflite-hil"
_GET_TIMEOUT_S = 600


class BenchmarkDriver:
    def __init__(self, board: Board) -> None:
        adb = board.config.adb
        assert adb
        self._board = board
        self._workdir = (board.config.workdir or _WORKDIR).rstrip("/")
        self._device = Device(AdbTransport(adb), board.config.timeouts.link_s)
        self._identity: tuple[Fingerprint, str | None] | None = None
        self._lease: LockRequest | None = None
        self._lock: Channel | None = None
        self._shell_mark: str | None = None  # in the environment of whatever this lease's commands have started

    def begin(self, claim: LockRequest) -> None:
        self._lease = claim
        self._identity = None  # no connection stays open that would tell of a reboot in between

    def end(self) -> None:
        mark, self._shell_mark, self._lease = self._shell_mark, None, None
        if mark:
            with suppress(LabFault):
                self._device.output(f"kill -9 $(grep -sl {mark} /proc/[0-9]*/environ | cut -d/ -f3)")
        self.restart()

    def fingerprint(self) -> Fingerprint:
        return self._identify()[0]

    def boot_id(self) -> str | None:
        return self._identify()[1]

    def run(self, job: Job, feed: SampleFeed | None = None) -> Evidence:
        model = Model.from_bytes(job.model.read(), job.model.name or "the model")
        if refused := job_refusal(job, model):
            raise UsageError(f"board '{self._board.name}': {refused}")
        with self._locked() as device:
            kernel_log, conditions = survey.kernel_log(device), survey.prepare(device, job.tuning)
            dsp_log = survey.dsp_log(device) if any(spec.kind in _ON_THE_DSP for spec in job.delegates) else None
            tool = BenchmarkTool(self._board, device, self._workdir, conditions.launcher)
            evidence = perform(tool, job, model, conditions)
            if dsp_log is not None and not _ran_on_its_delegates(evidence):
                evidence = replace(evidence, log=survey.new_lines(dsp_log, survey.dsp_log(device)) + evidence.log)
            fingerprint = Fingerprint(hashes=tool.hashes(job))
            return replace(
                evidence,
                engine=EngineInfo("benchmark_model", "unknown", tool.name),
                kernel_log=survey.kernel_log_since(device, kernel_log),
                board=BoardInfo(self._board.name, self._board.soc, fingerprint=fingerprint),
                state=conditions.state if isinstance(job.task, InferTask) else survey.state_after(device, conditions),
            )

    def shell(self, command: str, timeout_s: float, text: bool = True) -> FinishedCommand:
        with self._locked() as device:
            self._shell_mark = self._shell_mark or f"{OWNER_VARIABLE}={secrets.token_hex(8)}"
            return device.run(f"export {self._shell_mark}; {command}", timeout_s)

    def put(self, local: Path, remote: str) -> None:
        data = file_blob(local.absolute()).read()
        with self._locked() as device:
            if remote.endswith("/") or device.text(f"[ -d {shlex.quote(remote)} ] && echo folder"):
                remote = f"{remote.rstrip('/')}/{local.name}"
            device.output(f'mkdir -p "$(dirname {shlex.quote(remote)})"')
            if complaint := device.write(remote, data, stat.S_IMODE(local.stat().st_mode)):
                raise UsageError(f"cannot write to {remote} ({complaint}). Choose a place under /data/local/tmp.")

    def get(self, remote: str, local: BinaryIO) -> None:
        path = shlex.quote(remote)
        with self._locked() as device:
            status, data, complaint = device.run(f"[ -f {path} ] && cat <{path}", _GET_TIMEOUT_S)
        if status != 0:
            reason = complaint.strip() or ("it is too large" if status is None else "there is no such file")
            raise UsageError(f"cannot get {remote}: {reason}. Name one file that the device's user may read.")
        local.write(data)

    def cache(self, blob: Blob) -> str:
        with self._locked() as device:
            return DeviceStore(device, self._workdir, self._board.config.cache_mb << 20).provide_by_name(blob)

    def disk(self) -> tuple[str, int | None]:
        """The workdir, and the bytes that are free there."""
        with self._locked() as device:
            return self._workdir, survey.free_bytes(device, self._workdir)

    def restart(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            lock.close()

    def close(self) -> None:
        self.restart()
        self._identity = None
        self._device.transport.close()

    def _identify(self) -> tuple[Fingerprint, str | None]:
        self._identity = self._identity or survey.identify(self._device)
        return self._identity

    @contextmanager
    def _locked(self) -> Iterator[Device]:
        try:
            if self._lease and not self._lock:
                link_s = self._board.config.timeouts.link_s
                self._lock = take_lock(self._device.transport, self._workdir, self._lease, link_s)
            yield self._device
        except LinkLost:
            self.close()
            raise


def _ran_on_its_delegates(evidence: Evidence) -> bool:
    placed = evidence.placement.delegates if evidence.placement else ()
    applied = all(outcome.state == "applied" for outcome in evidence.delegates)
    return evidence.status == "ok" and applied and all(delegate.node_indices for delegate in placed)
