"""The thread on whose event loop all blocking clients of a process make their calls."""

import asyncio
import atexit
import contextlib
import os
import selectors
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from ._async_client import AsyncClient

T = TypeVar("T")

EXIT_SECONDS = 5.0


class Background:
    def __init__(self) -> None:
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._clients: dict[object, AsyncClient] = {}

    def client(self, owner: object, make: Callable[[], AsyncClient]) -> AsyncClient:
        """The owner's client in this process."""
        return self._clients.get(owner) or self._clients.setdefault(owner, make())

    def release(self, owner: object) -> None:
        """Closes the owner's client without waiting, as the garbage collector calls this."""
        if self._loop is None:
            self._clients.pop(owner, None)
        elif owner in self._clients:
            self.submit(self._close([owner]))

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self.loop())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = self.submit(work)
        try:
            return future.result()
        finally:
            # After a KeyboardInterrupt, a poll must not go on to take messages.
            future.cancel()

    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is not None:
            return self._loop
        with self._starting:
            if self._loop is None:
                # A forked child would share an epoll with its parent, and could disturb it.
                selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
                loop = asyncio.SelectorEventLoop(selector)
                threading.Thread(target=loop.run_forever, name="laterq", daemon=True).start()
                self._loop = loop
            return self._loop

    def close_all(self) -> None:
        if self._loop is not None:
            with contextlib.suppress(TimeoutError):
                self.submit(self._close(list(self._clients))).result(EXIT_SECONDS)

    async def _close(self, owners: list[object]) -> None:
        for owner in owners:
            if client := self._clients.get(owner):
                await client.close()
                self._clients.pop(owner, None)


def background() -> Background:
    return _generations[-1]


# A forked child has no thread and starts anew. It keeps what it inherited from being collected,
# which would close its parent's connections.
_generations = [Background()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _generations.append(Background()))
atexit.register(lambda: background().close_all())
