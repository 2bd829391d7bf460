"""The resident agent. It loads no library and starts no thread, so that it can fork for ever."""

import gc
import json
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, Optional, get_args

from hil.agent import processes, sensors, survey, tasks
from hil.agent.child import LIBC, Child, Sink, prepare_for_children
from hil.agent.job import DISK_FULL, JobRun, rehearse, run_in_child
from hil.agent.link import HostGone, Link, RequestRefused
from hil.agent.lock import BoardLock
from hil.agent.logs import KernelLog
from hil.agent.shell import Shell, kill_started_by
from hil.agent.spare import SpareChild
from hil.agent.store import BlobStore, free_bytes, write_checked
from hil.agent.stream import SampleRing
from hil.agent.tuning import tuned
from hil.protocol.codec import decode, encode
from hil.protocol.files import Blob, blobs_in
from hil.protocol.job import Job
from hil.protocol.stream import StreamTask
from hil.protocol.tasks import BoardTask
from hil.protocol.wire import Message, pack
from hil.runtime.engines.wheel import find_wheel
from hil.runtime.errors import LibraryError

_CHUNK = 256 << 10
_BIG_REPLY = 1 << 20


def serve(workdir: str) -> None:
    with suppress(HostGone):
        link = Link()
        link.send("hello", fingerprint=encode(survey.fingerprint()), boot_id=survey.boot_id(), stamp=_own_stamp())
        settings = link.receive()
        with link.beating(settings["beat_s"]):
            _preload(settings["preload_wheel"])
        prepare_for_children()
        with closing(Server(link, workdir, settings)) as server:
            server.serve()
    os._exit(0)  # the kernel drops the lock, and kills what hangs on a lifeline


def _own_stamp() -> Optional[str]:
    return processes.stamp_of(os.getpid())


def _preload(wheel: bool) -> None:
    """Import once here what every child would otherwise import for itself."""
    for task in get_args(BoardTask):
        with suppress(ImportError):  # a job that needs it will say so
            tasks.module_for(task)
    rehearse()
    if wheel:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or numpy starts threads
        with suppress(LibraryError):
            find_wheel()
    gc.collect()
    gc.freeze()  # so that a child's collector does not touch, and thereby copy, these pages


