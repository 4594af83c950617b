"""The clients of the workload librdkafka. ../driver.go says what it reads and prints."""

import contextlib
import itertools
import json
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

Json = dict[str, Any]

PLAN: Json = json.loads(sys.argv[1])
NAME: str = PLAN["name"]
TRANSACTION_TIMEOUT_MS: int = PLAN["transaction_timeout_ms"]
COMMON = PLAN["properties"] | {"socket.timeout.ms": 3000}
PRODUCER = COMMON | {"enable.idempotence": True, "request.timeout.ms": 2000}
CONSUMER = COMMON | {"enable.auto.commit": False, "auto.offset.reset": "error", "check.crcs": True}
CLASSIC_MEMBER = {
    "partition.assignment.strategy": "roundrobin",
    "session.timeout.ms": 4000,
    "heartbeat.interval.ms": 500,
}
# librdkafka reports these, and joins the group again by itself.
REJOINING = (KafkaError._MAX_POLL_EXCEEDED, KafkaError.REBALANCE_IN_PROGRESS)

stop_writing, stop_reading, printing = threading.Event(), threading.Event(), threading.Lock()


def now() -> int:
    return time.time_ns() - PLAN["origin_ns"]


def operation(kind: str, client: str, **fields: object) -> Json:
    return {"kind": kind, "client": client, "start_ns": now(), "outcome": "ok"} | fields


def record(op: Json, error: object = None) -> None:
    doubt = {"outcome": "unknown", "note": str(error)} if error else {}
    with printing:
        print(json.dumps(op | doubt | {"end_ns": now()}), flush=True)


def trouble(client: str, anomaly: str, error: object) -> None:
    record(operation("trouble", client, value=anomaly, note=str(error)))


def send(producer: Producer, op: Json, number: int) -> None:
    name = f"{op['client']}:{number}"

    def delivered(error: KafkaError | None, message: Message) -> None:
        if error and op["kind"] == "send":
            trouble(op["client"], "send-error", f"{name}: {error}")
        unplaced = not error and message.offset() is None
        doubt = "acknowledged without an offset" if unplaced else error
        stored = {"offset": 0 if doubt else message.offset(), "unplaced": unplaced}
        record(op | stored | {"value": name, "sequence": number}, doubt)

    value = name + f" {name}" * (ord(name[-1]) % 16)
    producer.produce(op["topic"], value, partition=op["partition"], on_delivery=delivered)


def produce() -> None:
    client = f"{NAME}.idempotent"
    producer = Producer(PRODUCER | {"delivery.timeout.ms": 0, "compression.type": "lz4"})
    for number in itertools.count(1):
        if stop_writing.wait(0.025):
            break
        target = random.choice(PLAN["plain"])
        send(producer, operation("send", client, idempotent=True, **target), number)
        producer.poll(0)
    producer.flush()


def persist(call: Callable[[float], None]) -> None:
    """Repeats a transactional call for as long as the library says that it may be repeated."""
    while True:
        try:
            return call(5)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


def unless_hung(call: Callable[[], None]) -> None:
    """Gives up on a call that outlasts the transaction, and leaves its thread behind.

    librdkafka 2.16 ignores the timeout of send_offsets_to_transaction, and waits for ever if the
    group's last coordinator has left the metadata. Only a new producer gets on.
    """
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except KafkaException as failure:
            outcome.set_exception(failure)

    start(run)
    if not wait([outcome], TRANSACTION_TIMEOUT_MS / 1000).done:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the call ignored its timeout"))
    outcome.result()


