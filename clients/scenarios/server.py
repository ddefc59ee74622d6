"""The real binary, on a test clock and a folder of its own."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

#: Seconds after which a wait counts as a failure.
PATIENCE = 60.0
BINARY = os.environ.get("LATERQ_BINARY", str(Path(__file__).parents[2] / "target/debug/laterq"))


class Server:
    def __init__(self, *flags: str, token: str | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="laterq-")
        self._flags = flags
        self._token = token
        self.port = 0
        self.start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        """Starts on the same data as before, and on any free port."""
        command = [BINARY, "serve", "--test-clock"]
        command += ["--listen", "127.0.0.1:0", "--data", f"{self._folder.name}/data", *self._flags]
        environment = {"LATERQ_TOKEN": self._token} if self._token else {}
        log = Path(self._folder.name, "log")
        with log.open("w") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)

        def address() -> re.Match[str] | None:
            assert self._process.poll() is None, log.read_text()
            return re.search(r"https?://127\.0\.0\.1:(\d+)\D", log.read_text())

        self.port = int(eventually(address)[1])

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._folder.cleanup()

    def move(self, *arguments: str) -> None:
        """Runs `laterq move` with this as the old server."""
        command = [BINARY, "move", "--url", self.url, *arguments]
        ended = subprocess.run(command, capture_output=True, timeout=PATIENCE, env={})
        assert ended.returncode == 0, ended.stderr

    def call(self, method: str, path: str, body: object = None) -> Any:
        """A call under /v1 that goes past the client under test. Bytes are sent as they are."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            text = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request(method, f"/v1/{path}", text, headers)
            response = connection.getresponse()
            reply = response.read()
        finally:
            connection.close()
        assert response.status < 300, reply
        return json.loads(reply or "null")


def eventually(look: Callable[[], T | None]) -> T:
    """Waits for a state that gives no signal, and returns the first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
