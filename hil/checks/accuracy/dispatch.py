"""Hands out a labelled set's samples to the boards that run it. A few host threads load and score the samples."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from hil.checks.accuracy.marks import Mark, View
from hil.checks.accuracy.screening import OutputScreen
from hil.progress import Progress
from hil.protocol.evidence import Evidence
from hil.protocol.files import Outputs
from hil.protocol.stream import Streamed, StreamedInput

_THREADS = min(8, os.cpu_count() or 1)
_LOADED_AHEAD = _THREADS + 2


class SampleProcessor(Protocol):
    """Loads and scores the samples of a set, which are numbered from 0 up to `size`."""

    size: int

    def load(self, number: int) -> tuple[list[StreamedInput], View]: ...

    def mark(self, number: int, view: View, outputs: Outputs) -> Mark: ...


@dataclass
class BoardShare:
    """The part of the set that one job on one board ran."""

    board: str
    numbers: list[int] = field(default_factory=list)  # The numbers of the samples that the job answered.
    screen: OutputScreen = field(default_factory=OutputScreen)
    invoke_s: float = 0.0
    began: float = 0.0
    ended: float = 0.0


class SampleDispatcher:
    """A thread-safe queue of samples. If a board is lost, its unanswered samples go back into the queue."""

    def __init__(self, processor: SampleProcessor, title: str) -> None:
        self._processor, self._title = processor, title
        self._marks: list[Mark | None] = [None] * processor.size
        self._waiting = deque(range(processor.size))
        self._loading: deque[tuple[int, Future[tuple[list[StreamedInput], View]]]] = deque()
        # The number of samples that were handed out and are not yet answered.
        self._on_boards = 0
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        self._progress: Progress | None = None
        self.shares: list[BoardShare] = []

    @property
    def marks(self) -> tuple[Mark, ...]:
        """The marks in the set's order, whichever boards ran the samples."""
        marks = tuple(filter(None, self._marks))
        assert len(marks) == self._processor.size, "a sample was lost"
        return marks

    @property
    def samples_left(self) -> int:
        return 0 if self._error else len(self._waiting) + len(self._loading)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the host's threads.

        Leaving the block waits for the last marks, and raises the first error of any thread.
        """
        # Loading and scoring share one pool, so outputs cannot pile up: slow scoring holds back the next samples.
        with ThreadPoolExecutor(_THREADS, "hil-accuracy") as self._pool:
            with self._changed:
                self._load_ahead()
            yield
        if self._error:
            raise self._error

    def feed(
        self, board: str, accept: Callable[[Evidence], object], must_leave: Callable[[], bool] | None
    ) -> "_JobFeed":
        """Make the feed for one job. Without `must_leave`, the job stays to the end, to take over from a lost board."""
        return _JobFeed(self, BoardShare(board), accept, must_leave)

    def abandon(self, error: BaseException) -> None:
        with self._changed:
            self._error = self._error or error
            self._changed.notify_all()

    def take(self, wait: bool) -> tuple[int, list[StreamedInput], View] | None:
        """Hand out the next sample, or None. With `wait`, first wait for any that another board may give back."""
        with self._changed:
            if wait:
                self._changed.wait_for(lambda: self.samples_left or not self._on_boards or self._error)
            if not self.samples_left:
                return None
            self._load_ahead()
            number, loading = self._loading.popleft()
            self._on_boards += 1
        if error := loading.exception():
            self.abandon(error)
            return None
        return number, *loading.result()

    def finish(self, number: int, view: View, outputs: Outputs) -> None:
        self._pool.submit(self._mark, number, view, outputs)
        with self._changed:
            self._on_boards -= 1
            # Progress starts at the first answer, so that the model's load time does not skew the estimate.
            self._progress = self._progress or Progress(self._title, self._processor.size)
            self._progress.advance()
            self._changed.notify_all()

    def put_back(self, numbers: list[int]) -> None:
        with self._changed:
            self._waiting.extendleft(numbers)
            self._on_boards -= len(numbers)
            self._changed.notify_all()

    def _load_ahead(self) -> None:
        while self._waiting and len(self._loading) < _LOADED_AHEAD:
            number = self._waiting.popleft()
            self._loading.append((number, self._pool.submit(self._processor.load, number)))

    def _mark(self, number: int, view: View, outputs: Outputs) -> None:
        try:
            self._marks[number] = self._processor.mark(number, view, outputs)
        except Exception as error:
            self.abandon(error)


class _JobFeed:
    """The `SampleFeed` of one job, which draws its samples from a dispatcher."""

    def __init__(
        self,
        dispatch: SampleDispatcher,
        share: BoardShare,
        accept: Callable[[Evidence], object],
        must_leave: Callable[[], bool] | None,
    ) -> None:
        self._dispatch, self._share, self._accept, self._must_leave = dispatch, share, accept, must_leave
        self._unanswered: deque[tuple[int, View]] = deque()
        self.stopped_at: int | None = None  # The sample that the job was on when it failed.

    def loaded(self, evidence: Evidence) -> None:
        self._accept(evidence)
        self._share.began = self._share.ended = time.monotonic()
        self._dispatch.shares.append(self._share)

    def next_sample(self) -> list[StreamedInput] | None:
        if self._must_leave and self._must_leave():
            return None
        if taken := self._dispatch.take(wait=not (self._unanswered or self._must_leave)):
            number, sample, view = taken
            self._unanswered.append((number, view))
            return sample
        return None

    def answered(self, streamed: Streamed) -> None:
        share, (number, view) = self._share, self._unanswered.popleft()
        share.numbers.append(number)
        share.invoke_s += streamed.invoke_ms / 1000
        share.ended = time.monotonic()
        self._dispatch.finish(number, view, streamed.outputs)
        share.screen.add(number, streamed.outputs)

    def stopped(self) -> None:
        self.stopped_at = self._unanswered[0][0] if self._unanswered else None
        self._dispatch.put_back([number for number, _ in self._unanswered])
        self._unanswered.clear()
