"""The scheduler with workers that only pretend, on a clock of the test's own."""

import heapq
from collections import deque

from hypothesis import given
from hypothesis import strategies as st

from hil.plugin.scheduler import BoardScheduler, WorkItem


class Worker:
    """Like xdist's, it starts an item only when it knows the next, or that there is none."""

    def __init__(self):
        self.queue = deque()
        self.shutting_down = False
        self.busy = False
        self.board = None

    def send_runtest_some(self, indices):
        self.queue += indices

    def shutdown(self):
        self.shutting_down = True


def case(name, boards, seconds=1.0, own_job_seconds=None):
    work = [WorkItem(name, boards, False, seconds), WorkItem(name, boards, False, 0), WorkItem(name, boards, False, 0)]
    return [*work, WorkItem(name, boards, True, own_job_seconds)] if own_job_seconds else work


class Run:
    def __init__(self, work, workers):
        self.work, self.now, self.started, self.running, self.crashed = work, 0.0, [], [], []
        self.names = [str(index) for index in range(len(work))]
        self.mismatches = []
        self.scheduler = BoardScheduler(
            workers, lambda _: work, lambda node, board: setattr(node, "board", board), self.mismatches.append
        )
        for _ in range(workers):
            self.add_worker()

    def add_worker(self, names=None):
        worker = Worker()
        self.scheduler.add_node(worker)
        self.scheduler.add_node_collection(worker, names or self.names)
        if self.scheduler.collection_is_completed:
            self.scheduler.schedule()

    def finish(self, kills=lambda index: False):
        while True:
            for worker in self.scheduler.nodes:
                if not worker.busy and len(worker.queue) > (not worker.shutting_down):
                    index, worker.busy = worker.queue.popleft(), True
                    self.started.append((index, worker, worker.board))
                    heapq.heappush(self.running, (self.now + self.work[index].seconds, index, worker))
            if not self.running:
                assert not self.scheduler.has_pending
                return self
            self.now, index, worker = heapq.heappop(self.running)
            worker.busy = False
            if kills(index):
                self.crashed += filter(None, [self.scheduler.remove_node(worker)])
                self.add_worker()
            else:
                self.scheduler.mark_test_complete(worker, index)


BOARD_SETS = st.sampled_from([("a",), ("b",), ("a", "b"), ("b", "c", "d"), ()])


@given(st.lists(st.tuples(BOARD_SETS, st.integers(1, 9)), max_size=25), st.integers(1, 5))
def test_every_item_runs_once_with_its_case_on_a_board_that_suits(cases, workers):
    work = [item for number, (boards, seconds) in enumerate(cases) for item in case(f"c{number}", boards, seconds)]
    run = Run(work, workers).finish()
    assert sorted(index for index, _, _ in run.started) == list(range(len(work)))
    assert len({(work[index].group, worker) for index, worker, _ in run.started}) == len(cases)
    jobs = [(work[index].boards, board) for index, _, board in run.started if work[index].seconds]
    assert all(board in boards for boards, board in jobs if boards)


def test_long_cases_go_first_and_no_board_idles():
    boards = ("a", "b")
    short = [item for number in range(8) for item in case(f"short{number}", boards)]
    run = Run([*short, *case("long", boards, 1, own_job_seconds=7)], workers=2).finish()
    assert run.work[run.started[0][0]].group == "long"
    assert run.now == 8


def test_socs_run_side_by_side_whatever_the_order_of_collection():
    work = [item for board in "abc" for number in range(5) for item in case(f"{board}{number}", (board,))]
    assert Run(work, workers=3).finish().now == 5


def test_a_dead_workers_items_are_run_by_its_replacement():
    deaths = [4]
    run = Run([*case("one", ("a",)), *case("two", ("a",))], workers=1)
    run.finish(kills=lambda index: index in deaths and not deaths.clear())
    assert [index for index, _, _ in run.started] == [0, 1, 2, 3, 4, 4, 5]
    assert run.crashed == []


def test_an_item_with_a_verdict_is_not_run_again():
    run = Run(case("one", ("a",)), workers=1)
    run.scheduler.note_verdict("1")
    assert [index for index, _, _ in run.finish(kills=lambda index: index == 1).started] == [0, 1, 2]


def test_an_item_that_keeps_killing_workers_is_reported():
    assert Run(case("one", ("a",)), workers=1).finish(kills=lambda index: index == 1).crashed == ["1"]


def test_workers_that_disagree_are_reported():
    run = Run(case("one", ("a",)), workers=1)
    run.add_worker(names=["another"])
    assert "collected different tests" in run.mismatches[0]


def test_tests_of_one_item_each_are_spread_over_the_boards():
    for seconds, end in (([5, 5], 5), ([4, 3, 2, 1], 5)):
        work = [WorkItem(str(index), ("a", "b"), True, each) for index, each in enumerate(seconds)]
        assert Run(work, workers=2).finish().now == end
