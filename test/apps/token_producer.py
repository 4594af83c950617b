"""TokenProducer.java for librdkafka. The key "token" gives a token to show, whatever it says."""

import sys
import time
from pathlib import Path

from confluent_kafka import KafkaError, Message, Producer


class Client:
    def __init__(self, path: str) -> None:
        config = dict(line.split("=", 1) for line in Path(path).read_text().splitlines())
        if token := config.pop("token", None):
            config["oauth_cb"] = lambda _: (token, time.time() + 3600)
            config["error_cb"] = self.note_error
        self.outcomes = []
        self.producer = Producer(config)

    def note_error(self, error: KafkaError) -> None:
        if error.name() == "_AUTHENTICATION":
            self.outcomes.append(error.str())

    def write(self) -> str:
        self.producer.produce("logins", "librdkafka", on_delivery=self.note_delivery)
        while not self.outcomes:
            self.producer.poll(0.1)
        return self.outcomes.pop(0)

    def note_delivery(self, error: KafkaError | None, _: Message) -> None:
        self.outcomes.append(str(error or "ok"))


clients = {}
for line in sys.stdin:
    path = line.strip()
    client = clients.pop(path, None) or Client(path)
    outcome = client.write()
    if outcome == "ok":
        clients[path] = client
    else:
        client.producer.purge()
    print(outcome, flush=True)
