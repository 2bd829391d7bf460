"""The first code that a board runs. It arrives as text, unpacks the bundle unless that is cached, and starts the agent.

It talks in lines, and imports nothing before it has checked that it can.
"""

import os
import sys

_BUNDLES_KEPT = 3


def boot(modules: "list[str]", workdir: "str | None", digest: str) -> None:
    if missing := [name for name in modules if not _importable(name)]:
        return _say("missing", " ".join(missing))
    workdir = os.path.abspath(os.path.expanduser(workdir or _default_workdir()))
    folder = os.path.join(workdir, "bundles", digest)
    try:
        _install(folder, digest)
    except OSError as error:
        return _say("unwritable", f"{error.errno} {workdir}: {error.strerror}")
    _say("ready")
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = False  # or each job that needs a wheel would spend a second compiling numpy
    from hil.agent.server import serve

    return serve(workdir)


def bundle_digest(files: "dict[str, str]") -> str:
    import hashlib
    import json

    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:24]


def _default_workdir() -> str:
    """In the home folder, unless that is read-only, as it is on many images."""
    usual = os.path.expanduser("~/.cache/tflite-hil/board")
    for folder in (usual, f"/tmp/tflite-hil-{os.geteuid()}"):
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        except OSError:
            continue
        # Code runs from there, so a folder that somebody else has put in /tmp will not do.
        if os.access(folder, os.W_OK) and (folder == usual or os.lstat(folder).st_uid == os.geteuid()):
            return folder
    return usual


def _say(word: str, detail: str = "") -> None:
    os.write(1, f"{word} {detail}\n".encode(errors="replace"))


def _importable(name: str) -> bool:
    try:
        __import__(name)
    except ImportError:
        return False
    return True


def _install(folder: str, digest: str) -> None:
    import fcntl
    import json

    os.makedirs(folder, exist_ok=True)
    # Never closed: it keeps the bundle from being pruned for as long as this agent lives.
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
    # Read in full each time, since a power cut can leave a file that was never written out.
    if bundle_digest(_sources(folder)) != digest:
        _prune(os.path.dirname(folder))
        _say("send")
        for name, text in json.loads(sys.stdin.buffer.readline()).items():
            _write(os.path.join(folder, name), text)
    os.utime(folder)


def _sources(folder: str) -> "dict[str, str]":
    files = {}
    for parent, _, names in os.walk(folder):
        for path in [os.path.join(parent, name) for name in names if name.endswith(".py")]:
            with open(path, encoding="utf-8", errors="replace") as file:
                files[path[len(folder) + 1 :]] = file.read()
    return files


def _write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(f"{path}.{os.getpid()}", "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(file.name, path)


def _prune(bundles: str) -> None:
    import fcntl
    from contextlib import ExitStack, suppress

    with suppress(FileNotFoundError):  # another agent is pruning too
        for entry in sorted(os.scandir(bundles), key=lambda entry: entry.stat().st_mtime)[:-_BUNDLES_KEPT]:
            with suppress(OSError), ExitStack() as stack:
                in_use = os.open(entry.path, os.O_RDONLY)
                stack.callback(os.close, in_use)
                fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for parent, _, names in os.walk(entry.path, topdown=False):
                    for name in names:
                        os.unlink(os.path.join(parent, name))
                    os.rmdir(parent)
