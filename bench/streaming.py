"""A stream from one Delta table to another: how soon a commit arrives, and what waiting costs."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from bench.append import ROWS, append_with_deltalake, appender, checker
from bench.measure import Ahead, AtMost, Figure, Options, Workload
from bench.servers import fresh_server, session_on, shared_spark
from tests.harness.usage import cpu_seconds

COMMITS_AT_SCALE_1 = 20
IDLE_SECONDS_AT_SCALE_1 = 10
PATIENCE_SECONDS = 120
LATENCY, OUTSIDE, IDLE = "commit to commit", "from an outside writer", "idle, of one core"


def next_commit(table: Path) -> Path:
    log = table / "_delta_log"
    return log / f"{int(max(log.glob('[0-9]' * 20 + '.json')).stem) + 1:020}.json"


def time_of_arrival(file: Path) -> float:
    deadline = time.perf_counter() + PATIENCE_SECONDS
    while not file.exists():
        if time.perf_counter() > deadline:
            raise AssertionError(f"{file} was not written")
        time.sleep(0.0003)
    return time.perf_counter()


def latencies(
    query: StreamingQuery, append: Callable[[], Path], source: Path, sink: Path, commits: int
) -> Iterator[float]:
    """The clock starts when the commit is in the log, which is before its writer is told."""
    chance, check = random.Random(0), checker()
    with ThreadPoolExecutor(1) as pool:
        for _ in range(commits):
            # So that commits fall anywhere between a stream's looks at the log.
            time.sleep(chance.uniform(0.02, 0.2))
            sent, arrived = next_commit(source), next_commit(sink)
            appending = pool.submit(append)
            start = time_of_arrival(sent)
            yield time_of_arrival(arrived) - start
            appending.result()
            query.processAllAvailable()
            check(sink)


def idle_percent(pid: int, seconds: float) -> float:
    time.sleep(seconds / 5)
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return 100 * (cpu_seconds(pid) - before) / seconds


def measure(spark: SparkSession, pid: int, folder: Path, scale: float) -> dict[str, list[float]]:
    source, sink = folder / "source", folder / "sink"
    append = appender(spark, source)
    append()
    writer = spark.readStream.format("delta").load(str(source)).writeStream.format("delta")
    query = writer.option("checkpointLocation", str(folder / "checkpoint")).start(str(sink))
    query.processAllAvailable()
    commits = max(round(COMMITS_AT_SCALE_1 * scale), 1) + 1
    appends: dict[str, Callable[[], Path]] = {
        LATENCY: append,
        OUTSIDE: partial(append_with_deltalake, source),
    }
    found = {
        case: list(latencies(query, it, source, sink, commits)) for case, it in appends.items()
    }
    found[IDLE] = [idle_percent(pid, IDLE_SECONDS_AT_SCALE_1 * scale)]
    if not query.isActive:
        raise AssertionError(f"the stream ended: {query.exception()}")
    query.stop()
    if spark.read.format("delta").load(str(sink)).count() != len(ROWS) * (2 * commits + 1):
        raise AssertionError(f"{sink} does not have each row once")
    return found


def cases(options: Options) -> Iterator[Figure]:
    """One server at a time, as an idle stream of Spark's would take time from ours."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        with fresh_server("deltawire") as (url, pid), session_on(url) as spark:
            found["deltawire"] = measure(spark, pid, Path(folder, "deltawire"), options.scale)
        if options.wants("spark"):
            url, pid = shared_spark()
            with session_on(url) as spark:
                found["spark"] = measure(spark, pid, Path(folder, "spark"), options.scale)
    for case in LATENCY, OUTSIDE:
        warm = {name: statistics.median(own[case][1:]) for name, own in found.items()}
        yield Figure(case, warm, cold={name: own[case][0] for name, own in found.items()})
    yield Figure(IDLE, {name: own[IDLE][0] for name, own in found.items()}, "%")


WORKLOAD = Workload(
    "A stream", cases, [Ahead("spark", 5, LATENCY), Ahead("spark", 5, OUTSIDE), AtMost(IDLE, 1)]
)
