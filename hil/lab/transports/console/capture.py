"""Read a serial port in the background, and keep reading when it drops out and comes back."""

import codecs
import contextlib
import re
import threading
import time

import serial

from hil.errors import LabFault
from hil.lab.transports.console.config import SerialConfig
from hil.lab.transports.console.events import kernel_events
from hil.protocol.fatal_phrases import FATAL_PHRASES

KEPT_CHARACTERS = 1 << 20
_POLL_S = 0.02
_REOPEN_S = 0.3
_BATCH = 1 << 16


class ConsoleCapture:
    """Positions count every character since the start, so they stay valid when old text is dropped."""

    def __init__(self, config: SerialConfig) -> None:
        self._config = config
        self._port: serial.Serial | None = None
        self._reader: threading.Thread | None = None
        self._stopping = threading.Event()
        self._changed = threading.Condition()
        self._text = ""
        self._dropped = 0
        self._alarms: dict[str, tuple[int, str]] = {}  # of each kind, where the last dropped line ended, and its text

    def start(self) -> None:
        if self._reader:
            return
        try:
            self._port = self._open()
        except (OSError, ValueError, KeyError) as error:  # pyserial trips over its own message for a bad option
            raise LabFault(
                f"cannot open the console {self._config.url}: {error}. Check `serial.url`, that no terminal program "
                "holds the port, and that you may use it (on Debian, the group dialout)."
            ) from error
        self._stopping.clear()
        self._reader = threading.Thread(target=self._read, name=f"console {self._config.url}", daemon=True)
        self._reader.start()

    def stop(self) -> None:
        if self._reader:
            self._stopping.set()
            self._reader.join()
            self._reader = None
            self._disconnect()

    def position(self) -> int:
        with self._changed:
            return self._dropped + len(self._text)

    def since(self, position: int) -> str:
        with self._changed:
            return self._text[max(position - self._dropped, 0) :]

    def with_alarms_since(self, position: int) -> str:
        """As `since`, after any lines that told of a fault and have been dropped."""
        with self._changed:
            alarms = [line for end, line in sorted(set(self._alarms.values())) if end > position]
            return "".join([*alarms, self.since(position)])

    def wait_for(self, pattern: re.Pattern[str], position: int, timeout_s: float) -> re.Match[str] | None:
        with self._changed:
            return self._changed.wait_for(lambda: pattern.search(self.since(position)), max(timeout_s, 0))

    def write(self, text: str) -> None:
        """Paced, since a UART without flow control drops what overruns its small FIFO."""
        data = text.encode()
        try:
            for start in range(0, len(data), 16):
                self._connected().write(data[start : start + 16])
                time.sleep(0.002)
        except OSError as error:
            raise LabFault(f"lost the console {self._config.url}: {error}") from error

    def send_break(self) -> None:
        with contextlib.suppress(OSError):  # not every adapter can
            self._connected().send_break()

    def _connected(self) -> serial.Serial:
        if (port := self._port) is None:
            raise serial.SerialException("the port is not open")
        return port

    def _open(self) -> serial.Serial:
        # Two readers of one device would each get half of the text.
        return serial.serial_for_url(self._config.url, self._config.baud, timeout=5, exclusive=True)

    def _disconnect(self) -> None:
        port, self._port = self._port, None
        if port:
            # pyserial sleeps for 0.3 s after it has closed a socket, which every lease would pay.
            closing = threading.Thread(target=_close, args=[port], daemon=True)
            closing.start()
            while port.is_open and closing.is_alive():
                closing.join(0.002)

    def _read(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while not self._stopping.wait(_POLL_S):
            data = bytearray()
            try:
                port = self._port = self._port or self._open()
                # Ask for no more than is there: a read that fails halfway would lose the board's last words.
                while len(data) < _BATCH and (waiting := port.in_waiting):
                    data += (chunk := port.read(waiting))
                    if len(chunk) < waiting:  # how RFC 2217 shows the end of its connection
                        raise serial.SerialException
            except (OSError, ValueError):  # a USB adapter that is powered by the board vanishes with it
                self._disconnect()
            self._append(decoder.decode(data))
            if not self._port:
                self._stopping.wait(_REOPEN_S)

    def _append(self, text: str) -> None:
        if not text:
            return
        with self._changed:
            self._text += text.replace("\r", "").replace("\0", "")
            if (excess := len(self._text) - KEPT_CHARACTERS) > 0:
                self._drop(self._text.find("\n", excess - 1) + 1 or excess)  # whole lines, so that none is missed
            self._changed.notify_all()

    def _drop(self, size: int) -> None:
        dropped, self._text = self._text[:size], self._text[size:]
        for line in dropped.splitlines(keepends=True):
            self._dropped += len(line)
            phrases = filter(line.lower().__contains__, FATAL_PHRASES)
            for kind in (*phrases, *(event.kind for event in kernel_events(line))):
                self._alarms[kind] = self._dropped, line


def _close(port: serial.Serial) -> None:
    with contextlib.suppress(OSError):
        port.close()
