"""Gets evidence from some board, however unwell the lab is."""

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
    value: T | None  # None when no board answered
    board: BoardInfo | None
    faults: tuple[str, ...]
    took_down: BoardDown | None = None  # the second time that the work took a board down

    def after(self, earlier: "RetryOutcome[T]") -> "RetryOutcome[T]":
        """The same, with the faults of the attempts that led to these."""
        return replace(self, board=self.board or earlier.board, faults=(*earlier.faults, *self.faults))


class RunWithRetries(Protocol):
    def __call__(self, boards: Sequence[Board], purpose: str, work: Callable[[Session], T], /) -> RetryOutcome[T]: ...


def on_first_unless_lost(
    attempt_on: RunWithRetries, boards: Sequence[Board], purpose: str, work: Callable[[Session], T]
) -> RetryOutcome[T]:
    """For work that adds to one board's result. The other boards are asked only if the first gives no answer."""
    first = attempt_on(boards[:1], purpose, work)
    is_lost = not (first.value or first.took_down)
    return attempt_on(boards[1:], purpose, work).after(first) if is_lost and boards[1:] else first


def attempt(lab: Lab, boards: Sequence[Board], purpose: str, work: Callable[[Session], T]) -> RetryOutcome[T]:
    """After a lab fault, try again: first on other boards, but only on those with the same BSP."""
    candidates = list(boards)
    faults: list[LabFault] = []
    notes: list[str] = []  # the faults, with those that the lab got over by itself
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
                return RetryOutcome(value, info, (*notes, *session.faults_met))
        except LabFault as fault:
            faults.append(fault)
            notes += [*(session.faults_met if session else ()), str(fault)]
            if session is None:  # the lab has tried every candidate
                break
            if isinstance(fault, BoardDown) and sum(isinstance(other, BoardDown) for other in faults) == 2:
                return RetryOutcome(None, info, tuple(notes), fault)
            candidates.remove(session.board)
            candidates.append(session.board)
    return RetryOutcome(None, first, tuple(notes))
