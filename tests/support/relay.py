"""A TCP relay on loopback that counts what it carries, and can fall silent as a pulled cable does."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target_port):
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._silenced = [], set()
        self.port = self._listener.getsockname()[1]
        self.bytes_to_server = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self):
        """Connections that are open now carry nothing more, not even their end. New ones work."""
        self._silenced.update(self._sockets)

    def close(self):
        for end in (self._listener, *self._sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._target_port))
                self._sockets += [client, server]
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=[source, sink, sink is server], daemon=True).start()

    def _carry(self, source, sink, to_server):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and source not in self._silenced:
                self.bytes_to_server += len(data) * to_server
                sink.sendall(data)
            if source not in self._silenced:
                sink.shutdown(socket.SHUT_WR)
