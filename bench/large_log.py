"""Tables whose log is large: one of a million files, and one of 10,000 commits."""

import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import deltalake
import duckdb
import pyarrow.parquet
from pyspark.sql import SparkSession

from bench import append, lookup
from bench.data import cached
from bench.lookup import FILE_ROWS, look_up
from bench.measure import AtMost, Case, Figure, Options, Workload, measure, timed
from bench.merge import copy_table
from bench.servers import deltawire_server, deltawire_session, peak_megabytes

FILES = 1_000_000
COMMITS = {"long": 10_000, "short": 100}
AFTER_CHECKPOINT = 5
CHECKPOINT_TIMEOUT_SECONDS = 300
# Every file but the first is only in the log. Its statistics rule out the keys that are asked for.
KEYS = range(FILE_ROWS)
ABSENT_FILES = f"""
    SELECT {{
        path: format('part-00000-{{}}-c000.snappy.parquet', uuid()),
        partitionValues: MAP {{}}::MAP(TEXT, TEXT),
        size: 100_000_000 + (hash(n) % 1_000_000)::BIGINT,
        modificationTime: 1_700_000_000_000 + n,
        dataChange: false,
        stats: to_json({{
            numRecords: {FILE_ROWS},
            minValues: {{id: n * {FILE_ROWS}, name: md5(n::TEXT), region: 0, balance: -random()}},
            maxValues: {{id: (n + 1) * {FILE_ROWS} - 1, name: 'f' || md5((-n)::TEXT)[2:],
                region: 49, balance: random()}},
            nullCount: {{id: 0, name: 0, region: 0, balance: 0}}
        }})::TEXT
    }} AS add FROM range(1, $files) AS numbers(n)
"""


def log_file(table: Path, version: int, kind: str = "json") -> Path:
    return table / "_delta_log" / f"{version:020}.{kind}"


def make_wide(files: int, table: Path) -> None:
    """A checkpoint of version 0 that lists so many files."""
    deltalake.write_deltalake(table, lookup.rows(0, FILE_ROWS))
    deltalake.DeltaTable(table).create_checkpoint()
    checkpoint = log_file(table, 0, "checkpoint.parquet")
    duck = duckdb.connect()
    duck.register("first", pyarrow.parquet.read_table(checkpoint))
    duck.execute(
        f"COPY (FROM first UNION ALL BY NAME {ABSENT_FILES}) TO '{checkpoint}'", {"files": files}
    )
    hint = {"version": 0, "size": files + 2}
    (table / "_delta_log" / "_last_checkpoint").write_text(json.dumps(hint))


def make_long(commits: int, table: Path) -> None:
    """One file, and commits that add it again and again. The last few follow a checkpoint."""
    deltalake.write_deltalake(table, lookup.rows(0, FILE_ROWS))
    lines = log_file(table, 0).read_text().splitlines(keepends=True)
    entry = "".join(line for line in lines if {"add", "commitInfo"} & json.loads(line).keys())
    for version in range(1, commits):
        log_file(table, version).write_text(entry)
        if version == commits - 1 - AFTER_CHECKPOINT:
            deltalake.DeltaTable(table).create_checkpoint()


def lookups(spark: SparkSession, table: Path) -> Case[lookup.Answer]:
    ask = partial(look_up, spark, table, KEYS, random.Random(1))
    return Case("lookup", {"deltawire": ask}, lookup.check, repeat=lookup.CALLS)


def first_lookup(table: Path) -> float:
    with deltawire_session() as spark:
        return timed(lookups(spark, table), "deltawire")


def ratio(name: str, figure: Figure) -> Figure:
    large, small = figure.values.values()
    print(f"  {name}: {large * 1000:.1f} ms against {small * 1000:.1f} ms")
    return Figure(name, {"deltawire": large / small}, "x")


def wait_for_checkpoint(table: Path) -> None:
    deadline = time.monotonic() + CHECKPOINT_TIMEOUT_SECONDS
    while json.loads((table / "_delta_log" / "_last_checkpoint").read_text())["version"] == 0:
        if time.monotonic() > deadline:
            raise AssertionError(f"no checkpoint follows the appends to {table}")
        time.sleep(0.1)


def many_files(options: Options, folder: Path) -> Iterator[Figure]:
    for size, files in {"large": max(1, round(FILES * options.scale)), "small": 1}.items():
        copy_table(cached(f"log-files-{files}", partial(make_wide, files)), folder / size)
    table = folder / "large"
    opening = statistics.median(first_lookup(table) for _ in range(options.runs))
    yield Figure("open 1M files", {"deltawire": opening})
    with deltawire_server() as server:
        spark = server.connect()
        yield Figure("lookup in them", measure(lookups(spark, table), options).values)
        appenders = {size: append.appender(spark, folder / size) for size in ("large", "small")}
        appends = Case("append", appenders, append.checker(), repeat=append.CALLS)
        yield ratio("append, against 1 file", measure(appends, options))
        wait_for_checkpoint(table)
        yield Figure("peak memory", {"deltawire": peak_megabytes(server.pid)}, "MB")


def many_commits(options: Options, folder: Path) -> Figure:
    places = {size: folder / size / "0" for size in COMMITS}
    for size, commits in COMMITS.items():
        copy_table(cached(f"log-commits-{commits}", partial(make_long, commits)), places[size])

    def move(size: str) -> None:
        """At a new path, the server has to open the table afresh."""
        places[size] = places[size].rename(places[size].with_name(f"{time.monotonic_ns()}"))

    with deltawire_session() as spark:

        def opener(size: str) -> Callable[[], lookup.Answer]:
            return lambda: look_up(spark, places[size], KEYS, random.Random(1))

        openers = {size: opener(size) for size in COMMITS}
        opens = Case("open", openers, lookup.check, move, repeat=lookup.CALLS)
        return ratio("open 10,000 commits, against 100", measure(opens, options))


def cases(options: Options) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        yield from many_files(options, Path(name))
        yield many_commits(options, Path(name))


# A fifth more is within what two runs of the same job differ by.
LEVEL = 1.2
WORKLOAD = Workload(
    "A large log",
    cases,
    [
        AtMost("open 1M files", 5),
        AtMost("lookup in them", 0.05),
        AtMost("append, against 1 file", LEVEL),
        AtMost("peak memory", 1000),
        AtMost("open 10,000 commits, against 100", LEVEL),
    ],
)
