"""What is particular to Python's workers. The shared scenarios cover the rest."""

import asyncio
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from datetime import timedelta
from typing import Any

import pytest

import laterq
from proxy import Proxy
from server import Server, eventually
from support import PYTHON, run


async def never_awaited(_: laterq.Delivery) -> None:
    pass


def snooze_badly(_: laterq.Delivery) -> None:
    raise laterq.Snooze("soon")


def fail_with_half_a_character(_: laterq.Delivery) -> None:
    raise OSError("no file \udcff")


def raising(error: BaseException) -> Any:
    def handler(_: laterq.Delivery) -> None:
        raise error

    return handler


async def await_a_cancelled_task(_: laterq.Delivery) -> None:
    task = asyncio.create_task(asyncio.Event().wait())
    task.cancel()
    await task


async def cancel_itself(_: laterq.Delivery) -> None:
    task = asyncio.current_task()
    assert task
    task.cancel()
    await asyncio.Event().wait()


def work_until_settled(url: str, handler: Any) -> laterq.GroupTrace:
    """Gives one message, with one attempt, to an async worker."""

    async def main() -> laterq.GroupTrace:
        started = asyncio.Event()

        def announced(delivery: laterq.Delivery) -> Any:
            started.set()
            return handler(delivery)

        async with laterq.AsyncClient(url) as client:
            await client.put_group("t", "g", max_attempts=1)
            sent = await client.send("t", "job")
            async with client.worker("t", "g", announced):
                await started.wait()
            [trace] = (await client.message("t", sent.id)).groups or []
            return trace

    return asyncio.run(main())


def test_a_plain_function_runs_once_in_an_async_worker(server: Server) -> None:
    seen: list[laterq.Delivery] = []
    assert work_until_settled(server.url, seen.append).state == "done"
    assert [delivery.body for delivery in seen] == ["job"]


@pytest.mark.parametrize(
    "handler", [raising(asyncio.CancelledError()), await_a_cancelled_task, cancel_itself]
)
def test_a_cancellation_within_a_handler_is_a_nack(server: Server, handler: Any) -> None:
    trace = work_until_settled(server.url, handler)
    assert (trace.state, trace.error) == ("dead", "CancelledError: ")


@pytest.mark.parametrize(
    ("handler", "text"),
    [
        (lambda _: sys.exit(3), "SystemExit"),
        (lambda _: next(iter([])), "StopIteration"),
        (lambda delivery: never_awaited(delivery), "AsyncClient"),
        (snooze_badly, "delay: "),
        (fail_with_half_a_character, "no file"),
        (raising(asyncio.CancelledError()), "CancelledError"),
        (raising(CancelledError()), "CancelledError"),
        (raising(GeneratorExit()), "GeneratorExit"),
        (raising(KeyError(10**5000)), "KeyError"),
        (raising(laterq.Snooze(print)), "not JSON"),  # type: ignore[arg-type]
    ],
)
def test_an_odd_ending_is_a_nack(client: laterq.Client, handler: Any, text: str) -> None:
    client.put_group("t", "g", max_attempts=1)
    client.send("t")
    with client.worker("t", "g", handler):
        [letter] = eventually(lambda: list(client.dead_letters("t", "g")))
    assert text in str(letter.error)


def test_a_worker_that_cannot_work_is_refused(client: laterq.Client) -> None:
    with pytest.raises(TypeError, match="AsyncClient"):
        client.worker("t", "g", never_awaited)
    with pytest.raises(ValueError, match="concurrency"):
        client.worker("t", "g", print, concurrency=0)

    def generator(_: laterq.Delivery) -> Iterator[None]:
        yield

    with pytest.raises(TypeError, match="yield"):
        client.worker("t", "g", generator)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_drains(server: Server, client: laterq.Client, name: str) -> None:
    program = """
import signal, sys, threading, laterq

def handle(message):
    signal.pthread_kill(threading.main_thread().ident, getattr(signal, sys.argv[2]))
    signalled.wait()

def on_signal(number, frame):
    signalled.set()
    worker.stop() if number == signal.SIGTERM else signal.default_int_handler(number, frame)

signalled = threading.Event()
worker = laterq.Client(sys.argv[1]).worker("t", "g", handle)
signal.signal(getattr(signal, sys.argv[2]), on_signal)
try:
    worker.run()
except KeyboardInterrupt:
    print("interrupted")
"""
    sent = client.send("t", delay="1s")
    assert bool(run(*PYTHON, "-c", program, server.url, name).stdout) == (name == "SIGINT")
    assert [group.state for group in client.message("t", sent.id).groups or []] == ["done"]


@pytest.mark.parametrize(("cancels", "state"), [(1, "done"), (2, "leased")])
def test_one_cancel_drains_and_a_second_aborts(server: Server, cancels: int, state: str) -> None:
    async def main() -> None:
        started, may_end = asyncio.Event(), asyncio.Event()

        async def handle(_: laterq.Delivery) -> None:
            started.set()
            await may_end.wait()

        async with laterq.AsyncClient(server.url) as client:
            sent = await client.send("t")
            running = asyncio.create_task(client.worker("t", "g", handle).run())
            await started.wait()
            for _ in range(cancels):
                running.cancel()
                await client.now()
            if cancels == 1:
                may_end.set()
            with pytest.raises(asyncio.CancelledError):
                await running
            assert [it.state for it in (await client.message("t", sent.id)).groups or []] == [state]

    asyncio.run(main())


@pytest.mark.parametrize(("timeout", "is_cancelled"), [("1h", True), (None, False)])
def test_a_lost_lease_cancels_its_handler_only_in_a_group_with_a_timeout(
    server: Server, timeout: str | None, is_cancelled: bool
) -> None:
    async def main(proxy: Proxy) -> None:
        handlers = asyncio.Queue[Any]()
        may_end = asyncio.Event()

        async def handle(_: laterq.Delivery) -> None:
            handlers.put_nowait(asyncio.current_task())
            await may_end.wait()

        async with laterq.AsyncClient(proxy.url) as client:
            sent = await client.send("t")
            async with client.worker("t", "g", handle, lease=timedelta(milliseconds=300)):
                handler = await handlers.get()
                await client.cancel("t", id=sent.id, force=True)
                if is_cancelled:
                    await asyncio.wait([handler])
                else:
                    await asyncio.to_thread(eventually, lambda: proxy.seen("g"))
                    seen = len(proxy.seen("extend"))
                    await asyncio.to_thread(eventually, lambda: proxy.seen("extend")[seen + 2 :])
                may_end.set()
            assert handler.cancelled() == is_cancelled

    server.call("PUT", "topics/t/groups/g", {"timeout": timeout, "max_attempts": 1})
    with closing(Proxy(server)) as proxy:
        asyncio.run(main(proxy))
