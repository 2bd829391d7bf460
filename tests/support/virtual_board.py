"""Projects that use the virtual board, and an adb server of the tests' own."""

import os
import socket
import subprocess
from contextlib import contextmanager

from ruamel.yaml import YAML

from fixtures.virtual_board.machine import free_ports
from hil.release.runs import load_runs
from tests.support.waiting import wait_until

# No scanning for USB devices, emulators or devices on the network.
ADB_ENV = {
    **dict.fromkeys(("ADB_MDNS", "ADB_MDNS_AUTO_CONNECT", "ADB_EMU", "ADB_USB"), "0"),
    "ADB_LOCAL_TRANSPORT_MAX_PORT": "5554",
}


def inventory_entry(board, user="root", **keys):
    """The board's own entry, usable from any folder. A key given as None is left out."""
    entry = YAML(typ="safe").load(board.inventory)["boards"]["virtual"]
    entry["ssh"] |= {"user": user, "key": board.key, "known_hosts": board.folder / "known_hosts"}
    return {key: value for key, value in {**entry, **keys}.items() if value is not None}


def results(project):
    (run,) = load_runs([], project.folder / "reports")
    return {entry.result.subject.name: entry.result for entry in run.entries}


@contextmanager
def adb_server(home):
    """Gives its port."""

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    (port,) = free_ports(1)
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **ADB_ENV}
    command = ["adb", "-L", f"tcp:{port}", "nodaemon", "server"]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens)
            yield port
        finally:
            server.kill()
