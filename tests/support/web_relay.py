"""A web relay on loopback that records what it is asked."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    body: str
    authorization: str | None


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append(Request(self.command, self.path, body, self.headers.get("Authorization")))
        self.send_response(self.server.status)
        self.end_headers()

    do_GET = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


@contextmanager
def web_relay(status=200):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.status, server.url = [], status, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
