"""A TCP proxy on loopback that delays what it carries, without limiting how much.

It counts round trips as the longest chain of data that was sent after other data had arrived. That can only be too
many, and a busy machine does not change it.
"""

import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

_Line = SimpleQueue[tuple[float, bytes, int]]  # when it is due, the data, and the crossings behind it


class SlowLink:
    def __init__(self, target_port: int, round_trip_s: float) -> None:
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._delay_s = round_trip_s / 2
        self._crossings = {True: 0, False: 0}  # behind the latest data to reach the server, and the client
        self.bytes_to_server = self.bytes_to_client = 0
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def round_trips(self) -> int:
        return self._crossings[False] // 2

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._target_port))
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    line: _Line = SimpleQueue()
                    threading.Thread(target=self._take, args=(source, line, sink is server), daemon=True).start()
                    threading.Thread(target=self._give, args=(sink, line, sink is server), daemon=True).start()

    def _take(self, source: socket.socket, line: _Line, to_server: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if to_server:
                    self.bytes_to_server += len(data)
                else:
                    self.bytes_to_client += len(data)
                line.put((time.monotonic() + self._delay_s, data, self._crossings[not to_server] + 1))
        line.put((0.0, b"", 0))

    def _give(self, sink: socket.socket, line: _Line, to_server: bool) -> None:
        with suppress(OSError):
            while True:
                due, data, crossings = line.get()
                if not data:
                    break
                time.sleep(max(0.0, due - time.monotonic()))
                self._crossings[to_server] = max(self._crossings[to_server], crossings)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
