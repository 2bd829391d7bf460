"""As much of an answer as a drawing needs, in a few hundred bytes, so that one can be kept for every sample."""

import io
import zlib

import numpy as np

from hil.answers.kinds import Answer, Classes, ClassMap, Objects
from hil.checks.accuracy.marks import CONFIDENT
from hil.inputs.labelled.sets import LabelKind

_BEST_CLASSES = 3
_MOST_OBJECTS = 20
_LONGEST_SIDE = 128


def sketch(answer: Answer) -> bytes:
    if isinstance(answer, Classes):
        best = np.argsort(-answer.scores, kind="stable")[:_BEST_CLASSES]
        arrays = [np.stack([best, answer.scores[best]]).astype(np.float32)]
    elif isinstance(answer, Objects):
        shown = answer.take(np.flatnonzero(answer.scores >= CONFIDENT)[:_MOST_OBJECTS])
        arrays = [np.column_stack([shown.boxes, shown.classes, shown.scores]).astype(np.float32)]
        arrays += [] if shown.masks is None else [shown.masks[:, ::2, ::2]]
        arrays += [] if shown.keypoints is None else [shown.keypoints.astype(np.float16)]
    else:
        assert isinstance(answer, ClassMap)
        step = -(-max(answer.classes.shape) // _LONGEST_SIDE)
        arrays = [answer.classes[step // 2 :: step, step // 2 :: step].astype(np.uint16)]
    file = io.BytesIO()
    for array in arrays:
        np.save(file, array)
    return zlib.compress(file.getvalue())


def sketched(data: bytes, kind: LabelKind) -> Answer:
    file = io.BytesIO(zlib.decompress(data))
    first = np.load(file)
    if kind == "pixels":
        return ClassMap(first)
    if kind == "classes":
        return Classes(np.bincount(first[0].astype(int), first[1]))
    masks = keypoints = None
    while file.tell() < len(file.getbuffer()):
        if (array := np.load(file)).dtype == np.float16:
            keypoints = array.astype(np.float32)
        else:
            masks = array
    return Objects(first[:, :4], first[:, 4].astype(int), first[:, 5], masks, keypoints)
