"""What the board is and has, learnt without loading anything."""

import glob
import os
import sys
from collections.abc import Iterable
from functools import cache
from typing import Optional

from hil.agent.sensors import read
from hil.protocol.board import Fingerprint
from hil.protocol.files import Blob, BoardFile

_LIBRARY_FOLDERS = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/local/lib", "/usr/lib/*-linux-*", "/vendor/lib64")


def boot_id() -> Optional[str]:
    return read("/proc/sys/kernel/random/boot_id")


def fingerprint(root: str = "") -> Fingerprint:
    system = os.uname()
    tree = read(f"{root}/proc/device-tree/compatible") or read(f"{root}/sys/firmware/devicetree/base/compatible")
    return Fingerprint(
        machine=system.machine,
        compatible=tuple(filter(None, (tree or "").split("\0"))),
        bsp=_bsp(read(f"{root}/etc/os-release") or read(f"{root}/usr/lib/os-release") or ""),
        kernel=system.release,
        python=sys.version.split()[0],
        cores=os.cpu_count(),
    )


def sha256_of(file: BoardFile) -> Optional[str]:
    if isinstance(file, Blob):
        return file.sha256
    try:
        path = file if "/" in file else _search(file)
        status = os.stat(path)
        return _hashed(path, (status.st_ino, status.st_size, status.st_ctime_ns)) if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None


def firmware_hashes(patterns: Iterable[str]) -> dict[str, Optional[str]]:
    hashes = {}
    for pattern in patterns:
        for path in sorted(glob.glob(pattern))[:1] or [pattern]:
            hashes[f"firmware:{os.path.basename(pattern).rstrip('*')}"] = sha256_of(path)
    return hashes


def access(pattern: str) -> dict[str, str]:
    """Each match, with what this user may do to it: `rw`, `r`, `w` or nothing."""
    modes = (("r", os.R_OK), ("w", os.W_OK))
    return {path: "".join(name for name, mode in modes if os.access(path, mode)) for path in sorted(glob.glob(pattern))}


def _bsp(os_release: str) -> Optional[str]:
    fields = {key: value.strip("\"'") for key, _, value in (line.partition("=") for line in os_release.splitlines())}
    name = fields.get("PRETTY_NAME") or f"{fields.get('NAME', '')} {fields.get('VERSION', '')}".strip()
    build = fields.get("BUILD_ID", "")
    return (name if build in name else f"{name} ({build})") or None


@cache
def _search(soname: str) -> str:
    for folder in (*filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")), *_LIBRARY_FOLDERS):
        for path in glob.glob(f"{folder}/{glob.escape(soname)}"):
            return path
    raise FileNotFoundError(soname)


@cache
def _hashed(path: str, _stamp: tuple[int, ...]) -> str:
    return Blob.of_file(path).sha256
