"""Describes what `finds` expects in each sample, and compares the model's answer with that."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hil.answers import Task
from hil.answers.kinds import Answer, Classes, ClassMap, Objects
from hil.checks.finds.expectation import ExpectedPicture
from hil.errors import UsageError
from hil.inputs.labelled.classes import indices_named
from hil.protocol.files import Sample
from hil.text import did_you_mean

_SMALLEST_REGION = 0.01  # A class must cover this fraction of a class map's pixels to count as found.
_MOST_NAMED = 5
_LONGEST_HINT = 200


@dataclass(frozen=True)
class ExpectedClass:
    name: str
    indices: tuple[int, ...]  # Several classes may share a name, as ImageNet's two cranes do.
    count: int | None  # None means the top class of a classifier, or at least one object.


@dataclass(frozen=True)
class ExpectedAnswer:
    sample: Sample  # the input, in the source model's format
    expected: tuple[ExpectedClass, ...]

    @property
    def name(self) -> str:
        return self.sample[0].data.name

    def misses(self, answer: Answer, task: Task) -> list[str]:
        """Return one phrase for each expected class that the answer gets wrong."""
        return [miss for expected in self.expected if (miss := _miss(expected, answer, task))]


def expected_classes(wanted: ExpectedPicture, task: Task) -> tuple[ExpectedClass, ...]:
    if wanted.counts and task.name in ("classify", "segment"):
        raise UsageError(
            f"{wanted.files}: a model whose task is {task.name} counts no objects. "
            f"Name one class, as in `{wanted.files.name}: {next(iter(wanted.counts))}`."
        )
    counts: dict[str, int | None] = {**wanted.counts} or {wanted.name: None}
    return tuple(ExpectedClass(name, _indices(name, task, wanted.files), number) for name, number in counts.items())


def _indices(name: str, task: Task, picture: Path) -> tuple[int, ...]:
    if named := indices_named(name, task.labels):
        return tuple(named)
    if number := re.fullmatch(r"(?:class )?([0-9]{1,5})", name):
        if int(number[1]) < (task.class_count or int(number[1]) + 1):
            return (int(number[1]),)
        hint = f"It has {task.class_count} classes, numbered from 0."
    elif not task.labels:
        hint = "It carries no names: give the case `labels`, or write the class's number."
    elif len(hint := did_you_mean(name, task.labels)) > _LONGEST_HINT:
        hint = f"Its names begin with {', '.join(task.labels[:_MOST_NAMED])}."
    raise UsageError(f"{picture}: the model has no class '{name:.60}'. {hint}")


def _miss(expected: ExpectedClass, answer: Answer, task: Task) -> str | None:
    if isinstance(answer, Classes):
        return _not_best(expected, answer, task)
    if isinstance(answer, ClassMap):
        share = float(np.isin(answer.classes, expected.indices).mean())
        is_met = share >= _SMALLEST_REGION
        return (
            None if is_met else f"{expected.name}: expected on {_SMALLEST_REGION:.0%} of the pixels, found {share:.1%}"
        )
    assert isinstance(answer, Objects)
    found = int(np.isin(answer.classes, expected.indices).sum())
    if found == expected.count or (expected.count is None and found):
        return None
    return f"{expected.name}: expected {'at least 1' if expected.count is None else expected.count}, found {found}"


def _not_best(expected: ExpectedClass, answer: Classes, task: Task) -> str | None:
    """Say which class beats the expected one, if any. A tie fails, or an output of zeros would pass as class 0."""
    is_sought = np.isin(np.arange(len(answer.scores)), expected.indices)
    own, others = answer.scores[is_sought].max(initial=0), np.where(is_sought, -np.inf, answer.scores)
    rival = int(others.argmax())
    if own > others[rival]:
        return None
    how = "ties with" if own == others[rival] else "is behind"
    return f"{expected.name} ({own:.2f}) {how} {task.label(rival)} ({others[rival]:.2f})"


def in_words(answer: Answer, task: Task) -> str:
    """Describe the answer for a message: its top classes, or its most common ones."""
    if isinstance(answer, Classes):
        best = np.argsort(-answer.scores, kind="stable")[:3].tolist()
        return ", ".join(f"{task.label(index)} {answer.scores[index]:.2f}" for index in best)
    assert isinstance(answer, Objects | ClassMap)
    ids, numbers = np.unique(answer.classes, return_counts=True)
    common = Counter(dict(zip(ids.tolist(), numbers.tolist(), strict=True))).most_common(_MOST_NAMED)
    if isinstance(answer, ClassMap):
        return ", ".join(f"{task.label(index)} {pixels / answer.classes.size:.1%}" for index, pixels in common)
    scores = {index: answer.scores[answer.classes == index][:_MOST_NAMED] for index, _ in common}
    listed = (f"{number} {task.label(at)} ({', '.join(f'{each:.2f}' for each in scores[at])})" for at, number in common)
    return ", ".join(listed) or "nothing"
