"""Stands between a server and an emulator. It notes each request, and lets a test answer it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from tests.harness.cloud.exchange import LOOPBACK, Request, Response

Forward = Callable[[Request], Response]
# Gives the answer, or None to hang up without one.
Meddler = Callable[[Request, Forward], Response | None]


def pass_on(request: Request, forward: Forward) -> Response:
    return forward(request)


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, forward: Forward):
        super().__init__((LOOPBACK, 0), Handler)
        self.forward = forward
        self.meddler: Meddler = pass_on
        self.seen: list[Request] = []
        self.url = f"http://{LOOPBACK}:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def relay(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        request = Request(self.command, self.path, headers, self.rfile.read(length))
        response = None
        if len(request.body) == length:
            self.server.seen.append(Request(self.command, self.path, dict(headers)))
            response = self.server.meddler(request, self.server.forward)
        if response is None:
            self.close_connection = True
            return
        headers = {"content-length": str(len(response.body))} | response.headers
        self.send_response_only(response.status)
        for name in headers.keys() - {"transfer-encoding", "connection"}:
            self.send_header(name, headers[name])
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)
            # A body that a test has cut short ends with its connection.
            self.close_connection = len(response.body) < int(headers["content-length"])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, format: str, *args: object) -> None:
        pass
