"""The host's part in a streamed job: it keeps just enough samples on their way for the board never to wait."""

import zlib
from collections.abc import Callable

from hil.errors import LabFault
from hil.lab.drivers import Feed
from hil.protocol.codec import DecodeError, decode
from hil.protocol.evidence import Evidence
from hil.protocol.stream import Streamed, StreamTask
from hil.protocol.wire import Message, pack

# The work to keep queued on the board. It covers a round trip, and any more would keep samples from a sibling board.
_AHEAD_MS = 100.0
_FEWEST_AHEAD = 3


class Pump:
    def __init__(self, task: StreamTask, feed: Feed, write: Callable[[bytes], None]) -> None:
        self._task, self._feed, self._write = task, feed, write
        self._unanswered = 0
        self._has_answered = False

    def start(self) -> None:
        """One sample will do while the model loads, which can take minutes."""
        self._fill(1)

    def take(self, message: Message, so_far: Callable[[], Evidence]) -> None:
        try:
            parts = list(message.parts)
            for position in message["compressed"]:
                parts[position] = zlib.decompress(parts[position])
            streamed = decode(Streamed, message["streamed"], parts.__getitem__)
        except (DecodeError, zlib.error, LookupError) as error:
            raise LabFault(f"the agent's reply makes no sense: {error}") from None
        if not self._has_answered:
            self._has_answered = True
            self._feed.loaded(so_far())
        self._unanswered -= 1
        self._feed.answered(streamed)
        self._fill(min(self._task.slots, _FEWEST_AHEAD + int(_AHEAD_MS / max(streamed.invoke_ms, 1))))

    def _fill(self, wanted: int) -> None:
        while self._unanswered < wanted and (sample := self._feed.next_sample()):
            self._write(pack("sample", [tensor.data.read() for tensor in sample]))
            self._unanswered += 1
        if not self._unanswered:
            self._write(pack("sample"))
