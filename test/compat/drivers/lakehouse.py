"""Queries Iceberg tables with DuckDB and PyIceberg.

Reads a JSON request on standard input, and prints the rows of each of its steps as JSON.
A step that is "refusable" and fails gives one row, with the error as its "refusal".
"""

import datetime
import decimal
import functools
import json
import os
import sys
import tempfile
import uuid
from typing import Any

import duckdb
import duckdb_extension_avro
import duckdb_extension_httpfs
import duckdb_extension_iceberg
import pyarrow
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import NoSuchTableError, RESTError

Rows = list[dict[str, Any]]


def plain(value: object) -> object:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, datetime.datetime):
        return round(value.timestamp() * 1000)
    if isinstance(value, decimal.Decimal | datetime.date | uuid.UUID):
        return str(value)
    raise TypeError(type(value))


def exact(value: object) -> object:
    """Is plain, but for keeping the microseconds of times."""
    if isinstance(value, datetime.datetime):
        since = value.replace(tzinfo=None) - datetime.datetime(1970, 1, 1)
        return since // datetime.timedelta(microseconds=1)
    return plain(value)


def connect(extensions: str) -> duckdb.DuckDBPyConnection:
    """Installs the extensions from their packages, so that INSTALL has nothing to download."""
    config = {"extension_directory": extensions, "autoinstall_known_extensions": "false"}
    connection = duckdb.connect(config=config)
    for package in (duckdb_extension_avro, duckdb_extension_httpfs, duckdb_extension_iceberg):
        for folder, _, files in os.walk(os.path.dirname(package.__file__)):
            for file in files:
                if file.endswith(".duckdb_extension"):
                    connection.execute(f"INSTALL '{os.path.join(folder, file)}'")
    return connection


def with_pyiceberg(catalog: RestCatalog, step: dict[str, Any]) -> Rows:
    if "create" in step:
        rows = pyarrow.Table.from_pylist(step["create"])
        with catalog.create_table_transaction(step["table"], rows.schema) as transaction:
            transaction.append(rows)
    table = catalog.load_table(step["table"])
    if step.get("schema"):
        ids = table.schema().identifier_field_ids
        return [
            {"name": field.name, "type": str(field.field_type), "identifies": field.field_id in ids}
            for field in table.schema().fields
        ]
    branch = step.get("overtaken_on", "main")
    if branch != "main":
        # The table in hand does not know of the commit to main that comes before its own.
        head = table.metadata.current_snapshot_id
        table.manage_snapshots().create_branch(head, branch).commit()
        catalog.load_table(step["table"]).append(table.scan().to_arrow())
    if "append" in step:
        rows = pyarrow.Table.from_pylist(json.loads(step["append"]), table.schema().as_arrow())
        table.append(rows, branch=branch)
    if "register_first_version" in step:
        first = table.metadata.metadata_log[0].metadata_file
        catalog.register_table(step["table"], first, overwrite=True)
        table = catalog.load_table(step["table"])
    if "delete" in step:
        table.delete(step["delete"])
    scan = table.scan(step.get("filter", "true"), tuple(step.get("columns", ["*"])))
    if branch != "main":
        scan = scan.use_ref(branch)
    rows = scan.to_arrow().to_pylist(maps_as_pydicts="strict")
    return json.loads(json.dumps(rows, default=exact)) if step.get("exact") else rows


def main() -> None:
    request = json.load(sys.stdin)
    keys = {
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "s3.region": "us-east-1",
    }
    if request["endpoint"]:
        keys["s3.endpoint"] = request["endpoint"]
    catalog = functools.partial(RestCatalog, "tarn", uri=request["catalog"], **keys)
    results: list[Rows] = []
    with tempfile.TemporaryDirectory() as extensions:
        connection = connect(extensions)
        for step in request["steps"]:
            try:
                if "sql" in step:
                    table = connection.execute(step["sql"]).to_arrow_table()
                    results.append(table.to_pylist(maps_as_pydicts="strict"))
                else:
                    results.append(with_pyiceberg(catalog(**step.get("options", {})), step))
            except (duckdb.Error, RESTError, NoSuchTableError, ValueError) as error:
                if not step.get("refusable"):
                    raise
                results.append([{"refusal": f"{type(error).__name__}: {error}"}])
    # JSON has no NaN or infinity, so those become strings.
    json.dump(json.loads(json.dumps(results, default=plain), parse_constant=str), sys.stdout)


if __name__ == "__main__":
    main()
