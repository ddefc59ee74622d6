"""What one scenario works with: a topic of its own, and a client behind a proxy of its own."""

import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from driver import Call, Driver
from proxy import Proxy
from server import Server, eventually

GROUP = "workers"


class Scene:
    def __init__(self, topic: str, driver: Driver, server: Server, cleanup: ExitStack) -> None:
        self.topic = topic
        self.server = server
        self._driver = driver
        self._cleanup = cleanup
        self.proxy = self.another_proxy()
        self.client = {"url": self.proxy.url, "retry_for": "50000ms"}

    def another_proxy(self) -> Proxy:
        return self._cleanup.enter_context(closing(Proxy(self.server)))

    def unreachable_url(self) -> str:
        """A port that this scene holds, and on which nothing listens."""
        unheard = self._cleanup.enter_context(socket.socket())
        unheard.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{unheard.getsockname()[1]}"

    def own_server(self, *flags: str, token: str | None = None) -> None:
        """For a scenario that kills the server, moves its clock or needs other settings."""
        self.server = self._cleanup.enter_context(closing(Server(*flags, token=token)))
        self.proxy.upstream = self.server

    def start(self, op: str, request: object = None, /, **fields: object) -> Call:
        names = {"topic": self.topic, "group": GROUP, "name": "daily"}
        request = fields if request is None else request
        return self._driver.start({"op": op, "client": self.client, **names, "request": request})

    def do(self, op: str, request: object = None, /, **fields: object) -> Any:
        return self.start(op, request, **fields).ok()

    def work(self, concurrency: int = 1, lease: str = "600000ms") -> Call:
        worker = self.start("work", concurrency=concurrency, lease=lease)
        self._cleanup.callback(lambda: worker.reply.done() or self.do("stop", worker=worker.id))
        eventually(lambda: self.proxy.seen("receive"))
        return worker

    def failure(self, worker: Call) -> Any:
        """Why the worker cannot work, or None."""
        assert not worker.reply.done(), worker.reply.result()
        return self.do("failure", worker=worker.id)

    def send_at_once(self, messages: list[dict[str, object]]) -> list[Call]:
        self.proxy.latency = 0.5
        return [self.start("send", message) for message in messages]

    def finish(self, delivery: Any, outcome: str = "return", **fields: object) -> None:
        self.do("finish", receipt=delivery["receipt"], outcome=outcome, **fields)

    def direct(self, method: str, path: str = "", body: object = None) -> Any:
        """A call on the topic that goes past the client."""
        return self.server.call(method, f"topics/{self.topic}{path}", body)

    def publish(self, *bodies: object) -> list[str]:
        published = self.direct("POST", "/messages", [{"body": body} for body in bodies])
        return [message["id"] for message in published]

    def stored(self) -> list[Any]:
        messages: list[Any] = self.direct("GET", "/messages?limit=1000")["messages"]
        return messages

    def reaches(self, message_id: str, state: str) -> Any:
        """Waits until the group has the message in this state, and gives its trace."""

        def trace() -> Any:
            groups = self.direct("GET", f"/messages/{message_id}")["groups"]
            return next((group for group in groups if group["state"] == state), None)

        return eventually(trace)


Scenario = Callable[[Scene], None]


def same(actual: object, expected: object) -> None:
    assert actual == expected, f"{actual!r:.2000} is not {expected!r:.2000}"


def has(actual: Any, **expected: object) -> None:
    same({name: actual.get(name) for name in expected}, expected)
