"""Concurrent cancels, reschedules and acks share requests, and each gets its own true answer."""

import threading
from collections.abc import Callable, Sequence
from datetime import datetime

from driver import Call
from proxy import Answer, Fault, lose_reply
from scene import GROUP, Scene, has, same
from server import PATIENCE, eventually

HOUR = "3600000ms"


def test_each_kind_of_call_shares_requests(scene: Scene) -> None:
    scene.direct("PUT", f"/groups/{GROUP}", {})
    names = [f"unknown-{number}" for number in range(10)]
    _until_shared(scene, "cancel", "ids", [{"ids": [name]} for name in names])
    _until_shared(scene, "cancel_key", "keys", [{"key": name} for name in names])
    _until_shared(scene, "reschedule", "ids", [{"ids": [name], "delay": HOUR} for name in names])
    _until_shared(scene, "ack", "receipts", [{"receipts": [name]} for name in names])


def test_a_lost_reply_fails_only_its_own_callers_and_is_not_repeated(scene: Scene) -> None:
    ids = _store(scene, [{"delay": "1h"}] * 10)
    calls = _together(scene, "cancel", [{"ids": [id]} for id in ids], first=lose_reply)
    replies = [call.reply.result(PATIENCE) for call in calls]
    failed = {id for id, reply in zip(ids, replies, strict=True) if "error" in reply}
    requests = [request.body["ids"] for request in scene.proxy.seen("cancel")]
    same(sorted(id for request in requests for id in request), sorted(ids))
    assert failed in map(set, requests), (failed, requests)


def test_cancels_by_id(scene: Scene) -> None:
    scheduled = _store(scene, [{"delay": "1h"}] * 30)
    [due] = scene.publish("due")
    ids = [*scheduled, due, scheduled[0], "x" * 24]
    *taken, late, again, unknown = (
        call.ok() for call in _together(scene, "cancel", [{"ids": [id]} for id in ids])
    )
    first, again = sorted([taken[0], again], key=lambda report: -report["cancelled"])
    for report, id in zip([first, *taken[1:]], scheduled, strict=True):
        has(report, cancelled=1, too_late=0)
        same([(it["id"], it["outcome"]) for it in report["messages"]], [(id, "cancelled")])
    has(again, cancelled=0, too_late=0)
    has(again["messages"][0], outcome="already_cancelled")
    has(late, cancelled=0, too_late=1)
    has(unknown, cancelled=0, too_late=0, messages=[])


def test_an_id_in_capitals_gets_the_answer_that_it_would_get_alone(scene: Scene) -> None:
    mine, twin = _store(scene, [{"delay": "1h"}] * 2)
    alone = scene.direct("POST", "/cancel", {"ids": [twin.upper()]})
    has(scene.do("cancel", ids=[mine.upper()]), cancelled=alone["cancelled"])


def test_reschedules_by_id_keep_their_own_times(scene: Scene) -> None:
    ids = _store(scene, [{"delay": "1h"}] * 30)
    times = [f"{datetime.now().year + 2}-01-0{1 + number % 2}T00:00:00Z" for number in range(30)]
    requests = [{"ids": [id], "due_at": at} for id, at in zip(ids, times, strict=True)]
    for call, id, at in zip(_together(scene, "reschedule", requests), ids, times, strict=True):
        has(call.ok(), rescheduled=1, too_late=0)
        [change] = call.ok()["messages"]
        has(change, id=id)
        same(datetime.fromisoformat(change["due_at"]), datetime.fromisoformat(at))


def test_cancels_by_key_keep_their_own_tags_and_a_bad_key_fails_alone(scene: Scene) -> None:
    keys = [f"订单 {number}" for number in range(200)]
    _store(scene, [{"key": key, "tag": tag, "delay": "1h"} for key in keys for tag in "ab"])
    _store(scene, [{"key": "due"}])
    requests = [{"key": key, "tag": "ab"[number % 2]} for number, key in enumerate(keys)]
    requests += [{"key": key} for key in ("unknown", "due", "due", "k" * 513)]
    *calls, bad = _together(scene, "cancel_key", requests)
    same([call.ok() for call in calls], [True] * 201 + [False] * 2)
    has(bad.error(), status=400)
    left = {it["key"]: it["tag"] for it in scene.stored() if it["state"] == "scheduled"}
    same(left, {key: "ba"[number % 2] for number, key in enumerate(keys)})


def test_answers_stay_true_beyond_the_matches_that_a_report_lists(scene: Scene) -> None:
    keys = [f"key-{number}" for number in range(6)]
    for key in keys:
        _store(scene, [{"key": key, "delay": "1h"}] * 400)
    _store(scene, [{"key": key} for key in keys[1::2]])
    requests = [{"keys": [key], "delay": HOUR} for key in keys]
    for number, call in enumerate(_together(scene, "reschedule", requests)):
        has(call.ok(), rescheduled=400, too_late=number % 2)
    calls = _together(scene, "cancel_key", [{"key": key} for key in keys])
    same([call.ok() for call in calls], [True, False] * 3)
    has(scene.direct("GET"), scheduled=0)


def test_a_cancel_by_key_is_repeated_after_a_lost_reply(scene: Scene) -> None:
    _store(scene, [{"key": "paid", "delay": "1h"}])
    scene.proxy.faults["cancel"] = [lambda _: None, lose_reply]
    same(scene.do("cancel_key", key="paid"), True)
    has(scene.direct("GET"), scheduled=0)


def test_acks(scene: Scene) -> None:
    scene.publish(*range(30))
    old, *receipts = (it["receipt"] for it in scene.do("receive", max=30, lease=HOUR))
    scene.do("ack", receipts=[old])
    requests = [{"receipts": [receipt]} for receipt in [*receipts, old, receipts[-1]]]
    *fresh, twin, stale, other_twin = (call.ok() for call in _together(scene, "ack", requests))
    for settled in fresh:
        has(settled, done=1, stale=[])
    has(stale, done=0, stale=[old])
    same(sorted([twin["done"], other_twin["done"]]), [0, 1])


def _store(scene: Scene, messages: Sequence[object]) -> list[str]:
    return [message["id"] for message in scene.direct("POST", "/messages", messages)]


def _until_shared(scene: Scene, op: str, field: str, requests: Sequence[object]) -> None:
    """A driver cannot tell when its client holds a call, so no single round is sure to gather."""

    def is_shared() -> bool:
        for call in _together(scene, op, requests):
            call.ok()
        seen = scene.proxy.seen(op.removesuffix("_key"))
        return any(len(request.body.get(field, [])) > 1 for request in seen)

    eventually(is_shared)


def _together(
    scene: Scene, op: str, requests: Sequence[object], first: Fault = lambda forward: forward()
) -> list[Call]:
    """Starts the calls, and holds the first request while the driver makes the others."""
    action, started = op.removesuffix("_key"), threading.Event()

    def hold(forward: Callable[[], Answer]) -> Answer | None:
        started.wait(PATIENCE)
        return first(forward)

    earlier = len(scene.proxy.seen(action))
    scene.proxy.faults[action] = [hold]
    calls = [scene.start(op, request) for request in requests]
    eventually(lambda: len(scene.proxy.seen(action)) > earlier)
    scene.proxy.latency = 0.3
    scene.do("now")
    scene.proxy.latency = 0
    started.set()
    return calls
