"""Applies a labelled set to one case: turns each sample into an input, and each output into a mark."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from hil.answers import Task, real_outputs, recognise
from hil.answers.kinds import Classes, Keypoints, TaskName
from hil.checks import Case
from hil.checks.accuracy.coco_map import CocoMap
from hil.checks.accuracy.expectation import USUAL_MAX_DROP, AccuracyExpectation, ScoreName
from hil.checks.accuracy.marks import Mark, Scorer, View
from hil.checks.accuracy.pixel_iou import PixelIou
from hil.checks.accuracy.poses import as_object
from hil.checks.accuracy.screening import Stretch
from hil.checks.accuracy.sketch import sketch
from hil.checks.accuracy.top_k import TopK
from hil.checks.stability.output_faults import OutputSequence
from hil.config import file_blob
from hil.config.reading import note, reading_a_labelled_set
from hil.errors import UsageError
from hil.inputs import adapt_samples
from hil.inputs.arrays import to_input
from hil.inputs.files import file_content, origin_of, read_file
from hil.inputs.images import FittedPicture, fit_image
from hil.inputs.labelled import read_set
from hil.inputs.labelled.classes import ModelClasses, match_classes
from hil.inputs.labelled.sets import PICTURE_SUFFIXES, Annotation, Annotations, Example, LabelKind, LabelledSet
from hil.inputs.tensor_specs import input_specs, output_specs, pair_by_name
from hil.model import Model
from hil.protocol.files import Outputs, Sample
from hil.protocol.stream import StreamedInput

# Faint detections add to mAP, so the threshold is low. Below it an 8-bit head has only one quantisation step left,
# which thousands of anchors share.
_MIN_SCORE = 0.005
_NMS_IOU = 0.7  # as in Ultralytics' validation
_NEEDS: dict[LabelKind, tuple[str, tuple[TaskName, ...]]] = {
    "classes": ("one class for each sample", ("classify",)),
    "objects": ("boxes", ("detect", "instances", "pose")),
    "pixels": ("a class for each pixel", ("segment",)),
}
_MARKS_VERSION = 2  # Raise this whenever scoring changes, so that cached marks are not reused.
_NOT_IN_THE_KEY = {"files", "random", "seed", "range"}


def _sha256(file: Path) -> str:
    with reading_a_labelled_set():
        note(file)
    return file_blob(file).sha256


class Evaluation:
    """A labelled set fitted to a model. The constructor raises UsageError for mistakes that show without a run."""

    def __init__(self, expectation: AccuracyExpectation, case: Case) -> None:
        self.source, self.signature, self._inputs = case.source, case.settings.signature, case.inputs
        self._specs = input_specs(self.source, self.signature, self._inputs.shapes)
        self.has_labels_file = bool(case.settings.labels)
        found = read_set(expectation.data, expectation.images, is_sampled=expectation.limit is not None)
        self.task = _suitable(case.task, found, self.source, self.signature)
        # A model such as MoveNet gives one pose, with no class and no box.
        self._is_lone_pose = self.task.name == "pose" and self.task.class_count is None and len(self.task.labels) < 2
        classes = ModelClasses(self.task.labels, 1 if self._is_lone_pose else self.task.class_count)
        self.match = match_classes(found, classes, expectation.classes, expectation.class_offset)
        if found.kind == "classes":
            found = found.of_classes(self.match.index_of)
        self.set = found.sampled(expectation.limit, expectation.seed)
        self.scorer = self._scorer({*expectation.min, *expectation.max_drop})
        usual = {} if expectation.min else {self.scorer.metrics[0]: USUAL_MAX_DROP}
        self.max_drop: dict[ScoreName, float] = expectation.max_drop or usual
        self.load(self.set.examples[0])  # Report a set that does not fit the model before a board is leased.

    @cached_property
    def digest(self) -> str:
        """A hash of the samples' content and their labels."""
        digest = hashlib.sha256(repr(sorted(self.match.index_of.items())).encode())
        for example in self.set.examples:
            label = _sha256(example.label) if isinstance(example.label, Path) else example.label
            digest.update(f"{_sha256(example.file)} {label!r}\n".encode())
        if self.set.mask_ids:
            digest.update(repr(sorted(self.set.mask_ids.items())).encode())
        if "keypoint_map" in self.scorer.metrics:
            digest.update(repr([(each.keypoints, each.area) for _, each in self._scored_objects()]).encode())
        return digest.hexdigest()

    @property
    def recipe(self) -> str:
        """A cache key for everything that a model's marks depend on, apart from the model itself."""
        inputs = self._inputs.model_dump_json(exclude=_NOT_IN_THE_KEY)
        specs = [(str(spec), spec.quantisation) for spec in self._specs]
        scoring = (self.match, self.scorer.metrics, self.task.name, self.task.recognised_by, _MIN_SCORE, _NMS_IOU)
        return repr((_MARKS_VERSION, self.digest, inputs, specs, scoring))

    @property
    def named_task(self) -> Task:
        """The task, with the set's class names if the model carries none."""
        names = self.match.names
        labels = self.task.labels or tuple(names.get(index, str(index)) for index in range(max(names) + 1))
        return replace(self.task, labels=labels)

    def picture(self, example: Example) -> FittedPicture | None:
        file = example.file
        if len(self._specs) == 1 and (self.set.kind != "classes" or file.suffix.lower() in PICTURE_SUFFIXES):
            return fit_image(file_content(file), str(file), self._specs[0], self._inputs)
        return None

    def load(self, example: Example) -> tuple[Sample, View, Image.Image | None]:
        """Return the source model's input for an example, with the view and the resized image if it is a picture."""
        file, first = example.file, self._specs[0]
        if fitted := self.picture(example):
            tensor = to_input(fitted.values, first.dtype, file.name, origin_of(file, self._specs, self._inputs))
            return (tensor,), View(fitted.size, fitted.region), fitted.image
        sample = tuple(tensor for _, tensor in read_file(file, self._specs, self._inputs))
        if len(sample) > len(self._specs):
            raise UsageError(
                f"{file}: it holds {len(sample) // len(self._specs)} samples, and has one label. Split it."
            )
        if [tensor.shape for tensor in sample] != [spec.shape for spec in self._specs]:
            raise UsageError(
                f"{file}: its shape is {list(sample[0].shape)}, not {list(first.shape)}. All samples of a set need the "
                "same shape, which `inputs.shapes` chooses."
            )
        return sample, View(), None

    def _scorer(self, asked: set[ScoreName]) -> Scorer:
        scorer: Scorer = TopK(self.match)
        if self.set.kind == "pixels":
            scorer = PixelIou(self.match, self.task.class_count, self.set.mask_ids or None)
        elif self.set.kind == "objects":
            self._check_objects("mask_map" in asked)
            with_poses = "keypoint_map" in asked or (self._is_lone_pose and not asked)
            scorer = CocoMap(self.match, "mask_map" in asked, self._keypoint_count() if with_poses else 0)
        if stray := sorted(asked.difference(scorer.metrics)):
            what = _NEEDS[self.set.kind][0]
            raise UsageError(f"{stray[0]} does not apply to a set of {what}. Use {' or '.join(scorer.metrics)}.")
        if "top5" in asked and (self.task.class_count or 0) <= 5:
            raise UsageError(f"top5 cannot fail, since the model has {self.task.class_count} classes. Use top1.")
        return scorer

    def _scored_objects(self) -> list[tuple[Path, Annotation]]:
        return [
            (example.file, each)
            for example in self.set.examples
            if isinstance(example.label, Annotations)
            for each in example.label.objects
            if each.class_id in self.match.index_of
        ]

    def _keypoint_count(self) -> int:
        if self.task.name != "pose":
            raise UsageError(
                f"keypoint_map needs a model that gives keypoints, and {self.source.name} gives none. Use map."
            )
        single = [(file, each) for file, each in self._scored_objects() if not each.is_crowd]
        remedy = "Give COCO's person_keypoints file, or pose labels that fit the `kpt_shape` of their data.yaml."
        if not (values := next((len(each.keypoints) for _, each in single if each.has_pose), 0)):
            raise UsageError(
                f"{self.set.path}: keypoint_map needs keypoints, and the chosen pictures have none. {remedy}"
            )
        if odd := next((file for file, each in single if len(each.keypoints) != values or values % 3), None):
            raise UsageError(
                f"keypoint_map needs {values // 3} whole keypoints for each object, and one in {odd} differs. {remedy}"
            )
        return values // 3

    def _check_objects(self, with_masks: bool) -> None:
        scored = self._scored_objects()
        if all(each.is_crowd for _, each in scored):
            raise UsageError(f"{self.set.path}: the chosen pictures hold no object to find. Raise `limit`.")
        if with_masks and self.task.name != "instances":
            raise UsageError(f"mask_map needs a model that gives masks, and {self.source.name} gives none. Use map.")
        if with_masks and (bare := next((file for file, each in scored if not each.outline), None)):
            raise UsageError(f"mask_map needs outlines, and an object in {bare} has only a box. Add them, or use map.")


