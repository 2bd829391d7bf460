"""A real kernel that panics, and a real getty."""

from contextlib import closing
from pathlib import Path

import pytest

from fixtures.tools import run as run_tool
from hil.lab.transports.console import Console, SerialConfig
from tests.support.project import Project, on_host
from tests.support.virtual_board import inventory_entry, results

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.mark.exhaustive
def test_a_panic_in_mid_job_is_seen_and_the_run_finishes_with_the_right_verdicts(virtual_board, tmp_path):
    def panicking(**options):
        return on_host(targets={"host": {"delegates": ["xnnpack", {"name": "panic", "options": options}]}})

    library = tmp_path / "libpanic.so"
    source = Path(__file__).with_name("panic_delegate.c")
    run_tool("aarch64-linux-gnu-gcc", "-shared", "-fPIC", source, "-o", library, install="gcc-aarch64-linux-gnu")
    project = Project(tmp_path)
    timeouts = {"connect_s": 20, "link_s": 10, "boot_s": 240}
    project.boards(
        virtual=inventory_entry(virtual_board, delegates={"panic": {"path": {"push": library}}}, timeouts=timeouts)
    )
    project.suite(once=panicking(once="/root/panicked"), always=panicking(), after=on_host("detector"))
    panics_before = virtual_board.console_log.read_text().count("end Kernel panic")

    run = project.pytest(timeout=850)

    verdicts = {(name.partition("-")[0], outcome) for name, outcome in run.outcomes.items()}
    assert (run.status, verdicts) == (1, {("once", "passed"), ("always", "failed"), ("after", "passed")}), run
    # The kernel stays down after a panic, so each later job proves a power cycle.
    assert virtual_board.console_log.read_text().count("end Kernel panic") == panics_before + 3
    recorded = results(project)
    assert "Kernel panic" in recorded["once-host-parity"].lab_faults[0]
    assert recorded["always-host-parity"].verdict.causes[0].code == "board-down"
    assert "sysrq triggered crash" in recorded["always-host-parity"].evidence.console
    assert "panic" not in recorded["after-host-parity"].evidence.console


def test_with_the_network_down_the_console_logs_in_and_reboots(virtual_board):
    first_boot = virtual_board.shell(BOOT_ID)
    url = f"socket://127.0.0.1:{virtual_board.ports.console}"
    with closing(Console(SerialConfig(url=url))) as console:
        console.open()
        assert console.run("ip link set eth0 down; cat /sys/class/net/eth0/operstate", 120).output == "down\n"
        assert console.run(f"{BOOT_ID}; exit 5", 120).output == first_boot
        console.reboot(240)
    virtual_board.wait_until_up()
    assert virtual_board.shell(BOOT_ID) != first_boot
