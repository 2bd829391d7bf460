"""A job whose samples arrive while it runs, and whose outputs leave at once.

An empty `outputs` message says that the model is loaded. The host then sends a `sample` message for each sample, and an
empty one at the end. The agent answers each with `outputs`, in order. The host never has more samples unanswered than
the task has slots, so nothing grows on the board.
"""

from dataclasses import dataclass

from hil.protocol.files import Outputs, Sample

_SLOT_MEMORY = 6 << 20
_FEWEST_SLOTS, _MOST_SLOTS = 3, 64


@dataclass(frozen=True)
class StreamTask:
    """Run any number of samples through one interpreter. They all have the types and shapes of the job's own sample."""

    slots: int

    @classmethod
    def like(cls, sample: Sample) -> "StreamTask":
        size = max(1, sum(tensor.data.size for tensor in sample))
        return cls(max(_FEWEST_SLOTS, min(_MOST_SLOTS, _SLOT_MEMORY // size)))


@dataclass(frozen=True)
class StreamedInput:
    """With `tables`, each byte of `data` is a pixel's level, so a float picture travels at a quarter of its size."""

    data: bytes
    tables: tuple[bytes, ...] = ()  # For each of the interleaved channels, the value of each of the 256 levels.


@dataclass(frozen=True)
class Streamed:
    """The board's reply to one sample."""

    outputs: Outputs
    invoke_ms: float
