"""Idle boards that help with one check."""

import threading
import time

from hil.runner.siblings import Siblings
from tests.lab.helpers import open_lab


def test_a_helping_board_gives_way_to_whoever_wants_it_and_then_returns(tmp_path):
    joined = threading.Semaphore(0)

    def work(session, must_leave):
        joined.release()
        while not must_leave():
            time.sleep(0.01)

    with open_lab(tmp_path, a={}, b={}) as (lab, a, b), lab.lease([a], "the set") as main:
        with Siblings(lab.inventory, "a share").helping(main, [b], work, lambda: True):
            assert joined.acquire(timeout=60)
            with lab.reserve([b], "another test"):
                assert not joined.acquire(timeout=0.3)
            assert joined.acquire(timeout=60)
        assert main.faults_met == []
