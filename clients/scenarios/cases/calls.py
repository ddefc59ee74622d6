"""Each call of the API, once through the client."""

from datetime import datetime, timedelta

from scene import GROUP, Scene, has, same

HOUR = "3600000ms"
NOW = "0ms"
time = datetime.fromisoformat


def test_content_arrives_as_it_was_sent(scene: Scene) -> None:
    values = ['订单 "1"\n\0😀', "", "123", {"n": 9007199254740993, "a": []}, 0, False, None]
    contents: list[dict[str, object]] = [{"body": value} for value in values]
    contents.append({"body_base64": "AP+AgQ=="})
    labels = {"key": "a/b?c=订单 &+%", "tag": "t", "headers": {"Trace-Id": "é", "empty": ""}}
    for content in contents:
        has(scene.do("send", {**content, **labels}), outcome="created")
    received = scene.do("receive", max=100, wait=NOW)
    listed = scene.do("messages", key=labels["key"])
    for messages in (scene.stored(), received, listed):
        for message, content in zip(messages, contents, strict=True):
            has(message, **content, **labels)


def test_a_delay_passes_on_the_test_clock(scene: Scene) -> None:
    scene.own_server()
    before = time(scene.do("now"))
    sent = scene.do("send", body="late", delay=HOUR)
    assert timedelta(hours=1) <= time(sent["due_at"]) - before < timedelta(minutes=62)
    same(scene.do("receive", wait=NOW), [])
    assert time(scene.do("advance_clock", advance=HOUR)) >= time(sent["due_at"])
    [delivery] = scene.do("receive", wait="20000ms")
    has(delivery, id=sent["id"], body="late", attempt=1)


def test_every_way_to_set_the_time(scene: Scene) -> None:
    year = datetime.now().year + 2
    exact = scene.do("send", body="", due_at=f"{year}-03-01T09:00:00.250+08:00")
    same(time(exact["due_at"]), time(f"{year}-03-01T01:00:00.250Z"))
    zoned = scene.do("send", body="", due_at=f"{year}-03-01T09:00:00", time_zone="Asia/Shanghai")
    same(time(zoned["due_at"]), time(f"{year}-03-01T01:00:00Z"))
    sent = scene.do("send", body="", delay_level=17, spread="60000ms", expires_after=HOUR)
    stored = scene.direct("GET", f"/messages/{sent['id']}")
    delay = time(stored["due_at"]) - time(stored["created_at"])
    assert timedelta(hours=1) <= delay <= timedelta(minutes=62)
    has(stored, expires_after="1h")
    assert "spread" in str(scene.proxy.seen("messages")[-1].body)


def test_keep_replace_and_the_callers_dedup_id(scene: Scene) -> None:
    first = scene.do("send", body=1, key="k", delay=HOUR, dedup_id="once")
    again = scene.do("send", body=2, key="k", delay=HOUR, dedup_id="once")
    has(again, outcome="duplicate", id=first["id"])
    kept = scene.do("send", body=3, key="k", delay=HOUR, if_exists="keep")
    has(kept, outcome="kept", id=first["id"])
    has(scene.do("send", body=4, key="k", delay=HOUR, if_exists="replace"), outcome="replaced")
    same([message["body"] for message in scene.stored()], [4])


def test_a_list_spans_its_pages(scene: Scene) -> None:
    for start in (0, 600):
        batch = [{"body": start + n, "tag": "even" if n % 2 == 0 else "odd"} for n in range(600)]
        same(len(scene.do("send_batch", batch)), 600)
    same([message["body"] for message in scene.do("messages")], list(range(1200)))
    same(len(scene.do("messages", tag="even", state="due")), 600)
    same(scene.do("messages", state="scheduled"), [])


def test_cancel_and_reschedule(scene: Scene) -> None:
    timeout = scene.do("send", body="", key="a", tag="timeout", delay=HOUR)
    scene.do("send", body="", key="a", tag="reminder", delay=HOUR)
    report = scene.do("cancel", keys=["a", "unknown"], tag="reminder")
    has(report, cancelled=1, too_late=0)
    has(report["messages"][0], key="a", tag="reminder", outcome="cancelled")
    states = {message["tag"]: message["state"] for message in scene.do("messages", key="a")}
    same(states, {"timeout": "scheduled", "reminder": "cancelled"})

    far = f"{datetime.now().year + 2}-01-01T00:00:00Z"
    moved = scene.do("reschedule", ids=[timeout["id"]], due_at=far)
    same(time(moved["messages"][0]["due_at"]), time(far))
    has(scene.do("reschedule", keys=["a"], tag="timeout", delay=NOW), rescheduled=1)
    has(scene.do("receive", wait="20000ms")[0], id=timeout["id"])
    has(scene.do("cancel", ids=[timeout["id"]]), cancelled=0, too_late=1)
    has(scene.do("group"), leased=1)
    scene.do("cancel", ids=[timeout["id"]], force=True)
    has(scene.do("group"), leased=0)


