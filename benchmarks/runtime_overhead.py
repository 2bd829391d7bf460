"""set_tensor, invoke and read through hil.runtime, beside edgefirst-tflite on the same library."""

import statistics
from collections.abc import Callable
from time import process_time
from typing import Any

import edgefirst_tflite
import numpy as np

import hil.runtime
from fixtures.tools import c_library
from hil.surgery.graph import DraftGraph, options, serialize

ROUNDS = 200
ROUND_S = 0.01


def one_op_model() -> bytes:
    graph = DraftGraph()
    graph.op("RELU", [graph.input("x", "float32", (1, 4))], [graph.output("y", "float32", (1, 4))])
    return serialize(graph)


def camera_model() -> bytes:
    """As little work as a 640x640 input allows, so that the binding's share is as large as it can be."""
    graph = DraftGraph()
    frame = graph.input("frame", "uint8", (1, 640, 640, 3), scale=1 / 255)
    small = graph.output("small", "uint8", (1, 160, 160, 3), scale=1 / 255)
    pool = options("Pool2D", strideW=4, strideH=4, filterWidth=1, filterHeight=1)
    graph.op("MAX_POOL_2D", [frame], [small], pool)
    return serialize(graph)


def frame_loop(package: Any, model: bytes) -> Callable[[int], float]:
    """A function that runs that many frames, and gives the CPU seconds for each, which other programs cannot add to."""
    interpreter = package.Interpreter(model_content=model, num_threads=1, library_path=c_library())
    details = interpreter.get_input_details()[0]
    frame = np.random.default_rng(0).uniform(0, 255, details["shape"]).astype(details["dtype"])

    def run(frames: int) -> float:
        start = process_time()
        for _ in range(frames):
            interpreter.set_tensor(0, frame)
            interpreter.invoke()
            interpreter.get_output_tensor(0)
        return (process_time() - start) / frames

    return run


def compare(model: bytes) -> tuple[float, float]:
    """The median ratio over rounds that take turns to go first, and edgefirst-tflite's median seconds.

    Each round has fresh interpreters, since where a buffer happens to lie moves the time by a few percent.
    """
    ratios, seconds = [], []
    for round_ in range(ROUNDS):
        packages = (hil.runtime, edgefirst_tflite)[:: 1 if round_ % 2 else -1]
        loops = {package: frame_loop(package, model) for package in packages}
        warm_up = min(loop(5) for loop in [*loops.values()] * 2)
        frames = max(5, int(ROUND_S / warm_up))
        times = {package: loop(frames) for package, loop in loops.items()}
        ratios.append(times[hil.runtime] / times[edgefirst_tflite])
        seconds.append(times[edgefirst_tflite])
    return statistics.median(ratios), statistics.median(seconds)


def measure() -> list[dict[str, Any]]:
    rows = []
    for name, model, target in (("a 640x640 input", camera_model(), 1.02), ("a one-op model", one_op_model(), 1.3)):
        ratio, seconds = compare(model)
        rows.append(
            {
                "what": f"set_tensor, invoke and read on {name}, beside edgefirst-tflite's {seconds * 1e6:.1f} us",
                "value": round(ratio, 3),
                "unit": "times",
                "target": f"at most {target}",
                "met": ratio <= target,
            }
        )
    return rows


if __name__ == "__main__":
    for row in measure():
        print("{what}: {value} {unit} ({target}: {verdict})".format(**row, verdict="met" if row["met"] else "MISSED"))
