"""Produces with librdkafka until it is killed or a record fails. See ../tuning.go."""

import os
import sys

from confluent_kafka import KafkaException, Producer


def fail(error: object, _message: object) -> None:
    raise KafkaException(error)


def main() -> None:
    address, topic, size, *settings = sys.argv[1:]
    producer = Producer(
        {
            "bootstrap.servers": address,
            "enable.idempotence": True,
            "delivery.report.only.error": True,
            "on_delivery": fail,
            **dict(setting.split("=") for setting in settings),
        }
    )
    value = os.urandom(int(size))
    while True:
        try:
            producer.produce(topic, value)
        except BufferError:
            producer.poll(0.01)


if __name__ == "__main__":
    main()
