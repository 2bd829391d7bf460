"""From a board's shell to a running agent."""

import errno
import json
import os
import shlex
import sys
import time

from hil.agent.job import DISK_FULL
from hil.agent.modules import REQUIRED
from hil.errors import LabFault
from hil.lab.drivers.agent import bundle
from hil.lab.faults import NoAccess, Unfit
from hil.lab.inventory.board import Board
from hil.lab.transports import Channel, Transport
from hil.places import cache_dir

_OLDEST_PYTHON = (3, 9)
_MARK = b"\nhil-agent-python "
_MAX_NOISE = 4 << 20
_SLOW_START_S = 45  # on top of the time to connect: a first start compiles the bundle, on what may be a slow core
# Any Python can run this, and any shell pass it on. The working folder leaves the path, since its files are not ours.
_LOADER = (
    "import os,sys;sys.path[:]=filter(None,sys.path);"
    'os.write(1,("%shil-agent-python %d.%d%s"%((os.linesep,)+sys.version_info[:2]+(os.linesep,))).encode());'
    'exec(eval(sys.stdin.readline() or "str()"))'
)


def start_timeout_s(board: Board) -> float:
    return board.config.timeouts.connect_s + _SLOW_START_S


def launch(board: Board, transport: Transport) -> tuple[Channel, bytes]:
    """Gives the channel, and the start of the agent's messages if some have been read already."""
    channel = transport.start(_command(board))
    try:
        return channel, _Handshake(board, channel).run()
    except BaseException:
        channel.close()
        raise


def _python(board: Board) -> str:
    return board.config.python or (sys.executable if board.config.local else "python3")


def _workdir(board: Board) -> str | None:
    """None leaves the choice to the board."""
    return board.config.workdir or (str(cache_dir().absolute() / "boards" / board.name) if board.config.local else None)


def _command(board: Board) -> str:
    sudo = ["sudo", "-n"] if board.config.privilege == "sudo" else []
    variables = [f"{name}={value}" for name, value in board.profile.env.items()]
    python = shlex.quote(_python(board))
    if _python(board).startswith("~/"):
        python = '"$HOME"/' + shlex.quote(_python(board)[2:])
    launcher = shlex.join([*sudo, "env", *variables] if variables else sudo)
    return f"exec {launcher} {python} -u -c {shlex.quote(_LOADER)}"


class _Handshake:
    def __init__(self, board: Board, channel: Channel) -> None:
        self._board, self._channel = board, channel
        self._deadline = time.monotonic() + start_timeout_s(board)
        self._received = b""

    def run(self) -> bytes:
        self._check_version(self._line(after=_MARK))
        call = f"boot({list(REQUIRED)!r}, {_workdir(self._board)!r}, {bundle.digest()!r})"
        self._send(ascii(f"{bundle.sources()['hil/agent/bootstrap.py']}\n{call}"))
        word, _, detail = self._line().partition(" ")
        if word == "send":
            self._send(json.dumps(bundle.sources()))
            word, _, detail = self._line().partition(" ")
        if word != "ready":
            raise self._explain(word, detail)
        return self._received

    def _check_version(self, version: str) -> None:
        if tuple(int(part) for part in version.split(".") if part.isdecimal()) < _OLDEST_PYTHON:
            raise NoAccess(
                f"{_python(self._board)} is Python {version}, and 3.9 is needed. Name another with 'python'."
            )

    def _explain(self, word: str, detail: str) -> LabFault:
        if word == "missing":
            packages = " ".join(sorted({REQUIRED.get(name, "python3-modules") for name in detail.split()}))
            modules = ", ".join(detail.split())
            return NoAccess(f"its Python lacks the standard module {modules}. On Yocto, add {packages} to the image.")
        if word != "unwritable":
            return LabFault(f"the agent did not start, and said: {word:.100} {detail:.200}")
        number, _, problem = detail.partition(" ")
        if number in map(str, DISK_FULL):
            return Unfit(f"the disk is full ({problem}). Free some space, or set 'workdir' to a larger disk.")
        kind = LabFault if number == str(errno.EIO) else NoAccess
        return kind(f"cannot write to {problem}. Set 'workdir' to a folder that this user may write to.")

    def _send(self, line: str) -> None:
        try:
            self._channel.send(f"{line}\n".encode(), self._board.config.timeouts.link_s)
        except OSError:
            raise self._ended() from None

    def _line(self, after: bytes = b"") -> str:
        """Whatever a login script prints comes before `after`, and is passed over."""
        while b"\n" not in (rest := self._received.partition(after)[2] if after else self._received):
            try:
                data = self._channel.receive(max(0.01, self._deadline - time.monotonic()))
            except TimeoutError:
                data = None
            if data is None or time.monotonic() > self._deadline:
                waited = f"Python did not start within {start_timeout_s(self._board):g} s{self._last_words()}"
                raise LabFault(f"{waited}. Check that no login script waits for input.")
            if not data:
                raise self._ended()
            self._received = self._received[-_MAX_NOISE:] + data
        line, _, self._received = rest.partition(b"\n")
        return line.decode(errors="replace")

    def _ended(self) -> LabFault:
        said, python = self._last_words(), _python(self._board)
        if "sudo" in said:
            return NoAccess(f"sudo refused to start Python{said}. Allow it with NOPASSWD, or set 'privilege: none'.")
        if os.path.basename(python) in said:
            return NoAccess(f"cannot run {python}{said}. Install Python 3.9 or newer, or give its path with 'python'.")
        return LabFault(f"the connection ended before the agent started{said}. Check the board and its link.")

    def _last_words(self) -> str:
        lines = (self._received.decode(errors="replace") + "\n" + self._channel.errors()).strip().splitlines()
        return f" ({lines[-1].strip():.300})" if lines else ""
