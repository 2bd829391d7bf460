"""Messages to and from one running agent. Each end notices the other's silence."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hil.errors import file_errors
from hil.lab.faults import LinkLost
from hil.lab.transports import Channel
from hil.protocol.files import Blob, local_path
from hil.protocol.wire import Message, MessageReader, WireError, pack

_CHUNK = 256 << 10


class Connection:
    def __init__(self, channel: Channel, received: bytes, link_s: float) -> None:
        self._channel, self._link_s = channel, link_s
        self._reader = MessageReader()
        self._reader.feed(received)
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self.beat_s = min(1.0, link_s / 4)
        self.in_use = False  # while it is, the agent expects to hear from the host
        threading.Thread(target=self._ping, name="hil-heartbeat", daemon=True).start()

    def send(self, kind: str, /, **fields: Any) -> None:
        self.write(pack(kind, **fields))

    def write(self, data: bytes) -> None:
        try:
            with self._sending:
                self._channel.send(data, self._link_s)
        except TimeoutError:
            raise LinkLost(f"it took no data for {self._link_s:g} s") from None
        except OSError:
            raise self._ended() from None

    def upload(self, blobs: list[Blob]) -> None:
        """Each ends with an empty chunk. Small ones share a write."""
        pending = bytearray()
        for blob in blobs:
            for chunk in _chunks(blob):
                pending += pack("chunk", [chunk])
                if len(pending) >= _CHUNK:
                    self.write(bytes(pending))
                    pending.clear()
            pending += pack("chunk")
        self.write(bytes(pending))

    def receive(self, timeout_s: float | None = None) -> Message:
        timeout_s = timeout_s or self._link_s
        try:
            while (message := self._reader.next()) is None:
                if not (data := self._channel.receive(timeout_s)):
                    raise self._ended()
                self._reader.feed(data)
        except TimeoutError:
            raise LinkLost(f"no heartbeat for {timeout_s:g} s") from None
        except WireError as error:
            raise LinkLost(f"something else writes to the agent's output: {error}") from None
        return message

    def close(self) -> None:
        self._closed.set()
        self._channel.close()

    def _ping(self) -> None:
        while not self._closed.wait(self._link_s / 4):
            if self.in_use:
                with suppress(LinkLost, ValueError):  # whoever waits for a reply will notice
                    self.send("ping")

    def _ended(self) -> LinkLost:
        said = self._channel.errors().strip().splitlines()
        return LinkLost("the agent or its connection ended" + (f" ({said[-1]:.300})" if said else ""))


def _chunks(blob: Blob) -> Iterator[bytes]:
    with file_errors(local_path(blob)), blob.open() as file:
        yield from iter(lambda: file.read(_CHUNK), b"")
