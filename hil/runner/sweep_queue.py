"""Queues batches of op probes for the boards that share a sweep."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from hil.errors import UsageError
from hil.ops.batch import in_batches
from hil.ops.probe import OpProbe
from hil.ops.store import TableStore
from hil.ops.table import ProbeRow
from hil.progress import Progress, say
from hil.runner.probing import BatchOutcome
from hil.text import count

_HOPELESS_OPS = 3  # If every probe so far has failed, across more ops than this, the set-up is at fault.
_LONGEST_HANGS_S = 3000  # This is long enough to halve a hanging batch down to one probe, at the default deadline.


class BatchQueue:
    """A thread-safe queue of batches that collects their rows. It resumes where an interrupted sweep stopped."""

    def __init__(self, probes: Sequence[OpProbe], store: TableStore) -> None:
        wanted = {probe.name: probe for probe in probes}
        # A probe that timed out is tried again, since the deadline may have been raised.
        self.rows = {row.name: row for row in store.unfinished() if row.name in wanted and row.result != "timeout"}
        if self.rows:
            say(f"resuming an interrupted sweep, which had finished {len(self.rows)} of these {len(wanted)} probes")
        self._batch_faults: list[tuple[Sequence[OpProbe], str]] = []
        self._hung_s = 0.0
        to_do = [probe for name, probe in wanted.items() if name not in self.rows]
        self._waiting: deque[Sequence[OpProbe]] = deque(in_batches(to_do))
        self._store, self._total = store, len(wanted)
        self._progress = Progress("probes", len(to_do))
        self._changed = threading.Condition()

    @property
    def is_done(self) -> bool:
        return len(self.rows) == self._total

    def has_batches(self) -> bool:
        return bool(self._waiting)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.is_done)

    def run_batches(self, run: Callable[[Sequence[OpProbe]], BatchOutcome], must_leave: Callable[[], bool]) -> None:
        """Run batches until the queue is empty or the board must be given back."""
        while not must_leave():
            with self._changed:
                if not self._waiting:
                    return
                batch = self._waiting.popleft()
            outcome = BatchOutcome(to_rerun=[batch])  # If `run` raises an error, this puts the batch back in the queue.
            began = time.monotonic()
            try:
                outcome = run(batch)
            finally:
                self._add(batch, outcome)
            if outcome.is_hung:
                self._note_hang(batch, time.monotonic() - began)
            self._stop_if_hopeless()

    def only_together(self) -> tuple[str, ...]:
        """Describe the smallest batches that went wrong although each of their probes works alone."""
        faulty = {row.name for row in self.rows.values() if row.result not in ("right", "refused")}
        names = [({probe.name for probe in batch}, problem) for batch, problem in self._batch_faults]
        smallest = ((batch, problem) for batch, problem in names if not any(other < batch for other, _ in names))
        return tuple(f"among {len(batch)} probes, {problem}" for batch, problem in smallest if not batch & faulty)

    def _note_hang(self, batch: Sequence[OpProbe], seconds: float) -> None:
        say(f"a model of {count(len(batch), 'probe')} hung for {seconds:.0f} s. --timeout shortens the wait")
        with self._changed:
            self._hung_s += seconds
            has_worked = any(row.result == "right" for row in self.rows.values())
        if self._hung_s > _LONGEST_HANGS_S and not has_worked:
            raise UsageError("every probe hangs, so the set-up is at fault. `hil doctor` checks the board.")

    def _add(self, batch: Sequence[OpProbe], outcome: BatchOutcome) -> None:
        with self._changed:
            self._batch_faults += [(batch, outcome.batch_fault)] if outcome.batch_fault else []
            self._store.note(outcome.rows)
            self.rows |= {row.name: row for row in outcome.rows}
            self._waiting.extendleft(reversed(outcome.to_rerun))
            self._progress.advance(len(outcome.rows))
            self._changed.notify_all()

    def _stop_if_hopeless(self) -> None:
        with self._changed:
            rows: list[ProbeRow] = list(self.rows.values())
        if (
            not self.is_done
            and len({row.op for row in rows}) > _HOPELESS_OPS
            and all(row.result == "failed" for row in rows)
        ):
            self._store.forget_unfinished()
            raise UsageError(
                f"every probe fails, whatever its op, so the set-up is at fault. The last {rows[-1].detail}"
            )
