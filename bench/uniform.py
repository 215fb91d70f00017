"""One small commit with its conversion to Iceberg, on a table of 10,000 files and one of 100."""

import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from pyspark.sql import SparkSession

from bench.large_log import ratio
from bench.measure import AtMost, Case, Figure, Options, Workload, measure
from bench.servers import deltawire_session
from tests.harness.iceberg import converted_version, latest_version, open_iceberg, uniform

FILES = {"large": 10_000, "small": 100}
CALLS = 10
COLUMNS = "id, 'customer ' || id AS name, id % 50 AS region, id / 4 AS balance"
APPEND, DELETE = "append, against 100 files", "delete, against 100 files"

# A table, and the number of files that it must have.
Answer = tuple[Path, int]


class Table:
    """Each file has one row."""

    def __init__(self, spark: SparkSession, folder: Path, files: int):
        self.spark, self.folder, self.files = spark, folder, files
        self.new_ids, self.old_ids = count(files), count()
        spark.sql(f"CREATE TABLE delta.`{folder}` USING DELTA {uniform()} AS {self.rows(0, 0)}")
        writer = spark.sql(self.rows(0, files)).write.format("delta").mode("append")
        writer.option("maxRecordsPerFile", 1).save(str(folder))

    @staticmethod
    def rows(first: int, count: int) -> str:
        return f"SELECT {COLUMNS} FROM range({first}, {first + count})"

    def append(self) -> Answer:
        return self.change(
            f"INSERT INTO delta.`{self.folder}` {self.rows(next(self.new_ids), 1)}", 1
        )

    def delete(self) -> Answer:
        return self.change(f"DELETE FROM delta.`{self.folder}` WHERE id = {next(self.old_ids)}", -1)

    def change(self, statement: str, more_files: int) -> Answer:
        self.spark.sql(statement)
        self.files += more_files
        return self.folder, self.files


def check(answer: Answer) -> None:
    folder, files = answer
    snapshot = open_iceberg(folder).current_snapshot()
    rows = snapshot and snapshot.summary and snapshot.summary["total-records"]
    if converted_version(folder) != latest_version(folder) or rows != str(files):
        raise AssertionError(f"the Iceberg metadata of {folder} has {rows} rows, not {files}")


def cases(options: Options) -> Iterator[Figure]:
    sizes = {**FILES, "large": max(FILES["small"], round(FILES["large"] * options.scale))}
    with tempfile.TemporaryDirectory() as name, deltawire_session() as spark:
        tables = {size: Table(spark, Path(name) / size, files) for size, files in sizes.items()}
        jobs: dict[str, dict[str, Callable[[], Answer]]] = {
            APPEND: {size: table.append for size, table in tables.items()},
            DELETE: {size: table.delete for size, table in tables.items()},
        }
        for case, contenders in jobs.items():
            yield ratio(case, measure(Case(case, contenders, check, repeat=CALLS), options))


WORKLOAD = Workload("UniForm", cases, [AtMost(APPEND, 2), AtMost(DELETE, 2)])
