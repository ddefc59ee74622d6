"""A change of settings overwrites no other."""

from collections.abc import Callable

from proxy import Answer
from scene import GROUP, Scene, has

THE_GROUP = f"/groups/{GROUP}"


def test_a_patch_changes_only_what_it_names(scene: Scene) -> None:
    scene.direct("PUT", "", {"dedup_window": "5m"})
    scene.do("patch_topic", retention="3600000ms")
    has(scene.direct("GET"), retention="1h", dedup_window="5m")

    scene.direct("PUT", THE_GROUP, {"rate": 5})
    has(scene.do("patch_group", max_attempts=3), max_attempts=3)
    has(scene.direct("GET", THE_GROUP), max_attempts=3, rate=5)

    scene.direct("PUT", "/schedules/daily", {"every": "1h", "message": {"body": "hi"}})
    scene.do("patch_schedule", count=2)
    schedule = scene.direct("GET", "/schedules/daily")
    has(schedule, every="1h", count=2)
    has(schedule["message"], body="hi")


def test_a_patch_keeps_a_change_that_comes_between(scene: Scene) -> None:
    def then_an_operator(forward: Callable[[], Answer]) -> Answer:
        answer = forward()
        scene.direct("PATCH", THE_GROUP, {"rate": 5})
        return answer

    scene.direct("PUT", THE_GROUP, {})
    scene.proxy.faults[GROUP] = [then_an_operator]
    scene.do("patch_group", max_attempts=3)
    has(scene.direct("GET", THE_GROUP), max_attempts=3, rate=5)


def test_a_stale_etag_changes_nothing(scene: Scene) -> None:
    kinds: list[tuple[str, str, dict[str, object], dict[str, object]]] = [
        ("group", THE_GROUP, {"max_attempts": 3}, {"rate": 5}),
        ("schedule", "/schedules/daily", {"cron": "0 9 * * *"}, {"count": 5}),
        ("topic", "", {"retention": "3600000ms"}, {"dedup_window": "5m"}),
    ]
    for kind, path, mine, theirs in kinds:
        scene.direct("PUT", path, mine)
        has(scene.start(f"put_{kind}", {**mine, "if_absent": True}).error(), code="stale")
        etag = scene.do(kind)["etag"]
        scene.direct("PATCH", path, theirs)
        has(scene.start(f"put_{kind}", {**mine, "if_match": etag}).error(), status=412)
        has(scene.start(f"delete_{kind}", if_match=etag).error(), code="stale")
        has(scene.direct("GET", path), **theirs)

        scene.do(f"put_{kind}", {**mine, "if_match": scene.do(kind)["etag"]})
        scene.do(f"delete_{kind}", if_match=etag)
        scene.do(f"put_{kind}", {**mine, "if_absent": True})
