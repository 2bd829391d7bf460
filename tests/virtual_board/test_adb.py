"""Real adb and adbd. On the Android route, benchmark_model, getprop and the QNN delegate are stand-ins."""

from contextlib import closing
from pathlib import Path

import pytest

from fixtures import benchmark_model, standins
from fixtures.benchmark_model.build import build
from fixtures.models import model_path
from hil.lab.inventory import load_inventory
from hil.lab.lab import Lab
from tests.support.project import Project, on_host
from tests.support.virtual_board import ADB_ENV, adb_server, inventory_entry, results
from tests.support.waiting import wait_until


@pytest.fixture
def adb(virtual_board, tmp_path, monkeypatch):
    """The board's `adb` key."""
    for name, value in ADB_ENV.items():
        monkeypatch.setenv(name, value)
    with adb_server(tmp_path) as port:
        yield {"serial": f"127.0.0.1:{virtual_board.ports.adb}", "server_port": port}


@pytest.fixture
def phone(virtual_board, adb):
    getprop = Path(benchmark_model.__file__).with_name("getprop").read_bytes()
    virtual_board.shell("cat >/usr/bin/getprop && chmod +x /usr/bin/getprop", getprop)
    qnn = {"qnn": {"path": {"push": standins.build("qnn", "aarch64")}}}
    route = {**adb, "benchmark_model": {"push": build()}}
    yield inventory_entry(virtual_board, ssh=None, adb=route, soc="snapdragon", delegates=qnn)
    virtual_board.shell("rm /usr/bin/getprop")


def test_a_linux_board_behind_adb_runs_the_ordinary_agent(virtual_board, adb, tmp_path):
    project = Project(tmp_path)
    project.boards(virtual=inventory_entry(virtual_board, ssh=None, adb=adb, workdir="/var/tmp/behind-adb"))
    project.suite(own=on_host())
    run = project.pytest(timeout=600)
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 3), run
    assert results(project)["own-host-parity"].evidence.engine.kind == "c"


def test_the_same_suite_runs_through_benchmark_model(phone, tmp_path):
    project = Project(tmp_path)
    project.boards(phone=phone)
    defaults = {"model": model_path("classifier_int8"), "inputs": {"random": 2}}
    project.suite(
        {**defaults, "targets": {"snapdragon": {"delegates": ["qnn"]}}},
        good={},
        wrong={"env": {"STANDIN_FAULT": "wrong"}},
    )
    run = project.pytest("-m", "snapdragon", timeout=600)
    assert [name for name, outcome in run.outcomes.items() if outcome != "passed"] == ["wrong-snapdragon-parity"], run
    good = results(project)["good-snapdragon-delegation"]
    assert (good.evidence.engine.kind, good.evidence.placement.delegates[0].kernel) == (
        "benchmark_model",
        "TfLiteQnnDelegate",
    )
    assert (good.board.identified, good.board.real) == (True, False)


def test_adbd_keeps_statuses_and_bytes_and_a_deadline_leaves_no_process(virtual_board, phone, tmp_path):
    inventory = load_inventory(Project(tmp_path).boards(phone=phone))
    (local := tmp_path / "bytes").write_bytes(bytes(range(256)) * 4001)
    with closing(Lab(inventory)) as lab, lab.lease([inventory.boards["phone"]], "a test") as session:
        assert session.shell("echo out; echo err >&2; exit 7") == (7, "out\n", "err\n")
        session.put(local, "/tmp/it's here")
        virtual_board.shell("cmp - /tmp/it*here", local.read_bytes())
        with pytest.raises(TimeoutError):
            session.shell("trap '' HUP; sleep 654 & sleep 654", 2)
        wait_until(lambda: "sleep 654" not in virtual_board.shell("ps"))
        assert session.shell("true").returncode == 0
    wait_until(lambda: "lock" not in virtual_board.shell("ls /data/local/tmp/tflite-hil"))
