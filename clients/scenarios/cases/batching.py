"""Concurrent sends share requests, and nothing else."""

from scene import Scene, has, same

MIB = 1 << 20


def test_a_lone_send_waits_for_no_other(scene: Scene) -> None:
    for number in range(5):
        scene.do("send", body=number)
    same([request.body["body"] for request in scene.proxy.seen("messages")], list(range(5)))


def test_concurrent_sends_share_requests(scene: Scene) -> None:
    calls = scene.send_at_once([{"body": number} for number in range(100)])
    answered = {call.ok()["id"]: number for number, call in enumerate(calls)}
    same({message["id"]: message["body"] for message in scene.stored()}, answered)
    same(len(answered), 100)
    assert len(scene.proxy.seen("messages")) <= 33, len(scene.proxy.seen("messages"))


def test_a_bad_message_fails_alone(scene: Scene) -> None:
    scene.own_server("--max-body-size", "1KiB")
    messages: list[dict[str, object]] = [{"body": number} for number in range(20)]
    messages[7]["key"] = "k" * 513
    messages[13]["body"] = "x" * 2000
    calls = scene.send_at_once(messages)
    calls[0].ok()
    scene.proxy.latency = 0
    too_large, invalid = calls.pop(13).error(), calls.pop(7).error()
    has(too_large, status=413, code="too_large")
    has(invalid, status=400, code="invalid_request")
    assert invalid["detail"].startswith("key: "), invalid
    sent = sorted(call.ok()["id"] for call in calls)
    same(sorted(message["id"] for message in scene.stored()), sent)


def test_a_batch_of_the_callers_is_refused_whole(scene: Scene) -> None:
    scene.publish("earlier")
    error = scene.start("send_batch", [{"body": 0}, {"body": 1, "key": "k" * 513}]).error()
    assert error["detail"].startswith("[1].key: "), error
    same(len(scene.stored()), 1)


def test_batches_stay_small_and_a_large_message_goes_alone(scene: Scene) -> None:
    sizes = [MIB // 4] * 5 + [MIB + MIB // 2] + [MIB // 4] * 5
    for call in scene.send_at_once([{"body": "x" * size} for size in sizes]):
        has(call.ok(), outcome="created")
    for request in scene.proxy.seen("messages"):
        size = len(request.content)
        assert size <= MIB + 2000 or isinstance(request.body, dict), size


def test_a_servers_lower_limit_is_met(scene: Scene) -> None:
    scene.own_server("--max-entries", "4")
    calls = scene.send_at_once([{"body": number} for number in range(30)])
    calls[0].ok()
    scene.proxy.latency = 0
    same(len({call.ok()["id"] for call in calls}), 30)
    same(len(scene.stored()), 30)


def test_a_servers_lower_request_size_is_met(scene: Scene) -> None:
    scene.own_server("--max-request-size", "64KiB", "--max-body-size", "32KiB")
    # With no proxy to read the rest of a refused request, and no retry to hide a broken one.
    scene.client = {"url": scene.server.url, "retry_for": "0ms"}
    calls = [scene.start("send", body="x" * 30_000) for _ in range(100)]
    same(len({call.ok()["id"] for call in calls}), 100)
