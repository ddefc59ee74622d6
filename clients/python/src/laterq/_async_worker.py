"""The loop that receives, runs handlers, extends their leases and settles."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from ._errors import Error, ServerError
from ._replies import Delivery, Settled
from ._requests import Duration, group_path
from ._retry import Backoff, persist, repeated_for

if TYPE_CHECKING:
    from ._async_client import AsyncClient

DEFAULT_CONCURRENCY = 10
DEFAULT_LEASE = timedelta(seconds=30)
POLL_WAIT = timedelta(seconds=20)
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

    A handler that outlasts its group's `timeout` gets one more lease to end, and is then cancelled.
    For that, the token needs the role `read` too.
    """

    def __init__(
        self,
        client: "AsyncClient",
        topic: str,
        group: str,
        handler: Callable[[Delivery], Awaitable[object]],
        concurrency: int,
        lease: timedelta,
        can_cancel_handlers: bool = True,
    ) -> None:
        if concurrency < 1:
            raise ValueError(f"concurrency: is {concurrency}; give at least 1")
        if not timedelta(0) < lease <= timedelta(hours=12):
            raise ValueError(f"lease: {lease} is out of range; give 1 ms to 12 hours")
        check_runs_when_called(handler)
        self._name = group_path(topic, group)
        self._client = client
        self._group = (topic, group)
        self._handler = handler
        self._concurrency = concurrency
        self._lease = lease
        self._can_cancel_handlers = can_cancel_handlers
        self._stopping = asyncio.Event()
        self._shift: asyncio.Task[None] | None = None
        #: By receipt: the task of each message that is not yet settled.
        self._held: dict[str, asyncio.Task[None]] = {}
        #: By receipt: the task of each running handler, until its lease is lost.
        self._handling: dict[str, asyncio.Task[None]] = {}
        #: Receipts that gather for the next ack.
        self._finished: set[str] = set()
        self._acking = asyncio.Lock()
        self._failure: Error | None = None

    @property
    def failure(self) -> Error | None:
        """Why the last receive failed. None while the worker can work."""
        return self._failure

    async def run(self) -> None:
        """Works until `stop`, and then until the running handlers have ended and are settled.

        Cancelling it drains in the same way; cancelling again cancels the handlers. It raises a
        refusal of its first request, such as of the token, and outlasts every later failure.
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
        backoff, is_first = Backoff(), True
        while not self._stopping.is_set():
            free = min(self._concurrency - len(self._held), MOST_PER_CALL)
            if free <= 0:
                await asyncio.wait(self._held.values(), return_when=asyncio.FIRST_COMPLETED)
                continue
            # A poll that does not wait shows at once whether the worker can work.
            wait = timedelta(0) if is_first or self._failure else POLL_WAIT
            started = time.monotonic()
            try:
                # So that a long poll on a node that hangs is given up soon after its wait.
                with repeated_for(wait.total_seconds()):
                    deliveries = await self._client.receive(
                        *self._group, max=free, wait=wait, lease=self._lease
                    )
            except Error as error:
                earlier, self._failure = self._failure, error
                if is_first and _is_refusal(error):
                    log.error("the worker of %s ends: %s", self._name, error)
                    raise
                if earlier is None or str(earlier) != str(error):
                    log.warning("cannot receive from %s; trying again: %s", self._name, error)
                await backoff.pause(error)
                continue
            finally:
                is_first = False
            if self._failure:
                log.info("receiving from %s again", self._name)
            backoff, self._failure = Backoff(), None
            for delivery in deliveries:
                self._held[delivery.receipt] = asyncio.create_task(self._process(delivery))
            if not deliveries and wait:
                await asyncio.sleep(started + SHORTEST_EMPTY_POLL_SECONDS - time.monotonic())

    async def _process(self, delivery: Delivery) -> None:
        receipt = delivery.receipt
        # A task of its own, whose cancellation is not that of the worker.
        handling = self._handling[receipt] = asyncio.create_task(self._handle(delivery))
        try:
            try:
                await handling
            except Snooze as snooze:
                await self._snooze(receipt, snooze.delay)
            except Reject as reject:
                await self._nack(receipt, _text(reject), dead=True)
            except (KeyboardInterrupt, SystemExit, GeneratorExit):
                raise
            except BaseException as error:
                if self._held[receipt].cancelling():
                    raise
                if handling.cancelled() and receipt not in self._handling:
                    # The server has counted the attempt as failed already.
                    log.warning("the attempt of %s on %s is over", self._name, delivery.id)
                    return
                log.exception("the handler of %s failed on %s", self._name, delivery.id)
                await self._nack(receipt, f"{type(error).__name__}: {_text(error)}")
            else:
                await self._ack(receipt)
        except Error as error:
            log.warning("cannot settle for %s; the lease will run out: %s", self._name, error)
        finally:
            self._held.pop(receipt, None)
            self._handling.pop(receipt, None)

    async def _handle(self, delivery: Delivery) -> None:
        # A plain function has done its work by the time that it returns.
        if inspect.isawaitable(result := self._handler(delivery)):
            await result

    async def _ack(self, receipt: str) -> None:
        self._finished.add(receipt)
        async with self._acking:
            # Unless the task before took it along.
            while receipt in self._finished:
                count = min(len(self._finished), MOST_PER_CALL)
                receipts = [self._finished.pop() for _ in range(count)]
                # Not through `ack`: these are gathered already, and are repeated.
                await self._settle(partial(self._client._settle, *self._group, "ack", receipts))

    async def _nack(self, receipt: str, error: str, dead: bool = False) -> None:
        error = error[:ERROR_CHARS].encode(errors="backslashreplace").decode()
        await self._settle(
            partial(self._client.nack, *self._group, receipt, error=error, dead=dead)
        )

    async def _snooze(self, receipt: str, delay: Duration) -> None:
        try:
            await self._settle(partial(self._client.snooze, *self._group, receipt, delay))
        except (ServerError, TypeError, ValueError, OverflowError) as error:
            if isinstance(error, ServerError) and error.status != 400:
                raise
            # The refusal of a bad delay is best seen on the message.
            await self._nack(receipt, str(error))

    async def _settle(self, call: Callable[[], Awaitable[Settled]]) -> None:
        if stale := (await persist(self._lease.total_seconds(), call, _may_pass)).stale:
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
            extend = partial(self._client.extend, *self._group, receipts, self._lease)
            stale = (await persist(seconds, extend, _may_pass)).stale
        except Error as error:
            log.warning("cannot extend the leases of %s: %s", self._name, error)
        else:
            await self._lose([self._handling.pop(it) for it in stale if it in self._handling])

    async def _lose(self, handlers: list[asyncio.Task[None]]) -> None:
        """A restart or a seek ends leases too, so only a known timeout cancels a handler."""
        if not (handlers := [handler for handler in handlers if not handler.done()]):
            return
        log.warning("%d leases of %s can no longer be extended", len(handlers), self._name)
        _, overdue = await asyncio.wait(handlers, timeout=self._lease.total_seconds())
        if overdue and self._can_cancel_handlers and await self._has_known_timeout():
            for handler in overdue:
                handler.cancel()

    async def _has_known_timeout(self) -> bool:
        try:
            return (await self._client.group(*self._group)).timeout is not None
        except Error:
            # The role `consume` alone cannot read the group.
            return False


def check_runs_when_called(handler: object) -> None:
    """Calling a generator function runs none of it, and the message would be acked unhandled."""
    if not callable(handler):
        raise TypeError("handler: is not a function")
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise TypeError("handler: has a `yield`, so a call would not run it; remove that")


def _is_refusal(error: Error) -> bool:
    """Only laterq's own word counts: a proxy may answer 404 while the server behind it restarts."""
    if isinstance(error, ServerError):
        return error.code is not None and error.status < 500 and error.status not in (409, 429)
    return not error.retryable


def _may_pass(error: Error) -> bool:
    """Whether a call on receipts may yet succeed, as when a token is refused for a moment."""
    return not (isinstance(error, ServerError) and error.code and error.status in (400, 404, 413))


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        # As that of a KeyError with an overlong integer.
        return "(its text cannot be shown)"
