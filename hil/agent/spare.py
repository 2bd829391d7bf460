"""A child that is forked between two jobs, and loads TFLite while the host deals with the first one's evidence."""

import os
import select
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Callable, Optional

from hil.agent.child import Child, Sink
from hil.agent.link import Link
from hil.agent.tasks.loaded import engine_for
from hil.protocol.job import Job
from hil.protocol.timing import Tuning

_FRESH_S = 0.5  # any later, somebody may have had the board and replaced the library
_LIFE_S = 10.0

Body = Callable[[bytes, Sequence[int]], None]


class SpareChild:
    """It has run nothing and loaded no delegate, so a job finds it as clean as a child of its own."""

    def __init__(self, link: Link, like: Job, body: Body) -> None:
        self._like, self._body = like, body
        self._forked = time.monotonic()
        self._sinks: Sequence[Sink] = (_ignore, _ignore)
        self._read, self._write = os.pipe()
        forward = [lambda data: self._sinks[0](data), lambda data: self._sinks[1](data)]
        try:
            self._child = Child(link, self._in_child, forward, keep=[self._read])
        except OSError:
            os.close(self._write)
            raise
        finally:
            os.close(self._read)

    def start(self, job: Job, request: bytes, sinks: Sequence[Sink]) -> Optional[Child]:
        """Gives the child, now running `body`, or None if it does not suit the job. Either way the spare is spent."""
        like = self._like
        alike = (job.engine, job.library, job.env, job.tuning) == (like.engine, like.library, like.env, Tuning())
        if alike and time.monotonic() - self._forked < _FRESH_S and self._hand_over(request):
            os.close(self._write)
            self._sinks = sinks
            return self._child
        self.discard()
        return None

    def discard(self) -> None:
        self._child.kill()
        os.close(self._write)

    def _hand_over(self, request: bytes) -> bool:
        os.set_blocking(self._write, False)  # the agent must never wait for a child without a deadline
        try:
            return os.write(self._write, request) == len(request)
        except OSError:
            return False

    def _in_child(self, pipes: Sequence[int]) -> None:
        os.environ.update(self._like.env)
        with suppress(Exception):  # the job will meet it again, and report it
            engine_for(self._like)
        if select.select([self._read], [], [], _LIFE_S)[0]:
            with open(self._read, "rb", buffering=0) as pipe:
                request = pipe.readall()
            self._body(request, pipes)


def _ignore(_data: bytes) -> None:
    pass
