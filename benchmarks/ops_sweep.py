"""How long `hil ops` takes over SSH, and what its batches save on a board that compiles slowly."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.rows import Row, at_least, at_most, figure
from benchmarks.workspace import workspace
from hil.lab.inventory import load_inventory
from hil.ops.catalogue import probes
from hil.ops.probe import OpProbe
from hil.runner.sweep import Sweep

_COMPILE_MS = 2000


def measure(small: bool = False) -> list[Row]:
    catalogue = probes()[:: 50 if small else 1]
    with workspace() as space, tempfile.TemporaryDirectory() as out:
        inventory = load_inventory(space.inventory({"board": space.board()}))

        def sweep(chosen: Sequence[OpProbe], delegate: Any) -> tuple[float, int]:
            began = time.perf_counter()
            table = Sweep(inventory, inventory.board("board"), {"delegates": [delegate]}).run(chosen, Path(out))
            return time.perf_counter() - began, sum(row.result != "refused" for row in table.probes)

        on_xnnpack, _ = sweep(catalogue, "xnnpack")
        slowly, taken = sweep(catalogue, {"name": "vx", "options": {"fault": f"compile={_COMPILE_MS}"}})
    # A refused probe would compile nothing, and the rest of each job's time is left out, so this is the least.
    one_by_one = taken * _COMPILE_MS / 1000
    return [
        at_most(f"{len(catalogue):,} probes on XNNPACK over SSH", on_xnnpack, "s", 60),
        figure(f"The same on a stand-in that takes {taken:,} and compiles for 2 s", slowly, "s"),
        at_least("Against 2 s for each probe that it takes", one_by_one / slowly, "times as fast", 20),
    ]
