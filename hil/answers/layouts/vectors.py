"""Classifiers and embedding models: one vector for a sample."""

import math
from collections.abc import Sequence

import numpy as np

from hil.answers.arithmetic import finite, sigmoid, softmax
from hil.answers.calibration import CALIBRATED
from hil.answers.clues import Clues, OutputClues
from hil.answers.kinds import Classes, Embedding
from hil.answers.layouts.request import LayoutRequest
from hil.answers.task import DecodeOptions, Layout
from hil.inputs.arrays import Array

_IMAGENET_CLASSES = (1000, 1001)
_LINEAR_OPS = ("FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL", "ADD", "MEAN", "AVERAGE_POOL_2D", "LOG_SOFTMAX")
_FEWEST_POOLED_FEATURES = 256
_ROUNDING = 0.01


def classifier(request: LayoutRequest) -> Layout | None:
    vectors = _vectors(request.clues)
    found = [each for each in vectors if _holds_classes(each, request)]
    if request.task == "classify":
        found = (found or vectors)[:1]
    if len(found) != 1:
        return None
    output = found[0]
    is_logits, size = output.last_op in _LINEAR_OPS, math.prod(output.shape)
    calibration = request.clues.declared.calibrations.get(output.position)
    if calibration and len(calibration.curves) not in (size, size + 1):  # The file may end with a line break.
        calibration = None

    def decode(real: Sequence[Array], _wanted: DecodeOptions) -> Classes:
        scores = finite(real[output.position].ravel())
        is_unbounded = scores.min() < -_ROUNDING or scores.max() > 1 + _ROUNDING
        if calibration:
            scores = calibration.apply(scores, np.arange(size))
        elif is_logits or (is_unbounded and not output.holds_probabilities):
            scores = softmax(scores) if scores.size > 1 else sigmoid(scores)
        return Classes(scores if scores.size > 1 else np.append(1 - scores, scores))

    description = "one probability" if size == 1 else f"{size} class {'logits' if is_logits else 'scores'}"
    description += CALIBRATED if calibration else ""
    return Layout("classify", description, (output.position,), decode, max(size, 2))


def embedder(request: LayoutRequest) -> Layout | None:
    vectors = [each for each in _vectors(request.clues) if each.sizes]
    is_alone = len(request.clues.all_outputs) == 1
    found = [each for each in vectors if _holds_embedding(each, request.clues)]
    if request.task == "embed":
        found = found or vectors
    elif not is_alone:
        return None
    if not found:
        return None
    position = found[0].position
    description = f"a vector of {found[0].sizes[0]} features"
    return Layout("embed", description, (position,), lambda real, _: Embedding(finite(real[position].ravel())))


def _vectors(clues: Clues) -> list[OutputClues]:
    return [each for each in clues.outputs if len(each.sizes) <= 1 and not each.holds_ids]


def _holds_classes(output: OutputClues, request: LayoutRequest) -> bool:
    size, clues = math.prod(output.shape), request.clues
    if size > 1 and (output.last_op in ("SOFTMAX", "LOG_SOFTMAX") or size == request.label_count):
        return True
    if len(clues.all_outputs) > 1:  # Landmark models and detectors also have scores among their outputs.
        return False
    if output.holds_probabilities:
        # Many sigmoids may as well be coordinates or a filter's gains, and need a name to count as classes.
        return size == 1 or not output.last_op or output.is_named("class", "prob", "score")
    is_imagenet = clues.image is not None and size in _IMAGENET_CLASSES
    return size > 1 and (is_imagenet or output.is_named("logit", "class", "probabilit"))


def _holds_embedding(output: OutputClues, clues: Clues) -> bool:
    if output.last_op == "L2_NORMALIZATION" or output.is_named("embed", "feature"):
        return True
    op, _ = clues.graph.source(output.tensor.index)
    if op and op.name in ("MUL", "DIV") and {clues.graph.last_op(each) for each in op.inputs} & {"RSQRT", "SQRT"}:
        return True  # This is an L2 normalisation that the converter did not fuse.
    is_pooled = output.last_op in ("MEAN", "AVERAGE_POOL_2D") and output.sizes[0] >= _FEWEST_POOLED_FEATURES
    return is_pooled and clues.image is not None
