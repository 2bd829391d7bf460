"""The table by class, and the samples that got worse. The record keeps what they are drawn from."""

import heapq
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from PIL import Image

from hil.answers import overlay
from hil.answers.kinds import Answer, Classes
from hil.checks import Picture
from hil.checks.accuracy.run import Marked
from hil.checks.accuracy.sketch import sketched
from hil.drawing import photos, svg
from hil.inputs.images import input_picture

_SAMPLES_DRAWN = 4
_LINE = 18
_COLUMNS = (0, 300, 380, 460, 540)  # The right edge of each but the first.
_BAR = 200


class ClassRow(NamedTuple):
    name: str
    examples: int
    reference: float | None
    score: float

    @staticmethod
    def headings(metric: str, like: "ClassRow") -> list[str]:
        return ["class", "examples", *([metric] if like.reference is None else ["reference", metric, "change"])]

    def cells(self) -> list[str]:
        scores = [f"{self.score:.3f}"]
        if self.reference is not None:
            scores = [f"{self.reference:.3f}", *scores, f"{self.score - self.reference:+.3f}"]
        return [svg.shortened(self.name, 36), str(self.examples), *scores]


def worst_samples(marked: Marked) -> list[photos.PhotoRow]:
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


def _panel(title: str, answer: Answer, image: Image.Image | None, marked: Marked) -> photos.Panel:
    task = marked.evaluation.named_task
    if isinstance(answer, Classes):
        best = int(answer.scores.argmax())
        title += f": {task.label(best)}" + ("" if title == "Labels" else f" {answer.scores[best]:.2f}")
    elif image:
        image = overlay.draw(photos.scaled(image), answer, task)
    return photos.panel(title, image)


def pictures(kept: Mapping[str, Any], stamp: str) -> Iterator[Picture]:
    rows = [ClassRow(*row) for row in kept["classes"]]
    if kept["samples"]:
        title = "the worst samples" if rows[0].reference is None else "samples that got worse"
        yield Picture(title, photos.gallery(title.capitalize(), stamp, kept["samples"]))
    yield Picture("by class", _table(kept["metric"], rows, stamp))


def _table(metric: str, rows: list[ClassRow], stamp: str) -> str:
    parts, bars = _line(svg.HEADER + _LINE, ClassRow.headings(metric, rows[0]), 'font-weight="600"'), _COLUMNS[-1] + 40
    for number, row in enumerate(rows, 2):
        y = svg.HEADER + _LINE * number
        parts += _line(y, row.cells(), "")
        parts += [svg.rect(bars, y - 10, _BAR, 11, f'fill="{svg.GRID}"')]
        parts += [svg.rect(bars, y - 10, _BAR * (row.reference or 0), 11, f'fill="{svg.RED}"')]
        parts += [svg.rect(bars, y - 10, _BAR * row.score, 11, f'fill="{svg.BLUE}"')]
    height = svg.HEADER + _LINE * (len(rows) + 1) + svg.MARGIN
    return svg.document(f"{metric} by class, worst first", stamp, bars + _BAR + svg.MARGIN, height, parts)


def _line(y: float, cells: list[str], style: str) -> list[str]:
    return [
        svg.text(svg.MARGIN + x, y, cell, style + (' text-anchor="end"' if x else ""))
        for x, cell in zip(_COLUMNS, cells, strict=False)
    ]
