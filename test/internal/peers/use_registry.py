"""Registers, evolves and reads schemas of all three types with confluent-kafka's serializers.

Usage: use_registry.py REGISTRY_URL. Fails if the registry does not answer as Confluent's does.
Prints a JSON object: for each topic, its values in base64.
"""

import base64
import json
import sys
from collections.abc import Callable

import serialize
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from serialize import value_of

Field = descriptor_pb2.FieldDescriptorProto
INCOMPATIBLE = (409, 40901)


def connect() -> SchemaRegistryClient:
    """Returns a client that has nothing in its cache."""
    return SchemaRegistryClient({"url": sys.argv[1]})


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"got {got!r} in place of {wanted!r}")


def expect_error(wanted: tuple[int, int], call: Callable[[], object]) -> None:
    try:
        expect(call(), wanted)
    except SchemaRegistryError as error:
        expect((error.http_status_code, error.error_code), wanted)


def check_avro() -> list[bytes]:
    values = serialize.avro_values(connect())
    read = AvroDeserializer(connect())
    orders = [read(value, value_of("avro")) for value in values]
    expect([order["id"] for order in orders], [1, 2**40, 3])
    expect(orders[1]["place"], {"city": "Oslo"})
    latest = AvroDeserializer(connect(), conf={"use.latest.version": True})
    expect(latest(values[0], value_of("avro"))["note"], None)
    text = AvroSerializer(connect(), '"string"')
    expect_error(INCOMPATIBLE, lambda: text("x", value_of("avro")))

    in_header = {"schema.id.serializer": header_schema_id_serializer}
    context = SerializationContext("guids", MessageField.VALUE, [])
    bare = AvroSerializer(connect(), '"string"', conf=in_header)("a GUID", context)
    expect((bare, AvroDeserializer(connect())(bare, context)), (b"\x0ca GUID", "a GUID"))
    return values


def count_class(*types: int) -> type:
    """Returns the class of a message whose fields f1, f2, ... have the given types."""
    fields = [
        Field(name=f"f{i}", number=i, type=kind, label=Field.LABEL_OPTIONAL)
        for i, kind in enumerate(types, 1)
    ]
    file = descriptor_pb2.FileDescriptorProto(name="count.proto", syntax="proto3")
    file.message_type.add(name="Count", field=fields)
    described = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(described.message_types_by_name["Count"])


def check_protobuf() -> list[bytes]:
    values = serialize.protobuf_values(connect())
    order = sys.modules["order_pb2"].Shop.Order
    first = ProtobufDeserializer(order, None, connect())(values[0], value_of("protobuf"))
    expect((first.id, first.place.city), (2**64 - 1, "Oslo"))
    # With use.latest.version, the serializer finds only messages at the top of their file.
    top = sys.modules["order_pb2"].Unused
    for conf in ({}, {"use.latest.version": True}):
        write = ProtobufSerializer(top, connect(), {"auto.register.schemas": False, **conf})
        expect(write(top(n=1), value_of("protobuf"))[:5], values[0][:5])
    write = ProtobufSerializer(order, connect(), {"skip.known.types": False})
    value = write(order(cash=True), value_of("known"))
    expect(ProtobufDeserializer(order, None, connect())(value, value_of("known")).cash, True)

    def written(kind: type) -> bytes:
        return ProtobufSerializer(kind, connect())(kind(), value_of("counts"))

    old, new = count_class(Field.TYPE_INT32), count_class(Field.TYPE_INT64, Field.TYPE_STRING)
    for value in (written(old), written(new)):
        expect(ProtobufDeserializer(new, None, connect())(value, value_of("counts")).f2, "")
    expect(connect().get_versions("counts-value"), [1, 2])
    expect_error(INCOMPATIBLE, lambda: written(count_class(Field.TYPE_STRING)))
    source = Schema('syntax = "proto3"; message Count { int32 f1 = 1; }', "PROTOBUF")
    expect(connect().lookup_schema("counts-value", source).version, 1)
    return values


def check_json() -> list[bytes]:
    values = serialize.json_values(connect())
    read = JSONDeserializer(None, schema_registry_client=connect())
    expect(read(values[0], value_of("json"))["place"], {"city": "Oslo"})

    def written(**properties: str) -> bytes:
        typed = {name: {"type": kind} for name, kind in properties.items()}
        schema = {"type": "object", "properties": typed, "additionalProperties": False}
        return JSONSerializer(json.dumps(schema), connect())({"a": 1}, value_of("closed"))

    for value in (written(a="integer"), written(a="number", b="string")):
        expect(read(value, value_of("closed")), {"a": 1})
    expect(connect().get_versions("closed-value"), [1, 2])
    expect_error(INCOMPATIBLE, lambda: written(a="number"))
    return values


def check_client() -> None:
    client, number = connect(), Schema('"int"', "AVRO")
    expect_error((404, 40401), lambda: client.get_latest_version("absent"))
    expect_error((404, 40402), lambda: client.get_version("avro-value", 9))
    expect_error((404, 40403), lambda: client.get_schema(9999))
    expect_error((404, 40403), lambda: client.lookup_schema("avro-value", number))
    expect_error((422, 42201), lambda: client.register_schema("s", Schema("{", "AVRO")))
    expect_error((422, 42202), lambda: client.get_version("avro-value", 0))
    expect_error((422, 42203), lambda: client.set_compatibility(level="SIDEWAYS"))
    expect_error((422, 42206), lambda: client.delete_subject("place-avro"))
    expect(len(client.get_referenced_by("place-avro", 1)), 2)
    expect(client.test_compatibility("avro-value", number), False)
    client.set_compatibility("avro-value", "NONE")
    expect(client.get_compatibility("avro-value"), "NONE")
    expect(client.test_compatibility("avro-value", number), True)
    expect(client.delete_subject("closed-value"), [1, 2])
    expect(client.delete_subject("closed-value", permanent=True), [1, 2])


def main() -> None:
    topics = {"avro": check_avro(), "protobuf": check_protobuf(), "json": check_json()}
    check_client()
    encoded = {
        topic: [base64.b64encode(value).decode() for value in values]
        for topic, values in topics.items()
    }
    json.dump(encoded, sys.stdout)


if __name__ == "__main__":
    main()
