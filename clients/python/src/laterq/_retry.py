"""Repeating a call that may succeed later."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._errors import Error

T = TypeVar("T")

FIRST_PAUSE = 0.05
LONGEST_PAUSE = 2.0


async def persist(seconds: float, call: Callable[[], Awaitable[T]]) -> T:
    """Repeats `call` after each retryable failure, until `seconds` have passed."""
    deadline, backoff = time.monotonic() + seconds, Backoff()
    while True:
        try:
            return await call()
        except Error as error:
            if not error.retryable or time.monotonic() >= deadline:
                raise
        await backoff.pause(deadline)


class Backoff:
    """Pauses that double, and that differ between clients which failed together."""

    def __init__(self) -> None:
        self._seconds = FIRST_PAUSE

    async def pause(self, deadline: float = math.inf) -> None:
        seconds = self._seconds * random.uniform(0.5, 1)
        self._seconds = min(self._seconds * 2, LONGEST_PAUSE)
        await asyncio.sleep(min(seconds, deadline - time.monotonic()))
