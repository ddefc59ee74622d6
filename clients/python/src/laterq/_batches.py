"""The calls that can share a request, and how each caller gets its own answer from the reply."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ._gather import Kind
from ._replies import Published, read
from ._requests import Message, to_json


class Outgoing:
    """A message that is safe to repeat."""

    __slots__ = ("_creates", "json")

    def __init__(self, message: Message, retry_for: float) -> None:
        fields = message._fields
        needs_id = retry_for > 0 and "dedup_id" not in fields
        if needs_id:
            # Not from a counter or `random`, which a forked or seeded process would repeat.
            fields = {**fields, "dedup_id": secrets.token_urlsafe(16)}
        self.json = to_json(fields)
        #: Whether a `duplicate` can only be the client's own repeat of a `created`.
        self._creates = needs_id and fields.get("if_exists", "add") == "add"

    def published(self, reply: Any) -> Published:
        if self._creates and reply["outcome"] == "duplicate":
            reply["outcome"] = "created"
        return read(Published, reply)


class Sends(Kind):
    def request(self, entries: Sequence[bytes]) -> bytes:
        # One goes as an object, so that a refusal names no index.
        return entries[0] if len(entries) == 1 else array(entries)

    def answers(self, reply: Any, entries: Sequence[bytes]) -> Sequence[Any]:
        return [reply] if len(entries) == 1 else list(reply)


@dataclass(frozen=True)
class KeyCancels(Kind):
    """Each answer says whether none of the key's messages was due."""

    #: The rest of the request, as JSON.
    options: bytes

    def request(self, entries: Sequence[bytes]) -> bytes:
        return _with_list(b"keys", entries, self.options)

    def answers(self, reply: Any, entries: Sequence[bytes]) -> Sequence[bool] | None:
        if len(entries) == 1:
            return [reply["too_late"] == 0]
        late = [to_json(it["key"]) for it in reply["messages"] if it["outcome"] == "too_late"]
        if len(late) < reply["too_late"]:
            # A list that was cut short does not tell whose messages were due.
            return None
        late_keys = set(late)
        return [key not in late_keys for key in entries]


@dataclass(frozen=True)
class ChangesById(Kind):
    """Cancels or reschedules. An id has one match at most, so the report lists them all."""

    #: The rest of the request, as JSON.
    options: bytes
    distinct: ClassVar[bool] = True

    def request(self, entries: Sequence[bytes]) -> bytes:
        return _with_list(b"ids", entries, self.options)

    def answers(self, reply: Any, entries: Sequence[bytes]) -> Sequence[Any]:
        nothing = {"cancelled": 0, "rescheduled": 0, "too_late": 0, "messages": []}
        # Each count has the name of the outcome that it counts.
        reports = {
            to_json(change["id"]): {**nothing, change["outcome"]: 1, "messages": [change]}
            for change in reply["messages"]
        }
        return [reports.get(id, nothing) for id in entries]


class Acks(Kind):
    distinct: ClassVar[bool] = True

    def request(self, entries: Sequence[bytes]) -> bytes:
        return _with_list(b"receipts", entries)

    def answers(self, reply: Any, entries: Sequence[bytes]) -> Sequence[Any]:
        stale = {to_json(receipt): {"done": 0, "stale": [receipt]} for receipt in reply["stale"]}
        return [stale.get(receipt, {"done": 1, "stale": []}) for receipt in entries]


def array(entries: Sequence[bytes]) -> bytes:
    return b"[%b]" % b",".join(entries)


def _with_list(field: bytes, entries: Sequence[bytes], options: bytes = b"{}") -> bytes:
    return b'{"%b":%b%b%b' % (field, array(entries), b"," * (options != b"{}"), options[1:])
