"""Inspects each output of a streamed job, and keeps the few that are worth comparing with the reference's."""

from collections import Counter, deque
from collections.abc import Hashable

import numpy as np

from hil.checks.stability.output_faults import FEWEST_DISTINCT
from hil.inputs.arrays import to_array
from hil.protocol.files import Outputs, OutputTensor

Stretch = list[tuple[int, Outputs]]  # samples that one interpreter answered in a row, each with its number in the set

_AT_EACH_END = 8
_MOST_ALIKE = 4  # A healthy model may give one odd output for many samples, which must not crowd out other suspects.
_MOST_SUSPECTS = 32


class OutputScreen:
    """Keeps outputs that are non-finite, constant or repeated, and always the job's first and last samples.

    Those are kept because a lag or a dead slice shows only in a comparison with the reference.
    """

    def __init__(self) -> None:
        self._first: Stretch = []
        self._last: deque[tuple[int, Outputs]] = deque(maxlen=_AT_EACH_END)
        self._suspects: list[Stretch] = []
        self._seen: Counter[Hashable] = Counter()

    @property
    def stretches(self) -> list[Stretch]:
        last = list(self._last) if self._last and self._last[0] is not self._first[0] else []
        return [stretch for stretch in (*self._suspects, self._first, last) if stretch]

    def add(self, number: int, outputs: Outputs) -> None:
        answer = (number, outputs)
        if any(oddities := tuple(map(_oddity, outputs))):
            self._suspect(oddities, [answer])
        if self._last and any(repeats := tuple(map(_repeats, self._last[-1][1], outputs))):
            self._suspect(repeats, [self._last[-1], answer])
        self._first += [answer] * (len(self._first) < _AT_EACH_END)
        self._last.append(answer)

    def _suspect(self, kind: Hashable, stretch: Stretch) -> None:
        self._seen[kind] += 1
        if self._seen[kind] <= _MOST_ALIKE and len(self._suspects) < _MOST_SUSPECTS:
            self._suspects.append(stretch)


def _oddity(tensor: OutputTensor) -> str:
    if tensor.dtype == "string" or not (values := to_array(tensor)).size:
        return ""
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        return f"{np.count_nonzero(np.isnan(values))} NaN, {np.count_nonzero(np.isinf(values))} infinite"
    return f"{low} throughout" if low == high and values.size > 1 else ""


def _repeats(before: OutputTensor, now: OutputTensor) -> bool:
    return before.data == now.data and np.unique(to_array(now)).size >= FEWEST_DISTINCT
