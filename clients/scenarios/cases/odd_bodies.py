"""JSON that a language may be unable to read costs no other message."""

from typing import Any

from scene import Scene, has, same
from server import PATIENCE

ODD = [
    "9" * 5000,
    '{"a": "}\\"", "body": [-' + "9" * 5000 + "]}",
    "[" * 100_000 + "]" * 100_000,
    '["\\ud800"]',
]
PLAIN = [{"body": [1.5, None]}, 7, '"body": ['] * 2
HEADERS = {"body": "["}


def test_odd_bodies_are_listed_and_received_beside_others(scene: Scene) -> None:
    _publish(scene)
    _check(scene.do("messages"))
    deliveries = scene.do("receive", max=100, lease="600000ms")
    _check(deliveries)
    scene.do("nack", receipts=[delivery["receipt"] for delivery in deliveries], dead=True)
    letters = {letter["id"]: letter for letter in scene.do("dead_letters")}
    _check([letters[delivery["id"]] for delivery in deliveries])
    has(scene.do("message", id=deliveries[1]["id"]), body_json=ODD[0])


def test_a_worker_gets_each_body_at_its_first_attempt(scene: Scene) -> None:
    _publish(scene)
    worker = scene.work(concurrency=100)
    deliveries = [worker.next_delivery() for _ in ODD + PLAIN]
    for delivery in deliveries:
        has(delivery, attempt=1)
        scene.finish(delivery)
    same(sorted(it["body_json"] for it in deliveries if "body_json" in it), sorted(ODD))


def test_an_odd_body_fails_no_other_send(scene: Scene) -> None:
    messages: list[dict[str, object]] = [{"body": -1}]
    for number, text in enumerate([*ODD, '"half a pair \\ud800"']):
        messages += [{"body_json": text, "tag": "raw"}, {"body": number}]
    calls = scene.send_at_once(messages)
    sent = [calls[0].ok()["id"]]
    scene.proxy.latency = 0
    sent += [call.ok()["id"] for call in calls[2::2]]
    calls[-2].error()
    # A client may refuse what its language cannot hold.
    replies = [call.reply.result(PATIENCE) for call in calls[1::2]]
    sent += [reply["ok"]["id"] for reply in replies if "ok" in reply]
    same(sorted(message["id"] for message in scene.do("messages")), sorted(sent))


def _publish(scene: Scene) -> None:
    for index, body in enumerate(PLAIN):
        scene.direct("POST", "/messages", {"body": body, "headers": HEADERS})
        for text in ODD[index : index + 1]:
            scene.direct("POST", "/messages", b'{"tag": "raw", "body": %b}' % text.encode())


def _check(messages: list[Any]) -> None:
    same([it["body_json"] for it in messages if it.get("tag") == "raw"], ODD)
    others = [(it["body"], it["headers"]) for it in messages if it.get("tag") != "raw"]
    same(others, [(body, HEADERS) for body in PLAIN])
