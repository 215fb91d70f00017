"""Two columns clustered on a Hilbert curve, beside the Z-order of `deltalake` in this process."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean

import deltalake
import duckdb
import pyarrow as pa
from pyspark.sql import SparkSession

from bench.measure import Case, Options, Workload
from bench.merge import copy_table, fingerprint
from bench.servers import deltawire_session
from bench.tables import print_row
from tests.harness.readers import read_with_deltalake

ROWS_AT_SCALE_1 = 20_000_000
FILES = 200
KEYS = ["x", "y"]
VALUES = 1_000_000
RANGES = [(low, low + VALUES // 100 - 1) for low in range(0, VALUES, VALUES // 100)]
MOST_FILES_READ = 0.2


def rows(start: int, count: int) -> duckdb.DuckDBPyRelation:
    """The keys are spread evenly, and tell nothing of each other or of the order of arrival."""
    return duckdb.default_connection().sql(f"""
        SELECT id, (hash(id) % {VALUES})::BIGINT AS x, (hash(-1 - id) % {VALUES})::BIGINT AS y,
            (hash(id, id) % 100000)::DOUBLE / 100 AS amount
        FROM range({start}, {start + count}) AS numbers(id)""")


def append(table: Path, new: duckdb.DuckDBPyRelation) -> None:
    deltalake.write_deltalake(table, pa.table(new), mode="append")


def cluster(spark: SparkSession, table: Path) -> Path:
    spark.sql(f"ALTER TABLE delta.`{table}` CLUSTER BY ({', '.join(KEYS)})")
    spark.sql(f"OPTIMIZE delta.`{table}`")
    return table


def zorder_with_deltalake(table: Path, file_size: int) -> Path:
    deltalake.DeltaTable(table).optimize.z_order(KEYS, target_size=file_size)
    return table


def files_of(spark: SparkSession, table: Path, condition: str = "true") -> set[str]:
    return set(spark.read.format("delta").load(str(table)).where(condition).inputFiles())


def report_files_read(spark: SparkSession, tables: dict[str, Path]) -> None:
    """Prints the share of files that each 1% range reads, and fails if ours is ever too large."""
    print()
    print_row("", (f"{name}, {len(files_of(spark, it))} files" for name, it in tables.items()))
    print_row("-" * 8, ["-" * 20 + ":"] * len(tables))
    for key in KEYS:
        conditions = [f"{key} BETWEEN {low} AND {high}" for low, high in RANGES]
        shares = []
        for table in tables.values():
            count = len(files_of(spark, table))
            shares.append([len(files_of(spark, table, it)) / count for it in conditions])
        print_row(f"1% of {key}", (f"mean {mean(it):.1%}, most {max(it):.1%}" for it in shares))
        if max(shares[0]) > MOST_FILES_READ:
            raise SystemExit(f"a 1% range of {key} reads {max(shares[0]):.1%} of the files")


def report_small_append(spark: SparkSession, table: Path, count: int) -> None:
    """Fails if OPTIMIZE rewrites a file of the cube after an append of 0.1%."""
    cube = files_of(spark, table)
    added = max(count // 1000, 1)
    spark.sql(f"""INSERT INTO delta.`{table}`
        SELECT id + {count}, x, y, amount FROM delta.`{table}` WHERE id < {added}""")
    metrics = spark.sql(f"OPTIMIZE delta.`{table}`").collect()[0].metrics
    if rewritten := cube - files_of(spark, table):
        raise SystemExit(f"after a small append, OPTIMIZE rewrote {len(rewritten)} finished files")
    print(
        f"\nAfter an append of {added} rows, OPTIMIZE rewrote {metrics.numFilesRemoved} new"
        f" file(s) and left the {len(cube)} finished ones alone."
    )


def cases(options: Options) -> Iterator[Case[Path]]:
    count = max(int(ROWS_AT_SCALE_1 * options.scale), FILES)
    expected = fingerprint(rows(0, count))

    def check(table: Path) -> None:
        if (found := fingerprint(duckdb.from_arrow(read_with_deltalake(table)))) != expected:
            raise AssertionError(f"the count and hash of the rows are {found}, not {expected}")

    if not options.includes("optimize"):
        return
    with tempfile.TemporaryDirectory() as name, deltawire_session() as spark:
        original = Path(name) / "original"
        tables = {it: Path(name) / it for it in ("deltawire", "deltalake")}
        append(original, rows(0, count))
        file_size = sum(file.stat().st_size for file in original.glob("*.parquet")) // FILES
        spark.conf.set("spark.databricks.delta.optimize.maxFileSize", file_size)
        yield Case(
            "optimize",
            {
                "deltawire": partial(cluster, spark, tables["deltawire"]),
                "deltalake": partial(zorder_with_deltalake, tables["deltalake"], file_size),
            },
            check,
            lambda contender: copy_table(original, tables[contender]),
        )
        report_files_read(spark, {it: tables[it] for it in tables if options.wants(it)})
        report_small_append(spark, tables["deltawire"], count)


WORKLOAD = Workload("Clustering", cases, charted=False)
