"""Appends of 100 rows, each a commit of its own."""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import deltalake
import pyarrow.parquet
from pyspark.sql import SparkSession

from bench.lookup import rows
from bench.measure import Ahead, Case, Options, Workload
from bench.servers import sessions

ROWS = rows(-100, 100)
CALLS = 30


def appender(spark: SparkSession, table: Path) -> Callable[[], Path]:
    """Each call sends the rows to the server again."""
    frame = spark.createDataFrame(ROWS)

    def append() -> Path:
        frame.write.format("delta").mode("append").save(str(table))
        return table

    return append


def append_with_deltalake(table: Path) -> Path:
    deltalake.write_deltalake(table, ROWS, mode="append")
    return table


def checker() -> Callable[[Path], None]:
    """Each append must make the table's next version, which adds the rows and nothing else."""
    versions: dict[Path, int] = {}

    def check(table: Path) -> None:
        log = table / "_delta_log"
        if table in versions:
            versions[table] += 1
        else:
            versions[table] = int(max(log.glob("*[0-9].json")).stem)
        lines = (log / f"{versions[table]:020}.json").read_text().splitlines()
        actions = [json.loads(line) for line in lines]
        files = [table / action["add"]["path"] for action in actions if "add" in action]
        found = pyarrow.parquet.read_table(files).sort_by("id").to_pylist() if files else []
        if found != ROWS.to_pylist() or any("remove" in action for action in actions):
            raise AssertionError(f"version {versions[table]} of {table} is not the append")

    return check


def cases(options: Options) -> Iterator[Case[Path]]:
    with tempfile.TemporaryDirectory() as name, sessions(options, "sail", "spark") as sparks:
        folder = Path(name)
        servers = {it: appender(spark, folder / it) for it, spark in sparks.items()}
        in_process = partial(append_with_deltalake, folder / "deltalake")
        yield Case("100 rows", {**servers, "deltalake": in_process}, checker(), repeat=CALLS)


WORKLOAD = Workload("Append of 100 rows", cases, [Ahead("sail", 1.5)])
