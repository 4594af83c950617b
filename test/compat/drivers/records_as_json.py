"""Passes records between Confluent's serializers and Tarn's --decode and --encode.

Usage: records_as_json.py TARN BOOTSTRAP REGISTRY_URL

For each format it writes a record, has Tarn print it, has Tarn write what it printed, and reads
that back. It prints what Tarn printed, as one JSON object by topic.
"""

import datetime
import decimal
import importlib
import json
import os
import pathlib
import subprocess
import sys
import tempfile
from types import ModuleType

import grpc_tools
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import (
    Deserializer,
    MessageField,
    SerializationContext,
    Serializer,
)
from grpc_tools import protoc

TARN, BOOTSTRAP, URL = sys.argv[1:]

AVRO = """{"type": "record", "name": "Order", "namespace": "shop", "fields": [
  {"name": "id", "type": "long"}, {"name": "raw", "type": "bytes"},
  {"name": "ratio", "type": "double"},
  {"name": "total",
   "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}},
  {"name": "day", "type": {"type": "int", "logicalType": "date"}},
  {"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-micros"}]},
  {"name": "either", "type": {"type": "array", "items": ["null", "string", "long"]}}]}"""
AVRO_VALUE = {
    "id": 2**63 - 1,
    "raw": b"\x00\xff",
    "ratio": float("nan"),
    "total": decimal.Decimal("-12345678901234567890.12"),
    "day": datetime.date(1990, 1, 2),
    "at": datetime.datetime(2024, 1, 2, 3, 4, 5, 6, datetime.timezone.utc),
    "either": [None, "7", 7],
}
JSON_SCHEMA = """{"title": "Order", "type": "object",
  "properties": {"id": {"type": "integer"}}, "required": ["id"]}"""
JSON_VALUE = {"id": 2**63 - 1, "name": "Zo\u00eb"}
PROTOS = {
    "money.proto": 'syntax = "proto3"; package shop; message Money { sint64 cents = 1; }',
    "order.proto": """syntax = "proto3"; package shop; import "money.proto";
      import "google/protobuf/timestamp.proto";
      message Other {}
      message Order {
        map<string, int32> counts = 1;
        message Line { uint64 id = 1; bytes raw = 2; Money price = 3;
          google.protobuf.Timestamp at = 4;
          optional bool gift = 5; map<int32, float> ratios = 6; }
      }""",
}


def compile_protos() -> ModuleType:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in PROTOS.items():
            pathlib.Path(folder, name).write_text(text)
        known = os.path.join(os.path.dirname(grpc_tools.__file__), "_proto")
        assert (
            protoc.main(["protoc", f"-I{folder}", f"-I{known}", f"--python_out={folder}", *PROTOS])
            == 0
        )
        sys.path.insert(0, folder)
        return importlib.import_module("order_pb2")


def tarn(*args: str, given: str | None = None) -> str:
    command = [TARN, *args, "--bootstrap-server", BOOTSTRAP]
    return subprocess.run(
        command, input=given, stdout=subprocess.PIPE, encoding="utf-8", check=True
    ).stdout


def exchange(
    topic: str, serializer: Serializer, deserializer: Deserializer, value: object, *flags: str
) -> str:
    tarn("topic", "create", topic, "--partitions", "1")
    headers = []
    written = serializer(value, SerializationContext(topic, MessageField.VALUE, headers))
    producer.produce(topic, written, headers=headers)
    assert producer.flush(60) == 0

    printed = tarn("consume", topic, "--from-beginning", "--max-messages", "1", "--decode")
    tarn("produce", topic, "--encode", *flags, given=printed)

    consumer.assign([TopicPartition(topic, 0, 1)])
    record = consumer.poll(60).value()
    read = deserializer(record, SerializationContext(topic, MessageField.VALUE))
    assert repr(read) == repr(value), (topic, read, value)  # NaN does not equal itself.
    assert headers or topic == "json" or record == written, (topic, record, written)
    return printed.strip()


registry = SchemaRegistryClient({"url": URL})
producer = Producer({"bootstrap.servers": BOOTSTRAP})
consumer = Consumer({"bootstrap.servers": BOOTSTRAP, "group.id": "unused", "fetch.wait.max.ms": 10})
Line = compile_protos().Order.Line
line = Line(
    id=2**64 - 1,
    raw=b"\xff",
    price={"cents": -5},
    at={"seconds": 1},
    gift=False,
    ratios={1: float("inf")},
)

shown = {}
for suffix, conf in {
    "": {},
    "-header": {"schema.id.serializer": header_schema_id_serializer},
}.items():
    for name, serializer, deserializer, value, *flags in [
        ("avro", AvroSerializer(registry, AVRO, conf=conf), AvroDeserializer(registry), AVRO_VALUE),
        (
            "json",
            JSONSerializer(JSON_SCHEMA, registry, conf=conf),
            JSONDeserializer(None, None, registry),
            JSON_VALUE,
        ),
        (
            "protobuf",
            ProtobufSerializer(Line, registry, conf),
            ProtobufDeserializer(Line, {}, registry),
            line,
            "--message=Order.Line",
        ),
    ]:
        shown[name + suffix] = exchange(name + suffix, serializer, deserializer, value, *flags)
consumer.close()
print(json.dumps(shown))
