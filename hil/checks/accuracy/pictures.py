"""The samples that got worse. The record keeps what they are drawn from."""

import heapq
from collections.abc import Iterator, Sequence

from PIL import Image

from hil.answers import overlay
from hil.answers.kinds import Answer, Classes
from hil.checks import Picture
from hil.checks.accuracy.run import MarkedSet
from hil.checks.accuracy.sketch import sketched
from hil.drawing import photos
from hil.inputs.images import input_picture

_SAMPLES_DRAWN = 4


def worst_samples(marked: MarkedSet) -> list[photos.PhotoRow]:
    """Those that lost most against the reference or, without one, those that did worst."""
    evaluation, before = marked.evaluation, [mark.quality for mark in marked.reference] or [1.0] * len(marked.board)
    losses = [
        (mark.quality - best, number) for number, (mark, best) in enumerate(zip(marked.board, before, strict=True))
    ]
    drawn: list[photos.PhotoRow] = []
    for _, number in heapq.nsmallest(_SAMPLES_DRAWN, (each for each in losses if each[0] < 0)):
        example, kind = evaluation.set.examples[number], evaluation.set.kind
        sample, view, image = evaluation.load(example)
        image = image or input_picture(sample[0])
        answers = {"Labels": evaluation.scorer.truth(example, view)}
        if marked.reference:
            answers["Reference"] = sketched(marked.reference[number].sketch, kind)
        answers["Board"] = sketched(marked.board[number].sketch, kind)
        panels = [_panel(title, answer, image, marked) for title, answer in answers.items()]
        drawn.append((f"{example.file.parent.name}/{example.file.name}", panels))
    return drawn


def _panel(title: str, answer: Answer, image: Image.Image | None, marked: MarkedSet) -> photos.Panel:
    task = marked.evaluation.named_task
    if isinstance(answer, Classes):
        best = int(answer.scores.argmax())
        title += f": {task.label(best)}" + ("" if title == "Labels" else f" {answer.scores[best]:.2f}")
        return photos.panel(title, photos.LabelledPhoto(image) if image else None)
    return photos.panel(title, overlay.draw(photos.scaled(image), answer, task) if image else None)


def pictures(samples: Sequence[photos.PhotoRow], stamp: str) -> Iterator[Picture]:
    if samples:
        has_reference = len(samples[0][1]) == 3  # Its panel lies between the labels' and the board's.
        title = "samples that got worse" if has_reference else "the worst samples"
        yield Picture(title, photos.gallery(title.capitalize(), stamp, samples))
