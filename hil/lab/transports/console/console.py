"""Slices of the console's text, and commands over it."""

import re
import secrets
import shlex
import time
from dataclasses import dataclass

from hil.config.secrets import redact
from hil.errors import LabFault
from hil.lab.transports.console.capture import ConsoleCapture
from hil.lab.transports.console.config import SerialConfig
from hil.lab.transports.console.events import kernel_events

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_AT_END = rf"(?:{_ESCAPE.pattern})*\Z"
_LOGIN = r"(?<!Last )login: "
_PROMPT = re.compile(
    rf"(?P<refused>Login incorrect)|(?:(?P<login>{_LOGIN})|(?P<password>[Pp]assword: ?)|(?P<loader>=> )|[#$] ){_AT_END}"
)
_BOOTED = re.compile(rf"{_LOGIN}|\(automatic login\)|Please press Enter to activate this console")
_ANSWER_S = 5.0  # for a prompt, before asking again
_INTERRUPT = "\x03"


@dataclass(frozen=True)
class ConsoleResult:
    returncode: int
    output: str  # both streams, and whatever the kernel printed meanwhile


class Console:
    """Only one process can have a port open, so open it under the board's lease."""

    def __init__(self, config: SerialConfig) -> None:
        self._config = config
        self._capture = ConsoleCapture(config)

    def open(self) -> None:
        self._capture.start()

    def close(self) -> None:
        self._capture.stop()

    def mark(self) -> int:
        return self._capture.position()

    def since(self, mark: int) -> str:
        return _readable(self._capture.with_alarms_since(mark))

    def run(self, command: str, timeout_s: float = 30) -> ConsoleResult:
        """Log in if need be and run a shell command."""
        deadline = time.monotonic() + timeout_s
        self._log_in(deadline)
        token = secrets.token_hex(4)
        # The quotes keep the echo of what is typed from looking like the markers.
        start = self._type(f"echo '<'{token}; sh -c {shlex.quote(command)} </dev/null; echo {token}'>'$?")
        if not (end := self._capture.wait_for(re.compile(rf"{token}>(\d+)\n"), start, deadline - time.monotonic())):
            self._capture.write(_INTERRUPT)
            raise LabFault(f"`{command}` did not finish on the console within {timeout_s:g} s")
        return ConsoleResult(int(end[1]), _readable(end.string[: end.start()].rpartition(f"<{token}\n")[2]))

    def reboot(self, timeout_s: float = 120) -> None:
        """Reboot from a shell, or else with SysRq, and wait for the login prompt."""
        deadline = time.monotonic() + timeout_s
        try:
            self._log_in(min(deadline, time.monotonic() + 3 * _ANSWER_S))
        except LabFault:
            start = self._reboot_by_sysrq()
        else:
            start = self._type("sync; reboot || sudo -n reboot || echo cannot' 'reboot")
            if self._capture.wait_for(re.compile("cannot reboot"), start, 2):
                start = self._reboot_by_sysrq()
        # Only listen from here on: any key would stop the boot loader's countdown.
        if not self._capture.wait_for(_BOOTED, start, deadline - time.monotonic()):
            raise LabFault(f"no login prompt on the console {self._config.url} {timeout_s:g} s after the reboot")

    def _reboot_by_sysrq(self) -> int:
        start = self.mark()
        self._capture.send_break()
        self._capture.write("b")
        if not self._capture.wait_for(re.compile("Resetting|U-Boot|Booting Linux"), start, _ANSWER_S):
            raise LabFault(f"the console {self._config.url} gives neither a shell that may reboot nor SysRq")
        return start

    def _type(self, line: str) -> int:
        start = self.mark()
        self._capture.write(line + "\n")
        return start

    def _log_in(self, deadline: float) -> None:
        first = start = self._type(_INTERRUPT)  # ends whatever was left running or half typed
        answered = ""  # the prompt that was last given the user's name or password
        while (left_s := deadline - time.monotonic()) > 0:
            prompt = self._settled_prompt(start, min(left_s, _ANSWER_S))
            if prompt is None:
                # A slow board may take this line for the password, and its refusal then says nothing of ours.
                start, answered = self._type(""), "" if answered == "login" else answered
            elif prompt["refused"] and answered:
                raise LabFault(
                    f"the console {self._config.url} refused the login of {self._config.user}. "
                    "Set `serial.user` and `serial.password`."
                )
            elif prompt["refused"] or (prompt["login"] and answered == "login"):
                # The late answer to something typed earlier. A second name would be taken for the password.
                start += prompt.end()
            elif prompt["login"]:
                start, answered = self._type(self._config.user), "login"
            elif prompt["password"]:
                password, answered = self._config.password, "password" if answered == "login" else ""
                start = self._type(password.get_secret_value() if password and answered else "")
            elif prompt["loader"]:
                booting = self._type("boot")
                self._capture.wait_for(_BOOTED, booting, left_s)
                start = self._type("")
            else:
                return
        seen = "".join(f" It shows: {event.line}" for event in kernel_events(self.since(first))[:1])
        raise LabFault(f"no shell prompt on the console {self._config.url}.{seen} Check the cable and `serial.baud`.")

    def _settled_prompt(self, start: int, timeout_s: float) -> re.Match[str] | None:
        """A prompt that nothing follows: getty throws away what is typed while it restarts."""
        deadline = time.monotonic() + timeout_s
        while (prompt := self._capture.wait_for(_PROMPT, start, deadline - time.monotonic())) is not None:
            time.sleep(0.15)
            if prompt["refused"] or self._capture.since(start) == prompt.string:
                return prompt
            if time.monotonic() > deadline:
                break
        return None


def _readable(text: str) -> str:
    """A console may echo the password that was typed. Its text is masked as a job's log is."""
    return redact(_ESCAPE.sub("", text))