def test_settling_by_hand(scene: Scene) -> None:
    [message_id] = scene.publish("job")

    def receive(attempt: int) -> list[str]:
        [delivery] = scene.do("receive", wait="20000ms", lease=HOUR)
        has(delivery, id=message_id, attempt=attempt)
        return [delivery["receipt"]]

    has(scene.do("snooze", receipts=receive(1), delay=NOW), done=1)
    has(scene.do("nack", receipts=receive(1), error="busy", delay=NOW), done=1)
    receipts = receive(2)
    has(scene.do("message", id=message_id)["groups"][0], name=GROUP, state="leased", attempt=2)
    has(scene.do("extend", receipts=receipts, lease=HOUR), done=1)
    has(scene.do("ack", receipts=receipts), done=1, stale=[])
    has(scene.do("ack", receipts=receipts), done=0, stale=receipts)


def test_dead_letters(scene: Scene) -> None:
    first, _ = scene.publish("a", "b")
    receipts = [delivery["receipt"] for delivery in scene.do("receive", max=2)]
    scene.do("nack", receipts=receipts, error="no", dead=True)
    letters = scene.do("dead_letters")
    same(sorted(letter["body"] for letter in letters), ["a", "b"])
    has(letters[0], reason="rejected", error="no", attempt=1)
    same(scene.do("redrive", ids=[first]), 1)
    same(scene.do("discard", all=True), 1)
    has(scene.do("receive")[0], id=first, attempt=1)


def test_groups(scene: Scene) -> None:
    group = scene.do("put_group", tags=["mine"], max_attempts=3, backoff=["1000ms", HOUR])
    has(group, name=GROUP, max_attempts=3, paused=False)
    has(scene.direct("GET", f"/groups/{GROUP}"), tags=["mine"], backoff=["1s", "1h"])
    scene.do("send", body="", tag="mine")
    scene.do("pause")
    has(scene.do("group"), paused=True, ready=1, leased=0, retrying=0, dead=0)
    scene.do("resume")
    scene.do("ack", receipts=[scene.do("receive")[0]["receipt"]])
    scene.do("seek", to="earliest")
    same(len(scene.do("receive")), 1)
    scene.do("delete_group")
    has(scene.start("group").error(), status=404, code="not_found")


def test_topics_and_schedules(scene: Scene) -> None:
    has(scene.do("put_topic", retention=HOUR), name=scene.topic, scheduled=0)
    has(scene.direct("GET"), retention="1h")
    scene.do("send", body="", delay=HOUR)
    has(scene.do("topic"), scheduled=1)

    scene.do("put_schedule", cron="0 9 1 1 *", time_zone="Asia/Shanghai", message={"body": "hi"})
    schedule = scene.do("schedule")
    has(schedule, name="daily")
    same([time(tick).utctimetuple().tm_hour for tick in schedule["upcoming"]], [1] * 5)
    has(scene.direct("GET", "/schedules/daily")["message"], body="hi")
    fridays = scene.do("put_schedule", cron="0 0 9 ? * 6", cron_dialect="quartz")["upcoming"]
    same({time(tick).strftime("%a") for tick in fridays}, {"Fri"})
    scene.do("delete_schedule")
    has(scene.start("schedule").error(), code="not_found")
    scene.do("delete_topic")
    has(scene.start("topic").error(), code="not_found")


def test_a_token_is_sent(scene: Scene) -> None:
    token = "scenario-token-0123456789abcdef"
    scene.own_server(token=token)
    has(scene.start("send", body="").error(), status=401, code="unauthorized")
    scene.client["token"] = token
    has(scene.do("send", body=""), outcome="created")


def test_a_name_cannot_reach_another_route(scene: Scene) -> None:
    scene.publish("kept")
    for name in ("..", f"{scene.topic}/", f"{scene.topic}?", f"x/../{scene.topic}"):
        topic, scene.topic = scene.topic, name
        assert "topic" in scene.start("delete_topic").error()["detail"]
        scene.topic = topic
    same(len(scene.stored()), 1)
