"""A table in which each write leaves a mark, so that a lost, doubled or partial one shows."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from delta import DeltaTable
from pyspark.sql import SparkSession

from tests.harness.durability.outcome import Outcome, attempt

# Each write adds one row to each partition, and so spans that many files.
PARTS = 3
COUNTERS = 0


class Ledger:
    """An append adds a batch of rows. A MERGE does too, and raises the counters of batch 0."""

    def __init__(self, spark: SparkSession, path: str, vectors: bool):
        self.path, self.name = path, f"delta.`{path}`"
        self.was_killed: Callable[[], bool] = bool
        self.tally: Counter[str] = Counter()
        self._outcomes = {COUNTERS: Outcome.DONE}
        self._merges: set[int] = set()
        self._batches = itertools.count(1)
        spark.sql(f"""CREATE TABLE {self.name} USING DELTA PARTITIONED BY (part) TBLPROPERTIES
            ('delta.enableDeletionVectors' = {vectors}, 'delta.checkpointInterval' = 3)
            AS SELECT {COUNTERS} batch, 0 merges, id part FROM range({PARTS})""")

    def append(self, spark: SparkSession) -> None:
        batch = next(self._batches)
        text = f"INSERT INTO {self.name} SELECT {batch}, 0, id FROM range({PARTS})"
        self._outcomes[batch] = self._attempt(lambda: spark.sql(text))

    def merge(self, spark: SparkSession) -> None:
        batch = next(self._batches)
        self._merges.add(batch)
        text = f"""MERGE INTO {self.name} t USING (SELECT batch, 0 merges, id part
                FROM range({PARTS}), VALUES {COUNTERS}, {batch} v(batch)) s
            ON t.batch = {COUNTERS} AND s.batch = {COUNTERS} AND t.part = s.part
            WHEN MATCHED THEN UPDATE SET merges = t.merges + 1 WHEN NOT MATCHED THEN INSERT *"""
        self._outcomes[batch] = self._attempt(lambda: spark.sql(text))

    def optimize(self, spark: SparkSession) -> None:
        self._attempt(lambda: spark.sql(f"OPTIMIZE {self.name}"))

    def vacuum(self, spark: SparkSession, seconds: float = 0) -> None:
        def run() -> None:
            spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
            DeltaTable.forPath(spark, self.path).vacuum(seconds / 3600)

        self._attempt(run)

    def audit(self, rows: Iterable[dict[str, Any]]) -> None:
        """Checks what a reader found. That settles the writes in doubt, for all later readers."""
        parts: dict[int, list[int]] = {batch: [] for batch in self._outcomes}
        counters = []
        for row in rows:
            parts[row["batch"]].append(row["part"])
            counters += [row["merges"]] * (row["batch"] == COUNTERS)
        for batch, outcome in self._outcomes.items():
            found = sorted(parts[batch])
            assert found in ([], list(range(PARTS))), f"batch {batch} has the parts {found}"
            assert outcome.allows(bool(found)), f"batch {batch} was {outcome.value}: {found}"
            if outcome is Outcome.UNKNOWN:
                self._outcomes[batch] = Outcome.DONE if found else Outcome.REFUSED
                self.tally["writes in doubt that had landed"] += bool(found)
        merges = sum(bool(parts[batch]) for batch in self._merges)
        assert counters == [merges] * PARTS, f"{merges} merges left the counters at {counters}"

    def audit_through(self, spark: SparkSession) -> None:
        self.audit(row.asDict() for row in spark.table(self.name).collect())

    def _attempt(self, action: Callable[[], object]) -> Outcome:
        outcome = attempt(action, self.was_killed)
        self.tally[f"statements {outcome.value}"] += 1
        return outcome