class EvaluatedModel:
    """One model that runs the set: the source, a file compiled from it, or its float twin."""

    def __init__(self, evaluation: Evaluation, model: Model) -> None:
        self._evaluation, self._model = evaluation, model
        self.size = len(evaluation.set.examples)
        self._task, self._order = evaluation.task, _output_order(evaluation.source, model, evaluation.signature)
        if self._order is None:
            self._task = recognise(model, evaluation.signature, task=self._task.name, labels=self._task.labels)
        first = evaluation.load(evaluation.set.examples[0])[0]
        self._takes_the_same = all(new is old for new, old in zip(self._adapted(first), first, strict=True))

    def sample(self, number: int) -> Sample:
        return self._adapted(self._evaluation.load(self._evaluation.set.examples[number])[0])

    def load(self, number: int) -> tuple[list[StreamedInput], View]:
        example = self._evaluation.set.examples[number]
        if self._takes_the_same and (fitted := self._evaluation.picture(example)):
            return [fitted.streamed()], View(fitted.size, fitted.region)
        sample, view, _ = self._evaluation.load(example)
        return [StreamedInput(tensor.data.read()) for tensor in self._adapted(sample)], view

    def _adapted(self, sample: Sample) -> Sample:
        source, signature = self._evaluation.source, self._evaluation.signature
        return sample if self._model is source else adapt_samples([sample], source, self._model, signature)[0]

    def answered(self, case: Case, stretch: Stretch) -> OutputSequence:
        """Wrap a stretch of outputs so that they can be checked for gross faults."""
        evaluation, outputs = self._evaluation, [each for _, each in stretch]
        examples = [evaluation.set.examples[number] for number, _ in stretch]
        names = [f"{example.file.parent.name}/{example.file.name}" for example in examples]
        # Compare with the host only if the outputs match the source's and the model has no state. The stream clears the
        # state before each sample, and a plain job on the host does not.
        if self._order is None or evaluation.source.is_stateful:
            return OutputSequence(case, outputs, names=names)
        name_of = dict(
            zip(self._order, (spec.name for spec in output_specs(evaluation.source, evaluation.signature)), strict=True)
        )
        outputs = [tuple(replace(tensor, name=name_of[at]) for at, tensor in enumerate(each)) for each in outputs]
        return OutputSequence(case, outputs, [evaluation.load(example)[0] for example in examples], names)

    def mark(self, number: int, view: View, outputs: Outputs) -> Mark:
        scorer, example = self._evaluation.scorer, self._evaluation.set.examples[number]
        real = real_outputs([outputs[position] for position in self._order] if self._order else outputs)
        if not self._task.fits(real):
            shapes = ", ".join(str(list(each.shape)) for each in real)
            raise UsageError(
                f"{self._model.name} gave outputs of {shapes}, which its file does not state. Fix its shapes."
            )
        answer = self._task.decode(real, _MIN_SCORE, iou=_NMS_IOU, masks="mask_map" in scorer.metrics)
        if isinstance(answer, Keypoints):
            answer = as_object(answer)
        drawn = sketch(answer)
        if isinstance(answer, Classes) and any(np.isnan(real[at]).any() for at in self._task.outputs):
            answer = Classes(np.full(len(answer.scores), np.nan))  # Put back the NaN that decoding hid.
        return replace(scorer.mark(answer, example, view), sketch=drawn)


