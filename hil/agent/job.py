"""One job in one child: what the child says, and what the agent makes of it."""

import errno
import fcntl
import json
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Callable, NoReturn, Optional

from hil.agent.child import Child, Sink, prepare_for_children
from hil.agent.link import Link
from hil.agent.logs import BoundedLog
from hil.agent.stream import Compressor, SampleRing
from hil.agent.tasks import execute
from hil.errors import HilError
from hil.protocol.codec import decode, encode
from hil.protocol.evidence import DelegateOutcome, EngineInfo, Evidence
from hil.protocol.files import OutputTensor, blobs_in, local_path
from hil.protocol.job import Job
from hil.protocol.placement import CpuNode, DelegatedNodes, Placement
from hil.protocol.startup import StartupTask
from hil.protocol.stream import Streamed
from hil.protocol.wire import BinaryParts, Message, MessageReader, WireError, pack, pack_values
from hil.runtime.errors import TfLiteError

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Telling the host of each phase would slow a quick job down. It matters only if the board dies before the result.
_QUIET_START_S = 0.02
_LOG_TAIL = 2000
_F_SETPIPE_SZ, _LARGEST_PIPE = 1031, 1 << 20
_BUNDLE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def _report(name: str, value: Any) -> bytes:
    """Sets one field of the evidence."""
    parts = BinaryParts()
    encoded = encode(Evidence(**{name: value}), parts.put)[name]
    return pack("report", parts, name=name, value=encoded)


def rehearse() -> None:
    """The codec studies each type when it first meets it. Done in the agent, that is spared every child."""
    _report("engine", EngineInfo("", "", ""))
    _report("delegates", (DelegateOutcome("", "applied"),))
    _report("placement", Placement(0, (DelegatedNodes("", "", (), 0),), (CpuNode(0, ""),)))
    _report("outputs", ((OutputTensor("", "", (), b""),),))


class ChildProgress:
    def __init__(self, pipe: int, job: Job, cache_dir: str) -> None:
        self.cache_dir = cache_dir
        self._pipe = pipe
        self._timeout_s = job.timeout_s

    def phase(self, name: str, timeout_s: Optional[float] = None) -> None:
        self.write(pack("phase", name=name, at=time.monotonic(), timeout_s=timeout_s or self._timeout_s))

    def report(self, **evidence: Any) -> None:
        self.write(b"".join(_report(name, value) for name, value in evidence.items()))

    def reply(self, streamed: Streamed) -> None:
        self.write(pack_values("outputs", streamed=streamed))

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._pipe, rest) :]


class StreamingProgress(ChildProgress):
    def __init__(self, pipe: int, job: Job, cache_dir: str, ring: SampleRing) -> None:
        super().__init__(pipe, job, cache_dir)
        self.next_sample = ring.take
        with suppress(OSError):  # With room for its outputs, the child goes on without waiting for the agent.
            fcntl.fcntl(pipe, _F_SETPIPE_SZ, _LARGEST_PIPE)


def run_in_child(job: Job, cache_dir: str, pipes: Sequence[int], ring: Optional[SampleRing] = None) -> None:
    if isinstance(job.task, StartupTask):
        os.environ.update(job.env)
        _hand_over(job, cache_dir, pipes[1])
    _run(job, StreamingProgress(pipes[1], job, cache_dir, ring) if ring else ChildProgress(pipes[1], job, cache_dir))


def _hand_over(job: Job, cache_dir: str, pipe: int) -> NoReturn:
    """Becomes a new Python process with this one's id, log and lifeline. A fork may have the runtime loaded already."""
    path = os.path.join(cache_dir, f"job.{os.getpid()}")
    with open(path, "w+", encoding="utf-8") as file:
        os.unlink(path)
        json.dump([encode(job), [local_path(blob) for blob in blobs_in(job)], cache_dir, pipe], file)
        file.seek(0)
        for descriptor in (file.fileno(), pipe):
            os.set_inheritable(descriptor, True)
        code = f"import sys; sys.path[0] = {_BUNDLE!a}; from hil.agent.job import resume; resume({file.fileno()})"
        os.execv(sys.executable, [sys.executable, "-u", "-c", code])


def resume(descriptor: int) -> None:
    """Where a job goes on in a new Python process."""
    with open(descriptor, encoding="utf-8") as file:
        encoded, paths, cache_dir, pipe = json.load(file)
    job = decode(Job, encoded)
    for blob, path in zip(blobs_in(job), paths):
        object.__setattr__(blob, "source", path)
    prepare_for_children()
    _run(job, ChildProgress(pipe, job, cache_dir))
    os._exit(0)


