"""Produces with kafka-python until it is killed or a record fails. See ../tuning.go."""

import os
import sys
from collections import deque

from kafka import KafkaProducer

# The library sets no limit of its own on the records that wait.
MAX_WAITING = 4000


def main() -> None:
    address, topic, size, *settings = sys.argv[1:]
    numbers = {name: int(value) for name, value in (setting.split("=") for setting in settings)}
    producer = KafkaProducer(bootstrap_servers=address, **numbers)
    value, waiting = os.urandom(int(size)), deque()
    while True:
        waiting.append(producer.send(topic, value))
        if len(waiting) == MAX_WAITING:
            waiting.popleft().get()


if __name__ == "__main__":
    main()
