"""The worker, with a handler that ends when and how the scenario says."""

from contextlib import closing
from datetime import datetime, timedelta

from proxy import foreign, lose_reply, refuse
from scene import GROUP, Scene, has, same
from server import Server, eventually

THE_GROUP = f"/groups/{GROUP}"


def test_a_lease_is_extended_while_the_handler_runs_and_drains(scene: Scene) -> None:
    [message_id] = scene.publish("slow")
    worker = scene.work(lease="4500ms")
    delivery = worker.next_delivery()
    eventually(lambda: scene.proxy.seen("extend"))
    scene.do("stop", worker=worker.id)
    past_the_lease = datetime.fromisoformat(delivery["lease_until"]) + timedelta(seconds=2)
    eventually(
        lambda: datetime.fromisoformat(scene.server.call("GET", "clock")["now"]) > past_the_lease
    )
    same(scene.direct("POST", f"{THE_GROUP}/receive", {"wait": "0s"})["messages"], [])
    has(scene.reaches(message_id, "leased"), attempt=1)
    scene.finish(delivery)
    worker.ok()
    scene.reaches(message_id, "done")


def test_a_return_acks(scene: Scene) -> None:
    worker = scene.work()
    [message_id] = scene.publish({"order": 1})
    delivery = worker.next_delivery()
    has(delivery, id=message_id, body={"order": 1}, attempt=1)
    has(scene.direct("GET", THE_GROUP), leased=1)
    scene.finish(delivery)
    scene.reaches(message_id, "done")


def test_an_error_nacks_until_the_last_attempt(scene: Scene) -> None:
    scene.direct("PUT", THE_GROUP, {"max_attempts": 2, "backoff": ["1ms"]})
    [message_id] = scene.publish("doomed")
    worker = scene.work()
    # The second text is longer than the server keeps.
    for attempt, error in enumerate(["no route", "数据库 is down " + "断" * 40_000], 1):
        delivery = worker.next_delivery()
        has(delivery, attempt=attempt)
        scene.finish(delivery, "fail", error=error)
    assert "数据库 is down" in scene.reaches(message_id, "dead")["error"]
    has(scene.direct("GET", f"{THE_GROUP}/dead")["messages"][0], reason="attempts")


def test_a_snooze_spends_no_attempt_and_a_reject_all(scene: Scene) -> None:
    scene.own_server()
    [message_id] = scene.publish("wait")
    worker = scene.work()
    scene.finish(worker.next_delivery(), "snooze", delay="3600000ms")
    scene.reaches(message_id, "retrying")
    scene.server.call("POST", "clock", {"advance": "1h"})
    delivery = worker.next_delivery()
    has(delivery, attempt=1)
    scene.finish(delivery, "reject", error="no such order")
    assert "no such order" in scene.reaches(message_id, "dead")["error"]
    has(scene.direct("GET", f"{THE_GROUP}/dead")["messages"][0], reason="rejected")


def test_concurrency_is_used_and_bounded(scene: Scene) -> None:
    message_ids = scene.publish(*range(10))
    worker = scene.work(concurrency=3)
    running = [worker.next_delivery() for _ in range(3)]
    # The first stays busy throughout, and holds up no other.
    for waiting in range(7, 0, -1):
        has(scene.direct("GET", THE_GROUP), ready=waiting)
        assert worker.handling.empty()
        scene.finish(running.pop())
        running.append(worker.next_delivery())
    for delivery in running:
        scene.finish(delivery)
    for message_id in message_ids:
        scene.reaches(message_id, "done")


def test_a_stop_drains(scene: Scene) -> None:
    scene.publish(*range(5))
    worker = scene.work(concurrency=2)
    first, second = worker.next_delivery(), worker.next_delivery()
    scene.do("stop", worker=worker.id)
    scene.finish(first)
    scene.reaches(first["id"], "done")
    assert not worker.reply.done()
    scene.finish(second)
    worker.ok()
    has(scene.direct("GET", THE_GROUP), ready=3, leased=0, retrying=0)
    assert worker.handling.empty()


def test_a_stop_does_not_wait_out_a_poll(scene: Scene) -> None:
    worker = scene.work()
    _long_poll(scene)
    scene.do("stop", worker=worker.id)
    worker.reply.result(timeout=15)
    worker.ok()


def test_failed_polls_and_acks_are_repeated(scene: Scene) -> None:
    scene.proxy.faults["receive"] = [refuse(503, "unavailable"), lambda _: None]
    scene.proxy.faults["ack"] = [refuse(503, "unavailable"), lose_reply]
    [message_id] = scene.publish("job")
    worker = scene.work()
    scene.finish(worker.next_delivery())
    scene.reaches(message_id, "done")
    scene.do("stop", worker=worker.id)
    worker.ok()


def test_a_worker_outlasts_a_killed_server(scene: Scene) -> None:
    scene.own_server()
    worker = scene.work()
    _long_poll(scene)
    scene.server.kill()
    has(eventually(lambda: scene.failure(worker)), status=None)
    scene.server.start()
    [message_id] = scene.publish("after")
    scene.finish(worker.next_delivery())
    scene.reaches(message_id, "done")


