"""Python functions over a range of numbers, so that little but the trip to the worker is timed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from bench.measure import Ahead, Case, Options, Workload
from bench.servers import sessions

ROWS_AT_SCALE_1 = 20_000_000
GROUPS = 1000

Double = Callable[[DataFrame], DataFrame]


def by_pandas(rows: DataFrame) -> DataFrame:
    double: Any = pandas_udf(lambda ids: ids * 2, "long")  # type: ignore[call-overload]
    return rows.select(double("id").alias("id"))


def by_row(rows: DataFrame) -> DataFrame:
    return rows.select(F.udf(lambda number: number * 2, "long")("id").alias("id"))


def by_partition(rows: DataFrame) -> DataFrame:
    return rows.mapInPandas(lambda frames: (frame * 2 for frame in frames), "id long")


def by_group(rows: DataFrame) -> DataFrame:
    return rows.groupBy(F.col("id") % GROUPS).applyInPandas(lambda frame: frame * 2, "id long")


def total(spark: SparkSession, double: Double, count: int) -> object:
    return double(spark.range(count)).agg(F.sum("id")).collect()[0][0]


def check(count: int, found: object) -> None:
    if found != count * (count - 1):
        raise AssertionError(f"the sum is {found}, not {count * (count - 1)}")


def cases(options: Options) -> Iterator[Case[object]]:
    rows = max(int(ROWS_AT_SCALE_1 * options.scale), GROUPS)
    jobs: dict[str, tuple[Double, int, int]] = {
        "pandas_udf": (by_pandas, rows, 1),
        "udf": (by_row, rows // 4, 1),
        "mapInPandas": (by_partition, rows, 1),
        "applyInPandas": (by_group, rows // 4, 1),
        "one row": (by_pandas, 1, 20),
    }
    with sessions(options, "spark") as sparks:
        for name, (double, count, repeat) in jobs.items():
            contenders = {peer: partial(total, it, double, count) for peer, it in sparks.items()}
            yield Case(name, contenders, partial(check, count), repeat=repeat)


WORKLOAD = Workload("Python functions", cases, [Ahead("spark", 1, "pandas_udf")])
