"""A shop on RocketMQ's gRPC client. It prints what it sees, and ends."""

import os
import queue
import sys
import time

from rocketmq import (
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    FilterExpression,
    Message,
    MessageListener,
    Producer,
    PushConsumer,
    SimpleConsumer,
    TransactionChecker,
    TransactionResolution,
)

PATIENCE = 120
ADDRESS, SECRET = sys.argv[1:]
arrived = queue.Queue()


class Checker(TransactionChecker):
    def check(self, message):
        return TransactionResolution.COMMIT


class Listener(MessageListener):
    def consume(self, message):
        arrived.put(message)
        fails = message.body == b"step 1" and message.delivery_attempt == 1
        return ConsumeResult.FAILURE if fails else ConsumeResult.SUCCESS


def connect():
    return ClientConfiguration(ADDRESS, Credentials("shop", SECRET), request_timeout=60)


def new(topic, body, **fields):
    message = Message()
    message.topic, message.body = topic, body.encode()
    for name, value in fields.items():
        setattr(message, name, value)
    return message


def see(*words):
    print("seen:", *words, flush=True)


def see_refusal(action):
    try:
        action()
    except Exception as refusal:
        see(type(refusal).__name__, str(refusal).split(";")[0])


def main():
    producer = Producer(connect(), ["orders", "steps"], Checker(), tls_enable=True)
    producer.startup()
    producer.send(new("orders", "checked"), producer.begin_transaction())
    producer.send(new("orders", "plain", tag="paid", keys="A-1"))
    producer.send(new("orders", "delayed", delivery_timestamp=int(time.time()) + 2))
    far = producer.send(new("orders", "recalled", delivery_timestamp=int(time.time()) + 3600))
    see("recalled", producer.recall_message("orders", far.recall_handle) == far.message_id)
    see_refusal(lambda: producer.send(new("orders", "urgent", priority=1)))
    see_refusal(lambda: producer.send(new("orders", "light", lite_topic="a")))
    for step in range(3):
        producer.send(new("steps", f"step {step}", message_group="A"))

    pusher = PushConsumer(connect(), "python", Listener(), {"steps": FilterExpression()})
    pusher.startup()
    simple = SimpleConsumer(connect(), "python", {"orders": FilterExpression()}, await_duration=5)
    simple.startup()
    orders, end = [], time.monotonic() + PATIENCE
    while len(orders) < 3 and time.monotonic() < end:
        for message in simple.receive(8, PATIENCE):
            simple.ack(message)
            orders.append((message.body.decode(), message.tag, *message.keys, message.corrupted))
    see(*sorted(orders))
    for _ in range(4):
        message = arrived.get(timeout=PATIENCE)
        see(message.body.decode(), message.message_group, message.delivery_attempt)


main()
os._exit(0)
