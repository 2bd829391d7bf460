import socket
import time
from contextlib import closing

from benchmarks.slow_link import SlowLink


def test_the_link_delays_and_counts_round_trips_rather_than_messages():
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(SlowLink(listener.getsockname()[1], 0.05)) as link:
        with socket.create_connection(("127.0.0.1", link.port)) as client, listener.accept()[0] as server:
            began = time.monotonic()
            for _ in range(3):
                client.sendall(b"a")
                client.sendall(b"b")
                server.sendall(server.recv(2, socket.MSG_WAITALL))
                assert client.recv(2, socket.MSG_WAITALL) == b"ab"
        assert time.monotonic() - began >= 0.15
        assert (link.round_trips, link.bytes_to_server) == (3, 6)
