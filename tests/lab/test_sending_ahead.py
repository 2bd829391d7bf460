import os
import re
import signal
import time
from contextlib import closing
from dataclasses import replace

import pytest

from hil.errors import LabFault
from hil.lab.drivers.agent.connection import Connection
from hil.lab.health import quarantine
from hil.lab.health.known_good import known_good_job, problem_with
from hil.lab.leasing import holds, leases, queue
from hil.protocol.files import Blob, InputTensor
from tests.lab.helpers import agent_pid, children_of, eventually, faulty_job, is_running, open_lab


def connect(lab, board, *jobs):
    """Leaves the board with the jobs' files, so that they start without a word from the host. Gives the agent's pid."""
    with lab.lease([board], "a test") as session:
        for job in jobs:
            session.run(replace(job, env={}))
        return agent_pid(session)


def is_held(board):
    return leases.holder_of(holds.lease_key(board)) is not None


@pytest.fixture
def sent(monkeypatch):
    """The kind of each message that the host sends to an agent."""
    kinds, write = [], Connection.write

    def noting(connection, data):
        kinds.append(re.search(rb'\["(\w+)"', data)[1].decode())
        write(connection, data)

    monkeypatch.setattr(Connection, "write", noting)
    return kinds


def test_the_job_runs_before_it_is_asked_for_and_only_once(tmp_path, sshd, sent):
    with open_lab(tmp_path, a=sshd.board("a")) as (lab, board):
        job = faulty_job(board, "")
        connect(lab, board, job)
        sent.clear()
        lab.send_ahead(board, "next", job)
        assert sent.count("job") == 1
        with lab.lease([board], "next") as session:
            assert problem_with(job, session.run(job)) is None
        assert sent.count("job") == 1
        assert not is_held(board)


@pytest.mark.parametrize("purpose", ["next", "another"])
def test_another_job_never_gets_its_evidence(tmp_path, purpose):
    with open_lab(tmp_path, a={}) as (lab, board):
        hanging, other = faulty_job(board, "hang"), known_good_job(board)
        agent = connect(lab, board, hanging)
        lab.send_ahead(board, "next", hanging)
        (child,) = eventually(lambda: children_of(agent))
        with lab.lease([board], purpose) as session:
            assert problem_with(other, session.run(other)) is None
        assert not is_running(child)


def test_closing_the_lab_kills_it(tmp_path):
    with open_lab(tmp_path, a={}) as (lab, board):
        agent = connect(lab, board, job := faulty_job(board, "hang"))
        lab.send_ahead(board, "next", job)
        (child,) = eventually(lambda: children_of(agent))
    assert not is_running(child)
    assert not is_held(board)


def test_it_neither_connects_nor_jumps_the_queue_nor_breaks_quarantine(tmp_path):
    with open_lab(tmp_path, a={}) as (lab, board):

        def is_taken():
            lab.send_ahead(board, "next", known_good_job(board))
            return is_held(board)

        assert not is_taken()
        connect(lab, board)
        with closing(queue.Ticket(queue.ticket_name(time.monotonic()), [holds.lease_key(board)])):
            assert not is_taken()
        assert is_taken()
        quarantine.impose(board, "on the bench", by_hand=True)
        assert not is_taken()


def test_an_agent_that_dies_under_it_is_a_lab_fault(tmp_path):
    with open_lab(tmp_path, a={}) as (lab, board):
        agent = connect(lab, board, job := faulty_job(board, "hang"))
        lab.send_ahead(board, "next", job)
        eventually(lambda: children_of(agent))
        os.kill(agent, signal.SIGKILL)
        with pytest.raises(LabFault, match="lost in mid-job"), lab.lease([board], "next") as session:
            session.run(job)


@pytest.mark.parametrize("over_ssh", [False, True])
def test_an_agent_that_had_left_is_replaced(tmp_path, sshd, over_ssh):
    with open_lab(tmp_path, a=sshd.board("a") if over_ssh else {}) as (lab, board):
        os.kill(agent := connect(lab, board), signal.SIGKILL)
        eventually(lambda: not is_running(agent))
        lab.send_ahead(board, "next", job := known_good_job(board))
        with lab.lease([board], "next") as session:
            assert problem_with(job, session.run(job)) is None


@pytest.mark.slow
def test_a_large_reply_waits_for_a_busy_host(tmp_path, sshd, sent):
    with open_lab(tmp_path, a={**sshd.board("a"), "timeouts": {"link_s": 2}}) as (lab, board):
        zeros = InputTensor("int8", (1, 2048, 1024, 4), Blob.of_bytes(bytes(8 << 20)))  # more than SSH's window
        connect(lab, board, job := replace(known_good_job(board), samples=((zeros, zeros),)))
        sent.clear()
        lab.send_ahead(board, "next", job)
        eventually(lambda: sent.count("ping") > 10, timeout_s=90)  # the agent's patience lasts for eight
        with lab.lease([board], "next") as session:
            assert len(session.run(job).outputs[0][0].data) == 8 << 20