def test_a_running_worker_outlasts_any_answer_and_says_why_it_waits(scene: Scene) -> None:
    faults = [
        (foreign(404), 404),
        (refuse(401, "unauthorized"), 401),
        (refuse(403, "forbidden"), 403),
        (foreign(302), 302),
        (foreign(200), None),
        (foreign(200, b"{}"), None),
    ]
    worker = scene.work()
    for fault, status in faults:
        [message_id] = scene.publish("job")
        delivery = worker.next_delivery()
        has(delivery, id=message_id)
        same(scene.failure(worker), None)
        scene.proxy.faults = {"ack": [fault], "receive": [fault] * 1000}
        scene.finish(delivery)
        failure = eventually(lambda: scene.failure(worker))
        assert failure["detail"] and status in (None, failure.get("status")), failure
        scene.reaches(message_id, "done")
        scene.proxy.faults = {}
        eventually(lambda: scene.failure(worker) is None)


def test_a_lease_is_extended_through_a_passing_refusal(scene: Scene) -> None:
    scene.proxy.faults["extend"] = [foreign(200, b"{}"), refuse(401, "unauthorized")]
    scene.publish("slow")
    delivery = scene.work(lease="3000ms").next_delivery()
    eventually(lambda: len(scene.proxy.seen("extend")) >= 4)
    scene.finish(delivery)


def test_a_running_worker_waits_for_a_deleted_group(scene: Scene) -> None:
    worker = scene.work()
    _long_poll(scene)
    scene.direct("DELETE", THE_GROUP)
    has(eventually(lambda: scene.failure(worker)), status=404, code="not_found")
    scene.direct("PUT", THE_GROUP, {})
    [message_id] = scene.publish("again")
    scene.finish(worker.next_delivery())
    scene.reaches(message_id, "done")


def test_a_worker_waits_for_a_moved_topic_and_a_send_fails(scene: Scene) -> None:
    scene.own_server()
    scene.publish("job")
    assert not scene.do("topic").get("moving")
    with closing(Server()) as new:
        scene.server.move(scene.topic, "--to", new.url)
        has(scene.do("topic"), moving="leaving")
        has(scene.start("send", body="").error(), status=409, code="conflict")
        same(len(scene.proxy.seen("messages")), 1)
        worker = scene.work()
        has(eventually(lambda: scene.failure(worker)), status=409, code="conflict")
        new.call("DELETE", f"topics/{scene.topic}")
        scene.server.move(scene.topic, "--to", new.url, "--call-off", "--force")
    scene.finish(worker.next_delivery())


def test_a_handler_past_the_groups_timeout_costs_only_its_attempt(scene: Scene) -> None:
    scene.direct("PUT", THE_GROUP, {"timeout": "1s", "max_attempts": 1})
    [slow] = scene.publish("slow")
    worker = scene.work(lease="1500ms")
    delivery = worker.next_delivery()
    scene.reaches(slow, "dead")
    eventually(lambda: scene.proxy.seen("extend"))
    scene.direct("PUT", THE_GROUP, {})
    scene.finish(delivery, "fail", error="too late")
    [later] = scene.publish("later")
    scene.finish(worker.next_delivery())
    scene.reaches(later, "done")
    has(scene.direct("GET", THE_GROUP), dead=1)


def test_a_worker_waits_out_a_retry_after(scene: Scene) -> None:
    busy = refuse(429, "overloaded", retry_after="2")
    scene.proxy.faults = {"receive": [busy], "ack": [busy]}
    [message_id] = scene.publish("job")
    scene.finish(scene.work().next_delivery())
    scene.reaches(message_id, "done")
    for action in ("receive", "ack"):
        refused, repeated, *_ = scene.proxy.seen(action)
        assert repeated.arrived - refused.arrived >= 2, action


def test_a_stop_does_not_wait_out_a_retry_after(scene: Scene) -> None:
    scene.proxy.faults["receive"] = [refuse(429, "overloaded", retry_after="600")]
    worker = scene.work()
    has(eventually(lambda: scene.failure(worker)), status=429)
    scene.do("stop", worker=worker.id)
    worker.ok()


def test_a_proxys_page_does_not_end_a_new_worker(scene: Scene) -> None:
    scene.proxy.faults["receive"] = [foreign(404)]
    scene.publish("job")
    scene.finish(scene.work().next_delivery())


def test_a_refusal_of_its_first_request_ends_a_worker(scene: Scene) -> None:
    scene.direct("PUT", THE_GROUP, {})
    scene.direct("DELETE", THE_GROUP)
    has(scene.work().error(), status=404, code="not_found")


def _long_poll(scene: Scene) -> None:
    """The first receive does not wait, so the second is the one that stays open."""
    eventually(lambda: len(scene.proxy.seen("receive")) >= 2)
