import ctypes
import os
import signal
import socket
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from hil.errors import LabFault
from hil.lab.drivers.agent.driver import AgentDriver
from hil.lab.faults import BoardDown
from hil.lab.health import quarantine
from hil.lab.health.known_good import known_good_job, problem_with
from hil.lab.lab import Lab
from hil.lab.transports.console import Console, ConsoleResult
from hil.protocol.files import Blob
from hil.protocol.timing import Tuning
from tests.lab.helpers import agent_pid, children_of, eventually, faulty_job, is_running, open_lab, open_session
from tests.support.relay import Relay
from tests.support.sshd import Sshd

PANIC = "[   12.5] Kernel panic - not syncing: Fatal exception"


class Rig:
    """A board over real SSH, with a console that only prints and a power switch that revives it."""

    def __init__(self, folder):
        self.dead, self.power_log = folder / "dead", folder / "power"
        self.server = Sshd(folder / "sshd", login_script=f"[ -e {self.dead} ] && exit")
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.keys = {**self.server.board("a"), "timeouts": {"boot_s": 1}}
        self.serial = f"socket://127.0.0.1:{self.listener.getsockname()[1]}"
        self.power = {"off": f"echo off >>{self.power_log}", "on": f"rm -f {self.dead}", "off_s": 0}
        self._wire = None

    def print(self, session, line):
        self._wire = self._wire or self.listener.accept()[0]
        self._wire.sendall(f"{line}\r\n".encode())
        eventually(lambda: line in session.station.console_since(0))

    def die(self):
        self.dead.touch()
        self.server.cut()


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    with rig.server, rig.listener:
        yield rig


@contextmanager
def in_mid_job(session, action):
    """Calls `action` with the pid of the job's child, once that has loaded its delegate."""
    agent = agent_pid(session)

    def act():
        (child,) = eventually(lambda: children_of(agent))
        eventually(lambda: "vx" in Path(f"/proc/{child}/maps").read_text())
        action(child)

    thread = threading.Thread(target=act)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def interrupted(lab, board, action):
    with (
        pytest.raises(LabFault) as fault,
        lab.lease([board], "a test") as session,
        in_mid_job(session, partial(action, session)),
    ):
        session.run(faulty_job(board, "hang"))
    return fault.value


def assert_works(lab, board):
    assert quarantine.of(board) is None
    with lab.lease([board], "a test") as session:
        job = known_good_job(board)
        assert problem_with(job, session.run(job)) is None


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_a_killed_agent_takes_its_child_along_and_is_restarted(rig, tmp_path):
    children = []

    def kill_agent(_, child):
        children.append(child)
        os.kill(parent_of(child), signal.SIGKILL)

    with open_lab(tmp_path, a={**rig.keys, "power": rig.power}) as (lab, board):
        fault = interrupted(lab, board, kill_agent)
        assert type(fault) is LabFault
        assert str(fault).startswith("board 'a': lost in mid-job")
        eventually(lambda: not is_running(children[0]))
        assert_works(lab, board)
    assert (rig.server.connections, rig.power_log.exists()) == (1, False)


def test_a_cut_connection_is_not_the_models_fault(rig, tmp_path):
    with open_lab(tmp_path, a=rig.keys) as (lab, board):
        assert type(interrupted(lab, board, lambda *_: rig.server.cut())) is LabFault
        assert_works(lab, board)


def test_an_agent_that_left_while_idle_is_replaced_unnoticed(rig, tmp_path):
    with open_lab(tmp_path, a=rig.keys) as (lab, board):
        assert_works(lab, board)
        rig.server.cut()
        assert_works(lab, board)


def test_a_frozen_agent_is_noticed_by_its_heartbeat_and_replaced(rig, tmp_path):
    frozen = []

    def freeze(_, child):
        frozen.append(parent_of(child))
        os.kill(frozen[0], signal.SIGSTOP)

    with open_lab(tmp_path, a={**rig.keys, "timeouts": {"link_s": 2}}) as (lab, board):
        assert "no heartbeat for 2 s" in str(interrupted(lab, board, freeze))
        eventually(lambda: not is_running(frozen[0]))
        assert_works(lab, board)


def test_heartbeats_carry_a_long_job_and_a_long_pause(rig, tmp_path):
    with open_session(tmp_path, **{**rig.keys, "timeouts": {"link_s": 1.5}}) as session:
        agent = agent_pid(session)
        assert session.run(faulty_job(session.board, "sleep=3200")).status == "ok"
        threading.Event().wait(3.2)
        assert agent_pid(session) == agent


def test_behind_a_silent_link_both_ends_give_up(rig, tmp_path):
    with closing(Relay(rig.server.port)) as relay:
        keys = {**rig.keys, "ssh": {**rig.server.ssh, "port": relay.port}, "timeouts": {"link_s": 1.5, "connect_s": 3}}
        with (
            open_lab(tmp_path, a=keys) as (lab, board),
            lab.reserve([board], "x"),
            lab.open_station(board, "x") as station,
        ):
            agent = int(station.driver.shell("echo $PPID", 30).stdout)
            threading.Thread(target=lambda: eventually(lambda: children_of(agent)) and relay.silence()).start()
            with pytest.raises(LabFault, match="no heartbeat"):
                station.driver.run(faulty_job(board, "hang"))
            eventually(lambda: not is_running(agent))


