"""The board's cache of models, inputs and libraries, by content hash."""

import errno
import fcntl
import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from hil.agent.link import RequestRefused
from hil.protocol.files import Blob

_MAX_FILES = 4096
_SPARE_BYTES = 8 << 20  # left free for the rest of the board


class BlobStore:
    """Several agents may share one. A file's access time is its last use."""

    def __init__(self, workdir: str, limit_bytes: int) -> None:
        self.compiled = os.path.join(workdir, "compiled")  # what delegates cache counts towards the limit too
        self._blobs = os.path.join(workdir, "blobs")
        self._named = os.path.join(workdir, "named")
        self._limit_bytes = limit_bytes
        self._verified: dict[str, tuple[int, ...]] = {}

    def path(self, blob: Blob) -> str:
        return os.path.join(self._blobs, blob.sha256)

    def named_path(self, blob: Blob) -> str:
        """The same content under its own file name, by which a library may be known."""
        path = os.path.join(self._named, blob.sha256, os.path.basename(blob.name) or blob.sha256)
        if not (os.path.exists(path) and os.path.samefile(path, self.path(blob))):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            new = f"{path}.{os.getpid()}"
            try:
                os.link(self.path(blob), new)
            except OSError:
                os.symlink(self.path(blob), new)
            os.replace(new, path)
        return path

    @contextmanager
    def keeping(self, blobs: Sequence[Blob]) -> Iterator[list[Blob]]:
        """Gives those that are missing, with room made for them. Nobody evicts anything until the block ends."""
        for folder in (self._blobs, self.compiled):
            os.makedirs(folder, exist_ok=True)
        guard = os.open(self._blobs, os.O_RDONLY)
        try:
            fcntl.flock(guard, fcntl.LOCK_SH)
            if missing := self._missing(blobs):
                with suppress(BlockingIOError):  # another agent is in mid-job, so eviction waits for the next upload
                    fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._make_room(missing, keep={self.path(blob) for blob in blobs})
                fcntl.flock(guard, fcntl.LOCK_SH)
                missing = self._missing(blobs)
                if sum(blob.size for blob in missing) > free_bytes(self._blobs):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self._blobs)
            yield missing
        finally:
            os.close(guard)

    def add(self, blob: Blob, chunks: Iterable[bytes]) -> None:
        write_checked(self.path(blob), blob, chunks, 0o755)
        self._verified[blob.sha256] = _stamp(os.stat(self.path(blob)))

    def _missing(self, blobs: Sequence[Blob]) -> list[Blob]:
        return list({blob.sha256: blob for blob in blobs if not self._has(blob)}.values())

    def _has(self, blob: Blob) -> bool:
        path = self.path(blob)
        try:
            status = os.stat(path)
            # Hashed once by each agent, instead of synced at each write: a power cut may have damaged it.
            if self._verified.get(blob.sha256) != _stamp(status) and Blob.of_file(path).sha256 != blob.sha256:
                return False
            os.utime(path, ns=(time.time_ns(), status.st_mtime_ns))
        except OSError:
            return False
        self._verified[blob.sha256] = _stamp(status)
        return True

    def _make_room(self, wanted: Sequence[Blob], keep: set[str]) -> None:
        """Least recently used first. The job at hand always stays, even if it alone is over the limit."""
        files = {path: os.lstat(path) for folder in (self._blobs, self.compiled) for path in _files_under(folder)}
        needed = sum(blob.size for blob in wanted)
        over_limit = sum(status.st_size for status in files.values()) + needed - self._limit_bytes
        excess_bytes = max(over_limit, needed + _SPARE_BYTES - free_bytes(self._blobs))
        excess_files = len(files) + len(wanted) - _MAX_FILES
        for path in sorted(files.keys() - keep, key=lambda path: files[path].st_atime_ns):
            if excess_bytes > 0 or excess_files > 0 or path.endswith(".part"):
                self._evict(path)
                excess_bytes -= files[path].st_size
                excess_files -= 1

    def _evict(self, path: str) -> None:
        self._verified.pop(os.path.basename(path), None)
        names = os.path.join(self._named, os.path.basename(path))
        with suppress(OSError):
            for file in (path, *_files_under(names)):
                os.unlink(file)
            os.rmdir(names)


def write_checked(path: str, blob: Blob, chunks: Iterable[bytes], mode: int) -> None:
    """The file appears whole, with the right content, or not at all."""
    partial = f"{path}.{os.getpid()}.part"
    digest = hashlib.sha256()
    try:
        with open(partial, "wb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != blob.sha256:
            raise RequestRefused("changed", blob.name)
        os.chmod(partial, mode)
        os.replace(partial, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise


def free_bytes(folder: str) -> int:
    disk = os.statvfs(folder)
    if not disk.f_blocks:  # a file system that does not count, such as ramfs
        return 1 << 40
    return disk.f_frsize * (disk.f_bavail if os.geteuid() else disk.f_bfree)


def _files_under(folder: str) -> list[str]:
    return [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns
