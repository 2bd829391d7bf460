"""Any head at all, read by the user's decoder. The keys of the dict that it returns tell the task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hil.answers.arithmetic import as_fractions, class_ids, finite
from hil.answers.clues import Clues
from hil.answers.decoder import Decoder
from hil.answers.kinds import Answer, Classes, ClassMap, Embedding, Keypoints, Objects, TaskName
from hil.answers.layouts.objects import MOST_CANDIDATES, MOST_OBJECTS, best_first, survivors
from hil.answers.layouts.request import LayoutRequest
from hil.answers.task import DecodeOptions, Layout
from hil.errors import UsageError
from hil.inputs.arrays import Array
from hil.text import printable

_ALONE: dict[str, TaskName] = {"scores": "classify", "class_map": "segment", "keypoints": "pose", "embedding": "embed"}
_OF_OBJECTS = {"boxes", "scores", "classes", "masks", "keypoints", "suppress"}


class _DecoderResult:
    """Raises UsageError for whatever is no answer."""

    def __init__(self, decoder: Decoder, value: object) -> None:
        self._decoder = decoder
        self.given: Mapping[str, Any] = value if isinstance(value, Mapping) else {}
        self.keys = set(self.given)
        self.is_objects = {"boxes", "scores"} <= self.keys <= _OF_OBJECTS
        if not self.is_objects and not (len(self.keys) == 1 and self.keys <= _ALONE.keys()):
            what = f"the keys {list(value)!s:.200}" if isinstance(value, Mapping) else type(value).__name__
            raise self.error(
                f"{what}. Return a dict of boxes and scores, and perhaps classes, masks, keypoints and suppress; "
                f"or a dict with one of {', '.join(_ALONE)}."
            )

    @property
    def task(self) -> TaskName:
        if not self.is_objects:
            return _ALONE[next(iter(self.keys))]
        return "instances" if "masks" in self.keys else "pose" if "keypoints" in self.keys else "detect"

    def error(self, problem: str) -> UsageError:
        return UsageError(printable(f"The decoder {self._decoder.name} returned {problem}"))

    def array(self, key: str, *shape: int | str) -> Array:
        """A word in `shape` stands for any size."""
        try:
            values = np.asarray(self.given[key], np.float32)
        except (TypeError, ValueError):
            raise self.error(f"`{key}` that is not an array of numbers.") from None
        if values.shape == (0,) and shape[0] in (0, "objects"):  # An empty list does not show its other sizes.
            return values.reshape([0 if isinstance(size, str) else size for size in shape])
        sizes = zip(shape, values.shape, strict=False)
        if values.ndim != len(shape) or not all(isinstance(size, str) or size == got for size, got in sizes):
            raise self.error(f"`{key}` of shape {list(values.shape)}. It must be [{', '.join(map(str, shape))}].")
        if not values.size and shape[0] not in (0, "objects"):
            raise self.error(f"`{key}` with no values.")
        return finite(values)


def own_layout(decoder: Decoder, request: LayoutRequest) -> Layout:
    clues = request.clues
    zeros = [np.zeros([max(size, 0) for size in each.shape], np.float32) for each in clues.all_outputs]
    with np.errstate(all="ignore"):
        first = _DecoderResult(decoder, decoder(zeros, " on outputs of zeros, which it gets first to show its task"))
        class_count = _class_count(first, _answer(first, clues, DecodeOptions(1, 1, masks=True)), request.label_count)

    def decode(real: Sequence[Array], wanted: DecodeOptions) -> Answer:
        # These are copies, so the decoder may change them, and it need not cope with a faulty board's NaN.
        returned = _DecoderResult(decoder, decoder([finite(each) for each in real]))
        if returned.keys != first.keys:
            raise returned.error(
                f"the keys {sorted(returned.keys)}, but {sorted(first.keys)} for zeros. Always return the same ones."
            )
        answer = _answer(returned, clues, wanted)
        if isinstance(answer, Classes) and len(answer.scores) != class_count:
            raise returned.error(f"{len(answer.scores)} scores, but {class_count} for zeros. Give one for each class.")
        return answer

    # The caches of noise, marks and follow-ups have the description in their keys, so an edit must change it.
    description = f"the decoder {decoder.name} ({decoder.sha256[:12]})"
    return Layout(first.task, description, tuple(range(len(zeros))), decode, class_count)


def _class_count(returned: _DecoderResult, answer: Answer, label_count: int) -> int | None:
    if isinstance(answer, Classes):
        return len(answer.scores)
    if not isinstance(answer, Objects):
        return None
    if "classes" not in returned.keys:
        return 1
    # Without a count of classes, a pose is taken for one without objects, as MoveNet's is.
    if returned.task == "pose" and not label_count:
        raise returned.error("`classes` beside `keypoints`. Give the case `labels`, or leave `classes` out.")
    return label_count if returned.task == "pose" else None


def _answer(returned: _DecoderResult, clues: Clues, wanted: DecodeOptions) -> Answer:
    if returned.is_objects:
        return _objects(returned, clues, wanted)
    if returned.task == "classify":
        return Classes(returned.array("scores", "classes"))
    if returned.task == "segment":
        return ClassMap(class_ids(returned.array("class_map", "height", "width"), None))
    if returned.task == "pose":
        return Keypoints(_in_fractions(returned.array("keypoints", "points", 3)[None], clues)[0])
    return Embedding(returned.array("embedding", "features"))


def _objects(returned: _DecoderResult, clues: Clues, wanted: DecodeOptions) -> Objects:
    boxes = returned.array("boxes", "objects", 4)
    count, keys = len(boxes), returned.keys
    scores = returned.array("scores", count)
    classes = returned.array("classes", count) if "classes" in keys else np.zeros(count)
    suppresses = returned.given.get("suppress", True)
    rows = best_first(scores, wanted.min_score, MOST_CANDIDATES if suppresses else MOST_OBJECTS)
    corners = as_fractions(boxes[rows].reshape(-1, 2, 2), clues.image).reshape(-1, 4)
    if len(rows) and scores[rows].max() > 1.01:
        raise returned.error(f"a score of {scores[rows].max():.3g}. Scores are probabilities, so apply the sigmoid.")
    if len(rows) and (corners[:, 2:] < corners[:, :2]).any(axis=1).all():  # A faint box may be inverted by chance.
        raise returned.error("only boxes that end before they start. A box is left, top, right and bottom.")
    found = Objects(corners, class_ids(classes[rows], None), scores[rows])
    if suppresses:
        kept = survivors(found.boxes, found.classes, wanted.iou)
        found, rows = replace(found.take(kept), candidates=found), rows[kept]
    if len(found) == MOST_OBJECTS:
        found = replace(found, cut_off=float(found.scores[-1]))
    if "keypoints" in keys:
        found = replace(found, keypoints=_in_fractions(returned.array("keypoints", count, "points", 3)[rows], clues))
    if "masks" in keys and wanted.masks:
        found = replace(found, masks=returned.array("masks", count, "height", "width")[rows] > 0.5)
    return found


def _in_fractions(points: Array, clues: Clues) -> Array:
    return np.concatenate([as_fractions(points[..., :2], clues.image), points[..., 2:]], axis=2)