def _run(job: Job, progress: ChildProgress) -> None:
    message, kind, number, reason = "", "", None, None
    try:
        os.environ.update(job.env)
        execute(job, progress)
    except BaseException as error:
        kind = type(error).__name__
        message, number = str(error) or kind, getattr(error, "errno", None)
        reason = error.reason if isinstance(error, TfLiteError) else None
        if not isinstance(error, (HilError, RuntimeError, OSError, ValueError)):  # a bug, not a finding
            sys.__excepthook__(type(error), error, error.__traceback__)
    progress.write(pack("end", at=time.monotonic(), error=message, error_type=kind, errno=number, error_reason=reason))


class JobRun:
    def __init__(self, link: Link, job: Job, compress: bool = False) -> None:
        self._link, self._compress = link, compress
        self._compressor: Optional[Compressor] = None
        self._log, self._reader = BoundedLog(), MessageReader()
        self._started = self._phase_began = time.monotonic()
        self._phase, self._timeout_s = "start", job.timeout_s
        self._phase_ms: dict[str, float] = {}
        self._end: Optional[Message] = None
        self._garbled = False
        self.reports: dict[str, Message] = {}  # passed on as they are, so the agent never decodes outputs
        self.stuck_pid: Optional[int] = None

    def run(self, start: Callable[[Sequence[Sink]], Child]) -> dict[str, Any]:
        """Gives the fields of the evidence that the child cannot report itself."""
        child = start([self._log.add, self._hear])
        try:
            in_time = child.wait(lambda: self._phase_began + self._timeout_s)
            ended = time.monotonic()
        finally:
            self.stuck_pid = None if child.kill() else child.pid
        self._count_phase(self._end["at"] if self._end else ended)
        if self._end and self._end["errno"] in DISK_FULL:
            raise OSError(self._end["errno"], self._end["error"])
        outcome = self._outcome(child.returncode if in_time else None)
        return {**outcome, "phase": self._phase, "phase_ms": self._phase_ms, "log": self._log.text()}

    def _outcome(self, returncode: Optional[int]) -> dict[str, str]:
        if returncode is None:
            return {"status": "timeout", "error": f"no end to the phase '{self._phase}' within {self._timeout_s:g} s"}
        if returncode < 0:
            name = _signal_name(-returncode)
            return {"status": "crashed", "signal": name, "error": f"killed by {name} in the phase '{self._phase}'"}
        if self._garbled:
            return {"status": "crashed", "error": f"the job wrote over its own report in the phase '{self._phase}'"}
        if self._end is None:
            return {"status": "crashed", "error": f"exited with status {returncode} in the phase '{self._phase}'"}
        failure = {"status": "failed", **{key: self._end[key] for key in ("error", "error_type", "error_reason")}}
        return failure if self._end["error"] else {}

    def _hear(self, data: bytes) -> None:
        if self._garbled:
            return
        self._reader.feed(data)
        try:
            while message := self._reader.next():
                if message.kind == "phase":
                    self._begin_phase(message)
                elif message.kind == "report":
                    self.reports[message["name"]] = message
                elif message.kind == "outputs":
                    self._pass_on(message)
                else:
                    self._end = message
        except WireError:
            self._garbled = True

    def _pass_on(self, outputs: Message) -> None:
        if self._compressor is None:
            # If this board is lost later, the host still knows where the outputs that it has were computed.
            self._link.write(b"".join(report.pack() for report in self.reports.values()))
            self._link.send("progress", phase=self._phase, log=self._log.text())
            self._compressor = Compressor(self._compress)
        self._link.write(self._compressor.pack(outputs))

    def _begin_phase(self, message: Message) -> None:
        self._count_phase(message["at"])
        self._phase, self._timeout_s = message["name"], message["timeout_s"]
        if self._phase not in self._phase_ms and self._phase_began - self._started > _QUIET_START_S:
            self._link.send("progress", phase=self._phase, log=self._log.text()[-_LOG_TAIL:])

    def _count_phase(self, now: float) -> None:
        self._phase_ms[self._phase] = self._phase_ms.get(self._phase, 0.0) + 1000 * (now - self._phase_began)
        self._phase_began = now


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
