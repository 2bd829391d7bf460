"""Runs jobs through the agent."""

import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from hil.config import file_blob
from hil.errors import HilError, LabFault, UsageError
from hil.lab.drivers import FinishedCommand, LockRequest, SampleFeed
from hil.lab.drivers.agent.connection import Connection
from hil.lab.drivers.agent.launch import launch, start_timeout_s
from hil.lab.drivers.agent.stream import OutputSpool, SamplePump, is_large, streamed_in
from hil.lab.faults import BoardBusy, BoardDown, LinkLost, Unfit
from hil.lab.inventory.board import Board
from hil.lab.transports import Transport
from hil.protocol.board import BoardInfo, Fingerprint
from hil.protocol.codec import DecodeError, decode, encode
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, blobs_in
from hil.protocol.job import Job
from hil.protocol.stream import StreamTask
from hil.protocol.tasks import InferTask
from hil.protocol.wire import Message, pack, pack_values

_MACHINE_LOCK = "/tmp/tflite-hil.lock"
_IDLE_S = 600
_NEVER_S = 10 * 365 * 86400
_REFUSALS: dict[str, tuple[type[HilError], str]] = {
    "busy": (BoardBusy, "another controller still has it: {}. Wait longer, or stop that run."),
    "full": (Unfit, "the disk is full ({}). Free some space, or set 'workdir' to a larger disk."),
    "stuck": (LabFault, "process {} of an earlier job is stuck in the kernel. Reboot the board."),
    "noexec": (Unfit, "{} is mounted noexec, so nothing pushed there can be loaded. Set 'workdir' to another folder."),
    "too-much-output": (UsageError, "the command wrote more than the limit of {} MiB. Write a file, and `get` that."),
    "unreadable": (UsageError, "cannot get {}. Name one file that the board's user may read."),
    "changed": (UsageError, "{} changed while it was being sent. Run again once it is written."),
    "unwritable": (UsageError, "cannot write to {}. Choose a place that the board's user may write to."),
}


@dataclass(frozen=True)
class Survey:
    matches: dict[str, dict[str, str]]  # pattern -> path -> `rw`, `r`, `w` or nothing
    uid: int
    kernel_log: bool
    workdir: str
    free_bytes: int


@dataclass
class _Reply:
    pump: SamplePump | None = None
    download: BinaryIO | None = None
    spool: OutputSpool | None = None
    parts: tuple[bytes, ...] = ()
    begun: bool = False
    fields: dict[str, Any] = field(default_factory=dict)  # of the last message
    heard: dict[str, Any] = field(default_factory=dict)  # fields of the evidence, as far as the job got


