"""Every call, written once. `Client` is the blocking face of this class."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from datetime import datetime, timedelta
from ssl import SSLContext
from typing import Self, Unpack

from . import _replies as replies
from ._async_worker import DEFAULT_CONCURRENCY, DEFAULT_LEASE, AsyncWorker
from ._batches import Acks, ChangesById, KeyCancels, Outgoing, Sends, array
from ._gather import Gatherer
from ._replies import read
from ._requests import (
    DeadFilter,
    Due,
    Duration,
    GroupSettings,
    Message,
    MessageOptions,
    OneOrMany,
    ScheduleSettings,
    Time,
    TopicSettings,
    Where,
    conditions,
    group_path,
    listed,
    plain,
    schedule_path,
    segment,
    to_json,
    topic_path,
)
from ._retry import persist
from ._transport import Transport

DEFAULT_TIMEOUT = timedelta(seconds=60)
DEFAULT_RETRY_FOR = timedelta(seconds=30)
LONGEST_WAIT = timedelta(seconds=60)
#: What a call gets beyond the timeout if it goes through a whole backlog.
BACKLOG_SECONDS = 86_400
#: An id as the server writes it. A report would not repeat another spelling.
PLAIN_ID = re.compile(r"[a-z0-9._-]+")


class AsyncClient:
    """A laterq server, for one event loop. Close it, or use it in `async with`.

    `url` may name several nodes that share a store, with commas between them.

    `timeout` bounds one request, beyond the `wait` of a receive. A send is repeated for up to
    `retry_for`, with a `dedup_id` that makes that safe. So is `cancel_key`, but no other call.

    A change of settings with `if_match`, the `etag` of an earlier reply, is refused with the code
    `stale` if they have changed since. So is one with `if_absent` if they exist.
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
        self._http = Transport(url, token, ssl_context, timeout.total_seconds())
        self._gatherer = Gatherer(self._http)
        self._retry_for = max(retry_for.total_seconds(), 0)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Lets gathered calls finish, and closes the connections. A later call opens new ones."""
        try:
            await self._gatherer.flush()
        finally:
            await self._http.close()

    async def send(
        self, topic: str, body: object = "", **options: Unpack[MessageOptions]
    ) -> replies.Published:
        """Publishes text, bytes or any JSON value. It is durable when this returns.

        Concurrent sends to a topic share requests, and each gets its own answer or refusal.
        """
        kind = Sends(f"{topic_path(topic)}/messages", self._retry_for)
        outgoing = Outgoing(Message(body, **options), self._retry_for)
        return outgoing.published(await self._gatherer.call(kind, outgoing.json))

    async def send_batch(self, topic: str, messages: Iterable[Message]) -> list[replies.Published]:
        """Publishes up to 1,000 messages in one request. One invalid message refuses them all."""
        path = f"{topic_path(topic)}/messages"
        batch = [Outgoing(message, self._retry_for) for message in messages]
        if not batch:
            return []
        body = array([outgoing.json for outgoing in batch])
        answers = await persist(self._retry_for, lambda: self._http.call("POST", path, body))
        return [outgoing.published(reply) for outgoing, reply in zip(batch, answers, strict=True)]

    async def cancel_key(self, topic: str, key: str, *, tag: str | None = None) -> bool:
        """Cancels the scheduled messages with a key. True if none of them was already due.

        Concurrent calls share requests. As a repeat gives the same answer, a call is repeated like
        a send.
        """
        options = to_json(plain({"tag": tag}))
        kind = KeyCancels(f"{topic_path(topic)}/cancel", self._retry_for, options)
        return bool(await self._gatherer.call(kind, to_json(key)))

    async def cancel(
        self,
        topic: str,
        *,
        key: OneOrMany | None = None,
        id: OneOrMany | None = None,
        where: Where | None = None,
        tag: str | None = None,
        force: bool = False,
        dry_run: bool = False,
    ) -> replies.CancelReport:
        """Cancels scheduled messages. Due ones are `too_late`, and stay unless `force` is set.

        Concurrent calls that each name one id share requests. For one key, that takes `cancel_key`.
        """
        reply = await self._change(
            topic, "cancel", key, id, where, tag=tag, force=force, dry_run=dry_run
        )
        return read(replies.CancelReport, reply)

    async def reschedule(
        self,
        topic: str,
        *,
        key: OneOrMany | None = None,
        id: OneOrMany | None = None,
        where: Where | None = None,
        tag: str | None = None,
        shift: Duration | None = None,
        dry_run: bool = False,
        **due: Unpack[Due],
    ) -> replies.RescheduleReport:
        """Moves scheduled messages to another due time, or each by `shift` from its own.

        A repeated `shift` moves them again, so do not retry one that may have been applied.
        """
        reply = await self._change(
            topic, "reschedule", key, id, where, tag=tag, shift=shift, dry_run=dry_run, **due
        )
        return read(replies.RescheduleReport, reply)

    async def messages(
        self,
        topic: str,
        *,
        key: str | None = None,
        key_prefix: str | None = None,
        tag: str | None = None,
        tenant: str | None = None,
        state: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> AsyncIterator[replies.StoredMessage]:
        """Lists messages in due order. With `key`, cancelled ones are listed too."""
        query = {"key": key, "tag": tag, "state": state, "from": since, "until": until}
        query |= {"key_prefix": key_prefix, "tenant": tenant}
        async for entry in self._http.pages(f"{topic_path(topic)}/messages", "messages", query):
            yield read(replies.StoredMessage, entry)

    async def message(self, topic: str, id: str) -> replies.StoredMessage:
        """One message, with its history and how far each group has come with it."""
        path = f"{topic_path(topic)}/messages/{segment('id', id)}"
        return read(replies.StoredMessage, await self._http.get(path))

    def worker(
        self,
        topic: str,
        group: str,
        handler: Callable[[replies.Delivery], Awaitable[object]],
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        lease: timedelta = DEFAULT_LEASE,
    ) -> AsyncWorker:
        """A worker that runs `handler` as a task for each of the group's messages."""
        return AsyncWorker(self, topic, group, handler, concurrency, lease)

    async def receive(
        self,
        topic: str,
        group: str,
        *,
        max: int = 1,
        wait: Duration | None = None,
        lease: Duration | None = None,
    ) -> list[replies.Delivery]:
        """Leases messages as soon as any are due, or gives none after `wait`: 20 s by default."""
        held = wait if isinstance(wait, timedelta) else LONGEST_WAIT
        path = f"{group_path(topic, group)}/receive"
        reply = await self._http.post(path, held.total_seconds(), max=max, wait=wait, lease=lease)
        return read(replies.Received, reply).messages

    async def ack(self, topic: str, group: str, receipts: OneOrMany) -> replies.Settled:
        """Finishes deliveries for this group. Concurrent calls with one receipt share requests."""
        receipts = listed(receipts) or []
        if len(receipts) != 1:
            return await self._settle(topic, group, "ack", receipts)
        kind = Acks(f"{group_path(topic, group)}/ack", retry_for=0)
        return read(replies.Settled, await self._gatherer.call(kind, to_json(receipts[0])))

    async def nack(
        self,
        topic: str,
        group: str,
        receipts: OneOrMany,
        *,
        error: str | None = None,
        delay: Duration | None = None,
        dead: bool = False,
    ) -> replies.Settled:
        """Fails deliveries: they are retried, or become dead letters after the last attempt."""
        return await self._settle(
            topic, group, "nack", receipts, error=error, delay=delay, dead=dead
        )

    async def snooze(
        self, topic: str, group: str, receipts: OneOrMany, delay: Duration
    ) -> replies.Settled:
        """Hands deliveries back until after `delay`, spending no attempt."""
        return await self._settle(topic, group, "snooze", receipts, delay=delay)

    async def extend(
        self, topic: str, group: str, receipts: OneOrMany, lease: Duration | None = None
    ) -> replies.Settled:
        """Makes leases last for `lease` from now. The receipts stay good."""
        return await self._settle(topic, group, "extend", receipts, lease=lease)

    async def dead_letters(
        self, topic: str, group: str, **only: Unpack[DeadFilter]
    ) -> AsyncIterator[replies.DeadLetter]:
        """Lists the messages that the group gave up on."""
        async for entry in self._http.pages(f"{group_path(topic, group)}/dead", "messages", only):
            yield read(replies.DeadLetter, entry)

    async def dead_summary(
        self, topic: str, group: str, **only: Unpack[DeadFilter]
    ) -> replies.DeadSummary:
        """Counts the group's dead letters by their error."""
        path = f"{group_path(topic, group)}/dead-summary"
        return read(replies.DeadSummary, await self._http.get(path, BACKLOG_SECONDS, **only))

    async def redrive(
        self,
        topic: str,
        group: str,
        *,
        id: OneOrMany | None = None,
        all: bool | None = None,
        spread: Duration | None = None,
        **only: Unpack[DeadFilter],
    ) -> int:
        """Starts dead letters again at attempt 1, by `id` or `all` that match, and counts them."""
        path, held = f"{group_path(topic, group)}/redrive", BACKLOG_SECONDS if all else 0
        reply = await self._http.post(path, held, ids=listed(id), all=all, spread=spread, **only)
        return int(reply["done"])

    async def discard(
        self,
        topic: str,
        group: str,
        *,
        id: OneOrMany | None = None,
        all: bool | None = None,
        **only: Unpack[DeadFilter],
    ) -> int:
        """Removes dead letters, by `id` or `all` that match, and counts them."""
        path, held = f"{group_path(topic, group)}/discard", BACKLOG_SECONDS if all else 0
        return int((await self._http.post(path, held, ids=listed(id), all=all, **only))["done"])

    async def group(self, topic: str, group: str) -> replies.GroupInfo:
        """A group's settings and counts."""
        return read(replies.GroupInfo, await self._http.get(group_path(topic, group)))

    async def put_group(
        self,
        topic: str,
        group: str,
        *,
        if_match: str | None = None,
        if_absent: bool = False,
        **settings: Unpack[GroupSettings],
    ) -> replies.GroupInfo:
        """Creates a group, or replaces all its settings: what is left out takes the default."""
        reply = await self._http.put(group_path(topic, group), if_match, if_absent, **settings)
        return read(replies.GroupInfo, reply)

    async def patch_group(
        self,
        topic: str,
        group: str,
        *,
        if_match: str | None = None,
        **settings: Unpack[GroupSettings],
    ) -> replies.GroupInfo:
        """Changes only the settings that are named. None restores the default."""
        reply = await self._http.patch(group_path(topic, group), if_match, settings)
        return read(replies.GroupInfo, reply)

    async def delete_group(self, topic: str, group: str, *, if_match: str | None = None) -> None:
        """Removes a group with its progress and dead letters. Only `put_group` brings it back."""
        await self._http.delete(group_path(topic, group), if_match)

    async def pause(self, topic: str, group: str) -> replies.GroupInfo:
        """Stops handing out the group's messages."""
        return read(replies.GroupInfo, await self._http.post(f"{group_path(topic, group)}/pause"))

    async def resume(self, topic: str, group: str) -> replies.GroupInfo:
        """Ends a pause."""
        return read(replies.GroupInfo, await self._http.post(f"{group_path(topic, group)}/resume"))

    async def seek(self, topic: str, group: str, to: Time) -> replies.GroupInfo:
        """Replays from "earliest" or a time, or skips to "now". Leases and retries are dropped."""
        reply = await self._http.post(f"{group_path(topic, group)}/seek", to=to)
        return read(replies.GroupInfo, reply)

    async def tenants(
        self, topic: str, group: str, *, limit: int | None = None
    ) -> list[replies.Tenant]:
        """The tenants with the most ready messages first: 100 of them by default."""
        path = f"{group_path(topic, group)}/tenants"
        reply = await self._http.get(path, BACKLOG_SECONDS, limit=limit)
        return read(list[replies.Tenant], reply["tenants"])

    async def rotate_secret(
        self, topic: str, group: str, *, overlap: Duration | None = None
    ) -> replies.RotatedSecret:
        """Gives the webhook a new secret. For `overlap` (24 hours), the old one signs too."""
        path = f"{group_path(topic, group)}/rotate-secret"
        return read(replies.RotatedSecret, await self._http.post(path, overlap=overlap))

    async def topics(self) -> AsyncIterator[replies.TopicInfo]:
        """All topics, by name."""
        async for entry in self._http.pages("v1/topics", "topics", {}):
            yield read(replies.TopicInfo, entry)

    async def topic(self, topic: str) -> replies.TopicInfo:
        """A topic's settings and counts."""
        return read(replies.TopicInfo, await self._http.get(topic_path(topic)))

    async def put_topic(
        self,
        topic: str,
        *,
        if_match: str | None = None,
        if_absent: bool = False,
        **settings: Unpack[TopicSettings],
    ) -> replies.TopicInfo:
        """Creates a topic, or replaces all its settings: what is left out takes the default."""
        reply = await self._http.put(topic_path(topic), if_match, if_absent, **settings)
        return read(replies.TopicInfo, reply)

    async def patch_topic(
        self, topic: str, *, if_match: str | None = None, **settings: Unpack[TopicSettings]
    ) -> replies.TopicInfo:
        """Changes only the settings that are named. None restores the default."""
        reply = await self._http.patch(topic_path(topic), if_match, settings)
        return read(replies.TopicInfo, reply)

    async def delete_topic(self, topic: str, *, if_match: str | None = None) -> None:
        """Removes a topic with its messages, groups and schedules."""
        await self._http.delete(topic_path(topic), if_match)

    async def forecast(
        self, topic: str, *, span: Duration | None = None, step: Duration | None = None
    ) -> list[replies.Bucket]:
        """Counts what falls due in each `step` (1 hour) of the coming `span` (24 hours)."""
        reply = await self._http.get(f"{topic_path(topic)}/forecast", span=span, step=step)
        return [read(replies.Bucket, {**it, "start": it["from"]}) for it in reply["buckets"]]

    async def schedules(self, topic: str) -> AsyncIterator[replies.ScheduleInfo]:
        """The topic's schedules, by name."""
        async for entry in self._http.pages(f"{topic_path(topic)}/schedules", "schedules", {}):
            yield read(replies.ScheduleInfo, entry)

    async def schedule(self, topic: str, name: str) -> replies.ScheduleInfo:
        """A schedule's settings and next ticks."""
        return read(replies.ScheduleInfo, await self._http.get(schedule_path(topic, name)))

    async def put_schedule(
        self,
        topic: str,
        name: str,
        message: Message,
        *,
        if_match: str | None = None,
        if_absent: bool = False,
        **settings: Unpack[ScheduleSettings],
    ) -> replies.ScheduleInfo:
        """Publishes `message` by `cron` or `every`. Repeating the same call changes nothing."""
        path = schedule_path(topic, name)
        reply = await self._http.put(path, if_match, if_absent, message=message, **settings)
        return read(replies.ScheduleInfo, reply)

    async def patch_schedule(
        self,
        topic: str,
        name: str,
        *,
        if_match: str | None = None,
        **settings: Unpack[ScheduleSettings],
    ) -> replies.ScheduleInfo:
        """Changes only the settings that are named. None restores the default."""
        reply = await self._http.patch(schedule_path(topic, name), if_match, settings)
        return read(replies.ScheduleInfo, reply)

    async def delete_schedule(self, topic: str, name: str, *, if_match: str | None = None) -> None:
        """Removes a schedule. What it has published stays."""
        await self._http.delete(schedule_path(topic, name), if_match)

    async def ready(self) -> replies.Readiness:
        """Succeeds if the server can serve, and says on which store."""
        return read(replies.Readiness, await self._http.get("readyz"))

    async def now(self) -> datetime:
        """The server's time."""
        return read(datetime, (await self._http.get("v1/clock"))["now"])

    async def advance_clock(self, by: Duration) -> datetime:
        """Moves the clock of a server started with --test-clock, and gives its new time."""
        return read(datetime, (await self._http.post("v1/clock", advance=by))["now"])

    async def set_clock(self, to: Time) -> datetime:
        """Sets the clock of a server started with --test-clock, and gives its new time."""
        return read(datetime, (await self._http.post("v1/clock", set=to))["now"])

    async def _change(
        self,
        topic: str,
        action: str,
        key: OneOrMany | None,
        id: OneOrMany | None,
        where: Where | None,
        **fields: object,
    ) -> object:
        path, held = f"{topic_path(topic)}/{action}", BACKLOG_SECONDS if where else 0
        options = plain({"keys": listed(key), "where": conditions(where), **fields})
        # A shared report is split by the messages that it lists. Keys can match more than that, and
        # a dry run lists none. A shift cannot be repeated, so it shares no other call's fate.
        is_alone = options.get("dry_run") or "shift" in options
        match ids := listed(id):
            case [str(one)] if not is_alone and PLAIN_ID.fullmatch(one):
                kind = ChangesById(path, retry_for=0, options=to_json(options))
                return await self._gatherer.call(kind, to_json(one))
        return await self._http.post(path, held, ids=ids, **options)

    async def _settle(
        self, topic: str, group: str, action: str, receipts: OneOrMany, **fields: object
    ) -> replies.Settled:
        path = f"{group_path(topic, group)}/{action}"
        return read(
            replies.Settled, await self._http.post(path, receipts=listed(receipts), **fields)
        )
