"""A client with several URLs. Two proxies before one server stand for nodes that share a store."""

import threading

from proxy import Proxy, lose_reply, refuse
from scene import Scene, has, same
from server import PATIENCE, eventually

ACTIONS = ["messages", "receive", "extend", "ack"]


def test_any_call_passes_over_a_node_that_cannot_be_reached(scene: Scene) -> None:
    urls = f"{scene.unreachable_url()}, {scene.unreachable_url()}/,{scene.proxy.url}"
    scene.client = {"url": urls, "retry_for": "0ms"}
    has(scene.do("put_group", max_attempts=3), max_attempts=3)
    has(scene.do("send", body=""), outcome="created")


def test_a_call_fails_when_no_node_can_be_reached(scene: Scene) -> None:
    urls = f"{scene.unreachable_url()},{scene.unreachable_url()}"
    scene.client = {"url": urls, "retry_for": "300ms"}
    has(scene.start("send", body="").error(), status=None)
    has(scene.start("topic").error(), status=None)


def test_a_client_stays_with_a_node_that_answers(scene: Scene) -> None:
    second = _second_node(scene)
    has(scene.start("topic").error(), status=404)
    scene.do("send", body="")
    same(second.requests, [])


def test_a_send_is_repeated_on_the_next_node_and_stored_once(scene: Scene) -> None:
    second = _second_node(scene)
    scene.proxy.faults["messages"] = [lose_reply]
    sent = scene.do("send", body="once")
    has(sent, outcome="created")
    same([message["id"] for message in scene.stored()], [sent["id"]])
    scene.do("send", body="later")
    same([len(node.seen("messages")) for node in (scene.proxy, second)], [1, 2])


def test_a_node_that_has_lost_its_store_is_left(scene: Scene) -> None:
    second = _second_node(scene)
    scene.proxy.faults["messages"] = [refuse(503, "unavailable")] * 1000
    scene.do("send", body="")
    same(len(second.seen("messages")), 1)


def test_a_node_that_hangs_leaves_time_for_the_next(scene: Scene) -> None:
    second = _second_node(scene)
    scene.client["retry_for"] = "15000ms"
    answered = threading.Event()

    def hang(_: object) -> None:
        answered.wait(PATIENCE)

    scene.proxy.faults["messages"] = [hang]
    scene.do("send", body="")
    answered.set()
    assert second.seen("messages")


def test_a_node_that_hangs_until_a_gathered_call_times_out_is_left(scene: Scene) -> None:
    second = _second_node(scene)
    scene.client["timeout"] = "300ms"
    over = threading.Event()

    def hang(_: object) -> None:
        over.wait(PATIENCE)

    def reaches_the_second() -> bool:
        scene.start("cancel", ids=["a"]).reply.result(PATIENCE)
        return bool(second.requests)

    scene.proxy.faults["cancel"] = [hang] * 1000
    eventually(reaches_the_second)
    over.set()


def test_a_call_that_may_have_arrived_is_not_repeated_on_the_next_node(scene: Scene) -> None:
    second = _second_node(scene)
    scene.proxy.faults["reschedule"] = [lose_reply]
    has(scene.start("reschedule", keys=["a"], delay="0ms").error(), status=None)
    same(second.requests, [])
    scene.do("reschedule", keys=["a"], delay="0ms")
    same(len(second.requests), 1)


def test_a_worker_keeps_its_message_when_its_node_fails(scene: Scene) -> None:
    second = _second_node(scene)
    [message_id] = scene.publish("slow")
    worker = scene.work(lease="12000ms")
    delivery = worker.next_delivery()
    scene.proxy.faults = {action: [lambda _: None] * 1000 for action in ACTIONS}
    eventually(lambda: second.seen("extend"))
    scene.finish(delivery)
    scene.reaches(message_id, "done")
    [later] = scene.publish("later")
    scene.finish(worker.next_delivery())
    scene.reaches(later, "done")


def _second_node(scene: Scene) -> Proxy:
    proxy = scene.another_proxy()
    scene.client["url"] += f",{proxy.url}"
    return proxy
