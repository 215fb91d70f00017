"""Three streams in a row, what their checkpoints show, and the audit of their tables."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming.query import StreamingQuery

from tests.harness.durability.feed import LATENESS_SECONDS, SCHEMA, Sale

TABLES = {
    "raw": SCHEMA,
    "clean": "id INT, time TIMESTAMP, shop STRING, cents INT",
    "totals": "minute BIGINT, shop STRING, sales BIGINT, cents BIGINT",
}
WATERMARK = ("time", f"{LATENESS_SECONDS} seconds")


def cleaned(raw: DataFrame) -> DataFrame:
    time, shop = F.timestamp_seconds("seconds"), F.lower(F.trim("shop"))
    sales = raw.where("cents > 0").select("id", time.alias("time"), shop.alias("shop"), "cents")
    return sales.withWatermark(*WATERMARK).dropDuplicates(["id", "time"])


def totalled(clean: DataFrame) -> DataFrame:
    groups = clean.withWatermark(*WATERMARK).groupBy(F.window("time", "1 minute"), "shop")
    sums = groups.agg(F.count("*").alias("sales"), F.sum("cents").alias("cents"))
    return sums.select(F.unix_seconds("window.start").alias("minute"), "shop", "sales", "cents")


class Stage:
    """A table, and the checkpoint of the stream that writes it."""

    def __init__(self, folder: Path, name: str):
        self.name, self.table, self.checkpoint = name, folder / name, folder / "checkpoints" / name
        self._version, self._written = 0, -1

    def planned(self) -> int:
        return self._last("offsets")

    def committed(self) -> int:
        return self._last("commits")

    def written(self) -> int:
        """The last batch that the table has."""
        while (commit := self.table / "_delta_log" / f"{self._version:020}.json").exists():
            for action in map(json.loads, commit.read_text().splitlines()):
                if "txn" in action and action["txn"]["appId"] != "feed":
                    self._written = action["txn"]["version"]
                elif batch := action.get("commitInfo", {}).get("userMetadata"):
                    self._written = int(batch)
            self._version += 1
        return self._written

    def _last(self, folder: str) -> int:
        names = (path.name for path in (self.checkpoint / folder).glob("*"))
        return max((int(name) for name in names if name.isdigit()), default=-1)


class Pipeline:
    def __init__(self, spark: SparkSession, folder: Path):
        self.inbox = folder / "inbox"
        self.inbox.mkdir(parents=True)
        self.stages = self.raw, self.clean, self.totals = [Stage(folder, it) for it in TABLES]
        for stage in self.stages:
            spark.sql(f"CREATE TABLE delta.`{stage.table}` ({TABLES[stage.name]}) USING DELTA")

    def start(self, spark: SparkSession) -> list[StreamingQuery]:
        totals = str(self.totals.table)

        def upsert(batch: DataFrame, number: int) -> None:
            from delta.connect.tables import DeltaTable

            session: Any = batch.sparkSession
            session.conf.set("spark.databricks.delta.commitInfo.userMetadata", str(number))
            old = DeltaTable.forPath(session, totals).alias("old")
            new: Any = batch.alias("new")
            merge = old.merge(new, "old.minute = new.minute AND old.shop = new.shop")
            merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().execute()

        def stream(stage: Stage) -> DataFrame:
            return spark.readStream.format("delta").load(str(stage.table))

        files = spark.readStream.schema(SCHEMA).json(str(self.inbox))
        writers = [
            files.writeStream.format("delta").option("path", str(self.raw.table)),
            cleaned(stream(self.raw))
            .writeStream.format("delta")
            .option("path", str(self.clean.table)),
            totalled(stream(self.clean)).writeStream.outputMode("update").foreachBatch(upsert),
        ]
        return [
            writer.option("checkpointLocation", str(stage.checkpoint)).start()
            for writer, stage in zip(writers, self.stages, strict=True)
        ]

    def audit(self, spark: SparkSession, sent: list[Sale]) -> Counter[str]:
        """The tables must equal the batch answer, and that worked out here from what was sent."""
        raw, clean, totals = (spark.read.format("delta").load(str(it.table)) for it in self.stages)
        valid = [(it.id, it.seconds, it.shop.strip().lower(), it.cents or 0) for it in sent]
        valid = [sale for sale in valid if sale[3] > 0]
        groups: dict[tuple[int, str], list[int]] = {}
        for _, seconds, shop, cents in set(valid):
            groups.setdefault((seconds - seconds % 60, shop), []).append(cents)
        sums = [(*key, len(cents), sum(cents)) for key, cents in groups.items()]

        assert_rows("raw", raw, sent)
        assert_rows("clean", clean.withColumn("time", F.unix_seconds("time")), set(valid))
        assert_rows("totals", totals, sums)
        assert_rows("the batch answer", totalled(cleaned(raw)), sums)
        return Counter(
            {
                "rows in raw": len(sent),
                "rows in clean": len(set(valid)),
                "rows in totals": len(sums),
                "duplicates dropped": len(valid) - len(set(valid)),
            }
        )


def assert_rows(name: str, table: DataFrame, expected: Iterable[tuple[Any, ...]]) -> None:
    found, wanted = Counter(map(tuple, table.collect())), Counter(map(tuple, expected))
    lacks, adds = list((wanted - found).elements()), list((found - wanted).elements())
    assert found == wanted, f"{name} lacks {len(lacks)}: {lacks[:5]}, adds {len(adds)}: {adds[:5]}"
