"""A real labgrid coordinator and exporter on loopback."""

import json
import os
import socket
import subprocess

from fixtures.tools import python_with
from fixtures.virtual_board.machine import free_ports
from tests.support.waiting import wait_until


class Coordinator:
    """`places` maps each name to its resources. A place is tagged `slot=NAME` and `lab=test`."""

    def __init__(self, folder, places):
        self.folder = folder
        self.programs = python_with("labgrid==26.0.1").parent
        self.client = str(self.programs / "labgrid-client")
        (self.port,) = free_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        self._places = places
        self._processes = []
        (folder / "exporter.yaml").write_text(json.dumps(places, indent=1))
        saved = {
            name: {
                "matches": [{"exporter": "lab", "group": name, "cls": "*"}],
                "tags": {"slot": name, "lab": "test"},
            }
            for name in places
        }
        (folder / "places.yaml").write_text(json.dumps(saved))

    def __enter__(self):
        try:
            self._start("labgrid-coordinator", "--listen", self.address)
            wait_until(self._listens)
            self._start("labgrid-exporter", "-c", self.address, "-n", "lab", "--hostname", "127.0.0.1", "exporter.yaml")
            wait_until(lambda: len(self.call("resources").split()) == sum(map(len, self._places.values())))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def call(self, *arguments, user="alice", host="desk"):
        env = {name: value for name, value in os.environ.items() if not name.startswith("LG_")}
        env |= {"LG_COORDINATOR": self.address, "LG_USERNAME": user, "LG_HOSTNAME": host}
        done = subprocess.run([self.client, *arguments], env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def holders(self):
        return {place: user for user, _, place, *_ in map(str.split, self.call("who").splitlines()[1:])}

    def _start(self, program, *arguments):
        with (self.folder / f"{program}.log").open("a") as log:
            command = [self.programs / program, *arguments]
            self._processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
