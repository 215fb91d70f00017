"""The 22 queries of TPC-H through PySpark, on the same Delta tables."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
from pyspark.sql import SparkSession

from bench.data import duckdb_over, right_answer, tpch_tables
from bench.measure import Ahead, Case, Options, Workload
from bench.servers import sessions
from tests.harness import tpch


def create_views(spark: SparkSession, tables: Path) -> None:
    for table in tables.iterdir():
        spark.read.format("delta").load(str(table)).createOrReplaceTempView(table.name)


def ask(spark: SparkSession, sql: str) -> pa.Table:
    return spark.sql(sql).toArrow()


def ask_duckdb(duck: duckdb.DuckDBPyConnection, sql: str) -> pa.Table:
    return pa.table(duck.sql(sql))


def askers(sparks: Mapping[str, SparkSession], sql: str) -> dict[str, Callable[[], pa.Table]]:
    return {name: partial(ask, spark, sql) for name, spark in sparks.items()}


def checker(tables: Path, sql: str) -> Callable[[pa.Table], None]:
    return partial(tpch.check_answer, sql, expected=right_answer(tables, sql))


def queries(options: Options) -> dict[str, str]:
    numbers = (number for number in tpch.QUERY_NUMBERS if options.includes(f"q{number}"))
    return {f"q{number}": tpch.query_text(number) for number in numbers}


def cases(options: Options) -> Iterator[Case[pa.Table]]:
    tables = tpch_tables(options.scale)
    duck = duckdb_over(tables)
    with sessions(options, "sail", "spark") as sparks:
        for spark in sparks.values():
            create_views(spark, tables)
        for name, sql in queries(options).items():
            contenders = askers(sparks, sql) | {"duckdb": partial(ask_duckdb, duck, sql)}
            yield Case(name, contenders, checker(tables, sql))


WORKLOAD = Workload("TPC-H", cases, [Ahead("sail", 2)], summed=True)
