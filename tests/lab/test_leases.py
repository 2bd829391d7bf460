import os
import signal
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hil.errors import LabFault, UsageError
from hil.lab.faults import BoardBusy
from hil.lab.health import quarantine
from hil.lab.health.known_good import known_good_job
from hil.lab.lab import Lab
from hil.lab.leasing import leases, queue
from hil.lab.leasing.shared import shared_dir
from tests.lab.helpers import children_of, controller, eventually, is_running, open_lab, write_inventory


def take(*keys, wait_s=30):
    return leases.acquire(keys, "a test", time.monotonic() + wait_s, time.monotonic())


def in_a_fork(work):
    if (pid := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return pid


def end(pid):
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def test_the_first_free_candidate_is_taken():
    assert [take("a", "b").key, take("a", "b").key, take("a", "b", wait_s=0)] == ["a", "b", None]


def test_waiters_are_served_in_order_and_the_holder_cannot_push_in():
    order = []

    def use(name):
        lease = take("a")
        order.append(name)
        lease.release()

    held = take("a")
    with ThreadPoolExecutor(4) as pool:
        for number in range(4):
            pool.submit(use, number)
            eventually(lambda number=number: len(queue.wanted()) == number + 1)
        held.release()
        use("holder")
    assert order == [0, 1, 2, 3, "holder"]
    assert os.listdir(shared_dir("queue")) == []


def test_waiting_for_one_board_does_not_hold_up_another():
    held = take("a")
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(take, "a")
        eventually(queue.wanted)
        assert take("b", wait_s=0).key == "b"
        held.release()
    assert waiter.result().key == "a"


def test_a_release_wakes_the_queue_without_polling(monkeypatch):
    monkeypatch.setattr(leases, "_LOOK_AGAIN_S", 600)
    held = take("a")
    threading.Thread(target=lambda: eventually(queue.wanted) and held.release()).start()
    started = time.monotonic()
    assert take("a", wait_s=60)
    assert time.monotonic() - started < 30


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_stopped_waiter_loses_its_place(fate, monkeypatch):
    monkeypatch.setattr(queue, "_TICKET_LIFE_S", 1 if fate == signal.SIGSTOP else 600)
    held = take("a")
    waiter = in_a_fork(lambda: take("a"))
    eventually(queue.wanted)
    os.kill(waiter, fate)
    os.waitid(os.P_PID, waiter, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    held.release()
    assert take("a", wait_s=20)
    end(waiter)


@pytest.mark.quiet
def test_a_killed_holder_frees_the_board_within_two_seconds_even_if_it_forked():
    read, write = os.pipe()

    def hold():
        os.close(write)
        take("a")
        os.fork()
        os.read(read, 1)

    holder = in_a_fork(hold)
    eventually(lambda: children_of(holder))
    assert leases.holder_of("a").pid == holder
    threading.Thread(target=lambda: eventually(queue.wanted) and end(holder)).start()
    assert take("a", wait_s=2)
    os.close(write)


def test_no_board_is_double_booked(tmp_path):
    def work():
        for _ in range(60):
            lease = take("a", "b", wait_s=100)
            (tmp_path / lease.key).mkdir()
            time.sleep(0.001)
            (tmp_path / lease.key).rmdir()
            lease.release()

    assert [os.waitpid(pid, 0)[1] for pid in [in_a_fork(work) for _ in range(5)]] == [0] * 5


def test_other_users_may_take_part_whatever_the_umask():
    mask = os.umask(0o077)
    try:
        take("a")
        ticket = queue.Ticket("1", ["a"])
    finally:
        os.umask(mask)
    for folder in map(shared_dir, ("leases", "queue")):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o777
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o666}
    ticket.close()


def test_an_unusable_state_folder_is_named(monkeypatch):
    monkeypatch.setenv("HIL_STATE_DIR", "/proc/none")
    with pytest.raises(UsageError, match=r"/proc/none.*HIL_STATE_DIR"):
        take("a")


def test_the_deadline_names_the_holder_who_knows_the_board_by_another_name(tmp_path):
    theirs = write_inventory(tmp_path, "theirs.yaml", evk={"workdir": str(tmp_path / "a")})
    with controller(theirs) as (other, _), open_lab(tmp_path, queue_timeout_s=0.2, a={}) as (lab, board):
        message = rf"within 0.2 s: 'a' is held by .*pid {other.pid}\) for another run"
        with pytest.raises(BoardBusy, match=message):
            lab.lease([board], "a test").__enter__()


def test_the_board_itself_keeps_out_a_controller_on_another_host_but_only_during_its_lease(tmp_path):
    code = "input(); session.station.end(); print(flush=True); input()"
    with (
        open_lab(tmp_path, queue_timeout_s=0, a={}) as (lab, board),
        controller(tmp_path / "lab.yaml", code, HIL_STATE_DIR=str(tmp_path / "elsewhere")) as (other, their_agent),
    ):
        message = f"another controller still has it: .*pid {other.pid}"
        with pytest.raises(LabFault, match=message), lab.lease([board], "a test") as session:
            session.run(known_good_job(board))
        assert quarantine.of(board) is None
        os.write(other.stdin.fileno(), b"\n")
        other.stdout.readline()
        with closing(Lab(lab.inventory)) as patient, patient.lease([board], "a test") as session:
            assert session.run(known_good_job(board)).status == "ok"
        assert is_running(their_agent)


@pytest.mark.parametrize("route", ["local", "ssh"])
@pytest.mark.parametrize("fate", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_controller_that_is_ended_in_mid_job_leaves_nothing_behind(tmp_path, request, route, fate):
    keys = request.getfixturevalue("sshd").board("a") if route == "ssh" else {}
    code = """
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
print(session.shell("sleep 100 & echo $!").stdout, flush=True)
session.run(faulty_job(session.board, "hang"))
"""
    with open_lab(tmp_path, a=keys) as (lab, board), controller(tmp_path / "lab.yaml", code) as (other, agent):
        background = int(other.stdout.readline())
        (child,) = eventually(lambda: children_of(agent))
        other.send_signal(fate)
        other.wait(30)
        eventually(lambda: not any(map(is_running, (agent, child, background))), timeout_s=10)
        assert (leases.holder_of(board.identity), quarantine.of(board)) == (None, None)
        with lab.lease([board], "a test") as session:
            assert session.run(known_good_job(board)).status == "ok"


def test_a_real_board_has_one_lock_whatever_the_workdir(tmp_path, monkeypatch):
    monkeypatch.setattr("hil.lab.inventory.profiles.Profile.recognises", lambda *_: True)
    monkeypatch.setattr("hil.lab.drivers.agent.driver._MACHINE_LOCK", str(tmp_path / "machine.lock"))
    with open_lab(tmp_path, queue_timeout_s=0, a={"soc": "imx95"}, b={"soc": "imx95"}) as (lab, a, b):
        assert a.identity != b.identity
        with lab.lease([a], "a measurement") as first, lab.lease([b], "a test") as second:
            first.shell("true")
            with pytest.raises(BoardBusy, match="for a measurement"):
                second.shell("true")
