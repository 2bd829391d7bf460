"""An xdist scheduler that keeps one worker busy for each board.

It only orders the work. Workers take the leases, so a wrong guess here costs time and never a double booking.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

WorkerNode = Any  # xdist's WorkerController
_DEATHS_ALLOWED = 2  # an item that is running when a worker dies for the third time is reported as crashed


@dataclass(frozen=True)
class WorkItem:
    """What the scheduler knows about one pytest item."""

    group: str
    boards: tuple[str, ...]  # the item can run on any one of these; empty if it needs no board
    own_job: bool
    seconds: float


class BoardScheduler:
    def __init__(
        self,
        workers: int,
        describe: Callable[[Sequence[str]], list[WorkItem]],
        assign: Callable[[WorkerNode, str], None],
        report_mismatch: Callable[[str], None],
    ) -> None:
        self._workers = workers
        self._describe = describe
        self._assign = assign
        self._report_mismatch = report_mismatch
        self._collections: dict[WorkerNode, list[str]] = {}
        self._collected = 0
        self._items: list[str] | None = None
        self._work: list[WorkItem] = []
        # Groups of item indices that wait to be sent, keyed by the boards that can run them.
        self._queues: dict[tuple[str, ...], deque[list[int]]] = defaultdict(deque)
        self._sent: dict[WorkerNode, list[int]] = {}
        self._board_of: dict[WorkerNode, str] = {}
        self._judged: set[str] = set()
        self._deaths: Counter[int] = Counter()

    @property
    def nodes(self) -> list[WorkerNode]:
        return list(self._sent)

    @property
    def collection_is_completed(self) -> bool:
        return self._collected >= self._workers

    @property
    def tests_finished(self) -> bool:
        # A worker starts its last item only when told that no more will come.
        waiting = any(self._queues.values()) or any(len(sent) > 1 for sent in self._sent.values())
        return self.collection_is_completed and not waiting

    @property
    def has_pending(self) -> bool:
        return any(self._queues.values()) or any(self._sent.values())

    def add_node(self, node: WorkerNode) -> None:
        self._sent[node] = []

    def add_node_collection(self, node: WorkerNode, collection: Sequence[str], _groups: object = None) -> None:
        self._collections[node] = list(collection)
        self._collected += 1

    def schedule(self) -> None:
        if self._items is None:
            self._items = next(iter(self._collections.values()))
            self._work = self._describe(self._items)
            self._enqueue(range(len(self._items)))
        if any(collection != self._items for collection in self._collections.values()):
            self._report_mismatch("The workers collected different tests. Did a suite or the inventory change?")
            self._queues.clear()
        # Give every worker one group before any gets two. The second round goes in reverse, so that the worker with the
        # longest group is served last.
        for node in self._collections:
            self._feed(node, items=1)
        for node in reversed(self._collections):
            self._feed(node)

    def note_verdict(self, nodeid: str) -> None:
        self._judged.add(nodeid)

    def mark_test_complete(self, node: WorkerNode, item_index: int, duration: float = 0) -> None:
        self._sent[node].remove(item_index)
        self._feed(node)

    def mark_test_pending(self, item: str) -> None:
        self._enqueue([(self._items or []).index(item)])
        self.schedule()

    def remove_node(self, node: WorkerNode) -> str | None:
        """Queue a dead worker's items again. Return the item to report as crashed, if there is one."""
        self._collections.pop(node, None)
        self._board_of.pop(node, None)
        items = self._items or []
        unfinished = [index for index in self._sent.pop(node) if items[index] not in self._judged]
        crashed = None
        if unfinished and not _ended_normally(node):
            self._deaths[unfinished[0]] += 1
            if self._deaths[unfinished[0]] > _DEATHS_ALLOWED:
                crashed = items[unfinished.pop(0)]
        self._enqueue(unfinished)
        return crashed

    def _enqueue(self, indices: Sequence[int]) -> None:
        groups = defaultdict(list)
        for index in indices:
            groups[self._work[index].group].append(index)
        for group in sorted(groups.values(), key=self._seconds, reverse=True):
            # A worker gets its next group when it has one item left. Items with a job of their own go early, so that
            # the last item is a quick one and no long group waits for a board that is still busy.
            group[1:] = sorted(group[1:], key=lambda index: not self._work[index].own_job)
            boards = min((self._work[index].boards for index in group), key=len)
            self._queues[boards].append(group)

    def _seconds(self, group: list[int]) -> float:
        return sum(self._work[index].seconds for index in group)

    def _feed(self, node: WorkerNode, items: int = 2) -> None:
        while len(self._sent[node]) < items and not node.shutting_down:
            queue = self._queue_for(node)
            if queue is None:
                node.shutdown()
                return
            group = queue.popleft()
            self._sent[node] += group
            try:
                node.send_runtest_some(group)
            except OSError:  # the worker has just died, and `remove_node` will queue the group again
                return

    def _queue_for(self, node: WorkerNode) -> deque[list[int]] | None:
        """Choose a worker's next queue: its own board's, else that of a board with no worker, else the boardless."""
        waiting = {boards: queue for boards, queue in self._queues.items() if queue}
        if not any(self._board_of.get(node) in boards for boards in waiting):
            self._board_of.pop(node, None)
            backlog: dict[str, float] = defaultdict(float)
            for boards, queue in waiting.items():
                for board in (board for board in boards if board not in self._board_of.values()):
                    backlog[board] += sum(map(self._seconds, queue)) / len(boards)
            if not backlog:
                return waiting.get(())
            self._board_of[node] = max(backlog, key=backlog.__getitem__)
            self._assign(node, self._board_of[node])
        # Work that few boards can do goes first, because the other boards can share the rest.
        suitable = [boards for boards in waiting if self._board_of[node] in boards]
        return waiting[min(suitable, key=lambda boards: (len(boards), -self._seconds(waiting[boards][0])))]


def _ended_normally(node: WorkerNode) -> bool:
    return hasattr(node, "workeroutput")
