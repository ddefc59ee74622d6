"""An HTTP proxy that records requests, and fails them on demand."""

import json
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from server import PATIENCE, Server

PASSED_ON = ["Authorization", "If-Match", "If-None-Match", "ETag", "Retry-After"]


@dataclass
class Answer:
    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)


#: Takes the call that passes a request on, and gives the answer, or None to close the connection.
Fault = Callable[[Callable[[], Answer]], Answer | None]


@dataclass
class Request:
    action: str
    content: bytes
    arrived: float = field(default_factory=time.monotonic)

    @property
    def body(self) -> Any:
        return json.loads(self.content or "null")


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream: Server) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        #: Seconds that each request takes at least, as on a long line.
        self.latency = 0.0
        #: By the last segment of the path: what befalls the next such requests.
        self.faults: dict[str, list[Fault]] = {}
        self.requests: list[Request] = []
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def seen(self, action: str) -> list[Request]:
        return [request for request in self.requests if request.action == action]

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client that leaves and a server that is killed both end the connection, as intended.
        if not isinstance(sys.exception(), OSError | HTTPException):
            super().handle_error(request, client_address)


def lose_reply(forward: Callable[[], Answer]) -> None:
    forward()


def refuse(status: int, code: str, retry_after: str | None = None) -> Fault:
    problem = {"status": status, "code": code, "detail": "try again"}
    headers = {"Retry-After": retry_after} if retry_after else {}
    return lambda _: Answer(status, json.dumps(problem).encode(), headers)


def foreign(status: int, page: bytes = b"<html>Not laterq</html>") -> Fault:
    return lambda _: Answer(status, page)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        action = self.path.partition("?")[0].rpartition("/")[2]
        self.server.requests.append(Request(action, body))
        time.sleep(self.server.latency)
        faults = self.server.faults.get(action)
        answer = faults.pop(0)(lambda: self.forward(body)) if faults else self.forward(body)
        if answer is None:
            self.close_connection = True
            return
        self.send_response(answer.status)
        self.send_header("Content-Type", f"application/{'problem+' * (answer.status >= 400)}json")
        self.send_header("Content-Length", str(len(answer.body)))
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def forward(self, body: bytes) -> Answer:
        port = self.server.upstream.port
        with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as upstream:
            upstream.request(self.command, self.path, body, _passed_on(self.headers))
            response = upstream.getresponse()
            return Answer(response.status, response.read(), _passed_on(response.headers))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay  # noqa: N815


def _passed_on(headers: Message) -> dict[str, str]:
    return {name: headers[name] for name in PASSED_ON if name in headers}
