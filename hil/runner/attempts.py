"""Does a piece of work on a leased board, and retries it after lab faults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from hil.compiling import giving_way
from hil.errors import LabFault
from hil.lab.faults import BoardDown
from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.lab.session import Session
from hil.protocol.board import BoardInfo

T = TypeVar("T")
MAX_FAULTS = 5


@dataclass(frozen=True)
class RetryOutcome(Generic[T]):
    """The work's return value, with the lab faults that were met on the way to it."""

    value: T | None  # None if no board answered.
    board: BoardInfo | None
    faults: tuple[str, ...]
    took_down: BoardDown | None = None  # Set if the work took a board down twice, which blames the model.

    def after(self, earlier: "RetryOutcome[T]") -> "RetryOutcome[T]":
        """Return a copy that also lists the faults of an earlier outcome."""
        return replace(self, board=self.board or earlier.board, faults=(*earlier.faults, *self.faults))


class RunWithRetries(Protocol):
    """The function `attempt` with its lab bound: it leases one of the boards and does the work on it."""

    def __call__(self, boards: Sequence[Board], purpose: str, work: Callable[[Session], T], /) -> RetryOutcome[T]: ...


def on_first_unless_lost(
    attempt_on: RunWithRetries, boards: Sequence[Board], purpose: str, work: Callable[[Session], T]
) -> RetryOutcome[T]:
    """Do the work on the first board, and on the others only if the first gives no answer.

    Use this for work that adds to a result which the first board has begun.
    """
    first = attempt_on(boards[:1], purpose, work)
    is_lost = not (first.value or first.took_down)
    return attempt_on(boards[1:], purpose, work).after(first) if is_lost and boards[1:] else first


def attempt(lab: Lab, boards: Sequence[Board], purpose: str, work: Callable[[Session], T]) -> RetryOutcome[T]:
    """Lease one of the boards and do the work. After a lab fault, try again, on another board if possible.

    A retry uses only boards with the same BSP as the first, and never mixes simulated boards with real ones.
    """
    candidates = list(boards)
    faults: list[LabFault] = []
    messages: list[str] = []  # This includes the faults from which the session recovered by itself.
    first: BoardInfo | None = None
    while candidates and len(faults) < MAX_FAULTS:
        session = None
        try:
            with lab.lease(candidates, purpose) as session:
                info = session.info
                first = first or info
                if (info.fingerprint.bsp, info.simulated) != (first.fingerprint.bsp, first.simulated):
                    candidates.remove(session.board)
                    continue
                with giving_way(session.letting_go):
                    value = work(session)
                return RetryOutcome(value, info, (*messages, *session.faults_met))
        except LabFault as fault:
            faults.append(fault)
            messages += [*(session.faults_met if session else ()), str(fault)]
            if session is None:  # No lease was given, so the lab has already tried every candidate.
                break
            if isinstance(fault, BoardDown) and sum(isinstance(other, BoardDown) for other in faults) == 2:
                return RetryOutcome(None, info, tuple(messages), fault)
            candidates.remove(session.board)
            # Try the board that failed last.
            candidates.append(session.board)
    return RetryOutcome(None, first, tuple(messages))
