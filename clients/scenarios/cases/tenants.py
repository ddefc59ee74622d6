"""Tenants, priorities and order keys, and what a look-up says of a message's past."""

from datetime import datetime, timedelta

from scene import GROUP, Scene, has, same

HOUR = "3600000ms"
NOW = "0ms"
LANE = {"tenant": "甲 & co", "priority": 7, "order_key": "account-1"}
time = datetime.fromisoformat


def test_a_tenant_a_priority_and_an_order_key_arrive(scene: Scene) -> None:
    scene.do("send", body="plain")
    [sent] = scene.do("send_batch", [{"body": "urgent", **LANE}])
    urgent, plain = scene.do("receive", max=2, wait=NOW, lease=HOUR)
    same([name for name in LANE if plain.get(name)], [])
    scene.do("nack", receipts=[urgent["receipt"]], dead=True)
    [listed] = scene.do("messages", tenant=LANE["tenant"])
    [dead] = scene.do("dead_letters")
    for message in (urgent, listed, dead, scene.do("message", id=sent["id"])):
        has(message, body="urgent", **LANE)
    assert "priority" in scene.start("send", body="", priority=10).error()["detail"]


def test_a_message_that_is_replaced_waits_no_longer_than_its_max_wait(scene: Scene) -> None:
    debounce = {"body": "", "key": "k", "if_exists": "replace", "max_wait": "7200000ms"}
    first = scene.do("send", {**debounce, "delay": HOUR})
    second = scene.do("send", {**debounce, "delay": "36000000ms"})
    waits_longer = time(second["due_at"]) - time(first["due_at"])
    assert abs(waits_longer - timedelta(hours=1)) < timedelta(seconds=1), waits_longer


def test_a_schedule_keeps_its_overlap_and_its_messages_tenant(scene: Scene) -> None:
    scene.do("put_schedule", cron="0 9 1 1 *", overlap="skip", message={"body": "hi", **LANE})
    stored = scene.direct("GET", "/schedules/daily")
    has(stored, overlap="skip")
    has(stored["message"], **LANE)


def test_a_group_limits_its_tenants_and_lists_them(scene: Scene) -> None:
    scene.do("put_group", tenant_concurrency=1, tenant_rate=500.5, timeout=HOUR)
    stored = scene.direct("GET", f"/groups/{GROUP}")
    has(stored, tenant_concurrency=1, tenant_rate=500.5, timeout="1h")
    scene.direct("POST", "/messages", [{"tenant": "big"}] * 4 + [{}] * 2)
    same(len(scene.do("receive", max=10, wait=NOW, lease=HOUR)), 2)
    big, nobody = scene.do("tenants", limit=10)
    has(big, tenant="big", ready=3, leased=1)
    has(nobody, ready=1, leased=1)
    assert not nobody.get("tenant")
    same(len(scene.do("tenants", limit=1)), 1)


def test_a_look_up_has_the_history_and_each_groups_outcome(scene: Scene) -> None:
    scene.direct("PUT", "/groups/others", {"tags": ["other"]})
    [message_id] = scene.publish("job")
    scene.do("nack", receipts=[scene.do("receive")[0]["receipt"]], error="busy", delay=NOW)
    scene.do("ack", receipts=[scene.do("receive")[0]["receipt"]])
    scene.direct("POST", "/groups/others/receive", {"wait": "0s"})
    message = scene.do("message", id=message_id)
    outcomes = {group["name"]: group["outcome"] for group in message["groups"]}
    same(outcomes, {GROUP: "acked", "others": "filtered"})
    same([entry["event"] for entry in message["history"]], ["published", "nacked", "acked"])
    has(message["history"][1], group=GROUP, attempt=1, error="busy")
    same(time(message["history"][0]["at"]), time(scene.stored()[0]["created_at"]))
