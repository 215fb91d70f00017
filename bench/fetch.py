"""All of TPC-H `orders`, fetched into the client as an Arrow table."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import deltalake
import duckdb
import pyarrow as pa
from pyspark.sql import SparkSession

from bench.data import duckdb_over, tpch_tables
from bench.measure import Ahead, Case, Options, Workload
from bench.servers import sessions
from bench.tpch import ask_duckdb

FINGERPRINT = "count(*), sum(hash(*COLUMNS(*)))"


def fetch(spark: SparkSession, table: Path) -> pa.Table:
    return spark.read.format("delta").load(str(table)).toArrow()


def cases(options: Options) -> Iterator[Case[pa.Table]]:
    tables = tpch_tables(options.scale)
    orders, duck = tables / "orders", duckdb_over(tables)
    expected = duck.table("orders").aggregate(FINGERPRINT).fetchall()

    def check(answer: pa.Table) -> None:
        if (found := duckdb.from_arrow(answer).aggregate(FINGERPRINT).fetchall()) != expected:
            raise AssertionError(f"the count and hash of the rows are {found}, not {expected}")

    in_process: dict[str, Callable[[], pa.Table]] = {
        "duckdb": partial(ask_duckdb, duck, "FROM orders"),
        "deltalake": lambda: deltalake.DeltaTable(orders).to_pyarrow_table(),
    }
    with sessions(options, "sail", "spark") as sparks:
        servers = {name: partial(fetch, spark, orders) for name, spark in sparks.items()}
        yield Case("orders", {**servers, **in_process}, check)


WORKLOAD = Workload("toArrow() of orders", cases, [Ahead("sail", 6)])
