"""What is particular to Python. The shared scenarios cover the rest."""

import asyncio
import pickle
import socket
import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest

import laterq
from proxy import Proxy
from server import Server
from support import PYTHON, run

HOUR = timedelta(hours=1)


def test_both_clients_have_the_same_methods() -> None:
    def methods(kind: type) -> set[str]:
        return {name for name in vars(kind) if not name.startswith("_")}

    assert methods(laterq.Client) == methods(laterq.AsyncClient)


def test_the_calls_that_the_scenarios_leave_out(client: laterq.Client) -> None:
    start = datetime(2040, 1, 1, tzinfo=UTC)
    assert client.set_clock(start) >= start
    assert client.ready().store == "embedded"
    assert client.send_batch("t", []) == []
    client.send_batch("t", (laterq.Message(n, due_at=start + n * HOUR) for n in (1, 2, 3)))
    listed = client.messages("t", since=start + 2 * HOUR, until=start + 3 * HOUR)
    assert [message.body for message in listed] == [2]
    assert client.forecast("t", span=2 * HOUR)[1] == laterq.Bucket(start=start + HOUR, count=1)
    client.put_schedule("t", "hourly", laterq.Message(b"\xff"), every=HOUR)
    assert [schedule.every for schedule in client.schedules("t")] == ["1h"]
    assert [(topic.name, topic.scheduled) for topic in client.topics()] == [("t", 3)]


def test_none_in_a_patch_restores_the_default(client: laterq.Client) -> None:
    etag = client.put_group("t", "g", rate=5, max_attempts=3).etag
    group = client.patch_group("t", "g", rate=None, if_match=etag)
    assert (group.rate, group.max_attempts) == (None, 3)
    with pytest.raises(laterq.ServerError) as refusal:
        client.patch_group("t", "g", rate=1, if_match=etag)
    assert refusal.value.code == "stale"


def test_a_condition_that_is_none_takes_nothing(client: laterq.Client) -> None:
    client.send("t", tag="timeout", delay=HOUR)
    with pytest.raises(ValueError, match="tenant is None"):
        client.cancel("t", where={"tag": "timeout", "tenant": None})  # type: ignore[arg-type]
    assert client.topic("t").scheduled == 1


def test_a_webhook_takes_headers_and_a_new_secret() -> None:
    with (
        closing(Server("--webhook-hosts", "127.0.0.1")) as server,
        laterq.Client(server.url) as client,
    ):
        group = client.put_group("t", "g", webhook={"url": server.url, "headers": {"x-key": "1"}})
        assert group.webhook
        assert group.webhook["headers"] == {"x-key": ""}
        before = client.now()
        rotated = client.rotate_secret("t", "g", overlap=HOUR)
        assert before <= rotated.old_secret_until - HOUR <= client.now() + timedelta(seconds=1)
        assert rotated.secret.startswith("whsec_")
        assert rotated.secret not in (group.webhook["secret"] + repr(rotated))


def test_a_delay_is_rounded_up(client: laterq.Client) -> None:
    stored = client.message("t", client.send("t", delay=HOUR + timedelta(microseconds=1)).id)
    assert stored.due_at - stored.created_at >= HOUR + timedelta(milliseconds=1)


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"delay": 30}, laterq.ServerError, "delay: .*unit"),
        ({"dealy": "1s"}, laterq.ServerError, "dealy"),
        ({"due_at": datetime(2030, 1, 1)}, laterq.ServerError, "time_zone"),
        ({"body": {"at": datetime(2030, 1, 1)}}, TypeError, "datetime"),
        ({"body": float("nan")}, ValueError, "float"),
        ({"body": "\ud800"}, ValueError, "surrogate"),
    ],
)
def test_bad_input_stores_nothing(
    client: laterq.Client, arguments: dict[str, Any], error: type[Exception], text: str
) -> None:
    with pytest.raises(error, match=text):
        client.send("t", **arguments)
    assert list(client.topics()) == []


@pytest.mark.parametrize("url", ["localhost:7460", "ftp://host", "http://a,http://me:hunter2@b"])
def test_a_bad_url_is_refused_without_its_password(url: str) -> None:
    with pytest.raises(ValueError, match=r"^url: ") as refusal:
        laterq.Client(url)
    assert "hunter2" not in str(refusal.value)


def test_errors_cross_processes() -> None:
    error = pickle.loads(pickle.dumps(laterq.ServerError(503, "unavailable", "later")))
    assert (error.status, error.retryable, str(error)) == (503, True, "later")


def test_a_silent_server_times_out() -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        client = laterq.Client(url, timeout=timedelta(milliseconds=50), retry_for=timedelta(0))
        with client, pytest.raises(laterq.NoAnswerError, match="timed out"):
            client.send("t")


def test_a_private_authority_is_trusted_only_when_given(tmp_path: Path) -> None:
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    run(*f"{request} {names}".split(), cwd=tmp_path)
    certificate, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    with closing(Server("--tls-cert", certificate, "--tls-key", key)) as server:
        url = f"https://127.0.0.1:{server.port}"
        with laterq.Client(
            url, ssl_context=ssl.create_default_context(cafile=certificate)
        ) as client:
            assert client.send("t").outcome == "created"
        with laterq.Client(url) as client, pytest.raises(laterq.NoAnswerError) as failure:
            client.send("t")
        assert not failure.value.retryable


def test_gathered_sends_keep_their_order_and_a_cancelled_one_stays_home(server: Server) -> None:
    async def main(url: str) -> list[int]:
        async with laterq.AsyncClient(url) as client:
            sends = [asyncio.create_task(client.send("t", number)) for number in range(2500)]
            await asyncio.sleep(0)
            sends.pop().cancel()
            await asyncio.gather(*sends)
            return [message.body async for message in client.messages("t")]

    with closing(Proxy(server)) as proxy:
        assert asyncio.run(main(proxy.url)) == list(range(2499))
        assert [len(it.body) for it in proxy.seen("messages") if it.body] == [1000, 1000, 499]


def test_a_client_survives_a_fork_and_needs_no_closing(
    server: Server, client: laterq.Client
) -> None:
    program = """
import os, sys, warnings, laterq
warnings.filterwarnings("ignore", ".*fork")
laterq.Client(sys.argv[1]).send("t", "dropped")
client = laterq.Client(sys.argv[1])
client.send("t", "before")
if os.fork() == 0:
    client.send("t", "child")
    os._exit(0)
os.wait()
client.send("t", "after")
"""
    assert run(*PYTHON, "-c", program, server.url).stderr == ""
    assert [it.body for it in client.messages("t")] == ["dropped", "before", "child", "after"]


def test_cancels_share_a_request_in_order_until_an_id_comes_again(server: Server) -> None:
    async def cancel(url: str) -> None:
        async with laterq.AsyncClient(url) as client:
            await asyncio.gather(*(client.cancel("t", id=id) for id in "babc"))

    with closing(Proxy(server)) as proxy:
        asyncio.run(cancel(proxy.url))
    assert [request.body["ids"] for request in proxy.seen("cancel")] == [["b", "a"], ["b", "c"]]
