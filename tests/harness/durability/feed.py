"""The live writer of the pipeline: sales that come out of order, twice, or spoilt."""

import json
import random
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pyspark.sql import SparkSession

SCHEMA = "delivery INT, id INT, seconds BIGINT, shop STRING, cents INT"
FIRST_SECOND = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())
SECONDS_PER_DELIVERY = 10
MOST_DELAY_SECONDS = 30
# A sale may come again in this many later deliveries.
RESENT_FOR = 3
# How far the writer runs ahead of a file that `raw` lacks. It is even, as files are.
MOST_LEAD = 4
# No sale is later than this, so the watermark may drop none, wherever the batches happen to end.
LATENESS_SECONDS = (MOST_LEAD + RESENT_FOR + 1) * SECONDS_PER_DELIVERY + MOST_DELAY_SECONDS
DELIVERIES_PER_OPTIMIZE = 15


class Sale(NamedTuple):
    delivery: int
    id: int
    seconds: int
    shop: str
    cents: int | None


class Feed:
    """Even deliveries are files in `inbox`. Odd ones are appended to `raw`, beside its stream."""

    def __init__(self, inbox: Path, raw: Path, seed: int):
        self.inbox, self.raw = inbox, raw
        self.sent: list[Sale] = []
        self._chance = random.Random(seed)
        self._number = 0
        self._pending = self._draw()

    def deliver(self, spark: SparkSession, pause: Callable[[], bool]) -> None:
        """After an error, the next call sends the same sales. `pause` says whether to give up."""
        number = self._number
        if number % 2:
            writer = spark.createDataFrame(self._pending, SCHEMA).write.format("delta")
            writer.options(txnAppId="feed", txnVersion=number).mode("append").save(str(self.raw))
        else:
            while number >= MOST_LEAD and not self._has_arrived(spark, number - MOST_LEAD):
                if pause():
                    return
            unfinished = self.inbox.with_suffix(".tmp")
            unfinished.write_text("".join(f"{json.dumps(it._asdict())}\n" for it in self._pending))
            unfinished.rename(self.inbox / f"{number:06}.json")
        self.sent += self._pending
        self._number += 1
        self._pending = self._draw()
        if self._number % DELIVERIES_PER_OPTIMIZE == 0:
            spark.sql(f"OPTIMIZE delta.`{self.raw}`")

    def _has_arrived(self, spark: SparkSession, number: int) -> bool:
        return (
            not spark.read.format("delta")
            .load(str(self.raw))
            .where(f"delivery = {number}")
            .isEmpty()
        )

    def _draw(self) -> list[Sale]:
        chance, number = self._chance, self._number
        now = FIRST_SECOND + number * SECONDS_PER_DELIVERY
        sales = [
            Sale(
                number,
                id=number * 100 + place,
                seconds=now - chance.randint(0, MOST_DELAY_SECONDS),
                shop=chance.choice(["north", " North", "south", "SOUTH ", "west"]),
                cents=chance.randint(1, 9999)
                if chance.random() < 0.9
                else chance.choice([None, -1]),
            )
            for place in range(chance.randint(5, 30))
        ]
        recent = [sale for sale in self.sent if sale.id // 100 >= number - RESENT_FOR] + sales
        sales += [sale._replace(delivery=number) for sale in chance.choices(recent, k=6)]
        chance.shuffle(sales)
        return sales
