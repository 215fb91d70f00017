"""The resident memory of a server over 10,000 batches of a stream with state."""

import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet
from pyspark.sql import functions as F

from bench.measure import AtMost, Figure, Options, Workload
from bench.servers import deltawire_server
from tests.harness.usage import status_bytes

BATCHES_AT_SCALE_1 = 10_000
KEYS = 100
ROWS_PER_KEY = 5
WATERMARK_MINUTES = 10
SAMPLE_SECONDS_PER_BATCH = 0.00005


def minute(number: int) -> pa.Table:
    """No key comes in two minutes, so state that is never evicted shows."""
    keys = [number * KEYS + key for key in range(KEYS)] * ROWS_PER_KEY
    return pa.table({"key": keys, "seconds": [(number + 1) * 60] * len(keys)})


def write_source(table: Path, commits: int) -> None:
    deltalake.write_deltalake(table, minute(0))
    for version in range(1, commits):
        file = table / f"{version}.parquet"
        pyarrow.parquet.write_table(minute(version), file)
        add = {"path": file.name, "size": file.stat().st_size, "modificationTime": version}
        action = {"add": add | {"partitionValues": {}, "dataChange": True}}
        (table / "_delta_log" / f"{version:020}.json").write_text(f"{json.dumps(action)}\n")
    deltalake.DeltaTable(table).create_checkpoint()


def cases(options: Options) -> Iterator[Figure]:
    batches = max(round(BATCHES_AT_SCALE_1 * options.scale), 10 * WATERMARK_MINUTES)
    with tempfile.TemporaryDirectory() as folder, deltawire_server() as server:
        source, sink, checkpoint = (f"{folder}/{it}" for it in ["source", "sink", "checkpoint"])
        write_source(Path(source), batches)
        spark = server.connect()
        reader = spark.readStream.format("delta").options(startingVersion=0, maxFilesPerTrigger=1)
        rows = reader.load(source).withColumn("time", F.timestamp_seconds("seconds"))
        rows = rows.withWatermark("time", f"{WATERMARK_MINUTES} minutes")
        writer = rows.groupBy(F.window("time", "1 minute"), "key").count().writeStream
        writer = writer.format("delta").option("checkpointLocation", checkpoint)
        query = writer.trigger(availableNow=True).start(sink)

        tenths: list[list[float]] = [[] for _ in range(10)]
        program = 0.0
        while query.isActive:
            time.sleep(batches * SAMPLE_SECONDS_PER_BATCH)
            if progress := query.lastProgress:
                tenth = min(progress["batchId"] * 10 // batches, 9)
                tenths[tenth].append(status_bytes(server.pid, "RssAnon") / 1e6)
                # The kernel may drop these pages later, which would hide growth.
                if tenth <= 1:
                    program = status_bytes(server.pid, "RssFile") / 1e6
        query.awaitTermination()

        last = query.lastProgress
        counts = spark.read.format("delta").load(sink).groupBy("count").agg(F.count("*")).collect()
        closed = (batches - WATERMARK_MINUTES - 1) * KEYS
        if not last or last["batchId"] < batches - 1 or counts != [(ROWS_PER_KEY, closed)]:
            raise AssertionError(f"the sink has {counts} after {last}")
    early, late = statistics.median(tenths[1]), statistics.median(tenths[9])
    yield Figure("the program's file", {"deltawire": program}, "MB")
    yield Figure("heap, second tenth", {"deltawire": early}, "MB")
    yield Figure("heap, last tenth", {"deltawire": late}, "MB")
    yield Figure("heap, highest", {"deltawire": max(map(max, filter(None, tenths)))}, "MB")
    yield Figure("ratio", {"deltawire": (program + late) / (program + early)}, "x")


WORKLOAD = Workload("Memory over 10,000 batches", cases, [AtMost("ratio", 1.2)])
