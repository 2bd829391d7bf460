"""Compare each answer with the first one to the same input, keeping only what went wrong."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Optional

from hil.model.dtypes import is_float, struct_code
from hil.protocol.files import Outputs, OutputTensor
from hil.protocol.stability import Freeze, OutputDifference, Stage


def distance(first: OutputTensor, now: OutputTensor) -> Optional[float]:
    """In steps for integers, as a share of the largest value for floats; None when there is no such number."""
    if first.shape != now.shape or len(first.data) != len(now.data):
        return None
    code = struct_code(first.dtype)
    layout = f"<{len(first.data) // struct.calcsize(code)}{code}"
    before, after = struct.unpack(layout, first.data), struct.unpack(layout, now.data)
    gaps = [abs(a - b) for a, b in zip(before, after) if a != b and not (math.isnan(a) and math.isnan(b))]
    if not all(map(math.isfinite, gaps)):
        return None
    if not gaps or not is_float(first.dtype):
        return float(max(gaps, default=0))
    return float(max(gaps) / max(abs(value) for value in (*before, *after) if math.isfinite(value)))


class OutputWatch:
    def __init__(self) -> None:
        self.differences: dict[tuple[Stage, str], OutputDifference] = {}

    def compare(self, stage: Stage, where: str, first: Outputs, now: Outputs) -> None:
        for before, after in zip(first, now):
            if before == after:
                continue
            known = self.differences.get((stage, before.name))
            if known and known.size is None:
                continue
            size = distance(before, after)
            if known is None:
                known = OutputDifference(stage, before.name, where, not is_float(before.dtype), size)
            elif size is None or size > (known.size or 0):
                known = replace(known, size=size)
            self.differences[stage, before.name] = known


class FreezeWatch:
    """Follows inputs that come round in turn, for an output that once told them apart and no longer does."""

    def __init__(self, first: Sequence[Outputs]) -> None:
        self._long_enough = 2 * len(first)
        varying = [len({tensor.data for tensor in column}) > 1 for column in zip(*first)]
        # For each such output: its latest value, where that began, and how often it has come.
        self._streaks = {index: (b"", "", 0) for index, varies in enumerate(varying) if varies}
        self.responds = bool(self._streaks)
        self.freeze: Optional[Freeze] = None

    def follow(self, stage: Stage, where: str, now: Outputs) -> None:
        for index, (data, since, length) in self._streaks.items():
            if now[index].data != data:
                self._streaks[index] = (now[index].data, where, 1)
                continue
            self._streaks[index] = (data, since, length + 1)
            if length + 1 >= self._long_enough and not self.freeze:
                self.freeze = Freeze(stage, since)
