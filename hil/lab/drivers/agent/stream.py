"""The host's part in a streamed job: it keeps just enough samples on their way for the board never to wait."""

import zlib
from collections.abc import Callable

from hil.errors import LabFault
from hil.lab.drivers import Feed
from hil.protocol.codec import DecodeError, decode
from hil.protocol.evidence import Evidence
from hil.protocol.stream import Streamed, StreamTask
from hil.protocol.wire import Message, pack, pack_values

# The work to keep queued on the board. It covers a round trip, and any more would keep samples from a sibling board.
_AHEAD_MS = 100.0
_FEWEST_AHEAD = 3


class Pump:
    """Without a feed, as when a recorded job is run again, the job ends once it has run its own sample."""

    def __init__(self, task: StreamTask, feed: Feed | None, write: Callable[[bytes], None]) -> None:
        self._task, self._feed, self._write = task, feed, write
        self._unanswered = 0
        self._is_loaded = False

    def take(self, message: Message, so_far: Callable[[], Evidence]) -> None:
        streamed = streamed_in(message)
        if self._feed and self._is_loaded:
            self._unanswered -= 1
            self._feed.answered(streamed)
        elif self._feed:
            self._is_loaded = True
            self._feed.loaded(so_far())
        self._fill(min(self._task.slots, _FEWEST_AHEAD + int(_AHEAD_MS / max(streamed.invoke_ms, 1))))

    def _fill(self, wanted: int) -> None:
        while self._feed and self._unanswered < wanted and (sample := self._feed.next_sample()):
            self._write(pack_values("sample", inputs=sample))
            self._unanswered += 1
        if not self._unanswered:
            self._write(pack("sample"))


def streamed_in(message: Message) -> Streamed:
    try:
        parts = list(message.parts)
        for position in message["compressed"]:
            parts[position] = zlib.decompress(parts[position])
        return decode(Streamed, message["streamed"], parts.__getitem__)
    except (DecodeError, zlib.error, LookupError) as error:
        raise LabFault(f"the agent's reply makes no sense: {error}") from None
