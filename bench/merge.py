"""An upsert of 1% of TPC-H `orders`, beside `deltalake` in this process."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import deltalake
import duckdb
import pyarrow as pa
import pyarrow.parquet
from delta import DeltaTable
from pyspark.sql import SparkSession

from bench.data import tpch_tables
from bench.measure import Ahead, Case, Options, Workload
from bench.servers import deltawire_session
from tests.harness import tpch
from tests.harness.copying import link_or_copy
from tests.harness.readers import read_with_deltalake

CONDITION = "target.o_orderkey = source.o_orderkey"
CHANGES = """
    SELECT * EXCLUDE (place) REPLACE (
        if(place % 1000 = 0, -o_orderkey, o_orderkey) AS o_orderkey, 'changed' AS o_comment)
    FROM (SELECT *, row_number() OVER (ORDER BY o_orderkey) AS place FROM orders)
    WHERE place % 100 = 0
"""
MERGED = "FROM changes UNION ALL FROM orders ANTI JOIN changes USING (o_orderkey)"


def fingerprint(rows: duckdb.DuckDBPyRelation) -> object:
    return rows.aggregate("count(*), sum(hash(*COLUMNS(*)))").fetchall()


def merge_with_server(spark: SparkSession, source: Path, table: Path) -> Path:
    changes = spark.read.parquet(str(source)).alias("source")
    merge = DeltaTable.forPath(spark, str(table)).alias("target").merge(changes, CONDITION)
    merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().execute()
    return table


def merge_with_deltalake(source: Path, table: Path) -> Path:
    changes = pyarrow.parquet.read_table(source)
    merge = deltalake.DeltaTable(table).merge(changes, CONDITION, "source", "target")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    return table


def copy_table(original: Path, copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(original, copy, copy_function=link_or_copy)


def start_afresh(originals: dict[str, Path], folder: Path, contender: str) -> None:
    copy_table(originals[contender], folder / contender)


def cases(options: Options) -> Iterator[Case[Path]]:
    orders = tpch_tables(options.scale) / "orders"
    duck = tpch.duckdb_over(tpch.parquet_folder(options.scale))
    duck.sql(CHANGES).create("changes")
    expected = fingerprint(duck.sql(MERGED))

    def check(table: Path) -> None:
        if (found := fingerprint(duck.from_arrow(read_with_deltalake(table)))) != expected:
            raise AssertionError(f"the count and hash of the rows are {found}, not {expected}")

    with tempfile.TemporaryDirectory() as name, deltawire_session() as spark:
        folder = Path(name)
        source, with_vectors = folder / "changes.parquet", folder / "with-vectors"
        pyarrow.parquet.write_table(pa.table(duck.table("changes")), source)
        copy_table(orders, with_vectors)
        spark.sql(
            f"ALTER TABLE delta.`{with_vectors}`"
            " SET TBLPROPERTIES ('delta.enableDeletionVectors' = true)"
        )
        for case, ours in {"rewrite": orders, "vectors": with_vectors}.items():
            if options.only and case not in options.only:
                continue
            place = folder / case
            yield Case(
                case,
                {
                    "deltawire": partial(merge_with_server, spark, source, place / "deltawire"),
                    "deltalake": partial(merge_with_deltalake, source, place / "deltalake"),
                },
                check,
                partial(start_afresh, {"deltawire": ours, "deltalake": orders}, place),
            )


WORKLOAD = Workload("MERGE of 1% of orders", cases, [Ahead("deltalake", 1.5, "rewrite")])
