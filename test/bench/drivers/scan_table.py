"""Times DuckDB's scans of a table of accounts, and of a copy of it that has no deletes.

Takes the catalog's URL, the bucket's address and the table's name, and prints JSON.
"""

import importlib.resources
import json
import os
import statistics
import sys
import tempfile
import time

import duckdb

ROUNDS = 3
SCAN = "SELECT count(*), max(version), sum(id), sum(balance), min(email), max(name), min(status)"


def connect(extensions: str, catalog: str, bucket: str) -> duckdb.DuckDBPyConnection:
    config = {"extension_directory": extensions, "autoinstall_known_extensions": "false"}
    connection = duckdb.connect(config=config)
    for name in ("avro", "httpfs", "iceberg"):
        files = importlib.resources.files(f"duckdb_extension_{name}") / "extensions"
        connection.execute(f"INSTALL '{files}/v{duckdb.__version__}/{name}.duckdb_extension'")
    connection.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
    connection.execute(
        "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, ENDPOINT ?, REGION 'us-east-1',"
        " URL_STYLE 'path', USE_SSL false)",
        [os.environ["ACCESS_KEY"], os.environ["SECRET_KEY"], bucket],
    )
    connection.execute(
        f"ATTACH '' AS tarn (TYPE iceberg, ENDPOINT '{catalog}', AUTHORIZATION_TYPE 'none',"
        " ACCESS_DELEGATION_MODE 'none')"
    )
    return connection


def main() -> None:
    catalog, bucket, name = sys.argv[1:]
    table, copy = f'tarn."default".{name}', f'tarn."default".copy_{os.getpid()}'
    seconds: dict[str, list[float]] = {table: [], copy: []}
    with tempfile.TemporaryDirectory() as extensions:
        connection = connect(extensions, catalog, bucket)
        columns = "id, name, email, status, balance, version"
        connection.execute(f"CREATE TABLE {copy} AS SELECT {columns} FROM {table}")
        for _ in range(ROUNDS):
            for scanned, times in seconds.items():
                began = time.monotonic()
                connection.execute(f"{SCAN} FROM {scanned}").fetchall()
                times.append(time.monotonic() - began)
        counts = f"SELECT count(*), count(DISTINCT id), max(version) FROM {table}"
        rows, keys, newest = connection.execute(counts).fetchall()[0]
    result = {"rows": rows, "keys": keys, "newest": newest}
    result["table"], result["copy"] = (statistics.median(times) for times in seconds.values())
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
