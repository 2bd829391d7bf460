"""Top-1 and top-5. Of two equal scores the lower index wins, as with numpy's argmax."""

import numpy as np

from hil.answers.kinds import Classes
from hil.checks.accuracy.expectation import ScoreName
from hil.checks.accuracy.marks import Mark, Scores, View
from hil.inputs.arrays import Array
from hil.inputs.labelled.classes import ClassMatch
from hil.inputs.labelled.sets import Example

PLACES: dict[ScoreName, int] = {"top1": 1, "top5": 5}


class TopK:
    metrics = tuple(PLACES)
    row = np.dtype([("class", "u4"), ("rank", "u4")])

    def __init__(self, match: ClassMatch) -> None:
        self._match = match

    def mark(self, answer: Classes, example: Example, view: View) -> Mark:
        scores, right = answer.scores, self._class_of(example)
        accepted = [right, *(other for other, first in self._match.namesakes.items() if first == right)]
        rank = min(int((scores > scores[each]).sum() + (scores[:each] == scores[each]).sum()) for each in accepted)
        if np.isnan(scores).any():  # No score compares above NaN, so without this the sample would count as right.
            return Mark(np.array([(right, max(len(scores), *PLACES.values()))], self.row).tobytes(), 0.0, ())
        offset = int(scores.argmax()) - right if rank else 0
        is_blank = len(scores) > 1 and bool((scores == scores[0]).all())
        return Mark(np.array([(right, rank)], self.row).tobytes(), float(rank == 0), (offset,), is_blank=is_blank)

    def scores(self, rows: Array) -> Scores:
        classes, positions, counts = np.unique(rows["class"], return_inverse=True, return_counts=True)
        hits = {metric: np.bincount(positions, rows["rank"] < places) for metric, places in PLACES.items()}
        return Scores(
            {metric: float(found.sum() / len(rows)) for metric, found in hits.items()},
            {
                metric: dict(zip(classes.tolist(), (found / counts).tolist(), strict=True))
                for metric, found in hits.items()
            },
            dict(zip(classes.tolist(), counts.tolist(), strict=True)),
        )

    def truth(self, example: Example, view: View) -> Classes:
        right = self._class_of(example)
        return Classes((np.arange(right + 1) == right).astype(np.float32))

    def _class_of(self, example: Example) -> int:
        assert isinstance(example.label, int)
        return self._match.index_of[example.label]
