"""A user's compile command: run with no shell and under a deadline, and cached by content."""

import fcntl
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from hil import cache
from hil.atomic import replacing
from hil.compiling.command import INPUT, OUTPUT, files_named, is_of_the_machine, packages_beside
from hil.config import file_blob
from hil.config.hashes import content_hash
from hil.config.reading import note
from hil.errors import UsageError, file_errors
from hil.model import Model
from hil.places import cache_dir
from hil.protocol.files import Blob

_FOLDER = "compiled"
_PLACEHOLDER = re.compile("|".join(map(re.escape, (INPUT, OUTPUT))))
_LOG_BYTES = 64 << 10  # Keep this much of each end of the log, since the first error may come early.
Pause = Callable[[], AbstractContextManager[None]]
_pause: ContextVar[Pause] = ContextVar("pause", default=nullcontext)
# Failures are remembered, or each check of a case would wait for the same compilation to fail again.
_failures: dict[tuple[str, str, float], "CompileFailed"] = {}


class CompileFailed(UsageError):
    """`compiler` and `model` are None when the command could not be started."""

    def __init__(self, message: str, log: str = "", compiler: "Compiler | None" = None, model: Blob | None = None):
        super().__init__(message)
        self.log, self.compiler, self.model = log, compiler, model


@contextmanager
def giving_way(pause: Pause) -> Iterator[None]:
    """Within this block, run each compilation inside `pause`, which frees the caller's board for others meanwhile."""
    before = _pause.set(pause)
    try:
        yield
    finally:
        _pause.reset(before)


class Compiler:
    """Relative paths in the command start at `folder`."""

    def __init__(self, words: Sequence[str], folder: Path, timeout_s: float) -> None:
        files = list(files_named(words, folder))
        self._words, self._folder, self._timeout_s = (
            (str(files[0]), *map(os.path.expanduser, words[1:])),
            folder,
            timeout_s,
        )
        self.command = shlex.join(words)
        own = [file for file in files if not is_of_the_machine(file)]
        self.name = next((file.name for file in own if file.is_file()), files[0].name)
        for file in own:
            note(file)
        contents = [(content_hash(file), packages_beside(file)) for file in files]
        self.identity = json.dumps([words, contents])

    def compile(self, model: Blob) -> Blob:
        """Raises CompileFailed."""
        key = hashlib.sha256(f"{self.identity}{model.sha256}".encode()).hexdigest()[:16]
        if failure := _failures.get((key, model.name, self._timeout_s)):
            raise failure
        if (file := _cached(key)) is None:
            cache.stop_unless_computing()
            with _pause.get()(), _alone(key):
                try:  # Another process may have compiled it while this one waited.
                    file = _cached(key) or self._write(model, key)
                except CompileFailed as failure:
                    _failures[key, model.name, self._timeout_s] = failure
                    raise
            with suppress(OSError):
                cache.make_room(file.parent)
        return replace(file_blob(file), name=f"{Path(model.name).stem}.compiled.tflite")

    def _write(self, model: Blob, key: str) -> Path:
        with tempfile.TemporaryDirectory(prefix="hil-compile-") as scratch:
            # It gets a copy, since some compilers write beside their input, or over it.
            source = Path(scratch, f"{Path(model.name).stem}.tflite")
            result, log = source.with_suffix(".compiled.tflite"), Path(scratch, "log")
            with model.open() as original, source.open("wb") as copy:
                shutil.copyfileobj(original, copy)
            paths = {INPUT: str(source), OUTPUT: str(result)}
            words = [_PLACEHOLDER.sub(lambda found: paths[found[0]], word) for word in self._words]
            if problem := self._run(words, log) or _fault_of(result):
                raise CompileFailed(f"{self.name} {problem} on {model.name}", _ends_of(log), self, model)
            file = _folder() / f"{Path(model.name).stem[:100]}.{key}.tflite"
            with replacing(file) as partial:
                shutil.copyfile(result, partial)
        return file

    def _run(self, words: list[str], log: Path) -> str | None:
        """Run the compiler, and return what went wrong, or None if it exited with status 0."""
        with log.open("wb") as output, file_errors(words[0], "run", "Check that it is a program for this host."):
            process = subprocess.Popen(
                words, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        try:
            status = process.wait(self._timeout_s)
        except subprocess.TimeoutExpired:
            return f"did not finish within {self._timeout_s:g} s (`first_invoke_timeout_s`)"
        finally:
            with suppress(ProcessLookupError):  # The programs that it started end with it.
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status < 0:
            return f"died of {signal.Signals(-status).name}"
        return f"ended with status {status}" if status else None


def _folder() -> Path:
    return cache_dir().absolute() / _FOLDER


@contextmanager
def _alone(key: str) -> Iterator[None]:
    """Keeps other processes from compiling the same file at the same time."""
    with file_errors(_folder(), "written", "Set HIL_CACHE_DIR to a folder that can be."):
        _folder().mkdir(parents=True, exist_ok=True)
        lock = (_folder() / f"{key}.lock").open("w")
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _cached(key: str) -> Path | None:
    """Find the compiled file by its key alone, since its name starts with that of the first model that gave it."""
    file = next((file for file in _folder().glob(f"*.{key}.tflite") if _fault_of(file) is None), None)
    if file:
        with suppress(OSError):  # The cache drops what was used longest ago.
            os.utime(file)
    return file


def _fault_of(file: Path) -> str | None:
    if not file.is_file():
        return "wrote no file"
    try:
        Model.open(file).verified()
    except UsageError:
        return "wrote a file that is no TFLite model"
    return None


def _ends_of(log: Path) -> str:
    with log.open("rb") as file:
        start = file.read(_LOG_BYTES)
        file.seek(max(file.tell(), log.stat().st_size - _LOG_BYTES))
        return (start + file.read()).decode(errors="replace")