def test_an_upload_into_a_silent_link_ends(rig, tmp_path):
    with closing(Relay(rig.server.port)) as relay:
        keys = {**rig.keys, "ssh": {**rig.server.ssh, "port": relay.port}, "timeouts": {"link_s": 1.5}}
        with open_session(tmp_path, **keys) as session:
            job = known_good_job(session.board)
            job = replace(job, model=Blob.of_bytes(job.model.read() + bytes(40 << 20)))
            threading.Thread(target=lambda: eventually(lambda: relay.bytes_to_server > 2e6) and relay.silence()).start()
            assert session.run(job).status == "ok"
    assert rig.server.connections == 2


def test_a_panic_is_seen_on_the_console_and_the_board_is_power_cycled(rig, tmp_path):
    def panic(session, _):
        rig.print(session, PANIC)
        rig.die()

    with open_lab(tmp_path, a={**rig.keys, "serial": rig.serial, "power": rig.power}) as (lab, board):
        fault = interrupted(lab, board, panic)
        assert isinstance(fault, BoardDown)
        assert PANIC in str(fault)
        assert (fault.evidence.status, fault.evidence.board.name) == ("crashed", "a")
        assert PANIC in fault.evidence.console
        assert rig.power_log.read_text() == "off\n"
        assert_works(lab, board)


def test_a_panic_under_a_shell_command_is_named_in_the_fault_and_the_quarantine(rig, tmp_path):
    with open_lab(tmp_path, a={**rig.keys, "serial": rig.serial, "power": {**rig.power, "on": "true"}}) as (lab, board):
        with lab.lease([board], "a test") as session:
            rig.print(session, PANIC)
            rig.die()
            with pytest.raises(LabFault, match=r"it went down: .*Kernel panic"):
                session.shell("true")
            assert session.info.name == "a"
        assert PANIC in quarantine.of(board).reason


def test_a_silent_reboot_is_told_by_the_boot_id(rig, tmp_path, monkeypatch):
    boots = ["first"]
    monkeypatch.setattr(AgentDriver, "boot_id", lambda _: boots[-1])
    with open_lab(tmp_path, a=rig.keys) as (lab, board):
        fault = interrupted(lab, board, lambda *_: boots.append("second") or rig.server.cut())
        assert isinstance(fault, BoardDown)
        assert "rebooted without a word" in str(fault)
        assert_works(lab, board)


def test_a_dead_network_is_mended_over_the_console_and_not_blamed_on_the_job(rig, tmp_path, monkeypatch):
    same_boot = ConsoleResult(0, Path("/proc/sys/kernel/random/boot_id").read_text())
    monkeypatch.setattr(Console, "run", lambda *_: same_boot)
    monkeypatch.setattr(Console, "reboot", lambda *_: rig.dead.unlink())
    with open_lab(tmp_path, a={**rig.keys, "serial": rig.serial, "power": rig.power}) as (lab, board):
        assert type(interrupted(lab, board, lambda *_: rig.die())) is LabFault
        assert not rig.power_log.exists()
        assert_works(lab, board)


def test_each_job_has_its_own_slice_and_an_npu_hang_gets_a_reboot_afterwards(rig, tmp_path, monkeypatch):
    reboots, hang = [], "[galcore]: Stop driver to keep scene."
    monkeypatch.setattr(Console, "reboot", lambda *_: reboots.append(1))
    with open_session(tmp_path, **rig.keys, serial=rig.serial) as session:
        rig.print(session, "before")
        with in_mid_job(session, lambda child: rig.print(session, hang) or os.kill(child, signal.SIGABRT)):
            assert session.run(faulty_job(session.board, "hang")).console.strip() == hang
        assert (session.run(known_good_job(session.board)).console, reboots) == ("", [])
    assert reboots == [1]


def test_without_its_console_a_board_still_works(tmp_path):
    with open_session(tmp_path, serial=str(tmp_path / "ttyUSB9")) as session:
        evidence = session.run(known_good_job(session.board))
    assert (evidence.status, evidence.console) == ("ok", None)


def test_a_child_that_survives_sigkill_bars_the_board_until_it_is_gone(tmp_path):
    """Tracing it, and asking to see its exit, holds a process in the kernel as a wedged driver would."""
    ptrace, seize, at_exit, stuck = ctypes.CDLL(None).ptrace, 0x4206, 0x40, []
    done = threading.Event()

    def trace(agent):
        stuck.extend(eventually(lambda: children_of(agent)))
        ptrace(*map(ctypes.c_long, (seize, stuck[0], 0, at_exit)))
        done.wait(100)  # the end of this thread lets it go

    with open_lab(tmp_path, a={}) as (lab, board):
        try:
            with lab.lease([board], "a test") as session, pytest.raises(BoardDown, match="survived SIGKILL") as fault:  # noqa: PT012
                threading.Thread(target=trace, args=[agent_pid(session)]).start()
                session.run(faulty_job(board, "hang", first_invoke_timeout_s=1))
            assert fault.value.evidence.phase == "first-invoke"
            assert f"process {stuck[0]} of an earlier job is stuck" in quarantine.of(board).reason
        finally:
            done.set()
        eventually(lambda: not is_running(stuck[0]))
        with closing(Lab(lab.inventory)) as later, later.lease([board], "a test"):
            assert quarantine.of(board) is None


