"""Serializes, with confluent-kafka's serializers, records that strict readers refuse or misread.

Usage: serialize_odd.py REGISTRY_URL. Prints a JSON object: for each topic, its records, each with a
value and headers in base64.
"""

import base64
import importlib
import json
import pathlib
import sys
import tempfile
import uuid
from types import ModuleType

import confluent_kafka.schema_registry as registry
import grpc_tools
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext, Serializer
from grpc_tools import protoc

PROTO = """
    syntax = "proto3";
    package odd;
    message Outer {
      map<string, int32> counts = 1;
      message First { int32 first = 1; }
      message Second { int32 second = 1; }
      message Third { string third = 1; }
    }"""


def compile_proto() -> ModuleType:
    well_known = pathlib.Path(grpc_tools.__file__).parent / "_proto"
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "odd.proto").write_text(PROTO)
        flags = [f"-I{folder}", f"-I{well_known}", f"--python_out={folder}"]
        if protoc.main(["protoc", *flags, "odd.proto"]) != 0:
            sys.exit("protoc failed")
        sys.path.insert(0, folder)
        return importlib.import_module("odd_pb2")


def guid_in_header(payload: bytes, context: SerializationContext, schema_id: SchemaId) -> bytes:
    """Apicurio has no GUIDs, so the id is spelt as one. The test's proxy turns it back."""
    schema_id.guid = uuid.UUID(int=schema_id.id)
    return registry.header_schema_id_serializer(payload, context, schema_id)


def record(serializer: Serializer, topic: str, value: object) -> dict[str, object]:
    context = SerializationContext(topic, MessageField.VALUE, [])
    encoded = serializer(value, context)
    headers = [{"key": text(key.encode()), "value": text(raw)} for key, raw in context.headers]
    return {"value": text(encoded), "headers": headers}


def text(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def avro_records(client: registry.SchemaRegistryClient) -> list[dict[str, object]]:
    fields = [
        {"name": "note", "type": ["null", "string"], "default": None},
        {"name": "token", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "until", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "closes", "type": {"type": "long", "logicalType": "time-micros"}},
    ]
    schema = json.dumps({"type": "record", "name": "Odd", "fields": fields})
    value = {"note": "n", "token": "", "until": 9223372036825200000, "closes": 86400 * 10**6}
    return [
        record(AvroSerializer(client, schema, conf=conf), "odd-avro", value)
        for conf in ({}, {"schema.id.serializer": guid_in_header})
    ]


def protobuf_records(client: registry.SchemaRegistryClient) -> list[dict[str, object]]:
    outer = compile_proto().Outer
    messages = [
        outer(counts={"a": 1}),
        outer.First(first=1),
        outer.Second(second=2),
        outer.Third(third="3"),
    ]
    return [
        record(ProtobufSerializer(type(message), client, conf), "odd-protobuf", message)
        for conf in ({}, {"schema.id.serializer": guid_in_header})
        for message in messages
    ]


def main() -> None:
    client = registry.SchemaRegistryClient({"url": sys.argv[1]})
    records = {"odd-avro": avro_records(client), "odd-protobuf": protobuf_records(client)}
    json.dump(records, sys.stdout)


if __name__ == "__main__":
    main()
