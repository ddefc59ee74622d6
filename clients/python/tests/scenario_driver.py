"""The Python driver of clients/scenarios. Its argument is `blocking` or `asyncio`."""

import asyncio
import base64
import dataclasses
import json
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import cache
from typing import Any

import laterq

BLOCKING = sys.argv[1] == "blocking"
DURATIONS = {
    "delay",
    "spread",
    "expires_after",
    "max_wait",
    "shift",
    "timeout",
    "retention",
    "wait",
    "lease",
    "advance",
    "retry_for",
}
RENAMED = {"keys": "key", "ids": "id", "advance": "by", "from": "since"}
ON_GROUP = {
    "put_group",
    "patch_group",
    "group",
    "delete_group",
    "pause",
    "resume",
    "seek",
    "receive",
    "ack",
    "nack",
    "snooze",
    "extend",
    "tenants",
    "dead_letters",
    "dead_summary",
    "redrive",
    "discard",
}

workers: dict[int, laterq.Worker | laterq.AsyncWorker] = {}
finishes: dict[str, Future[Any]] = {}
printing = threading.Lock()


async def main() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(256))
    async with asyncio.TaskGroup() as commands:
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            commands.create_task(answer(json.loads(line)))


async def answer(command: dict[str, Any]) -> None:
    try:
        if BLOCKING:
            result = await asyncio.to_thread(lambda: drained(perform(command)))
        elif isinstance(result := perform(command), AsyncIterator):
            result = [entry async for entry in result]
        elif asyncio.iscoroutine(result):
            result = await result
        write(id=command["id"], ok=result)
    except (laterq.Error, ValueError, RecursionError) as error:
        write(id=command["id"], error=error)


def perform(command: dict[str, Any]) -> Any:
    client, topic = connect(json.dumps(command["client"])), command["topic"]
    if command["op"] == "send_batch":
        return client.send_batch(topic, [laterq.Message(**native(it)) for it in command["request"]])
    request = native(command["request"])
    match op := command["op"]:
        case "work":
            worker = client.worker(topic, command["group"], handler(command["id"]), **request)
            return workers.setdefault(command["id"], worker).run()
        case "stop":
            return workers[request["worker"]].stop()
        case "failure":
            return workers[request["worker"]].failure
        case "finish":
            finish = finishes.pop(request["receipt"])
            return None if finish.cancelled() else finish.set_result(request)
        case "now" | "advance_clock":
            return getattr(client, op)(**request)
        case "put_schedule":
            request.setdefault("message", laterq.Message())
            return client.put_schedule(topic, command["name"], **request)
        case "patch_schedule" | "schedule" | "delete_schedule":
            return getattr(client, op)(topic, command["name"], **request)
        case _ if op in ON_GROUP:
            return getattr(client, op)(topic, command["group"], **request)
    return getattr(client, op)(topic, **request)


def handler(worker: int) -> Any:
    def announce(delivery: laterq.Delivery) -> Future[Any]:
        finish = finishes[delivery.receipt] = Future()
        write(id=worker, handling=delivery)
        return finish

    def end(finish: dict[str, Any]) -> None:
        match finish["outcome"]:
            case "fail":
                raise OSError(finish["error"])
            case "snooze":
                raise laterq.Snooze(finish["delay"])
            case "reject":
                raise laterq.Reject(finish["error"])

    async def handle(delivery: laterq.Delivery) -> None:
        end(await asyncio.wrap_future(announce(delivery)))

    return (lambda delivery: end(announce(delivery).result())) if BLOCKING else handle


@cache
def connect(options: str) -> Any:
    return (laterq.Client if BLOCKING else laterq.AsyncClient)(**native(json.loads(options)))


def native(request: dict[str, Any]) -> dict[str, Any]:
    """The API's JSON as the arguments that a Python program would pass."""

    def duration(text: str) -> timedelta:
        return timedelta(milliseconds=int(text.removesuffix("ms")))

    arguments = {}
    for name, value in request.items():
        if name in DURATIONS:
            value = duration(value)
        elif name == "backoff":
            value = [duration(text) for text in value]
        elif name in ("due_at", "from", "until", "died_by"):
            value = datetime.fromisoformat(value)
        elif name == "where":
            value = native(value)
        elif name == "message":
            value = laterq.Message(**value)
        elif name == "body_base64":
            name, value = "body", base64.b64decode(value)
        elif name == "body_json":
            name, value = "body", json.loads(value)
        arguments[RENAMED.get(name, name)] = value
    return arguments


def drained(result: Any) -> Any:
    return list(result) if isinstance(result, Iterator) else result


def write(**reply: Any) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.isoformat()
        if isinstance(value, Exception):
            status, code = getattr(value, "status", None), getattr(value, "code", None)
            return {"status": status, "code": code, "detail": str(value)}
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(fields.get("body"), bytes):
            fields["body_base64"] = base64.b64encode(fields.pop("body")).decode()
        elif fields.get("tag") == "raw":
            body = fields.pop("body")
            fields["body_json"] = (
                body.text if isinstance(body, laterq.RawJson) else json.dumps(body)
            )
        return fields

    with printing:
        print(json.dumps(reply, default=plain), flush=True)


asyncio.run(main())
