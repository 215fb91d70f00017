"""A shop's events go from CSV, with their times parsed, into a table of 31 partitions."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import deltalake
import duckdb
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from bench.data import cached
from bench.measure import Ahead, Case, Options, Workload
from bench.servers import sessions
from playground.events import COLUMNS, SCHEMA, generate_events

EVENTS = 5_000_000
FINGERPRINT = f"count(*), sum(hash(epoch_us(event_time), {', '.join([*COLUMNS][1:])}, event_date))"


class Place:
    """A new path for each table, so that no server remembers an earlier one there."""

    def __init__(self, folder: Path):
        self.table = folder / "0"

    def renew(self) -> None:
        shutil.rmtree(self.table, ignore_errors=True)
        self.table = self.table.with_name(str(int(self.table.name) + 1))


def load_with_server(spark: SparkSession, events: Path, place: Place) -> Path:
    rows = spark.read.option("header", True).schema(SCHEMA).csv(str(events))
    rows = rows.withColumn("event_time", F.to_timestamp("event_time", "yyyy-MM-dd HH:mm:ss z"))
    rows = rows.withColumn("event_date", F.to_date("event_time"))
    rows.write.format("delta").partitionBy("event_date").save(str(place.table))
    return place.table


def read_with_duckdb(events: Path) -> duckdb.DuckDBPyRelation:
    rows = duckdb.read_csv(str(events), header=True, columns=COLUMNS)
    rows = rows.project("* REPLACE (strptime(event_time, '%Y-%m-%d %H:%M:%S UTC') AS event_time)")
    return rows.project("*, event_time::DATE AS event_date")


def load_with_duckdb(events: Path, place: Place) -> Path:
    read_with_duckdb(events).write_parquet(str(place.table), partition_by=["event_date"])
    return place.table


def data_files(table: Path) -> list[str]:
    if (table / "_delta_log").exists():
        return deltalake.DeltaTable(table).file_uris()
    return [str(file) for file in table.glob("*/*.parquet")]


def cases(options: Options) -> Iterator[Case[Path]]:
    count = round(EVENTS * options.scale)

    def make(folder: Path) -> None:
        generate_events(folder / "events.csv", count)
        right = read_with_duckdb(folder / "events.csv").aggregate(FINGERPRINT).fetchall()
        (folder / "fingerprint").write_text(str(right))

    source = cached(f"events-{count}", make)
    events, expected = source / "events.csv", (source / "fingerprint").read_text()

    def check(table: Path) -> None:
        rows = duckdb.read_parquet(data_files(table), hive_partitioning=True)
        if (found := str(rows.aggregate(FINGERPRINT).fetchall())) != expected:
            raise AssertionError(f"the count and hash of the rows are {found}, not {expected}")

    with tempfile.TemporaryDirectory() as name, sessions(options, "sail", "spark") as sparks:
        place = Place(Path(name))
        servers = {it: partial(load_with_server, sparks[it], events, place) for it in sparks}
        contenders = {**servers, "duckdb": partial(load_with_duckdb, events, place)}
        yield Case("events", contenders, check, lambda _: place.renew())


WORKLOAD = Workload("CSV events to 31 partitions", cases, [Ahead("sail", 2.5)])
