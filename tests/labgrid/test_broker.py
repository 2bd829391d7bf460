"""Against a real coordinator and exporter. Each test has a place of its own."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from hil.errors import LabFault
from hil.lab.faults import BoardBusy
from hil.lab.inventory.schema import LabgridConfig
from hil.lab.leasing.labgrid.broker import LabgridBroker, LentPlace
from hil.lab.leasing.labgrid.owner import shared_owner
from tests.support.labgrid import Coordinator
from tests.support.waiting import wait_until
from tests.support.web_relay import web_relay

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

SERVICE = {"NetworkService": {"address": "127.0.0.1", "port": 2222, "username": "root"}}
HOLDER = """
import sys
from hil.lab.inventory.schema import LabgridConfig
from hil.lab.leasing.labgrid.broker import LabgridBroker
broker = LabgridBroker(LabgridConfig.model_validate_json(sys.argv[1]), "other")
broker.acquire(60)
print(broker._owner._poller.pid, flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def relay():
    with web_relay() as server:
        yield server


@pytest.fixture(scope="module")
def coordinator(tmp_path_factory, relay):
    wired = {
        **SERVICE,
        "NetworkSerialPort": {"host": "127.0.0.1", "port": 4001, "speed": 9600},
        "NetworkPowerPort": {"model": "rest", "host": relay.url + "/relay/{index}/value", "index": 3},
    }
    places = {"wired": wired, "killed": SERVICE, "remote": SERVICE, "human": SERVICE, "restarted": SERVICE}
    places["bare"] = {"NetworkSerialPort": wired["NetworkSerialPort"]}
    with Coordinator(tmp_path_factory.mktemp("labgrid"), places) as running:
        owner = shared_owner(running.client, running.address)
        owner.join(running)  # one heartbeat for all these tests
        yield running
        owner.leave(running)


def config(coordinator, slot, **keys):
    return LabgridConfig(
        tags={"lab": "test", "slot": slot}, coordinator=coordinator.address, client=coordinator.client, **keys
    )


def broker_for(coordinator, slot, **keys):
    return closing(LabgridBroker(config(coordinator, slot, **keys), slot))


def test_a_held_command_is_lent_the_place_and_leaves_it_held(coordinator, monkeypatch):
    with broker_for(coordinator, "wired") as broker:
        access = broker.acquire(60)
        for name, value in access.variables.items():
            monkeypatch.setenv(name, value)
        with closing(LentPlace(config(coordinator, "wired"), "wired")) as lent:
            assert lent.acquire(0).ssh == access.ssh
        assert coordinator.holders()[access.variables["LG_PLACE"]] == access.variables["LG_USERNAME"]
    with pytest.raises(BoardBusy, match="lost its labgrid place"):
        lent.verify()


def test_a_place_is_used_through_its_resources_and_given_back(coordinator, relay):
    with broker_for(coordinator, "wired", linger_s=1, ssh={"check_host_key": False}) as broker:
        access = broker.acquire(60)
        assert (str(access.ssh), access.ssh.check_host_key) == ("root@127.0.0.1:2222", False)
        assert (access.serial.url, access.serial.baud) == ("rfc2217://127.0.0.1:4001?ign_set_control", 9600)
        broker.release()
        assert broker.acquire(60) is access, "the next lease keeps the place"

        access.power_cycle()
        assert [request[:3] for request in relay.requests] == [("PUT", "/relay/3/value", value) for value in "01"]
        broker.verify()

        broker.release()
        wait_until(lambda: "wired" not in coordinator.holders())
    assert "slot=wired" not in coordinator.call("reservations")


def test_tags_that_no_place_has_are_an_error_without_waiting(coordinator):
    with broker_for(coordinator, "typo") as broker, pytest.raises(LabFault, match="no labgrid place has the tags"):
        broker.acquire(3600)


def test_a_place_without_ssh_is_given_back_at_once(coordinator):
    with broker_for(coordinator, "bare") as broker:
        with pytest.raises(LabFault, match="bare has no NetworkService"):
            broker.acquire(60)
        assert "bare" not in coordinator.holders()


def test_a_live_run_keeps_its_place_and_a_killed_one_loses_it(coordinator):
    command = [sys.executable, "-c", HOLDER, config(coordinator, "killed").model_dump_json()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as holder, broker_for(coordinator, "killed") as broker:
        heartbeat = Path(f"/proc/{int(holder.stdout.readline())}/cmdline")
        with pytest.raises(BoardBusy, match=f"killed is held by .*/hil-{holder.pid}-"):
            broker.acquire(0)
        holder.kill()
        holder.wait()
        broker.acquire(60)
        wait_until(lambda: not heartbeat.exists() or not heartbeat.read_bytes())


def test_a_run_on_another_host_whose_heartbeat_has_lapsed_loses_its_place_but_a_person_does_not(coordinator):
    coordinator.call("-p", "remote", "acquire", user="hil-77-0123456789ab", host="ci-runner")
    coordinator.call("-p", "human", "acquire")
    with broker_for(coordinator, "remote") as broker:
        broker.acquire(60)
    holders = coordinator.holders()
    assert (holders["human"], holders.get("remote")) == ("alice", None)


def test_a_restarted_coordinator_voids_the_result_and_the_next_lease_works(coordinator):
    with broker_for(coordinator, "restarted") as broker:
        broker.acquire(60)
        coordinator.restart()
        coordinator.call("-p", "restarted", "acquire")
        with pytest.raises(BoardBusy, match=r"lost the labgrid place restarted.*desk/alice has it now"):
            broker.verify()
        broker.release()
        coordinator.call("-p", "restarted", "release")  # fails if the broker took it from her
        broker.acquire(60)
        assert "hil_heartbeat" in coordinator.call("reservations")


def test_a_missing_client_says_how_to_get_it(tmp_path):
    broker = LabgridBroker(LabgridConfig(tags={"soc": "imx95"}, client=str(tmp_path / "labgrid-client")), "a")
    with closing(broker), pytest.raises(LabFault, match="environment of its own"):
        broker.acquire(1)
