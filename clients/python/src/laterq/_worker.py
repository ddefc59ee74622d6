"""The blocking worker: an `AsyncWorker` whose handler runs on a pool of threads."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from ._async_worker import AsyncWorker, check_runs_when_called
from ._background import background
from ._errors import Error
from ._replies import Delivery

if TYPE_CHECKING:
    from ._client import Client

NOT_BLOCKING = "handler: is async; give it to AsyncClient.worker"


class Worker:
    """From `Client.worker`. Call `run`, or have `with` run it in the background.

    A return acks the message and an exception nacks it. Delivery is at least once, so make the
    handler safe to repeat. A worker runs once, in the process that made it.
    """

    def __init__(
        self,
        client: "Client",
        topic: str,
        group: str,
        handler: Callable[[Delivery], object],
        concurrency: int,
        lease: timedelta,
    ) -> None:
        if inspect.iscoroutinefunction(handler):
            raise TypeError(NOT_BLOCKING)
        check_runs_when_called(handler)
        # Keeps the client from being collected, and so closed.
        self._client = client
        self._handler = handler
        # A thread cannot be stopped, so its place must stay taken.
        self._worker = AsyncWorker(
            client._async(),
            topic,
            group,
            self._handle,
            concurrency,
            lease,
            can_cancel_handlers=False,
        )
        self._threads = ThreadPoolExecutor(concurrency, "laterq-handler")
        self._loop = background().loop()
        self._running: Future[None]

    @property
    def failure(self) -> Error | None:
        """Why the last receive failed. None while the worker can work."""
        return self._worker.failure

    def run(self) -> None:
        """Works until `stop`, and then until the running handlers have ended and are settled.

        Ctrl-C drains in the same way before it is raised. The worker raises a refusal of its
        first request, such as of the token, and outlasts every later failure.
        """
        with self:
            # Waits without raising, which leaving the block does.
            self._running.exception()

    def stop(self) -> None:
        """Begins the drain, and returns at once. Any thread or signal handler may call it."""
        self._loop.call_soon_threadsafe(self._worker.stop)

    def __enter__(self) -> Self:
        self._running = background().submit(self._worker.run())
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        try:
            self._running.result()
        finally:
            self._threads.shutdown(wait=False)

    async def _handle(self, delivery: Delivery) -> None:
        await asyncio.wrap_future(self._threads.submit(self._call, delivery))

    def _call(self, delivery: Delivery) -> None:
        try:
            result = self._handler(delivery)
        except (SystemExit, KeyboardInterrupt, StopIteration, GeneratorExit) as error:
            # These would end the loop that all clients share, or never reach it.
            raise RuntimeError(f"the handler raised {error!r}") from error
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(NOT_BLOCKING)
