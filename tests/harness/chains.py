"""Chains each common kind of DataFrame call many times, and checks the answer."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from tests.harness.server import Server
from tests.harness.usage import cpu_seconds
from tests.harness.workspace import set_up_client

Step = Callable[[DataFrame, int], DataFrame]
Rows = list[tuple[int, int]]


def start(spark: SparkSession, n: int = 0) -> DataFrame:
    return spark.range(2).withColumn("n", F.lit(n))


# Each step is given its number. Then come the ids and the last column, after this many steps.
KINDS: dict[str, tuple[Step, Callable[[int], Rows]]] = {
    "withColumn": (
        lambda rows, _: rows.withColumn("n", F.col("n") + F.col("id")),
        lambda calls: [(0, 0), (1, calls)],
    ),
    "new columns": (
        lambda rows, at: rows.withColumn(f"c{at}", F.col("id") + at),
        lambda calls: [(0, calls - 1), (1, calls)],
    ),
    "select": (
        lambda rows, _: rows.select("id", (F.col("n") + 1).alias("n")),
        lambda calls: [(0, calls), (1, calls)],
    ),
    "filter": (lambda rows, at: rows.filter(F.col("id") * 5000 + at != 77), lambda _: [(1, 0)]),
    "columns and filters": (
        lambda rows, at: (
            rows.filter(F.col("n") >= F.col("id"))
            if at % 2
            else rows.withColumn("n", F.col("n") + 1)
        ),
        lambda calls: [(0, calls // 2), (1, calls // 2)],
    ),
    "union": (
        lambda rows, at: rows.union(start(rows.sparkSession, at + 1)),
        lambda calls: [(id, n) for id in (0, 1) for n in range(calls + 1)],
    ),
    "join": (
        lambda rows, _: rows.join(rows.sparkSession.range(1, 3), "id"),
        lambda _: [(1, 0)],
    ),
}


def check(spark: SparkSession, kind: str, calls: int) -> None:
    step, expected = KINDS[kind]
    rows = start(spark)
    for at in range(calls):
        rows = step(rows, at)
    assert sorted((row[0], row[-1]) for row in rows.collect()) == expected(calls)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/chains", description=__doc__)
    parser.add_argument("--calls", type=int, default=1000, help="default: %(default)s")
    calls = parser.parse_args().calls
    set_up_client()
    sys.setrecursionlimit(20 * calls)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        spark = server.connect()
        for kind in KINDS:
            began, before = time.time(), cpu_seconds(server.pid)
            check(spark, kind, calls)
            used = cpu_seconds(server.pid) - before
            print(f"{kind:<20}{time.time() - began:5.1f} s, {used:.1f} s in the server", flush=True)


if __name__ == "__main__":
    main()
