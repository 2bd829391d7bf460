"""How long a case holds its board, beside the time that it spends inside TFLite's invoke."""

import time
from contextlib import closing
from statistics import median

from benchmarks.rows import Row, at_most, figure
from benchmarks.workspace import public_model, workspace
from hil.lab.inventory import load_inventory
from hil.lab.lab import Lab
from hil.runner.adhoc import prepare


def measure(small: bool = False) -> list[Row]:
    held_ms, inside_ms = [], []
    with workspace() as space:
        inventory = load_inventory(space.inventory({"board": space.board()}))
        board = inventory.board("board")
        model, sleeping = public_model("mobilenet_v1_025_128_int8"), {"STANDIN_FAULT": "sleep=250"}
        job = prepare(board, model=model, delegates=["vx"], env=sleeping, inputs={"random": 4}).base_job
        with closing(Lab(inventory)) as lab:
            for _ in range(3 if small else 8):
                began = time.perf_counter()
                with lab.lease([board], "a benchmark") as session:
                    evidence = session.run(job)
                held_ms.append(1000 * (time.perf_counter() - began))
                if evidence.status != "ok":
                    raise RuntimeError(evidence.error)
                inside_ms.append(len(job.samples) * median(evidence.invoke_ms))
    held, inside = median(held_ms[1:]), median(inside_ms[1:])  # the first also connects and uploads
    return [
        figure("Inside invoke: MobileNet, four inputs, a stand-in delegate that sleeps", inside, "ms"),
        at_most("Lease held, over the time inside invoke", held / inside, "times", 1.05),
    ]
