"""What a model says of itself: in edgefirst.json, in Ultralytics' metadata and in TFLite metadata."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from hil.answers.calibration import Calibration, parse_calibration
from hil.answers.kinds import TaskName
from hil.answers.labels import parse_labels
from hil.inputs.config import InputsConfig
from hil.model import EntryPoint, Model, ModelError, Tensor
from hil.model.archive import ArchiveReader
from hil.model.metadata import TensorMetadata, read_tensor_metadata

RT_DETR = "RTDETRDecoder"
_END_OF_ZIP, _END_OF_ZIP_REACH = b"PK\x05\x06", 66_000
_HIGHEST_SAMPLE_RATE = 384_000
_ULTRALYTICS_TASKS: dict[str, TaskName] = {
    "classify": "classify",
    "detect": "detect",
    "segment": "instances",
    "semantic": "segment",
    "pose": "pose",
}
_ULTRALYTICS_HEADS = {
    *("Detect", "v10Detect", "WorldDetect", "YOLOEDetect", RT_DETR),
    *("Segment", "Segment26", "YOLOESegment", "YOLOESegment26"),
    *("Pose", "Pose26", "Classify", "SemanticSegment"),
}
# Mean and standard deviation. "unsigned" is what images get anyway.
_EDGEFIRST_NORMALISATIONS = {
    "signed": ((127.5,), (127.5,)),
    "raw": ((0.0,), (1.0,)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
# Metadata is only a hint, so a model whose metadata is damaged or has another form is recognised by its graph.
_UNUSABLE = (ModelError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Preprocessing:
    """Named as the keys of `inputs`. What the model does not state is empty."""

    resize: Literal["stretch", "letterbox", "crop"] | None = None
    color: Literal["bgr"] | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    sample_rate: int = 0

    def fill(self, config: InputsConfig) -> InputsConfig:
        """What the user wrote stays. `mean` and `std` go together, so writing one of them replaces both."""
        written = set(config.model_fields_set)
        if written & {"mean", "std"}:
            written |= {"mean", "std"}
        stated = {key: value for key, value in vars(self).items() if value and key not in written}
        return config.model_copy(update=stated) if stated else config


@dataclass(frozen=True)
class Declared:
    source: str = ""  # what names the task
    task: TaskName | None = None
    is_foreign: bool = False  # It names a head that is not decoded here, such as one of rotated boxes.
    head: str = ""  # the name of its class in Ultralytics' code
    labels: tuple[str, ...] = ()
    roles: dict[int, str] = field(default_factory=dict)  # by position of the output, as in "boxes" or "location"
    calibrations: dict[int, Calibration] = field(default_factory=dict)  # by position of the output
    is_end_to_end: bool = False
    keypoint_shape: tuple[int, int] | None = None  # points, and values for each
    preprocessing: Preprocessing = field(default_factory=Preprocessing)


def read_declared(model: Model, entry: EntryPoint) -> Declared:
    archive, declared = None, Declared()
    if _END_OF_ZIP in model.data[-_END_OF_ZIP_REACH:]:  # Opening the archive copies the file.
        with suppress(ModelError):
            archive = ArchiveReader(content=model.data)
            declared = Declared(labels=parse_labels(archive.labels()))
    with suppress(*_UNUSABLE):
        declared = _with_tflite_metadata(declared, model, entry, archive)
    with suppress(*_UNUSABLE):
        if archive and (metadata := archive.ultralytics()):
            declared = _with_ultralytics(declared, metadata)
    with suppress(*_UNUSABLE):
        if archive and "edgefirst.json" in archive:
            declared = _with_edgefirst(declared, json.loads(archive.edgefirst_json()), entry)
    return declared


def _with_tflite_metadata(
    declared: Declared, model: Model, entry: EntryPoint, archive: ArchiveReader | None
) -> Declared:
    inputs, outputs = read_tensor_metadata(model)
    if entry.subgraph != 0 or not inputs:
        return declared
    first = inputs[0]
    # A quantised input's scale and zero point already undo the normalisation.
    normalises = "float" in entry.inputs[0].dtype and all(0 < each < math.inf for each in first.std)
    mean, std = (first.mean, first.std) if normalises else ((), ())
    sample_rate = first.sample_rate if first.sample_rate <= _HIGHEST_SAMPLE_RATE else 0
    by_tensor = dict(zip(model.subgraphs[0].outputs, outputs, strict=False))
    described = {at: by_tensor[each.index] for at, each in enumerate(entry.outputs) if each.index in by_tensor}
    # Older exports of Ultralytics list their whole metadata as the label file.
    files = [
        each.label_file for each in outputs if archive and each.label_file in archive and not archive.ultralytics()
    ]
    return replace(
        declared,
        labels=parse_labels(archive.lines(files[0])) if archive and files else declared.labels,
        roles={at: each.name.lower() for at, each in described.items()},
        calibrations={at: found for at, each in described.items() if (found := _calibration(each, archive))},
        preprocessing=Preprocessing(mean=mean, std=std, sample_rate=sample_rate),
    )


def _calibration(output: TensorMetadata, archive: ArchiveReader | None) -> Calibration | None:
    with suppress(*_UNUSABLE):
        if archive and (stated := output.calibration):
            return parse_calibration(archive.read_to_string(stated.file), stated.transformation, stated.default_score)
    return None


def _with_ultralytics(declared: Declared, metadata: dict[str, Any]) -> Declared:
    task = _ULTRALYTICS_TASKS.get(metadata.get("task", "detect"))  # YOLOv5 names none.
    points, values = map(int, metadata.get("kpt_shape") or (0, 0))
    # Older exports name no head, but their description names the model.
    is_called_detr = re.match(r"Ultralytics rt-?detr", str(metadata.get("description")), re.IGNORECASE)
    head = str(metadata.get("head") or (RT_DETR if is_called_detr else ""))
    return replace(
        declared,
        source="Ultralytics' metadata",
        task=task,
        is_foreign=task is None or head not in ("", *_ULTRALYTICS_HEADS),
        head=head,
        is_end_to_end=bool(metadata.get("end2end") or (metadata.get("args") or {}).get("nms")),
        keypoint_shape=(points, values) if points > 0 and values in (2, 3) else None,
        preprocessing=Preprocessing(
            resize="crop" if task == "classify" else "stretch" if head == RT_DETR else "letterbox"
        ),
    )


def _with_edgefirst(declared: Declared, document: dict[str, Any], entry: EntryPoint) -> Declared:
    described = list(_physical_outputs(document["outputs"]))
    kinds = {kind for kind, _ in described}
    task: TaskName | None = None
    if kinds & {"detection", "detections", "boxes"}:
        task = "instances" if "protos" in kinds else "detect"
    elif kinds & {"segmentation", "masks"}:
        task = "segment"
    roles = {}
    for position, tensor in enumerate(entry.outputs):
        if len(matches := {kind for kind, output in described if _describes(output, tensor)}) == 1:
            roles[position] = matches.pop()
    validation = document.get("validation") or {}
    mean, std = _EDGEFIRST_NORMALISATIONS.get(validation.get("normalization", ""), ((), ()))
    decoders = {output.get("decoder") for output in document["outputs"]}
    return replace(
        declared,
        source="edgefirst.json",
        task=task,
        is_foreign=task != "segment" and not decoders <= {"ultralytics", None},
        labels=declared.labels or tuple(map(str, (document.get("dataset") or {}).get("classes") or ())),
        roles=roles,
        is_end_to_end=bool((document.get("model") or {}).get("end2end")),
        preprocessing=Preprocessing(
            resize="letterbox" if validation.get("preprocessing") == "letterbox" else None,
            color="bgr" if (document.get("input") or {}).get("cameraadaptor") in ("bgr", "bgra") else None,
            mean=mean,
            std=std,
        ),
    )


def _physical_outputs(outputs: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Version 2 of the schema lists the tensors of each scale under one logical output."""
    for output in outputs:
        for part in output.get("outputs") or [output]:
            yield str(output["type"]), part


def _describes(output: dict[str, Any], tensor: Tensor) -> bool:
    """Converters rename tensors, so the shape and the scale tell which one is meant."""
    scale = (output.get("quantization") or {}).get("scale")
    same_scale = not (tensor.scales and isinstance(scale, float)) or math.isclose(scale, tensor.scales[0], rel_tol=1e-5)
    return tuple(output["shape"]) == tensor.shape and same_scale
