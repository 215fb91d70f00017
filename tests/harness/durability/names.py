"""Tables that are made, renamed and dropped, and the names that each may have by now."""

import random
from collections import Counter

from pyspark.sql import SparkSession

from tests.harness.durability.outcome import Outcome, attempt


class Names:
    def __init__(self, chance: random.Random):
        self.chance = chance
        self.tally: Counter[str] = Counter()
        # For each table, the prefixes that its name may have. The empty one means no table.
        self._possible: list[set[str]] = []

    def change(self, spark: SparkSession) -> None:
        certain = [number for number, it in enumerate(self._possible) if it == {"made"}]
        if certain and self.chance.random() < 0.6:
            number = self.chance.choice(certain)
            after, text = self.chance.choice(
                [
                    ("renamed", f"ALTER TABLE made_{number} RENAME TO renamed_{number}"),
                    ("", f"DROP TABLE made_{number}"),
                ]
            )
        else:
            number, after = len(self._possible), "made"
            text = f"CREATE TABLE made_{number} USING DELTA AS SELECT {number} id"
            self._possible.append({""})
        outcome = attempt(lambda: spark.sql(text))
        self.tally[f"changes of the catalog {outcome.value}"] += 1
        if outcome is Outcome.DONE:
            self._possible[number] = {after}
        elif outcome is Outcome.UNKNOWN:
            self._possible[number].add(after)

    def audit(self, spark: SparkSession) -> None:
        """Also makes each table that is absent, as no failure may block its name."""
        listed = {row.tableName for row in spark.sql("SHOW TABLES").collect()}
        for number, possible in enumerate(self._possible):
            found = [it for it in ("made", "renamed") if f"{it}_{number}" in listed] or [""]
            assert len(found) == 1 and found[0] in possible, f"{number}: {found}, not {possible}"
            if not found[0]:
                spark.sql(f"CREATE TABLE made_{number} USING DELTA AS SELECT {number} id")
            self._possible[number] = {prefix := found[0] or "made"}
            assert [row.id for row in spark.table(f"{prefix}_{number}").collect()] == [number]
