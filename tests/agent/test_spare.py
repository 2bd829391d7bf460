"""The child that waits for the next job of a stream."""

import os
import signal
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from hil.lab.health.known_good import problem_with
from hil.protocol.timing import Tuning
from tests.lab.helpers import agent_pid, children_of, eventually, faulty_job, is_running, open_lab


class Stream:
    def __init__(self, lab, board):
        self.lab, self.board, self.job = lab, board, faulty_job(board, "sleep=200")
        with lab.lease([board], "a test") as session:
            session.run(self.job)
            self.agent = agent_pid(session)

    def spare(self):
        with self.running(self.job):
            pass
        (pid,) = eventually(lambda: children_of(self.agent))
        return pid

    @contextmanager
    def running(self, job):
        self.lab.send_ahead(self.board, "next", job)
        yield
        with self.lab.lease([self.board], "next") as session:
            assert problem_with(job, session.run(job)) is None

    def pid_that_runs(self, job):
        with self.running(job):
            (pid,) = eventually(lambda: [pid for pid in children_of(self.agent) if "libvx" in libraries_of(pid)])
        return pid


def libraries_of(pid):
    try:
        return Path(f"/proc/{pid}/maps").read_text()
    except OSError:
        return ""


@pytest.fixture
def stream(tmp_path):
    with open_lab(tmp_path, a={}) as (lab, board):
        yield Stream(lab, board)


def test_it_loads_tflite_and_no_delegate_and_takes_the_next_job(stream):
    assert children_of(stream.agent) == []  # a single job leaves none
    spare = stream.spare()
    eventually(lambda: "libtensorflow" in libraries_of(spare))
    assert "libvx" not in libraries_of(spare)
    assert "libtensorflow" not in libraries_of(stream.agent)
    eventually(lambda: stream.spare() == stream.pid_that_runs(stream.job))  # a busy machine can let it go stale


@pytest.mark.parametrize(
    "other", [{"env": {"STANDIN_FAULT": "sleep=201"}}, {"library": "wheel"}, {"tuning": Tuning(cores=(0,))}]
)
def test_a_job_that_is_set_up_otherwise_gets_a_child_of_its_own(stream, other):
    spare = stream.spare()
    assert stream.pid_that_runs(replace(stream.job, **other)) != spare
    assert not is_running(spare)


def test_a_job_that_comes_late_loads_the_library_again(stream):
    spare = stream.spare()
    time.sleep(0.6)
    assert stream.pid_that_runs(stream.job) != spare


def test_its_death_is_no_jobs_crash(stream):
    os.kill(spare := stream.spare(), signal.SIGKILL)
    eventually(lambda: not is_running(spare))
    assert stream.pid_that_runs(stream.job) != spare


def test_a_job_too_large_for_its_pipe_still_runs(stream):
    stream.spare()
    job = replace(stream.job, delegates=(), samples=stream.job.samples * 1000)
    with stream.lab.lease([stream.board], "a test") as session:
        assert len(session.run(job).outputs) == 1000


@pytest.mark.parametrize("end", ["another request", "the agent's death"])
def test_it_does_not_linger(stream, end):
    spare = stream.spare()
    if end == "another request":
        with stream.lab.lease([stream.board], "a test") as session:
            session.shell("true")
    else:
        os.kill(stream.agent, signal.SIGKILL)
    eventually(lambda: not is_running(spare), timeout_s=5)
