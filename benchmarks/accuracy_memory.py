"""The host's peak memory for YOLOv8n on a set, and on one ten times as large. The board's disk must not grow at all."""

import os
import subprocess
import threading

from benchmarks.labelled_sets import accuracy_suite, coco_json, yolo
from benchmarks.rows import Row, at_most, figure
from benchmarks.workspace import Workspace, workspace


def measure(small: bool = False) -> list[Row]:
    photos = 2 if small else 64
    with workspace() as space:
        space.inventory({"board": space.board()})
        (few_mb, few_disk), (many_mb, many_disk) = (_run(space, count) for count in (photos, 10 * photos))
    return [
        figure(f"The host's peak memory for {photos} photos", few_mb, "MB"),
        at_most("For ten times as many", many_mb / few_mb, "times", 1.25),
        at_most("Growth of the board's cache", many_disk - few_disk, "bytes", 0),
    ]


def _run(space: Workspace, photos: int) -> tuple[float, int]:
    suite = accuracy_suite(space, yolo(), coco_json(space, photos))
    command = space.command("--hil-boards", "boards.yaml", suite, "-m", "accuracy")
    with subprocess.Popen(command, cwd=space.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        (deadline := threading.Timer(900, process.kill)).start()
        _, status, usage = os.wait4(process.pid, 0)
        deadline.cancel()
    if status:
        raise RuntimeError("the run failed")
    return usage.ru_maxrss / 1024, sum(file.stat().st_size for file in (space.server.home / "board/blobs").iterdir())
