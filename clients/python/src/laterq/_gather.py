"""Letting concurrent calls share requests.

Each kind of call has one request under way at a time. That keeps the order of the calls, and lets a
batch grow with the load without a timer.
"""

import asyncio
import copy
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ._errors import Error, NoAnswerError, ServerError
from ._replies import foreign
from ._retry import Backoff, next_try, repeated_for
from ._transport import Transport

BATCH_ENTRIES = 1000
BATCH_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Kind:
    """Equal for calls that can share a request. Each call adds an entry, which is JSON."""

    path: str
    #: For how many seconds a call is repeated.
    retry_for: float
    #: Keeps equal entries apart, where the server would answer them as one.
    distinct: ClassVar[bool] = False

    def request(self, entries: Sequence[bytes]) -> bytes:
        raise NotImplementedError

    def answers(self, reply: Any, entries: Sequence[bytes]) -> Sequence[Any] | None:
        """One for each entry, or None if only smaller requests can tell them apart."""
        raise NotImplementedError


class Gatherer:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        #: A kind has an entry for as long as a task is emptying it.
        self._queues: dict[Kind, deque[_Waiting]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def call(self, kind: Kind, entry: bytes) -> Any:
        answer = asyncio.get_running_loop().create_future()
        if (queue := self._queues.get(kind)) is None:
            queue = self._queues[kind] = deque()
            task = asyncio.create_task(self._empty(kind, queue))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        queue.append(_Waiting(entry, answer, time.monotonic() + kind.retry_for))
        try:
            async with asyncio.timeout(kind.retry_for + self._transport.timeout):
                return await answer
        except TimeoutError:
            raise NoAnswerError(f"no answer from {self._transport.url}: timed out") from None

    async def flush(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _empty(self, kind: Kind, queue: deque["_Waiting"]) -> None:
        try:
            while queue:
                batch = _next_batch(queue, kind.distinct)
                try:
                    with repeated_for(kind.retry_for):
                        await self._deliver(kind, batch)
                except Exception as error:
                    _fail(batch, error)
                # The callers that this batch answered get to join the next.
                await asyncio.sleep(0)
        finally:
            del self._queues[kind]

    async def _deliver(self, kind: Kind, batch: list["_Waiting"]) -> None:
        backoff = Backoff()
        while batch := [waiting for waiting in batch if not waiting.answer.done()]:
            entries = [waiting.entry for waiting in batch]
            try:
                reply = await self._transport.call("POST", kind.path, kind.request(entries))
            except Error as error:
                if len(batch) > 1 and isinstance(error, ServerError) and error.status in (400, 413):
                    # Nothing was changed, and the fault may be one entry's.
                    await self._deliver_halves(kind, batch)
                elif error.retryable:
                    earliest = next_try(error)
                    _fail([waiting for waiting in batch if waiting.deadline <= earliest], error)
                    if deadlines := [it.deadline for it in batch if it.deadline > earliest]:
                        await backoff.pause(error, deadlines[0])
                else:
                    _fail(batch, error)
            else:
                if (answers := _answers(kind, reply, entries)) is None:
                    await self._deliver_halves(kind, batch)
                    return
                for waiting, answer in zip(batch, answers, strict=True):
                    if not waiting.answer.done():
                        waiting.answer.set_result(answer)

    async def _deliver_halves(self, kind: Kind, batch: list["_Waiting"]) -> None:
        await self._deliver(kind, batch[: len(batch) // 2])
        await self._deliver(kind, batch[len(batch) // 2 :])


@dataclass(slots=True)
class _Waiting:
    entry: bytes
    answer: asyncio.Future[Any]
    #: No repeat starts after this.
    deadline: float


def _next_batch(queue: deque[_Waiting], distinct: bool) -> list[_Waiting]:
    batch: list[_Waiting] = []
    seen: set[bytes] = set()
    size = 1
    while queue and len(batch) < BATCH_ENTRIES:
        entry = queue[0].entry
        size += len(entry) + 1
        if batch and (size >= BATCH_BYTES or (distinct and entry in seen)):
            break
        if distinct:
            seen.add(entry)
        batch.append(queue.popleft())
    return batch


def _answers(kind: Kind, reply: Any, entries: Sequence[bytes]) -> Sequence[Any] | None:
    try:
        return kind.answers(reply, entries)
    except (KeyError, TypeError) as cause:
        raise foreign(reply) from cause


def _fail(batch: list[_Waiting], error: Exception) -> None:
    for waiting in batch:
        if not waiting.answer.done():
            # A copy each, as raising adds the caller's frames to it.
            own = copy.copy(error)
            own.__cause__ = error.__cause__
            waiting.answer.set_exception(own)
