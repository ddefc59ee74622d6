"""A send that is repeated stores its message once."""

import threading
import time
from collections.abc import Callable
from email.utils import formatdate

from proxy import Answer, foreign, lose_reply, refuse
from scene import Scene, has, same
from server import PATIENCE, eventually


def test_a_lost_reply_stores_one_message(scene: Scene) -> None:
    scene.proxy.faults["messages"] = [lose_reply, lose_reply]
    sent = scene.do("send", body="once")
    has(sent, outcome="created")
    same([message["id"] for message in scene.stored()], [sent["id"]])
    same(len(scene.proxy.seen("messages")), 3)


def test_a_lost_reply_to_a_batch_stores_each_message_once(scene: Scene) -> None:
    scene.proxy.faults["messages"] = [lose_reply]
    sent = scene.do("send_batch", [{"body": "twin"}, {"body": "twin"}])
    same([message["outcome"] for message in sent], ["created"] * 2)
    same([message["id"] for message in scene.stored()], [message["id"] for message in sent])


def test_equal_messages_are_not_taken_for_repeats(scene: Scene) -> None:
    same(len({scene.do("send", body="twin", key="k")["id"] for _ in range(3)}), 3)


def test_a_busy_server_is_asked_again(scene: Scene) -> None:
    scene.proxy.faults["messages"] = [
        refuse(429, "overloaded"),
        refuse(503, "unavailable"),
        foreign(502),
    ]
    scene.do("send", body="", dedup_id="mine")
    same([request.body["dedup_id"] for request in scene.proxy.seen("messages")], ["mine"] * 4)


def test_a_send_waits_out_a_retry_after(scene: Scene) -> None:
    scene.proxy.faults["messages"] = [refuse(429, "overloaded", retry_after="2")]
    scene.do("send", body="")
    refused, repeated = scene.proxy.seen("messages")
    assert repeated.arrived - refused.arrived >= 2


def test_a_batch_waits_out_a_retry_after_that_is_a_date(scene: Scene) -> None:
    def maintenance(_: object) -> Answer:
        return Answer(503, b"", {"Retry-After": formatdate(time.time() + 4, usegmt=True)})

    scene.proxy.faults["messages"] = [maintenance]
    scene.do("send_batch", [{"body": ""}])
    refused, repeated = scene.proxy.seen("messages")
    assert repeated.arrived - refused.arrived >= 2


def test_a_retry_after_beyond_the_retry_time_fails_the_send(scene: Scene) -> None:
    scene.client["retry_for"] = "5000ms"
    scene.proxy.faults["messages"] = [
        refuse(429, "overloaded", "600"),
        refuse(429, "overloaded", "9" * 30),
    ]
    has(scene.start("send", body="").error(), status=429)
    has(scene.start("send_batch", [{"body": ""}]).error(), status=429)
    same(len(scene.proxy.seen("messages")), 2)


def test_a_refusal_is_not_repeated(scene: Scene) -> None:
    has(scene.start("send", body="", key="k" * 513).error(), status=400)
    same(len(scene.proxy.seen("messages")), 1)


def test_a_call_that_is_unsafe_to_repeat_is_not(scene: Scene) -> None:
    scene.own_server()
    scene.do("now")
    scene.proxy.faults["clock"] = [lose_reply]
    has(scene.start("advance_clock", advance="1000ms").error(), status=None)
    same(len(scene.proxy.seen("clock")), 2)


def test_retries_end(scene: Scene) -> None:
    scene.client = {"url": scene.unreachable_url(), "retry_for": "300ms"}
    has(scene.start("send", body="").error(), status=None)


def test_sends_outlast_a_killed_server(scene: Scene) -> None:
    scene.own_server()
    killed = threading.Event()

    def kill_before_the_reply(forward: Callable[[], Answer]) -> None:
        forward()
        scene.server.kill()
        killed.set()

    scene.proxy.faults["messages"] = [kill_before_the_reply]
    calls = [scene.start("send", body=number) for number in range(40)]
    assert killed.wait(PATIENCE)
    eventually(lambda: len(scene.proxy.seen("messages")) >= 3)
    scene.server.start()
    answered = {call.ok()["id"]: number for number, call in enumerate(calls)}
    same({message["id"]: message["body"] for message in scene.stored()}, answered)
    same(len(answered), 40)
