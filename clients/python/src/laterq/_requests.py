"""Arguments, and their JSON. The server alone judges their values."""

import base64
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NotRequired, TypeAlias, TypedDict, Unpack

#: A timedelta, or text such as "1h 30m".
Duration: TypeAlias = timedelta | str
#: A datetime, or RFC 3339 text.
Time: TypeAlias = datetime | str
OneOrMany: TypeAlias = str | Iterable[str]


class Due(TypedDict, total=False):
    delay: Duration | None
    delay_level: int | None
    due_at: Time | None
    time_zone: str | None


class MessageOptions(Due, total=False):
    key: str | None
    tag: str | None
    tenant: str | None
    priority: int | None
    order_key: str | None
    headers: Mapping[str, str] | None
    spread: Duration | None
    expires_after: Duration | None
    if_exists: Literal["add", "keep", "replace"] | None
    max_wait: Duration | None
    dedup_id: str | None


class Where(TypedDict, total=False):
    """Conditions that a message must all meet. There must be one at least."""

    key_prefix: str
    tag: str
    tenant: str
    since: Time
    until: Time


class Webhook(TypedDict):
    url: str
    secret: NotRequired[str]
    timeout: NotRequired[Duration]
    concurrency: NotRequired[int]
    headers: NotRequired[Mapping[str, str | None]]


class TopicSettings(TypedDict, total=False):
    retention: Duration | None
    dedup_window: Duration | None


class GroupSettings(TypedDict, total=False):
    start: Time | None
    tags: Sequence[str] | None
    lease: Duration | None
    max_attempts: int | None
    backoff: Sequence[Duration] | None
    jitter: float | None
    ordered: bool | None
    rate: float | None
    tenant_concurrency: int | None
    tenant_rate: float | None
    timeout: Duration | None
    webhook: Webhook | None


class ScheduleSettings(TypedDict, total=False):
    cron: str | None
    cron_dialect: Literal["unix", "spring", "quartz"] | None
    time_zone: str | None
    every: Duration | None
    start_at: Time | None
    end_at: Time | None
    count: int | None
    missed: Literal["once", "all", "skip"] | None
    overlap: Literal["allow", "skip"] | None


class DeadFilter(TypedDict, total=False):
    key: str | None
    tag: str | None
    reason: Literal["attempts", "rejected", "expired"] | None
    tenant: str | None
    error: str | None
    died_by: Time | None


class Message:
    """One message of a batch or a schedule. It takes what `send` takes after the topic."""

    __slots__ = ("_fields",)

    def __init__(self, body: object = "", **options: Unpack[MessageOptions]) -> None:
        self._fields = plain(options)
        if isinstance(body, bytes | bytearray | memoryview):
            self._fields["body_base64"] = base64.b64encode(body).decode()
        else:
            self._fields["body"] = body

    def __repr__(self) -> str:
        return f"Message({self._fields})"


def plain(fields: Mapping[str, object]) -> dict[str, object]:
    """Leaves out None, and writes durations and times as the API does."""
    return {name: _plain(value) for name, value in fields.items() if value is not None}


def merge_patch(fields: Mapping[str, object]) -> object:
    """Like `plain`, but None stays, and so restores a setting's default."""
    return _plain(fields)


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def listed(values: OneOrMany | None) -> list[str] | None:
    if values is None:
        return None
    return [values] if isinstance(values, str) else list(values)


def conditions(where: Where | None) -> dict[str, object] | None:
    if where is None:
        return None
    for name, value in where.items():
        # The server would take it as absent, and so change more messages.
        if value is None:
            raise ValueError(f"where: {name} is None; give a value, or leave it out")
    return {"from" if name == "since" else name: value for name, value in where.items()}


def segment(field: str, name: str) -> str:
    """Checked here, because a URL with `..` or `/` in a name would name something else."""
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name) or not name.strip("."):
        raise ValueError(f"{field}: {name!r:.80} is not 1 to 200 of A-Z a-z 0-9 . _ -")
    return name


def topic_path(topic: str) -> str:
    return f"v1/topics/{segment('topic', topic)}"


def group_path(topic: str, group: str) -> str:
    return f"{topic_path(topic)}/groups/{segment('group', group)}"


def schedule_path(topic: str, name: str) -> str:
    return f"{topic_path(topic)}/schedules/{segment('schedule', name)}"


def _plain(value: object) -> object:
    match value:
        case timedelta():
            # Rounding down would make a message early.
            return f"{-(-value // timedelta(milliseconds=1))}ms"
        case datetime():
            return value.isoformat()
        case Message():
            return value._fields
        case Mapping():
            return {name: _plain(entry) for name, entry in value.items()}
        case list() | tuple():
            return [_plain(entry) for entry in value]
    return value
