"""The runner's end of the protocol."""

import itertools
import json
import subprocess
import threading
from concurrent.futures import Future
from queue import Queue
from typing import Any

from server import PATIENCE


class Call:
    """A command that is under way."""

    def __init__(self, number: int) -> None:
        self.id = number
        self.reply: Future[dict[str, Any]] = Future()
        self.handling: Queue[Any] = Queue()

    def ok(self) -> Any:
        reply = self.reply.result(PATIENCE)
        assert "error" not in reply, reply
        return reply.get("ok")

    def error(self) -> Any:
        reply = self.reply.result(PATIENCE)
        assert "error" in reply, reply
        return reply["error"]

    def next_delivery(self) -> Any:
        return self.handling.get(timeout=PATIENCE)


class Driver:
    def __init__(self, command: list[str]) -> None:
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._numbers = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._writing = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def start(self, command: dict[str, Any]) -> Call:
        assert self._process.stdin
        with self._writing:
            call = Call(next(self._numbers))
            self._calls[call.id] = call
            self._process.stdin.write(json.dumps({"id": call.id, **command}).encode() + b"\n")
            self._process.stdin.flush()
        return call

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        assert self._process.stdout
        try:
            for line in self._process.stdout:
                reply = json.loads(line)
                if "handling" in reply:
                    self._calls[reply["id"]].handling.put(reply["handling"])
                else:
                    self._calls.pop(reply["id"]).reply.set_result(reply)
        finally:
            self._process.kill()
            for call in list(self._calls.values()):
                call.reply.set_exception(EOFError("the driver has ended"))
