"""Lets a test script feed a streaming query, and prints what each of its batches did."""

import json
import os
import re
import uuid
from datetime import datetime
from pathlib import Path

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.streaming.listener import StreamingQueryProgress
from pyspark.sql.streaming.query import StreamingQuery

from tests.harness.rows import natural_order, row_text

# In a stream, `current_timestamp` is the time of the batch, so it tells which one wrote a row.
BATCH_TIME = "batch_time"
CONDITION = re.compile(r"\[(?!STREAM_FAILED)([A-Z][A-Z_.]+)\]")


class Feed:
    """A folder that is read one file to a batch. The column `t` turns from seconds to a time."""

    def __init__(self, spark: SparkSession, folder: Path, schema: str):
        folder.mkdir()
        self.folder, self.files = folder, 0
        self.rows = (
            spark.readStream.option("maxFilesPerTrigger", 1).schema(schema).json(str(folder))
        )
        self.columns = self.rows.columns
        if "t" in self.columns:
            self.rows = self.rows.withColumn("t", functions.timestamp_seconds("t"))

    def add(self, *batches: list[tuple[object, ...]]) -> None:
        for rows in batches:
            self.files += 1
            lines = (json.dumps(dict(zip(self.columns, row, strict=True))) for row in rows)
            put_file(self.folder / f"{self.files}.json", "\n".join(lines), self.files)


class Watch:
    """A started query. Its sink is memory, or with a `checkpoint` a Delta table beside that."""

    def __init__(
        self,
        rows: DataFrame,
        mode: str = "append",
        checkpoint: Path | str | None = None,
        trigger: str | None = None,
    ):
        self.spark, self.shown = rows.sparkSession, -1
        tagged = rows.withColumn(BATCH_TIME, functions.unix_millis(functions.current_timestamp()))
        writer = tagged.writeStream.outputMode(mode)
        if trigger:
            writer = (
                writer.trigger(once=True)
                if trigger == "once"
                else writer.trigger(availableNow=True)
            )
        if checkpoint:
            writer = writer.option("checkpointLocation", str(checkpoint))
        self.folder = f"{checkpoint}_rows" if checkpoint and mode != "complete" else None
        self.view = f"rows_{uuid.uuid4().hex}"
        self.known_times = set(self._written()) if self.folder else set()
        if self.folder:
            self.query = writer.format("delta").option("mergeSchema", "true").start(self.folder)
        else:
            self.query = writer.format("memory").queryName(self.view).start()
        self.is_finite = trigger is not None

    def catch_up(self) -> None:
        """Waits for all input, and prints each new batch. A complete result is under the last."""
        failure = wait_for(self.query, self.is_finite)
        ran = [it for it in self.query.recentProgress if "addBatch" in it.durationMs]
        new = [it for it in ran if it.batchId > self.shown]
        written = self._written() if new else {}
        ends = [millis(it.timestamp) for it in new[1:]]
        for progress, end in zip(new, [*ends, float("inf")], strict=False):
            print(heading(progress))
            for time in sorted(set(written) - self.known_times):
                if time < end:
                    print("\n".join(f"  {row}" for row in sorted(written[time], key=natural_order)))
                    self.known_times.add(time)
            self.shown = progress.batchId
        if failure:
            print(failure)

    def stop(self) -> None:
        self.query.stop()

    def _written(self) -> dict[int, list[str]]:
        if self.folder and not any(Path(self.folder).glob("_delta_log/*.json")):
            return {}
        table = self.spark.read.format("delta").load(self.folder) if self.folder else None
        written: dict[int, list[str]] = {}
        for row in (self.spark.table(self.view) if table is None else table).collect():
            values = (
                value for name, value in zip(row.__fields__, row, strict=True) if name != BATCH_TIME
            )
            written.setdefault(row[BATCH_TIME], []).append(row_text(values))
        return written


def drain(
    rows: DataFrame,
    mode: str = "append",
    checkpoint: Path | str | None = None,
    trigger: str = "availableNow",
) -> None:
    """Runs a query over the input that there is, and prints its batches."""
    Watch(rows, mode, checkpoint, trigger).catch_up()


def finish(query: StreamingQuery) -> None:
    """Waits for a query with a finite trigger, and prints why it failed if it did."""
    if failure := wait_for(query, is_finite=True):
        print(failure)


def put_file(path: Path, text: str, modified: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A running stream must not see half of it.
    hidden = path.with_name(f".{path.name}")
    hidden.write_text(text)
    os.utime(hidden, (1_700_000_000 + modified,) * 2)
    hidden.rename(path)


def wait_for(query: StreamingQuery, is_finite: bool) -> str | None:
    try:
        if not is_finite:
            query.processAllAvailable()
        elif not query.awaitTermination(300):
            raise TimeoutError("The query did not end.")
    except StreamingQueryException as error:
        cause = CONDITION.search(str(error))
        return f"failed: {cause[1]}" if cause else "failed"
    return None


def heading(progress: StreamingQueryProgress) -> str:
    parts = [f"batch {progress.batchId}"]
    if watermark := progress.eventTime.get("watermark"):
        parts.append(f"watermark {millis(watermark) / 1000:.15g}")
    for state in progress.stateOperators:
        counts = {
            "updated": state.numRowsUpdated,
            "removed": state.numRowsRemoved,
            "late": state.numRowsDroppedByWatermark,
        }
        changes = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        parts.append(f"state {state.numRowsTotal}" + (f" ({changes})" if changes else ""))
    return ", ".join(parts)


def millis(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000)
