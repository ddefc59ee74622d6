"""Gathering concurrent sends into batches, and repeating them safely.

One request per topic is under way at a time. That keeps the order of the sends, and lets a batch
grow with the load without a timer.
"""

import asyncio
import copy
import secrets
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ._errors import Error, NoAnswerError, ServerError
from ._replies import Published, read
from ._requests import Message, to_json
from ._retry import Backoff, next_try, persist, repeated_for
from ._transport import Transport

BATCH_MESSAGES = 1000
BATCH_BYTES = 1 << 20


class Outbox:
    def __init__(self, transport: Transport, retry_for: float) -> None:
        self._transport = transport
        self._retry_for = retry_for
        #: By path. A topic has an entry for as long as a task is emptying it.
        self._queues: dict[str, deque[_Waiting]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def send(self, path: str, message: Message) -> Published:
        outgoing = self._prepare(message)
        answer = asyncio.get_running_loop().create_future()
        if path not in self._queues:
            self._queues[path] = deque()
            task = asyncio.create_task(self._empty(path))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._queues[path].append(_Waiting(outgoing, answer, time.monotonic() + self._retry_for))
        try:
            async with asyncio.timeout(self._retry_for + self._transport.timeout):
                return outgoing.published(await answer)
        except TimeoutError:
            raise NoAnswerError(f"no answer from {self._transport.url}: timed out") from None

    async def send_batch(self, path: str, messages: Iterable[Message]) -> list[Published]:
        """The caller's own batch is one request, which stands or falls whole."""
        batch = [self._prepare(message) for message in messages]
        if not batch:
            return []
        body = _array(batch)
        replies = await persist(self._retry_for, lambda: self._transport.call("POST", path, body))
        return [outgoing.published(reply) for outgoing, reply in zip(batch, replies, strict=True)]

    async def flush(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _prepare(self, message: Message) -> "_Outgoing":
        fields = message._fields
        if self._retry_for <= 0 or "dedup_id" in fields:
            return _Outgoing(to_json(fields), creates=False)
        # Not from a counter or `random`, which a forked or seeded process would repeat.
        json = to_json({**fields, "dedup_id": secrets.token_urlsafe(16)})
        return _Outgoing(json, creates=fields.get("if_exists", "add") == "add")

    async def _empty(self, path: str) -> None:
        queue = self._queues[path]
        try:
            while queue:
                batch = _next_batch(queue)
                try:
                    with repeated_for(self._retry_for):
                        await self._deliver(path, batch)
                except Exception as error:
                    _fail(batch, error)
                # The callers that this batch answered get to join the next.
                await asyncio.sleep(0)
        finally:
            del self._queues[path]

    async def _deliver(self, path: str, batch: list["_Waiting"]) -> None:
        backoff = Backoff()
        while batch := [waiting for waiting in batch if not waiting.answer.done()]:
            try:
                replies = await self._post(path, [waiting.outgoing for waiting in batch])
            except Error as error:
                if len(batch) > 1 and isinstance(error, ServerError) and error.status in (400, 413):
                    # Nothing was stored, and the fault may be one message's.
                    await self._deliver(path, batch[: len(batch) // 2])
                    await self._deliver(path, batch[len(batch) // 2 :])
                elif error.retryable:
                    earliest = next_try(error)
                    _fail([waiting for waiting in batch if waiting.deadline <= earliest], error)
                    if deadlines := [it.deadline for it in batch if it.deadline > earliest]:
                        await backoff.pause(error, deadlines[0])
                else:
                    _fail(batch, error)
            else:
                for waiting, reply in zip(batch, replies, strict=True):
                    if not waiting.answer.done():
                        waiting.answer.set_result(reply)

    async def _post(self, path: str, batch: Sequence["_Outgoing"]) -> Any:
        if len(batch) == 1:
            # As an object, so that a refusal names no index.
            return [await self._transport.call("POST", path, batch[0].json)]
        return await self._transport.call("POST", path, _array(batch))


@dataclass(slots=True)
class _Outgoing:
    json: bytes
    #: Whether a `duplicate` can only be the client's own repeat of a `created`.
    creates: bool

    def published(self, reply: Any) -> Published:
        if self.creates and reply["outcome"] == "duplicate":
            reply["outcome"] = "created"
        return read(Published, reply)


@dataclass(slots=True)
class _Waiting:
    outgoing: _Outgoing
    answer: asyncio.Future[Any]
    #: No repeat starts after this.
    deadline: float


def _next_batch(queue: deque[_Waiting]) -> list[_Waiting]:
    batch = [queue.popleft()]
    size = len(batch[0].outgoing.json)
    while queue and len(batch) < BATCH_MESSAGES:
        size += len(queue[0].outgoing.json) + 1
        if size >= BATCH_BYTES - 2:
            break
        batch.append(queue.popleft())
    return batch


def _array(batch: Sequence[_Outgoing]) -> bytes:
    return b"[%b]" % b",".join(outgoing.json for outgoing in batch)


def _fail(batch: list[_Waiting], error: Exception) -> None:
    for waiting in batch:
        if not waiting.answer.done():
            # A copy each, as raising adds the caller's frames to it.
            own = copy.copy(error)
            own.__cause__ = error.__cause__
            waiting.answer.set_exception(own)
