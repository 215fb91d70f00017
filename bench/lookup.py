"""One row by its key, from a table of 2,000 files."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet
from pyspark.sql import Row, SparkSession

from bench.data import cached
from bench.measure import Ahead, Case, Options, Workload
from bench.servers import sessions

FILES = 2000
FILE_ROWS = 1000
CALLS = 50

Answer = tuple[int, list[Row]]


def row(key: int) -> dict[str, object]:
    return {"id": key, "name": f"customer {key}", "region": key % 50, "balance": key % 9973 / 4}


def rows(first: int, count: int) -> pa.Table:
    return pa.Table.from_pylist([row(key) for key in range(first, first + count)])


def look_up(spark: SparkSession, table: Path, keys: Sequence[int], chance: random.Random) -> Answer:
    key = chance.choice(keys)
    return key, spark.read.format("delta").load(str(table)).where(f"id = {key}").collect()


def check(answer: Answer) -> None:
    key, found = answer
    if [it.asDict() for it in found] != [row(key)]:
        raise AssertionError(f"the rows of key {key} are {found}")


def cases(options: Options) -> Iterator[Case[Answer]]:
    files = max(1, round(FILES * options.scale))

    def make(folder: Path) -> None:
        for file in range(files):
            path = folder / f"part-{file:05}.parquet"
            pyarrow.parquet.write_table(rows(file * FILE_ROWS, FILE_ROWS), path)
        deltalake.convert_to_deltalake(folder)

    table, keys = cached(f"lookup-{files}", make), range(files * FILE_ROWS)
    with sessions(options, "sail", "spark") as sparks:
        contenders = {
            name: partial(look_up, spark, table, keys, random.Random(1))
            for name, spark in sparks.items()
        }
        yield Case("key", contenders, check, repeat=CALLS)


WORKLOAD = Workload("One row by key from 2,000 files", cases, [Ahead("sail", 2)])
