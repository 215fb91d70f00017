"""Plain HTTP to a port of the loopback address."""

from dataclasses import dataclass, field
from http.client import HTTPConnection
from urllib.parse import unquote

LOOPBACK = "127.0.0.1"


@dataclass
class Request:
    method: str
    # The path and the query, percent-encoded.
    target: str
    # With names in lower case.
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    def __str__(self) -> str:
        return f"{self.method} {unquote(self.target)}"


@dataclass
class Response:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


def send(port: int, request: Request) -> Response:
    connection = HTTPConnection(LOOPBACK, port, timeout=60)
    try:
        connection.request(request.method, request.target, request.body or None, request.headers)
        answer = connection.getresponse()
        headers = {name.lower(): value for name, value in answer.getheaders()}
        return Response(answer.status, headers, answer.read())
    finally:
        connection.close()


def failure(status: int, code: str, more: str = "") -> Response:
    """An error as the stores send it."""
    text = f"<Error><Code>{code}</Code><Message>The test's doing.</Message>{more}</Error>"
    return Response(status, {"content-type": "application/xml"}, text.encode())