class Transactor:
    def __init__(self) -> None:
        self.client = f"{NAME}.transactor"
        self.values = itertools.count(1)
        self.group = Consumer(CONSUMER | {"group.id": self.client})

    def run(self) -> None:
        numbers = itertools.count(1)
        config = {"transactional.id": self.client, "transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
        while not stop_writing.is_set():
            producer = Producer(PRODUCER | config)
            persist(producer.init_transactions)
            while self.transact(producer, next(numbers)) and not stop_writing.is_set():
                pass
            producer.purge()
            while len(producer):
                with contextlib.suppress(KafkaException):  # It repeats a fatal error.
                    producer.poll(0.1)

    def transact(self, producer: Producer, number: int) -> bool:
        """Runs one transaction, and reports whether the producer may begin another."""
        began, first = now(), PLAN["transactional"][0]
        common = {"client": self.client, "transaction": f"{self.client}#{number}"}
        decision, error = operation("decide", outcome="failed", **common, **first), None
        try:
            producer.begin_transaction()
            for target in random.choices(PLAN["transactional"], k=random.randint(1, 4)):
                send(producer, operation("stage", **common, **target), next(self.values))
            if number % 3 == 0:
                self.stage_offset(producer, operation("stage-offset", **common, **first), number)
            if random.random() < 0.7:
                decision |= {"start_ns": now(), "outcome": "unknown"}
                persist(producer.commit_transaction)
                decision["outcome"] = "ok"
            else:
                producer.flush(random.choice([0, 5]))
                persist(producer.abort_transaction)
        except KafkaException as failure:
            error = failure.args[0]
        record(decision | {"note": str(error or "")})
        elapsed_ms = (now() - began) / 1e6
        if error and elapsed_ms < PLAN["unexcused_ms"]:
            trouble(self.client, "send-error", f"{common['transaction']}: {error}")
        # librdkafka has the older flow, in which a request that went unanswered could land in the
        # next transaction. That is a stated limit, so it takes a new epoch after a slow one.
        return not error and elapsed_ms < 2000

    def stage_offset(self, producer: Producer, op: Json, offset: int) -> None:
        op |= {"group": self.client, "offset": offset, "outcome": "unknown"}
        offsets = [TopicPartition(op["topic"], op["partition"], offset)]
        group = self.group.consumer_group_metadata()

        def attempt(timeout: float) -> None:
            unless_hung(lambda: producer.send_offsets_to_transaction(offsets, group, timeout))

        try:
            persist(attempt)
            op["outcome"] = "ok"
        finally:
            record(op)


def poll(consumer: Consumer, kind: str, client: str, group: str = "") -> Message | None:
    message = consumer.poll(0.1)
    if message is None:
        return None
    if message.error():
        if message.error().code() not in REJOINING:
            trouble(client, "read-error", message.error())
        return None
    place = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
    value = message.value().decode(errors="replace")
    record(operation(kind, client, group=group, value=value, **place))
    return message


def follow_committed() -> None:
    client = f"{NAME}.tailer"
    consumer = Consumer(CONSUMER | {"group.id": client, "isolation.level": "read_committed"})
    consumer.assign([TopicPartition(p["topic"], p["partition"], 0) for p in PLAN["transactional"]])
    while not stop_reading.is_set():
        poll(consumer, "observe", client)


class Member:
    """A consumer that stays in the group for a while, and commits what it has read."""

    def __init__(self, number: int) -> None:
        self.client, self.modern = f"{NAME}.member.{number}", number % 2 == 0
        protocol = {"group.protocol": "consumer"} if self.modern else CLASSIC_MEMBER
        self.consumer = Consumer(
            CONSUMER | protocol | {"group.id": NAME, "max.poll.interval.ms": 6000}
        )
        self.uncommitted: dict[tuple[str, int], int] = {}

    def run(self) -> None:
        topics = list({p["topic"] for p in PLAN["plain"]})
        self.consumer.subscribe(topics, self.resume, lambda *_: self.uncommitted.clear())
        leave_at, commit_at = time.monotonic() + random.uniform(4, 20), 0.0
        while not stop_reading.is_set() and (time.monotonic() < leave_at or stop_writing.is_set()):
            if message := poll(self.consumer, "read", self.client, NAME):
                self.uncommitted[message.topic(), message.partition()] = message.offset() + 1
            if self.uncommitted and time.monotonic() > commit_at:
                self.commit()
                commit_at = time.monotonic() + 0.2
        self.consumer.close()

    def record(self, op: Json, p: TopicPartition, error: object = None) -> None:
        place = {"topic": p.topic, "partition": p.partition, "offset": max(p.offset, -1)}
        record(op | place | {"group": NAME}, error)

    def resume(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        op = operation("resume", self.client)
        while partitions:
            try:
                committed = consumer.committed(partitions, 3)
                if not any(p.error for p in committed):
                    partitions = committed
                    break
            except KafkaException:
                pass
            time.sleep(0.15)
        for p in partitions:
            self.record(op, p)
            p.offset = max(p.offset, 0)
        (consumer.incremental_assign if self.modern else consumer.assign)(partitions)

    def commit(self) -> None:
        op, error = operation("commit", self.client), None
        offsets = [TopicPartition(*place, offset) for place, offset in self.uncommitted.items()]
        self.uncommitted.clear()
        try:
            offsets = self.consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as failure:
            error = failure
        for p in offsets:
            self.record(op, p, error or p.error)


def keep_seat() -> None:
    for number in itertools.count(1):
        if stop_reading.is_set():
            return
        Member(number).run()


def crash(failure: threading.ExceptHookArgs) -> None:
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def start(*clients: Callable[[], None]) -> list[threading.Thread]:
    threads = [threading.Thread(target=client, daemon=True) for client in clients]
    for thread in threads:
        thread.start()
    return threads


def main() -> None:
    threading.excepthook = crash
    writers, readers = start(produce, Transactor().run), start(keep_seat, follow_committed)
    record(operation("started", NAME))
    for stop, threads in ((stop_writing, writers), (stop_reading, readers)):
        if not sys.stdin.readline():
            break
        stop.set()
        for thread in threads:
            thread.join()
        record(operation("stopped", NAME))
    os._exit(0)


if __name__ == "__main__":
    main()
