"""Sets of any size from the public COCO photos, and what a run of `accuracy` on one recorded."""

import json
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.workspace import Workspace, case, public_model
from hil.inputs.labelled import read_set
from hil.inputs.labelled.sets import Annotations
from hil.release.runs import load_runs
from hil.runner.result import Result


def yolo() -> Path:
    return public_model("../vision/yolov8n_int8")


def coco_json(space: Workspace, photos: int) -> Path:
    """The photos repeat when there are too few."""
    found = read_set(yolo().parent / "../data/coco/data.yaml")
    images, annotations = [], list[dict[str, Any]]()
    for number, example in enumerate(islice(cycle(found.examples), photos)):
        with Image.open(example.file) as image:
            images.append({"id": number, "file_name": str(example.file), "width": image.width, "height": image.height})
        assert isinstance(example.label, Annotations)
        for each in example.label.objects:
            box = [part * whole for part, whole in zip(each.box, image.size * 2, strict=True)]
            keys = {"category_id": each.class_id, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, "image_id": number, **keys})
    categories = [{"id": number, "name": name} for number, name in found.names.items()]
    file = space.folder / f"coco{photos}.json"
    file.write_text(json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories}))
    return file


def one_class(space: Workspace, photos: int, side: int | None = None) -> Path:
    """A class folder, of photos that are scaled to `side`. Their label is wrong, which costs no less to score."""
    (folder := space.folder / f"classes{photos}-{side}/0").mkdir(parents=True)
    files = [example.file for example in read_set(coco_json(space, 128)).examples[:photos]]
    if side:
        for file in files:
            Image.open(file).resize((side, side)).save(space.folder / file.name, quality=90)
        files = [space.folder / file.name for file in files]
    for number, file in enumerate(islice(cycle(files), photos)):
        (folder / f"{number}.jpg").symlink_to(file)
    return folder.parent


def accuracy_suite(space: Workspace, model: Path, data: Path, delegate: str = "xnnpack", **keys: Any) -> Path:
    accuracy = {"data": str(data), "min": {"top1" if data.is_dir() else "map": 0}}
    expect = {"parity": {"skip": "only accuracy is measured"}, "accuracy": accuracy}
    return space.suite(data.stem, [case(model, delegate, inputs={"resize": "stretch"}, expect=expect, **keys)])


def last_result(space: Workspace) -> Result:
    *_, run = load_runs([], space.folder / "reports")
    return run.entries[-1].result
