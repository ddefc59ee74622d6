"""The loop that receives, runs handlers, extends their leases and settles."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from ._errors import Error, ServerError
from ._replies import Delivery, Settled
from ._requests import Duration, group_path
from ._retry import Backoff, persist

if TYPE_CHECKING:
    from ._async_client import AsyncClient

DEFAULT_CONCURRENCY = 10
DEFAULT_LEASE = timedelta(seconds=30)
#: What a server takes in one array by default.
MOST_PER_CALL = 1000
#: Well within the 32 KiB that the server keeps.
ERROR_CHARS = 4000
#: Closing a poll whose answer is on its way would cost those messages a lease and an attempt.
LAST_POLL_SECONDS = 0.5
#: A server that is shutting down answers every poll at once, and empty.
SHORTEST_EMPTY_POLL_SECONDS = 0.2

log = logging.getLogger("laterq")


class Snooze(Exception):  # noqa: N818
    """Raised by a handler: the message comes back after `delay`, and no attempt is spent."""

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.delay = delay


class Reject(Exception):  # noqa: N818
    """Raised by a handler: the message becomes a dead letter at once, with this text."""


class AsyncWorker:
    """From `AsyncClient.worker`. Await `run`, or have `async with` run it in the background.

    A return acks the message and an exception nacks it. Delivery is at least once, so make the
    handler safe to repeat. A worker runs once.
    """

    def __init__(
        self,
        client: "AsyncClient",
        topic: str,
        group: str,
        handler: Callable[[Delivery], Awaitable[object]],
        concurrency: int,
        lease: timedelta,
    ) -> None:
        if concurrency < 1:
            raise ValueError(f"concurrency: is {concurrency}; give at least 1")
        if not timedelta(0) < lease <= timedelta(hours=12):
            raise ValueError(f"lease: {lease} is out of range; give 1 ms to 12 hours")
        self._name = group_path(topic, group)
        self._client = client
        self._group = (topic, group)
        self._handler = handler
        self._concurrency = concurrency
        self._lease = lease
        self._stopping = asyncio.Event()
        self._shift: asyncio.Task[None] | None = None
        #: By receipt: the task of each message that is not yet settled.
        self._held: dict[str, asyncio.Task[None]] = {}
        #: Receipts that gather for the next ack.
        self._finished: set[str] = set()
        self._acking = asyncio.Lock()

    async def run(self) -> None:
        """Works until `stop`, and then until the running handlers have ended and are settled.

        Cancelling it drains in the same way; cancelling again cancels the handlers. It outlasts a
        server that is away, and raises a refusal, such as of the token or of a deleted group.
        """
        shift = self._start()
        try:
            await asyncio.shield(shift)
        except asyncio.CancelledError:
            self.stop()
            await shift
            raise

    def stop(self) -> None:
        """Begins the drain, and returns at once."""
        self._stopping.set()

    async def __aenter__(self) -> Self:
        self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()
        if self._shift is not None:
            await self._shift

    def _start(self) -> asyncio.Task[None]:
        if self._shift is not None:
            raise RuntimeError("a worker runs once; make another")
        self._shift = asyncio.create_task(self._work())
        return self._shift

    async def _work(self) -> None:
        receiving = asyncio.create_task(self._receive())
        stopping = asyncio.create_task(self._stopping.wait())
        extending = asyncio.create_task(self._extend())
        try:
            await asyncio.wait([receiving, stopping], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([receiving], timeout=LAST_POLL_SECONDS)
            receiving.cancel()
            await asyncio.wait([receiving, *self._held.values()])
        finally:
            tasks: list[asyncio.Task[Any]] = [receiving, stopping, extending, *self._held.values()]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if not receiving.cancelled():
            receiving.result()

    async def _receive(self) -> None:
        backoff = Backoff()
        while not self._stopping.is_set():
            free = min(self._concurrency - len(self._held), MOST_PER_CALL)
            if free <= 0:
                await asyncio.wait(self._held.values(), return_when=asyncio.FIRST_COMPLETED)
                continue
            started = time.monotonic()
            try:
                deliveries = await self._client.receive(*self._group, max=free, lease=self._lease)
            except Error as error:
                if not _may_pass(error):
                    log.error("the worker of %s ends: %s", self._name, error)
                    raise
                log.warning("cannot receive from %s; trying again: %s", self._name, error)
                await backoff.pause()
                continue
            backoff = Backoff()
            for delivery in deliveries:
                self._held[delivery.receipt] = asyncio.create_task(self._process(delivery))
            if not deliveries:
                await asyncio.sleep(started + SHORTEST_EMPTY_POLL_SECONDS - time.monotonic())

    async def _process(self, delivery: Delivery) -> None:
        receipt = delivery.receipt
        try:
            try:
                await self._handler(delivery)
            except Snooze as snooze:
                await self._snooze(receipt, snooze.delay)
            except Reject as reject:
                await self._nack(receipt, str(reject), dead=True)
            except Exception as error:
                log.exception("the handler of %s failed on %s", self._name, delivery.id)
                await self._nack(receipt, f"{type(error).__name__}: {error}")
            else:
                await self._ack(receipt)
        except Error as error:
            log.warning("cannot settle for %s; the lease will run out: %s", self._name, error)
        finally:
            self._held.pop(receipt, None)

    async def _ack(self, receipt: str) -> None:
        self._finished.add(receipt)
        async with self._acking:
            # Unless the task before took it along.
            while receipt in self._finished:
                count = min(len(self._finished), MOST_PER_CALL)
                receipts = [self._finished.pop() for _ in range(count)]
                await self._settle(partial(self._client.ack, *self._group, receipts))

    async def _nack(self, receipt: str, error: str, dead: bool = False) -> None:
        error = error[:ERROR_CHARS].encode(errors="backslashreplace").decode()
        await self._settle(
            partial(self._client.nack, *self._group, receipt, error=error, dead=dead)
        )

    async def _snooze(self, receipt: str, delay: Duration) -> None:
        try:
            await self._settle(partial(self._client.snooze, *self._group, receipt, delay))
        except ServerError as error:
            if error.status != 400:
                raise
            # The refusal of a bad delay is best seen on the message.
            await self._nack(receipt, error.detail)

    async def _settle(self, call: Callable[[], Awaitable[Settled]]) -> None:
        if stale := (await persist(self._lease.total_seconds(), call)).stale:
            log.warning(
                "%d deliveries of %s were over before being settled", len(stale), self._name
            )

    async def _extend(self) -> None:
        period = self._lease.total_seconds() / 3
        # Each call is a task, so that one on a dead connection holds up no later one.
        async with asyncio.TaskGroup() as calls:
            while True:
                await asyncio.sleep(period)
                held = list(self._held)
                for start in range(0, len(held), MOST_PER_CALL):
                    calls.create_task(
                        self._extend_some(held[start : start + MOST_PER_CALL], period)
                    )

    async def _extend_some(self, receipts: list[str], seconds: float) -> None:
        try:
            await persist(
                seconds, partial(self._client.extend, *self._group, receipts, self._lease)
            )
        except Error as error:
            log.warning("cannot extend the leases of %s: %s", self._name, error)


def _may_pass(error: Error) -> bool:
    if isinstance(error, ServerError):
        return error.status in (200, 409, 429) or error.status >= 500
    return error.retryable
