"""Calls that take whatever meets their conditions."""

import threading
from datetime import datetime, timedelta

from proxy import lose_reply, refuse
from scene import Scene, has, same

HOUR = "3600000ms"
DAY = f"{datetime.now().year + 2}-01-01"
time = datetime.fromisoformat


def test_each_condition_narrows_a_cancel(scene: Scene) -> None:
    match = {"key": "eu/1", "tag": "t", "tenant": "acme", "due_at": f"{DAY}T12:00:00Z"}
    misses = [{"key": "us/1"}, {"tag": "u"}, {"tenant": "other"}]
    misses += [{"due_at": f"{DAY}T11:59:59Z"}, {"due_at": f"{DAY}T13:00:00Z"}]
    scene.direct("POST", "/messages", [match, match, *({**match, **miss} for miss in misses)])
    same([message["key"] for message in scene.do("messages", key_prefix="us/")], ["us/1"])

    where = {"key_prefix": "eu/", "tag": "t", "tenant": "acme"}
    where |= {"from": f"{DAY}T12:00:00Z", "until": f"{DAY}T13:00:00Z"}
    has(scene.do("cancel", where=where, dry_run=True), cancelled=2, too_late=0, messages=[])
    has(scene.direct("GET"), scheduled=7)
    has(scene.do("cancel", where=where), cancelled=2)
    has(scene.direct("GET"), scheduled=5)


def test_an_empty_where_or_condition_takes_nothing(scene: Scene) -> None:
    scene.direct("POST", "/messages", {"tag": "t", "tenant": "acme", "delay": "1h"})
    before = scene.stored()
    for where in ({}, {"key_prefix": ""}, {"tag": "t", "tenant": ""}):
        has(scene.start("cancel", where=where).error(), status=400)
        has(scene.start("reschedule", where=where, shift=HOUR).error(), status=400)
    same(scene.stored(), before)


def test_a_shift_moves_each_message_from_its_own_time(scene: Scene) -> None:
    times = [f"{DAY}T12:00:00Z", f"{DAY}T15:00:00Z"]
    scene.direct("POST", "/messages", [{"tag": "t", "due_at": at} for at in times])
    has(scene.do("reschedule", where={"tag": "t"}, shift=HOUR, dry_run=True), rescheduled=2)
    has(scene.do("reschedule", where={"tag": "t"}, shift="-1800000ms"), rescheduled=2)
    moved = [time(message["due_at"]) for message in scene.stored()]
    same(moved, [time(at) - timedelta(minutes=30) for at in times])


def test_a_dry_run_of_one_id_has_its_count(scene: Scene) -> None:
    ids = [scene.direct("POST", "/messages", {"delay": "1h"})["id"]]
    before = scene.stored()
    has(scene.do("cancel", ids=ids, dry_run=True), cancelled=1)
    has(scene.do("reschedule", ids=ids, delay=HOUR, dry_run=True), rescheduled=1)
    same(scene.stored(), before)


def test_a_shift_of_unknown_outcome_is_not_repeated(scene: Scene) -> None:
    sent = scene.do("send", body="", tag="t", due_at=f"{DAY}T12:00:00Z")
    for selection in ({"ids": [sent["id"]]}, {"where": {"tag": "t"}}):
        for fault in (lose_reply, refuse(503, "unavailable")):
            # Leaves an open connection, on which an HTTP library may repeat by itself.
            scene.do("now")
            scene.proxy.faults["reschedule"] = [fault]
            scene.start("reschedule", {**selection, "shift": HOUR}).error()
    same(len(scene.proxy.seen("reschedule")), 4)
    same(time(scene.stored()[0]["due_at"]), time(f"{DAY}T14:00:00Z"))


def test_a_call_through_a_backlog_outlasts_the_timeout(scene: Scene) -> None:
    scene.publish("due")
    scene.do("receive")
    scene.client = {**scene.client, "timeout": "1500ms"}
    scene.proxy.latency = 2.5
    gave_up = threading.Event()

    def hang(_: object) -> None:
        gave_up.wait()

    scene.proxy.faults["pause"] = [hang]
    ordinary = scene.start("pause")
    calls = [
        scene.start("cancel", where={"tag": "t"}),
        scene.start("reschedule", where={"tag": "t"}, delay=HOUR),
        scene.start("tenants", limit=1),
        scene.start("dead_summary"),
        scene.start("redrive", all=True),
        scene.start("discard", all=True),
    ]
    for call in calls:
        call.ok()
    has(ordinary.error(), status=None)
    gave_up.set()


def test_dead_letters_are_counted_and_chosen_by_their_error(scene: Scene) -> None:
    def kill(tenant: str, *errors: str) -> None:
        for error in errors:
            scene.direct("POST", "/messages", {"tenant": tenant})
            nack = {"receipts": [scene.do("receive")[0]["receipt"]], "dead": True}
            scene.do("nack", {**nack, "error": error} if error else nack)

    scene.own_server()
    kill("acme", "no route & 断", "no route & 断", "")
    kill("other", "no route & 断")
    summary = scene.do("dead_summary", tenant="acme")
    has(summary, count=3, complete=True)
    has(summary["errors"][0], error="no route & 断", reason="rejected", count=2)
    same(len(scene.do("dead_letters", error="")), 1)
    same(len(scene.do("dead_letters", error="no route & 断", reason="rejected")), 3)

    scene.server.call("POST", "clock", {"advance": "1s"})
    kill("acme", "no route & 断")
    counted = {"all": True, "tenant": "acme", "died_by": summary["died_by"]}
    same(scene.do("discard", {**counted, "error": ""}), 1)
    same(scene.do("redrive", counted), 2)
    has(scene.do("group"), dead=2)
