"""One more photo of YOLOv8n over SSH, beside a plain local loop. Both use ai-edge-litert's XNNPACK on one thread."""

import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.labelled_sets import accuracy_suite, coco_json, last_result, yolo
from benchmarks.rows import Row, at_most, figure
from benchmarks.slow_link import SlowLink
from benchmarks.workspace import ROOT, Workspace, workspace

_FEW = 4


def measure(small: bool = False) -> list[Row]:
    photos, rounds = (8, 1) if small else (64, 3)
    with workspace() as space:
        few, many = coco_json(space, _FEW), coco_json(space, photos)
        board = space.board(library=None)
        with closing(SlowLink(space.server.port, 0)) as link:
            space.inventory({"board": {**board, "ssh": {**board["ssh"], "port": link.port}}})
            _hil(space, coco_json(space, 8))
        space.inventory({"board": board})
        hil_ms, loop_ms = [], []
        for _ in range(rounds):
            (hil_few, _), (loop_few, _) = _hil(space, few), _loop(few)
            (hil_many, hil_map), (loop_many, loop_map) = _hil(space, many), _loop(many)
            hil_ms.append(1000 * (hil_many - hil_few) / (photos - _FEW))
            loop_ms.append(1000 * (loop_many - loop_few) / (photos - _FEW))
    ratio = median(ours / theirs for ours, theirs in zip(hil_ms, loop_ms, strict=True))
    return [
        figure("One more photo over SSH", median(hil_ms), "ms"),
        figure("One more photo in the local loop", median(loop_ms), "ms"),
        at_most("The first over the second", ratio, "times", 1),
        at_most(f"Difference from the loop's mAP of {loop_map:.4f}", abs(hil_map - loop_map), "", 0.005),
        figure("Sent back for each photo, whose output has 706 kB", link.bytes_to_client / 8000, "kB"),
    ]


def _hil(space: Workspace, labels: Path) -> tuple[float, float]:
    seconds = space.hil(accuracy_suite(space, yolo(), labels), "-m", "accuracy")
    return seconds, last_result(space).verdict.figures["map"]


def _loop(labels: Path) -> tuple[float, float]:
    began = time.perf_counter()
    command = [sys.executable, str(ROOT / "benchmarks/rivals/map_loop.py"), str(yolo()), str(labels)]
    printed = subprocess.run(command, capture_output=True, check=True, timeout=900).stdout
    return time.perf_counter() - began, float(printed)