def _suitable(task: Task, found: LabelledSet, model: Model, signature: str | None) -> Task:
    what, tasks = _NEEDS[found.kind]
    if task.name == "tensor":  # The outputs did not reveal the task, so take it from the kind of labels.
        return recognise(model, signature, task=tasks[0], labels=task.labels)
    if task.name not in tasks:
        raise UsageError(
            f"{found.path} holds {what}, but the task of {model.name} is {task.name}, recognised by "
            f"{task.recognised_by}. Give a set for that task, or correct it with `task: {tasks[0]}`."
        )
    return task


def _output_order(source: Model, other: Model, signature: str | None) -> Sequence[int] | None:
    """Return the position in `other` of each of the source's outputs, or None if they cannot be paired."""
    wanted, offered = output_specs(source, signature), output_specs(other, signature)
    shapes = [spec.shape for spec in offered]
    by_name = pair_by_name([spec.name for spec in wanted], [spec.name for spec in offered])
    by_shape = [shapes.index(spec.shape) if shapes.count(spec.shape) == 1 else None for spec in wanted]
    for order in (by_name, by_shape):
        fitting = [at for spec, at in zip(wanted, order, strict=True) if at is not None and shapes[at] == spec.shape]
        if len(fitting) == len(wanted) == len(offered):
            return fitting
    return None