class AgentDriver:
    """`preload_wheel` trades the agent's small size for quick jobs without a C library. It suits only the host."""

    def __init__(self, board: Board, transport: Transport, *, preload_wheel: bool = False) -> None:
        self._board, self._transport, self._preload_wheel = board, transport, preload_wheel
        self._connection: Connection | None = None
        self._hello = Message("hello", {"stamp": None})
        self._fingerprint = Fingerprint()
        self._lease: LockRequest | None = None
        self._locked = False
        self._started: Job | None = None  # whose reply has yet to be read

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def begin(self, claim: LockRequest) -> None:
        self._lease = claim

    def end(self) -> None:
        if self._started:
            self.restart()
        if self._connection and self._locked:
            self._connection.in_use = False
            with suppress(LinkLost):  # no reply is awaited, and the next request will reconnect
                self._connection.send("release")
        self._lease, self._locked = None, False

    def fingerprint(self) -> Fingerprint:
        self._connect()
        return self._fingerprint

    def boot_id(self) -> str | None:
        self._connect()
        return str(self._hello["boot_id"] or "") or None

    def start(self, job: Job) -> None:
        """Start the job without waiting. `run` collects it; anything else kills it."""
        if is_large(job):  # Its outputs must be read as they come.
            return
        request, connection = self._job_request(job, more_follow=True), self._connect()
        connection.in_use = self._locked = True
        self._started = job
        try:
            connection.write(request)
        except LinkLost:
            self.close()  # `run` will connect again

    def run(self, job: Job, feed: SampleFeed | None = None) -> Evidence:
        pump = (
            SamplePump(job.task, feed, lambda data: self._connect().write(data))
            if isinstance(job.task, StreamTask)
            else None
        )
        try:
            reply = self._ask(partial(self._job_request, job), blobs_in(job), self._started == job, pump)
        finally:
            if feed:
                feed.stopped()
        try:
            fingerprint = replace(self._fingerprint, hashes=decode(Fingerprint, reply.fields).hashes)
            evidence = Evidence(**{**reply.heard, **_evidence_fields(reply.fields["evidence"])})
        except DecodeError as error:
            raise LabFault(f"the agent's reply makes no sense: {error}") from None
        evidence = replace(evidence, board=BoardInfo(self._board.name, self._board.soc, fingerprint=fingerprint))
        if reply.spool:
            evidence = replace(evidence, outputs=reply.spool)
        if pid := reply.fields["stuck"]:
            raise BoardDown(f"the job's process {pid} survived SIGKILL: it is stuck in a driver", evidence)
        return evidence

    def shell(self, command: str, timeout_s: float, text: bool = True) -> FinishedCommand:
        reply = self._request("shell", command=command, timeout_s=timeout_s, text=text)
        return FinishedCommand(reply.fields["returncode"], reply.parts[0], reply.fields["stderr"])

    def put(self, local: Path, remote: str) -> None:
        blob = file_blob(local.absolute())
        self._request("put", [blob], blob=encode(blob), path=remote, mode=stat.S_IMODE(local.stat().st_mode))

    def get(self, remote: str, local: BinaryIO) -> None:
        self._ask(partial(pack, "get", lease=self._lease, path=remote), (), download=local)

    def cache(self, blob: Blob) -> str:
        return str(self._request("cache", [blob], blob=encode(blob)).fields["path"])

    def survey(self, patterns: Sequence[str]) -> Survey:
        return Survey(**self._request("survey", patterns=patterns).fields)

    def restart(self) -> None:
        connection, self._connection, self._started = self._connection, None, None
        if connection:
            connection.close()

    def close(self) -> None:
        self.restart()
        self._transport.close()

    def _connect(self) -> Connection:
        if self._connection is None:
            connection = Connection(*launch(self._board, self._transport), self._board.config.timeouts.link_s)
            try:
                predecessor, self._hello = self._hello["stamp"], connection.receive(start_timeout_s(self._board))
                self._fingerprint = decode(Fingerprint, self._hello["fingerprint"])
                connection.send("settings", **self._settings(), beat_s=connection.beat_s, replaces=predecessor)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _settings(self) -> dict[str, Any]:
        config, profile = self._board.config, self._board.profile
        is_real = self._board.is_a_device and profile.recognises(self._fingerprint.compatible)
        return {
            "preload_wheel": self._preload_wheel,
            "compress": not config.local,
            "cache_bytes": config.cache_mb << 20,
            # Every user of a real board meets at one lock, whatever their workdir.
            "lock": _MACHINE_LOCK if is_real else None,
            "firmware": [glob for each in profile.delegates.values() for glob in (*each.firmware, *each.libraries)],
            # A pipe cannot die unnoticed, so a local agent sits out a controller that is merely stopped.
            "patience_s": _NEVER_S if config.local else 2 * config.timeouts.link_s,
            "idle_s": _NEVER_S if config.local else _IDLE_S,
        }

    def _job_request(self, job: Job, more_follow: bool = False) -> bytes:
        if isinstance(job.task, InferTask) and is_large(job):
            job = replace(job, task=replace(job.task, one_by_one=True))
        return pack_values("job", lease=self._lease, job=job, more_follow=more_follow)

    def _request(self, kind: str, blobs: Iterable[Blob] = (), **fields: Any) -> _Reply:
        return self._ask(partial(pack, kind, lease=self._lease, **fields), blobs)

    def _ask(
        self,
        request: Callable[[], bytes],
        blobs: Iterable[Blob],
        is_sent: bool = False,
        pump: SamplePump | None = None,
        download: BinaryIO | None = None,
    ) -> _Reply:
        by_hash = {blob.sha256: blob for blob in blobs}
        if self._started and not is_sent:
            self.restart()
        self._started = None
        if self._connection:
            # An idle agent may have left, or its board rebooted. Nothing has run, so a new one can be asked.
            reply = _Reply(pump, download)
            try:
                return self._exchange(None if is_sent else request(), by_hash, reply)
            except LinkLost:
                if reply.begun:
                    raise
                self._transport.close()
        return self._exchange(request(), by_hash, _Reply(pump, download))

    def _exchange(self, request: bytes | None, blobs: dict[str, Blob], reply: _Reply) -> _Reply:
        connection = self._connect()
        connection.in_use, self._locked = True, self._lease is not None
        try:
            if request:
                connection.write(request)
            while (message := connection.receive()).kind not in ("done", "refused"):
                _take(message, reply, connection, blobs)
                if reply.pump and message.kind == "outputs":
                    reply.pump.take(message, lambda: Evidence(**reply.heard))
        except BaseException as error:
            self.restart()  # the agent sees its input end, kills the job and restores the board
            if isinstance(error, LinkLost) and reply.begun:
                error.evidence = Evidence(**{**reply.heard, "status": "crashed"})
            raise
        finally:
            connection.in_use = self._locked
        if message.kind == "refused":
            fault, text = _REFUSALS.get(message["reason"], (LabFault, "{}"))
            raise fault(text.format(message["detail"]))
        reply.fields, reply.parts = message.fields, message.parts
        return reply


def _take(message: Message, reply: _Reply, connection: Connection, blobs: dict[str, Blob]) -> None:
    try:
        if message.kind == "need":
            connection.upload([blobs[sha256] for sha256 in message["sha256"]])
        elif message.kind == "chunk" and reply.download:
            reply.download.write(message.parts[0])
        elif message.kind == "outputs" and not reply.pump:
            reply.spool = OutputSpool() if reply.spool is None else reply.spool
            reply.spool.add(streamed_in(message).outputs)
        elif message.kind == "started":
            reply.begun = True
        elif message.kind == "progress":
            reply.heard.update(_evidence_fields(message.fields))
        elif message.kind == "report":
            reply.heard.update(_evidence_fields({message["name"]: message["value"]}, message.parts))
    except (DecodeError, LookupError, AttributeError) as error:
        raise LabFault(f"the agent's reply makes no sense: {error}") from None


def _evidence_fields(encoded: dict[str, Any], parts: Sequence[bytes] = ()) -> dict[str, Any]:
    evidence = decode(Evidence, encoded, parts.__getitem__)
    return {name: getattr(evidence, name) for name in encoded}
