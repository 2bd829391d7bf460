"""Finds a model's task: from what it declares, then from its ops and shapes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from hil.answers.clues import read_clues
from hil.answers.decoder import Decoder
from hil.answers.kinds import Answer, BoxFormat, Objects, TaskName
from hil.answers.labels import fit_labels
from hil.answers.layouts.centroids import centroids
from hil.answers.layouts.class_maps import class_map
from hil.answers.layouts.detr import rt_detr
from hil.answers.layouts.movenet import movenet
from hil.answers.layouts.own import own_layout
from hil.answers.layouts.request import LayoutRequest
from hil.answers.layouts.ssd import post_process
from hil.answers.layouts.vectors import classifier, embedder
from hil.answers.layouts.yolo import yolo
from hil.answers.task import DecodeOptions, Layout, Task
from hil.errors import UsageError
from hil.inputs.arrays import Array
from hil.model import Model
from hil.text import count, printable

_FINDERS: tuple[Callable[[LayoutRequest], Layout | None], ...] = (
    post_process,
    rt_detr,
    yolo,
    movenet,
    centroids,
    class_map,
    classifier,
    embedder,
)
_NEEDS = {
    "classify": "one score for each class",
    "detect": "the outputs of the detection post-process op, a YOLO or RT-DETR head, or a grid of centres",
    "instances": "a YOLO head with mask coefficients, and prototypes at a quarter of the input's size",
    "segment": "a class, a score, or a score for each class, for each pixel",
    "pose": "rows of y, x and a score as MoveNet gives them, or a YOLO head with keypoints",
    "embed": "one vector",
}
_MOST_OUTPUTS_SHOWN = 10


def recognise(
    model: Model,
    signature: str | None = None,
    *,
    task: TaskName | None = None,
    labels: Sequence[str] | None = None,
    box_format: BoxFormat | None = None,
    decoder: Decoder | None = None,
) -> Task:
    """The keyword arguments are the user's. It raises UsageError when the outputs contradict them."""
    return _recognised(model, signature, task, tuple(labels or ()), box_format, decoder)


@lru_cache(maxsize=32)  # Every target of every case asks, and a suite has few models.
def _recognised(
    model: Model,
    signature: str | None,
    task: TaskName | None,
    labels: tuple[str, ...],
    box_format: BoxFormat | None,
    decoder: Decoder | None,
) -> Task:
    clues = read_clues(model, signature)
    declared = clues.declared
    request = LayoutRequest(clues, None, len(labels or declared.labels), box_format)
    if task == "tensor":
        layout, recognised_by = None, "`task: tensor`"
    elif decoder:
        layout = _decoded_by(decoder, request, task)
        recognised_by = layout.description
    else:
        layout, recognised_by = _find(request, task, model.name)
    names = fit_labels(
        labels or declared.labels, layout.class_count if layout else None, bool(layout and layout.has_background)
    )
    if labels and layout and layout.class_count and not names:
        raise UsageError(
            f"`labels` has {count(len(labels), 'name')}, but {model.name} has {layout.class_count} classes. "
            "Give one name on each line, in the order of the model's classes."
        )
    # The post-process op sizes its outputs when it runs.
    shapes = tuple(each.shape if each in clues.outputs else () for each in clues.all_outputs)
    name = layout.task if layout else "tensor"
    return Task(name, recognised_by, names, declared.preprocessing, layout, shapes, model.entry(signature).output_names)


def _decoded_by(decoder: Decoder, request: LayoutRequest, task: TaskName | None) -> Layout:
    layout = own_layout(decoder, request)
    if task not in (None, layout.task):
        raise UsageError(f"The decoder {decoder.name} answers as `task: {layout.task}`, not {task}. Leave `task` out.")
    return layout


def _find(request: LayoutRequest, task: TaskName | None, model_name: str) -> tuple[Layout | None, str]:
    declared = request.clues.declared
    head = printable(f"a head ({declared.head:.60})") if declared.head else "a head"
    if declared.is_foreign and declared.head and task in ("detect", "instances", "pose"):
        # Heads of the same shape order their columns in different ways.
        raise UsageError(
            f"The metadata of {model_name} names {head} that hil cannot decode. "
            "Give the case a `decoder`, or use `task: tensor` to compare plain numbers."
        )
    if task or request.box_format:
        layout = _first(replace(request, task=task or "detect"), exactly=task is not None)
        if layout is None:
            raise _misfit(request, task, model_name)
        return layout, f"{f'`task: {task}`' if task else f'`format: {request.box_format}`'} and {layout.description}"
    if declared.is_foreign:
        return None, f"{declared.source}, which names {head} that is not decoded"
    if declared.task and (layout := _first(replace(request, task=declared.task), exactly=False)):
        return layout, f"{declared.source} and {layout.description}"
    layout = _first(request, exactly=False)
    return layout, layout.description if layout else "outputs that no known task explains"


def _first(request: LayoutRequest, *, exactly: bool) -> Layout | None:
    """A head with masks or keypoints also detects. `exactly` drops them when only that is asked for."""
    for finder in _FINDERS:
        layout = finder(request)
        if layout and request.task in (None, layout.task):
            return layout
        if layout and request.task == "detect" and finder is yolo:
            return _only_boxes(layout) if exactly else layout
    return None


def _only_boxes(layout: Layout) -> Layout:
    def decode(real: Sequence[Array], wanted: DecodeOptions) -> Answer:
        found = layout.decode(real, wanted._replace(masks=False))
        return replace(found, keypoints=None) if isinstance(found, Objects) else found

    return replace(layout, task="detect", decode=decode)


def _misfit(request: LayoutRequest, task: TaskName | None, model_name: str) -> UsageError:
    outputs = request.clues.all_outputs
    shapes = ", ".join(f"{each.tensor.dtype}{list(each.shape)}" for each in outputs[:_MOST_OUTPUTS_SHOWN])
    key = f"task: {task}" if task else f"format: {request.box_format}"
    unasked = _first(replace(request, box_format=None), exactly=False)
    instead = (
        f"It looks like `task: {unasked.task}`."
        if unasked
        else "Use `task: tensor` to compare plain numbers, or a `decoder`."
    )
    needs = _NEEDS[task] if task else "a detector's outputs in that format"
    return UsageError(printable(f"`{key}` needs {needs}, but {model_name} gives {shapes}. {instead}"))
