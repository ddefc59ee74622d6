"""Sends and consumes with the C++ client, and prints what its listeners get."""

import os
import sys
import threading

from rocketmq.client import Message, Producer, PushConsumer, RecvMessage

ADDRESS, SECRET = sys.argv[1:]


def start(client):
    client.set_namesrv_addr(ADDRESS)
    client.set_session_credentials("shop", SECRET, "channel")
    client.start()
    return client


def message(topic, body, tag="wanted", level=0):
    made = Message(topic)
    made.set_body(body)
    made.set_tags(tag)
    made.set_keys("A-1")
    if level:
        made.set_delay_time_level(level)
    return made


def show(line):
    os.write(1, f"seen: {line}\n".encode())


def on_order(received):
    name = received.body.decode().split()[0]
    show(f"order {name} {len(received.body)} {received.reconsume_times}")
    return name == "retried" and received.reconsume_times == 0


def consume(topic, listener, orderly):
    consumer = PushConsumer(f"{topic}-group", orderly=orderly)
    consumer.set_instance_name(topic)
    consumer.subscribe(topic, listener, "wanted")
    # The package's own wrapper cannot pass a failure on to the C++ client.
    consumer._register_callback(lambda _, received: int(bool(listener(RecvMessage(received)))))
    return start(consumer)


def main():
    producer = start(Producer("shop", timeout=60_000))
    producer.send_sync(message("orders", "filtered", tag="other"))
    producer.send_sync(message("orders", "delayed", level=1))
    producer.send_sync(message("orders", "compressed " + "x" * 9989))
    producer.send_batch([message("orders", "first"), message("orders", "second")])
    # A failure fails all messages of its pull, so this one has a topic of its own.
    producer.send_sync(message("retries", "retried"))
    producer.send_oneway(message("orders", "oneway"))
    for step in range(5):
        producer.send_orderly(message("steps", str(step)), 7)
    consumers = [
        consume("orders", on_order, orderly=False),
        consume("retries", on_order, orderly=False),
        consume("steps", lambda received: show(f"step {received}"), orderly=True),
    ]
    threading.Event().wait()
    return consumers


main()
