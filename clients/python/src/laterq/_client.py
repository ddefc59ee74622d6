"""The blocking client: each method runs that of an `AsyncClient` on the background thread."""

import functools
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from datetime import timedelta
from ssl import SSLContext
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from ._async_client import DEFAULT_RETRY_FOR, DEFAULT_TIMEOUT, AsyncClient
from ._async_worker import DEFAULT_CONCURRENCY, DEFAULT_LEASE
from ._background import background
from ._replies import Delivery
from ._worker import Worker

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return background().run(method(self._async(), *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, P], AsyncIterator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    async def step(entries: AsyncIterator[T]) -> T | None:
        return await anext(entries, None)

    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        entries = method(self._async(), *args, **kwargs)
        while (entry := background().run(step(entries))) is not None:
            yield entry

    return call


class Client:
    """A laterq server. Share one between threads; it also survives a fork.

    It takes the options of `AsyncClient`, and has the same methods.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ssl_context: SSLContext | None = None,
        timeout: timedelta = DEFAULT_TIMEOUT,
        retry_for: timedelta = DEFAULT_RETRY_FOR,
    ) -> None:
        self._make = lambda: AsyncClient(
            url, token=token, ssl_context=ssl_context, timeout=timeout, retry_for=retry_for
        )
        self._owner = owner = object()
        # Refuses bad options now.
        self._async()
        weakref.finalize(self, lambda: background().release(owner)).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def worker(
        self,
        topic: str,
        group: str,
        handler: Callable[[Delivery], object],
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        lease: timedelta = DEFAULT_LEASE,
    ) -> Worker:
        """A worker that runs `handler` on a pool of threads for each of the group's messages."""
        return Worker(self, topic, group, handler, concurrency, lease)

    close = _blocking(AsyncClient.close)
    send = _blocking(AsyncClient.send)
    send_batch = _blocking(AsyncClient.send_batch)
    cancel_key = _blocking(AsyncClient.cancel_key)
    cancel = _blocking(AsyncClient.cancel)
    reschedule = _blocking(AsyncClient.reschedule)
    messages = _iterating(AsyncClient.messages)
    message = _blocking(AsyncClient.message)
    receive = _blocking(AsyncClient.receive)
    ack = _blocking(AsyncClient.ack)
    nack = _blocking(AsyncClient.nack)
    snooze = _blocking(AsyncClient.snooze)
    extend = _blocking(AsyncClient.extend)
    dead_letters = _iterating(AsyncClient.dead_letters)
    dead_summary = _blocking(AsyncClient.dead_summary)
    redrive = _blocking(AsyncClient.redrive)
    discard = _blocking(AsyncClient.discard)
    group = _blocking(AsyncClient.group)
    put_group = _blocking(AsyncClient.put_group)
    patch_group = _blocking(AsyncClient.patch_group)
    delete_group = _blocking(AsyncClient.delete_group)
    pause = _blocking(AsyncClient.pause)
    resume = _blocking(AsyncClient.resume)
    seek = _blocking(AsyncClient.seek)
    tenants = _blocking(AsyncClient.tenants)
    rotate_secret = _blocking(AsyncClient.rotate_secret)
    topics = _iterating(AsyncClient.topics)
    topic = _blocking(AsyncClient.topic)
    put_topic = _blocking(AsyncClient.put_topic)
    patch_topic = _blocking(AsyncClient.patch_topic)
    delete_topic = _blocking(AsyncClient.delete_topic)
    forecast = _blocking(AsyncClient.forecast)
    schedules = _iterating(AsyncClient.schedules)
    schedule = _blocking(AsyncClient.schedule)
    put_schedule = _blocking(AsyncClient.put_schedule)
    patch_schedule = _blocking(AsyncClient.patch_schedule)
    delete_schedule = _blocking(AsyncClient.delete_schedule)
    ready = _blocking(AsyncClient.ready)
    now = _blocking(AsyncClient.now)
    advance_clock = _blocking(AsyncClient.advance_clock)
    set_clock = _blocking(AsyncClient.set_clock)

    def _async(self) -> AsyncClient:
        return background().client(self._owner, self._make)