class Server:
    def __init__(self, link: Link, workdir: str, settings: Message) -> None:
        self._link, self._workdir, self._settings = link, workdir, settings
        self._store = BlobStore(workdir, settings["cache_bytes"])
        self._lock = BoardLock(link)
        self._stuck_file = os.path.join(workdir, "stuck")
        self._shell = Shell(link, _own_stamp() or str(os.getpid()))
        self._spare: Optional[SpareChild] = None
        self._next_is_like: Optional[Job] = None
        processes.kill(settings["replaces"])  # frozen, or behind a dead link, it would keep the lock
        kill_started_by(settings["replaces"])

    def serve(self) -> None:
        handlers = {"job": self._job, "shell": self._shell.run, "survey": self._survey}
        handlers |= {"put": self._put, "get": self._get, "cache": self._cache}
        while True:
            self._link.patience_s = self._settings["patience_s" if self._lock.held else "idle_s"]
            request = self._link.receive()
            if request.kind == "release":
                self._release()
            elif request.kind in handlers:  # anything else is left over from a refused upload or a failed stream
                self._link.patience_s = self._settings["patience_s"]
                with self._link.beating(self._settings["beat_s"]):
                    size = self._answer(handlers[request.kind], request)
                if size > _BIG_REPLY and hasattr(LIBC, "malloc_trim"):
                    LIBC.malloc_trim(0)

    def close(self) -> None:
        self._shell.end_background()

    def _answer(self, handler: Any, request: Message) -> int:
        try:
            if request["lease"]:
                self._lock.take(self._settings["lock"] or os.path.join(self._workdir, "lock"), *request["lease"])
            reply = handler(request)
        except RequestRefused as refusal:
            reply = pack("refused", reason=refusal.reason, detail=str(refusal))
        except OSError as error:
            reply = pack("refused", reason="full" if error.errno in DISK_FULL else "system", detail=str(error))
        self._link.write(reply)
        self._renew_spare()
        return len(reply)

    def _renew_spare(self) -> None:
        like, stale, self._next_is_like, self._spare = self._next_is_like, self._spare, None, None
        if stale:
            stale.discard()
        if like:
            with suppress(OSError):
                self._spare = SpareChild(self._link, like, self._in_spare)

    def _in_spare(self, encoded: bytes, pipes: Sequence[int]) -> None:
        job = decode(Job, json.loads(encoded))
        self._locate(job, list(blobs_in(job)))
        run_in_child(job, self._store.compiled, pipes)

    def _start(self, job: Job, encoded: Any, sinks: Sequence[Sink]) -> Child:
        spare, self._spare = self._spare, None
        child = spare and spare.start(job, json.dumps(encoded).encode(), sinks)
        return child or Child(self._link, partial(run_in_child, job, self._store.compiled), sinks)

    def _start_stream(self, job: Job, ring: SampleRing, sinks: Sequence[Sink]) -> Child:
        body = partial(run_in_child, job, self._store.compiled, ring=ring)
        return Child(self._link, body, sinks, keep=[ring.child_end])

    def _release(self) -> None:
        self._shell.end_background()
        self._lock.release()

    def _job(self, request: Message) -> bytes:
        job = decode(Job, request["job"], request.parts.__getitem__)
        if pid := processes.living_pid(sensors.read(self._stuck_file)):
            raise RequestRefused("stuck", str(pid))
        blobs = list(blobs_in(job))
        with ExitStack() as stack:
            self._fetch(stack.enter_context(self._store.keeping(blobs)))
            self._locate(job, blobs)
            with self._link.interruptible():
                state = stack.enter_context(tuned(job.tuning, self._workdir))
            kernel_log = stack.enter_context(closing(KernelLog()))
            start = partial(self._start, job, request["job"])
            if isinstance(job.task, StreamTask):
                ring = stack.enter_context(closing(SampleRing(job.task.slots, job.samples[0])))
                stack.enter_context(self._link.streaming(ring.put))
                start = partial(self._start_stream, job, ring)
            self._link.send("started")
            run = JobRun(self._link, job, self._settings["compress"])
            try:
                fields = run.run(start)
            finally:
                self._remember_stuck(run.stuck_pid)
            fields.update(state=state(), kernel_log=kernel_log.read())
        if request["more_follow"] and "status" not in fields:
            self._next_is_like = job
        reports = [message.pack() for message in run.reports.values()]
        done = pack("done", evidence=encode(fields), hashes=self._hashes(job, run), stuck=run.stuck_pid)
        return b"".join([*reports, done])

    def _fetch(self, missing: Sequence[Blob]) -> None:
        if missing:
            self._link.send("need", sha256=[blob.sha256 for blob in missing])
        for blob in missing:
            self._store.add(blob, self._chunks())

    def _chunks(self) -> Iterator[bytes]:
        while parts := self._link.receive().parts:
            yield parts[0]

    def _locate(self, job: Job, blobs: Sequence[Blob]) -> None:
        """Fill in where the cached copies are. The job was decoded here, so nobody else has seen its blobs."""
        for blob in blobs:
            object.__setattr__(blob, "source", self._store.path(blob))
        for library in job.pushed_libraries:
            object.__setattr__(library, "source", self._executable_path(library))

    def _executable_path(self, blob: Blob) -> str:
        if os.statvfs(self._workdir).f_flag & os.ST_NOEXEC:
            raise RequestRefused("noexec", self._workdir)
        return self._store.named_path(blob)

    def _remember_stuck(self, pid: Optional[int]) -> None:
        if pid:
            with suppress(OSError), open(self._stuck_file, "w", encoding="utf-8") as file:
                file.write(processes.stamp_of(pid) or "")

    def _hashes(self, job: Job, run: JobRun) -> dict[str, Optional[str]]:
        engine = run.reports["engine"]["value"] if "engine" in run.reports else None
        library = job.library if isinstance(job.library, Blob) or not engine else engine["library"]
        return {
            "library": survey.sha256_of(library) if library else None,
            **{f"delegate:{spec.name}": survey.sha256_of(spec.library) for spec in job.delegates if spec.library},
            **survey.firmware_hashes(self._settings["firmware"]),
        }

    def _put(self, request: Message) -> bytes:
        blob = decode(Blob, request["blob"])
        path = os.path.abspath(os.path.expanduser(request["path"]))
        if request["path"].endswith("/") or os.path.isdir(path):
            path = os.path.join(path, blob.name)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._link.send("need", sha256=[blob.sha256])
            write_checked(path, blob, self._chunks(), request["mode"])
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            raise RequestRefused("unwritable", f"{path}: {error.strerror}") from None
        return pack("done")

    def _get(self, request: Message) -> bytes:
        path = os.path.expanduser(request["path"])
        self._link.send("started")
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe or a device may never end
                raise RequestRefused("unreadable", f"{path}: it is not a regular file")
            with open(path, "rb") as file:
                while chunk := file.read(_CHUNK):
                    self._link.write(pack("chunk", [chunk]))
        except OSError as error:
            raise RequestRefused("unreadable", f"{path}: {error.strerror}") from None
        return pack("done")

    def _cache(self, request: Message) -> bytes:
        blob = decode(Blob, request["blob"])
        with self._store.keeping([blob]) as missing:
            self._fetch(missing)
            return pack("done", path=self._executable_path(blob))

    def _survey(self, request: Message) -> bytes:
        matches = {pattern: survey.access(pattern) for pattern in request["patterns"]}
        with closing(KernelLog()) as kernel_log:
            readable = kernel_log.read() is not None
        found = {"matches": matches, "uid": os.geteuid(), "kernel_log": readable, "workdir": self._workdir}
        return pack("done", **found, free_bytes=free_bytes(self._workdir))
