"""Serializes records with confluent-kafka's serializers, which register their schemas.

Usage: serialize.py REGISTRY_URL. Prints a JSON object: for each topic, its values in base64.
"""

import base64
import datetime
import decimal
import importlib
import json
import pathlib
import sys
import tempfile
import uuid
from types import ModuleType

import grpc_tools
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

PLACED = datetime.datetime(2026, 1, 2, 3, 4, 5, 678000, tzinfo=datetime.timezone.utc)

PROTO_FILES = {
    "place.proto": 'syntax = "proto3"; package geo; message Place { string city = 1; }',
    "order.proto": """
        syntax = "proto3";
        package shop;
        import "google/protobuf/timestamp.proto";
        import "place.proto";
        message Unused { int32 n = 1; }
        message Shop {
          message Order {
            enum State { NEW = 0; PAID = 1; }
            uint64 id = 1;
            State state = 2;
            google.protobuf.Timestamp placed = 3;
            geo.Place place = 4;
            map<string, int32> counts = 5;
            oneof payment { string card = 6; bool cash = 7; }
          }
        }""",
}


def value_of(topic: str) -> SerializationContext:
    return SerializationContext(topic, MessageField.VALUE)


def avro_values(client: SchemaRegistryClient) -> list[bytes]:
    place = {"type": "record", "name": "geo.Place", "fields": [{"name": "city", "type": "string"}]}
    client.register_schema("place-avro", Schema(json.dumps(place), "AVRO"))

    def serializer(*first_fields: dict[str, object]) -> AvroSerializer:
        price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
        fields = [
            *first_fields,
            {"name": "price", "type": price},
            {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}},
            {"name": "token", "type": {"type": "string", "logicalType": "uuid"}},
            {"name": "place", "type": "geo.Place"},
        ]
        text = json.dumps({"type": "record", "name": "Order", "fields": fields})
        references = [SchemaReference("geo.Place", "place-avro", 1)]
        return AvroSerializer(client, Schema(text, "AVRO", references))

    old = serializer({"name": "id", "type": "int"})
    new = serializer(
        {"name": "id", "type": "long"},
        {"name": "note", "type": ["null", "string"], "default": None},
    )
    order = {
        "price": decimal.Decimal("-12.34"),
        "placed": PLACED,
        "token": uuid.UUID(int=1),
        "place": {"city": "Oslo"},
    }
    return [
        old({"id": 1, **order}, value_of("avro")),
        new({"id": 2**40, "note": "gift", **order}, value_of("avro")),
        old({"id": 3, **order}, value_of("avro")),
    ]


def compile_protos() -> ModuleType:
    well_known = pathlib.Path(grpc_tools.__file__).parent / "_proto"
    with tempfile.TemporaryDirectory() as folder:
        for name, text in PROTO_FILES.items():
            pathlib.Path(folder, name).write_text(text)
        flags = [f"-I{folder}", f"-I{well_known}", f"--python_out={folder}"]
        if protoc.main(["protoc", *flags, *PROTO_FILES]) != 0:
            sys.exit("protoc failed")
        sys.path.insert(0, folder)
        return importlib.import_module("order_pb2")


def protobuf_values(client: SchemaRegistryClient) -> list[bytes]:
    order = compile_protos().Shop.Order
    serializer = ProtobufSerializer(order, client)
    full = order(
        id=2**64 - 1, state="PAID", placed=PLACED, place={"city": "Oslo"}, counts={"a": 2}, card="x"
    )
    return [serializer(message, value_of("protobuf")) for message in (full, order(cash=True))]


def json_values(client: SchemaRegistryClient) -> list[bytes]:
    draft = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    place = {**draft, "title": "Place", "properties": {"city": {"type": "string"}}}
    client.register_schema("place-json", Schema(json.dumps(place), "JSON"))
    properties = {
        "id": {"type": "integer"},
        "price": {"type": "number"},
        "placed": {"type": "string", "format": "date-time"},
        "place": {"$ref": "place.json"},
    }
    text = json.dumps({**draft, "title": "Order", "properties": properties})
    references = [SchemaReference("place.json", "place-json", 1)]
    serializer = JSONSerializer(Schema(text, "JSON", references), client)
    orders = [
        {"id": 1, "price": 2, "placed": PLACED.isoformat(), "place": {"city": "Oslo"}},
        {"id": 2, "price": 2.5, "extra": True},
    ]
    return [serializer(order, value_of("json")) for order in orders]


def main() -> None:
    client = SchemaRegistryClient({"url": sys.argv[1]})
    topics = {"avro": avro_values, "protobuf": protobuf_values, "json": json_values}
    values = {
        topic: [base64.b64encode(value).decode() for value in serialize(client)]
        for topic, serialize in topics.items()
    }
    json.dump(values, sys.stdout)


if __name__ == "__main__":
    main()
