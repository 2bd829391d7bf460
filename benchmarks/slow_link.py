"""A TCP proxy on loopback that delays what it carries, without limiting how much."""

import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue


class SlowLink:
    def __init__(self, target_port: int) -> None:
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.round_trip_s = 0.0
        self.bytes_to_server = 0
        threading.Thread(target=self._accept, daemon=True).start()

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
                    line: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
                    threading.Thread(target=self._take, args=(source, line, sink is server), daemon=True).start()
                    threading.Thread(target=self._give, args=(sink, line), daemon=True).start()

    def _take(self, source: socket.socket, line: SimpleQueue[tuple[float, bytes]], counted: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if counted:
                    self.bytes_to_server += len(data)
                line.put((time.monotonic() + self.round_trip_s / 2, data))
        line.put((0.0, b""))

    def _give(self, sink: socket.socket, line: SimpleQueue[tuple[float, bytes]]) -> None:
        with suppress(OSError):
            while (item := line.get())[1]:
                time.sleep(max(0.0, item[0] - time.monotonic()))
                sink.sendall(item[1])
            sink.shutdown(socket.SHUT_WR)
