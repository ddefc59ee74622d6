"""Repeating a call that may succeed later."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ._errors import Error

T = TypeVar("T")

FIRST_PAUSE = 0.05
LONGEST_PAUSE = 2.0

#: For how many seconds the caller of the request under way goes on repeating it.
retry_period = ContextVar("retry_period", default=0.0)


@contextmanager
def repeated_for(seconds: float) -> Iterator[None]:
    before = retry_period.set(seconds)
    try:
        yield
    finally:
        retry_period.reset(before)


async def persist(
    seconds: float,
    call: Callable[[], Awaitable[T]],
    may_pass: Callable[[Error], bool] = lambda error: error.retryable,
) -> T:
    """Repeats `call` after each failure that may pass, for up to `seconds`."""
    deadline, backoff = time.monotonic() + seconds, Backoff()
    while True:
        try:
            with repeated_for(seconds):
                return await call()
        except Error as error:
            if not may_pass(error) or next_try(error) >= deadline:
                raise
            await backoff.pause(error, deadline)


def next_try(error: Error) -> float:
    """The earliest time at which a call that has just failed may be repeated."""
    return time.monotonic() + error.retry_after.total_seconds()


class Backoff:
    """Pauses that double, and that differ between clients which failed together."""

    def __init__(self) -> None:
        self._seconds = FIRST_PAUSE

    async def pause(self, error: Error, deadline: float = math.inf) -> None:
        until = next_try(error) + self._seconds * random.uniform(0.5, 1)
        self._seconds = min(self._seconds * 2, LONGEST_PAUSE)
        await asyncio.sleep(min(until, deadline) - time.monotonic())
