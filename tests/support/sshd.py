"""A real OpenSSH server on loopback, for this user, with a home folder and an account of its own.

with Sshd(tmp_path / "sshd") as server:
    inventory = {"boards": {"a": {"soc": "host", **server.board("a")}}}
"""

import ctypes
import os
import secrets
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

USER = "tester"


def make_key(path, kind="ed25519", passphrase=""):
    path.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True, timeout=60)
    return path


class Sshd:
    """Each connection gets an `sshd -i` of its own, so the port is never given up and no race for it is lost.

    `password` allows password logins; an empty one is what NXP's images have. `login_script` runs before each command.
    """

    def __init__(self, folder, *, password=None, login_script="", options=()):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        self.user, self.key = USER, make_key(self.folder / "client_key")
        self.connections = 0  # accepted so far
        self.is_up = True
        self._open = {}
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self._listener.getsockname()[1]
        self.change_host_key()
        self.authorize(self.key)
        self._write_account(password, login_script)
        self._write_config(password, options)
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def ssh(self):
        """A board's `ssh` key."""
        known_hosts = str(self.folder / "known_hosts")
        return {"host": "127.0.0.1", "port": self.port, "user": USER, "key": str(self.key), "known_hosts": known_hosts}

    def board(self, name):
        """The keys that put a board on this server. Boards of different names do not share a lease."""
        return {"ssh": self.ssh, "python": sys.executable, "workdir": str(self.home / name)}

    def authorize(self, key):
        with open(self.folder / "authorized_keys", "a") as file:
            file.write(Path(f"{key}.pub").read_text())

    def change_host_key(self):
        make_key(self.folder / "host_key")

    def cut(self):
        """Break every connection."""
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def down(self):
        """Break every connection and drop new ones, until `up`."""
        self.is_up = False
        self.cut()

    def up(self):
        self.is_up = True

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.down()
        for process in list(self._open.values()):
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, connection):
        with connection:
            self.connections += 1
            if self.is_up:
                command = ["/usr/sbin/sshd", "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "log"]
                self._open[connection] = subprocess.Popen(
                    command, stdin=connection, stdout=connection, env=self._env, start_new_session=True
                )
                self._open[connection].wait()
                del self._open[connection]

    def _write_account(self, password, login_script):
        """nss_wrapper (Debian's libnss-wrapper) shows it to this server alone."""
        shell = self.folder / "shell"
        shell.write_text(f'#!/bin/sh\n{login_script}\nexec /bin/sh "$@"\n')
        shell.chmod(0o755)
        hashed = "" if password == "" else _crypt(password or secrets.token_hex())
        (self.folder / "passwd").write_text(
            f"{USER}:{hashed}:{os.getuid()}:{os.getgid()}::{self.home}:{shell}\nsshd:*:65534:65534::/:/bin/false\n"
        )
        (self.folder / "group").write_text(f"{USER}:x:{os.getgid()}:\n")
        self._env = {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": str(self.folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(self.folder / "group"),
        }
        if os.getuid() == 0:  # root's sshd insists on it
            os.makedirs("/run/sshd", mode=0o755, exist_ok=True)

    def _write_config(self, password, options):
        lines = [
            *options,
            f'HostKey "{self.folder}/host_key"',
            f'AuthorizedKeysFile "{self.folder}/authorized_keys"',
            f"PasswordAuthentication {'no' if password is None else 'yes'}",
            f"PermitEmptyPasswords {'yes' if password == '' else 'no'}",
            "KbdInteractiveAuthentication no",
            "PermitRootLogin yes",
            "PermitOpen 127.0.0.1:*",
            "StrictModes no",
            "UsePAM no",
        ]
        (self.folder / "sshd_config").write_text("\n".join(lines) + "\n")


def _crypt(password):
    crypt = ctypes.CDLL("libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    return crypt(password.encode(), f"$6${secrets.token_hex(8)}".encode()).decode()
