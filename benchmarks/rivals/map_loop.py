"""python map_loop.py MODEL SET.json: the plain loop that a user would write for YOLOv8. It prints the mAP."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def detections(head: NDArray[Any], width: int, height: int) -> Iterator[tuple[int, float, list[float]]]:
    scores = head[4:].max(axis=0)
    best = np.flatnonzero(scores > 0.005)
    best = best[np.argsort(-scores[best], kind="stable")]
    x, y, w, h = head[:4, best].astype(np.float64)
    boxes, classes = (
        np.stack([x - w / 2, y - h / 2, w, h], 1) * [width, height, width, height],
        head[4:, best].argmax(0),
    )
    left = np.arange(len(best))
    for _ in range(300):
        if not left.size:
            break
        first = left[0]
        yield int(classes[first]), float(scores[best[first]]), boxes[first].tolist()
        overlaps = mask.iou(boxes[left], boxes[[first]], [0])[:, 0]
        left = left[1:][((overlaps <= 0.7) | (classes[left] != classes[first]))[1:]]


def mean_ap(model: str, labels: Path) -> float:
    interpreter = Interpreter(model, num_threads=1)
    interpreter.allocate_tensors()
    given, head = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    (scale, zero_point), truth, found = head["quantization"], COCO(labels), []
    for image in truth.dataset["images"]:
        picture = Image.open(labels.parent / image["file_name"]).convert("RGB")
        interpreter.set_tensor(given["index"], np.asarray(picture.resize((640, 640), Image.Resampling.BILINEAR))[None])
        interpreter.invoke()
        real = (interpreter.get_tensor(head["index"])[0].astype(np.float32) - zero_point) * scale
        for category, score, box in detections(real, *picture.size):
            found.append({"image_id": image["id"], "category_id": category, "score": score, "bbox": box})
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.params.areaRng = evaluation.params.areaRng[:1]  # hil does not score by size either.
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., -1]
    return float(precision[precision >= 0].mean())


if __name__ == "__main__":
    with contextlib.redirect_stdout(io.StringIO()):
        result = mean_ap(sys.argv[1], Path(sys.argv[2]))
    print(result)
