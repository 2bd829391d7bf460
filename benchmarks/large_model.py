"""Memory for a 500 MB model: the host's, with the reference run, and the agent's between jobs."""

import math
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.rows import Row, at_most, figure
from benchmarks.workspace import Workspace, case, workspace, xnnpack_job
from hil.surgery.graph import DraftGraph, options, serialize

MB = 1_000_000


def measure(small: bool = False) -> list[Row]:
    with workspace() as space:
        space.inventory({"board": space.board()})
        tiny, large = (_dense_model(space.folder, size) for size in (MB // 100, (50 if small else 500) * MB))
        size = large.stat().st_size
        idle, peak = (_peak_bytes(space, model) for model in (tiny, large))
        with space.bench() as bench:
            if (evidence := bench.run(xnnpack_job(bench, large))).status != "ok":
                raise RuntimeError(evidence.error)
            agent = _bytes("VmRSS", bench.shell("cat /proc/$PPID/status").stdout)
    return [
        figure("Peak memory of pytest and its children with a tiny model", idle / MB, "MB"),
        at_most(f"Its growth with a {size / MB:.0f} MB model, over the model's size", (peak - idle) / size, "times", 3),
        at_most("The agent between jobs", agent / MB, "MB", 30),
    ]


def _dense_model(folder: Path, size: int) -> Path:
    width = math.isqrt(size // 4)
    weights = np.random.default_rng(0).random((width, width), np.float32)
    weights -= 0.5
    graph = DraftGraph()
    inputs = [graph.input("x", "float32", (1, width)), graph.constant("weights", weights), None]
    graph.op("FULLY_CONNECTED", inputs, [graph.output("y", "float32", (1, width))], options("FullyConnected"))
    path = folder / f"dense{width}.tflite"
    path.write_bytes(serialize(graph))
    return path


def _peak_bytes(space: Workspace, model: Path) -> int:
    """Proportional set sizes, mapped files included. The board descends from the SSH server, so it is not counted."""
    command = space.command("--hil-boards", "boards.yaml", space.suite(model.stem, [case(model)]))
    peak, log = 0, space.folder / "pytest.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=space.folder, stdout=output, stderr=output) as pytest:
        while pytest.poll() is None:
            peak = max(peak, sum(_family_bytes(str(pytest.pid))))
            time.sleep(0.05)
    if pytest.returncode:
        raise RuntimeError(f"pytest failed:\n{log.read_text()[-4000:]}")
    return peak


def _family_bytes(pid: str) -> Iterator[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[stat.parent.name] = stat.read_text().rpartition(")")[2].split()[1]
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
        with suppress(OSError, IndexError):  # it has just ended
            yield _bytes("Pss", Path(f"/proc/{member}/smaps_rollup").read_text())


def _bytes(key: str, text: str) -> int:
    return 1024 * int(re.findall(rf"^{key}:\s*(\d+) kB", text, re.MULTILINE)[0])