def test_a_dead_board_is_quarantined_passed_over_and_let_back_in(rig, tmp_path, monkeypatch):
    rig.die()
    with open_lab(tmp_path, a={**rig.keys, "power": {**rig.power, "on": "true"}}, b={}) as (lab, dead, sibling):
        with lab.lease([dead, sibling], "a test") as session:
            assert session.board is sibling
            assert "Tried: restart the agent, reconnect, power-cycle" in session.faults_met[0]
        assert (lab.usable(dead), lab.usable(sibling)) == (False, True)
        rig.dead.unlink()
        connections = rig.server.connections
        with pytest.raises(LabFault, match=r"board 'a': the connection ended.*quarantined"):
            lab.lease([dead], "a test").__enter__()
        assert rig.server.connections == connections
        monkeypatch.setattr(quarantine, "RECHECK_S", 0)
        with lab.lease([dead, sibling], "a test") as session:
            assert (session.board, quarantine.of(dead)) == (dead, None)


def test_a_broken_switch_is_reported_with_the_fault_that_called_for_it(rig, tmp_path):
    rig.die()
    message = r"the connection ended.* Then cannot switch the power on"
    with pytest.raises(LabFault, match=message), open_session(tmp_path, **rig.keys, power={**rig.power, "on": "false"}):
        pass


def test_a_board_that_is_off_is_switched_on(rig, tmp_path):
    rig.die()
    with open_session(tmp_path, **rig.keys, power=rig.power) as session:
        assert "recovered from" in session.faults_met[0]
        assert session.run(known_good_job(session.board)).status == "ok"


def test_a_quarantine_by_hand_outlasts_good_health(tmp_path, monkeypatch):
    monkeypatch.setattr(quarantine, "RECHECK_S", 0)
    with open_lab(tmp_path, a={}) as (lab, board):
        quarantine.impose(board, "its fan is broken", by_hand=True)
        with pytest.raises(LabFault, match=r"its fan is broken.*hil boards release a"):
            Lab(lab.inventory).lease([board], "a test").__enter__()


def test_a_full_disk_is_a_lab_fault_and_only_bars_the_board_if_nothing_fits(rig, tmp_path):
    (limit := tmp_path / "limit").write_text("4000")
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nulimit -f $(cat {limit})\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    with open_lab(tmp_path, a={**rig.keys, "python": str(python), "power": rig.power}) as (lab, board):
        job = replace(known_good_job(board), model=Blob.of_bytes(bytes(8 << 20)))
        for blocks, is_barred in (("4000", False), ("0", True)):
            limit.write_text(blocks)
            with pytest.raises(LabFault, match="the disk is full"), lab.lease([board], "a test") as session:
                session.run(job)
            assert (quarantine.of(board) is not None) == is_barred
    assert not list(rig.server.home.rglob("*.part"))
    assert not rig.power_log.exists()


def test_a_board_is_real_only_if_it_says_what_it_was_declared_to_be(tmp_path):
    with open_lab(tmp_path, a={"soc": "imx95"}, b={"simulated": True}) as (lab, *boards):
        for board in boards:
            with lab.lease([board], "a test") as session:
                assert not session.info.real
                evidence = session.run(known_good_job(board))
                assert evidence.board.identified == board.simulated
                assert ("firmware:NeutronFirmware.elf" in evidence.board.fingerprint.hashes) == (board.soc == "imx95")


def test_tuning_is_applied_for_one_job_and_privilege_none_keeps_off_the_governor(tmp_path):
    cores = os.sched_getaffinity(0)
    with open_session(tmp_path, privilege="none") as session:
        job = replace(known_good_job(session.board), tuning=Tuning(cores=(min(cores),), governor="performance"))
        state = session.run(job).state
        assert (state.cores, state.not_set) == ((min(cores),), ("governor: the board has 'privilege: none'",))
        assert os.sched_getaffinity(agent_pid(session)) == cores


def test_privilege_sudo_starts_the_agent_through_sudo(tmp_path, monkeypatch):
    sudo = tmp_path / "sudo"
    sudo.write_text('#!/bin/sh\n[ "$1" = -n ] && shift && SUDO_USER=me exec "$@"\n')
    sudo.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with open_session(tmp_path, privilege="sudo", env={"A": "b"}) as session:
        assert session.shell("echo $SUDO_USER $A").stdout == "me b\n"
    sudo.write_text("#!/bin/sh\necho 'sudo: a password is required' >&2\n")
    with pytest.raises(LabFault, match=r"password is required.*NOPASSWD"), open_session(tmp_path, privilege="sudo"):
        pass
