"""Tasks pass through three stages, each a topic with a worker: start, running and complete."""

import logging
import sys
from collections import Counter
from datetime import timedelta
from queue import Queue

import laterq

client = laterq.Client(sys.argv[1])
completed: Queue[str] = Queue()


class Renderer:
    """Stands for a slow and unreliable service of yours."""

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()

    def submit(self, task: str) -> None:
        self.calls[f"submit {task}"] += 1
        if task == "flaky" and self.calls[f"submit {task}"] == 1:
            raise ConnectionError("the renderer is busy")

    def is_done(self, task: str) -> bool:
        self.calls[f"check {task}"] += 1
        return task != "slow" or self.calls[f"check {task}"] == 3


renderer = Renderer()


def start(message: laterq.Delivery) -> None:
    report(message, f"start, attempt {message.attempt}")
    renderer.submit(message.body)  # An exception is a nack: the stage is retried.
    pass_on(message, "task.running")


def running(message: laterq.Delivery) -> None:
    if not renderer.is_done(message.body):
        report(message, "running, check again in 5 s")
        raise laterq.Snooze(timedelta(seconds=5))  # Spends no attempt.
    pass_on(message, "task.complete")


def complete(message: laterq.Delivery) -> None:
    report(message, "complete")
    completed.put(message.body)


def pass_on(message: laterq.Delivery, stage: str) -> None:
    # A stage that runs twice still starts the next one once.
    client.send(stage, message.body, key=message.key, dedup_id=message.id)


def report(message: laterq.Delivery, text: str) -> None:
    sys.stdout.write(f"{message.body}: {text}\n")


def main() -> None:
    logging.basicConfig(format="%(levelname)s %(message)s")
    tasks = ["quick", "flaky", "slow"]
    client.put_group("task.start", "pipeline", max_attempts=4, backoff=["1s", "5s", "30s"])
    with (
        client.worker("task.start", "pipeline", start),
        client.worker("task.running", "pipeline", running),
        client.worker("task.complete", "pipeline", complete),
    ):
        for task in tasks:
            client.send("task.start", task, key=task)
        for _ in tasks:
            completed.get()


if __name__ == "__main__":
    main()
