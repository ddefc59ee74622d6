"""What the server answers. Times are in UTC; durations stay text, which any call takes back.

States, outcomes and reasons are plain text, as a later server may add to them.
"""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from datetime import datetime
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from ._errors import ServerError

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Published:
    id: str
    due_at: datetime
    #: created, replaced, kept or duplicate. The last two come with the earlier message's id.
    outcome: str


@dataclass(frozen=True, kw_only=True)
class _Content:
    id: str
    topic: str
    #: As it was sent: text, bytes, parsed JSON, or a `RawJson` if Python cannot parse that. None in
    #: the record of a cancelled message.
    body: Any
    key: str | None
    tag: str | None
    headers: dict[str, str]
    created_at: datetime
    due_at: datetime
    expires_after: str | None
    tenant: str | None = None
    priority: int | None = None
    order_key: str | None = None


@dataclass(frozen=True, kw_only=True)
class Delivery(_Content):
    """A message under a lease."""

    #: From 1.
    attempt: int
    receipt: str
    lease_until: datetime


@dataclass(frozen=True, kw_only=True)
class Received:
    messages: list[Delivery]


@dataclass(frozen=True, kw_only=True)
class GroupTrace:
    """How far one group has come with a message."""

    name: str
    #: waiting, leased, retrying, dead or done.
    state: str
    attempt: int | None
    error: str | None
    #: Once it is done: acked, discarded, filtered or skipped.
    outcome: str | None = None


@dataclass(frozen=True, kw_only=True)
class Event:
    """One entry of a message's history."""

    at: datetime
    #: Such as published, nacked or acked.
    event: str
    #: The name of the token that did it.
    by: str | None
    group: str | None
    attempt: int | None
    error: str | None


@dataclass(frozen=True, kw_only=True)
class StoredMessage(_Content):
    #: scheduled, due or cancelled.
    state: str
    #: Only a look-up by id has them.
    groups: list[GroupTrace] | None
    #: Oldest first. Only a look-up by id has it.
    history: list[Event] | None = None


@dataclass(frozen=True, kw_only=True)
class DeadLetter(_Content):
    #: attempts, rejected or expired.
    reason: str
    attempt: int
    error: str | None
    died_at: datetime


@dataclass(frozen=True, kw_only=True)
class DeadCount:
    error: str | None
    reason: str
    count: int


@dataclass(frozen=True, kw_only=True)
class DeadSummary:
    count: int
    #: As a filter, it takes no letter that died after the count.
    died_by: datetime
    #: Whether `errors` lists them all, and not only the 100 most frequent.
    complete: bool
    errors: list[DeadCount]


@dataclass(frozen=True, kw_only=True)
class Change:
    id: str
    key: str | None
    tag: str | None
    due_at: datetime
    #: cancelled, already_cancelled, rescheduled or too_late.
    outcome: str


@dataclass(frozen=True, kw_only=True)
class CancelReport:
    cancelled: int
    too_late: int
    #: The first 1,000 matches.
    messages: list[Change]


@dataclass(frozen=True, kw_only=True)
class RescheduleReport:
    rescheduled: int
    too_late: int
    #: The first 1,000 matches.
    messages: list[Change]


@dataclass(frozen=True, kw_only=True)
class Settled:
    done: int
    #: Receipts that changed nothing, because their delivery was over.
    stale: list[str]


@dataclass(frozen=True, kw_only=True)
class _Settings:
    #: For `if_match`. An entry of a list has none.
    etag: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class GroupInfo(_Settings):
    name: str
    topic: str
    start: str
    tags: list[str] | None
    lease: str
    max_attempts: int
    backoff: list[str]
    jitter: float
    ordered: bool
    rate: float | None
    tenant_concurrency: int | None = None
    tenant_rate: float | None = None
    timeout: str | None = None
    webhook: dict[str, Any] | None
    paused: bool
    #: Why the server itself paused the group.
    pause_reason: str | None = None
    ready: int
    leased: int
    retrying: int
    dead: int
    lag_ms: int


@dataclass(frozen=True, kw_only=True)
class Tenant:
    #: None for the messages that have none.
    tenant: str | None
    ready: int
    leased: int


@dataclass(frozen=True, kw_only=True)
class RotatedSecret:
    secret: str = field(repr=False)
    old_secret_until: datetime


@dataclass(frozen=True, kw_only=True)
class TopicInfo(_Settings):
    name: str
    retention: str
    dedup_window: str
    scheduled: int
    groups: list[GroupInfo]
    #: leaving or arriving, if `laterq move` has closed the topic.
    moving: str | None = None


@dataclass(frozen=True, kw_only=True)
class Bucket:
    start: datetime
    count: int


@dataclass(frozen=True, kw_only=True)
class ScheduleInfo(_Settings):
    name: str
    topic: str
    cron: str | None
    cron_dialect: str | None = None
    time_zone: str | None
    every: str | None
    message: dict[str, Any]
    start_at: datetime | None
    end_at: datetime | None
    count: int | None
    missed: str
    overlap: str = "allow"
    fired: int
    upcoming: list[datetime]


@dataclass(frozen=True, kw_only=True)
class DataLoss:
    noticed_at: datetime
    detail: str


@dataclass(frozen=True, kw_only=True)
class Readiness:
    #: ready, or degraded while there is a `refusal`.
    status: str = "ready"
    version: str
    store: str
    durability: str
    #: Why the server refuses new messages. Consumers go on.
    refusal: str | None = None
    #: The latest time since its start that the server found confirmed data missing.
    data_loss: DataLoss | None = None


def read(kind: type[T], value: Any) -> T:
    """Builds a reply from its JSON, passing over unknown fields."""
    build: Callable[[Any], T] = _builder(kind)  # type: ignore[arg-type]
    try:
        return build(value)
    except (AttributeError, TypeError, ValueError) as cause:
        raise foreign(value) from cause


def foreign(reply: object) -> ServerError:
    return ServerError(200, None, f"the answer is not laterq's: {reply!r:.80}")


@cache
def _builder(kind: Any) -> Callable[[Any], Any]:
    if kind is datetime:
        return datetime.fromisoformat
    if get_origin(kind) is UnionType:
        present = _builder(get_args(kind)[0])
        return lambda value: None if value is None else present(value)
    if get_origin(kind) is list:
        entry = _builder(get_args(kind)[0])
        return lambda values: [entry(value) for value in values]
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return lambda value: value
    fields = {name: _builder(hint) for name, hint in get_type_hints(kind).items()}

    def build(reply: dict[str, Any]) -> Any:
        if reply.get("body_base64") is not None:
            reply["body"] = base64.b64decode(reply["body_base64"])
        return kind(**{name: make(reply.get(name)) for name, make in fields.items()})

    return build
