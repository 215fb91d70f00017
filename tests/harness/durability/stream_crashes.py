"""Kills a server that runs a pipeline of three streams beside a writer, and audits its tables."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

from tests.harness.durability.crashes import command
from tests.harness.durability.feed import Feed
from tests.harness.durability.outcome import attempt
from tests.harness.durability.pipeline import Pipeline, Stage
from tests.harness.readers import check_table
from tests.harness.server import Server, connect, disconnect

# What a kill waits for in one stream, and the most seconds that it waits after that.
MOMENTS: list[tuple[Callable[[Stage], int], float]] = [
    (Stage.written, 0),
    (Stage.planned, 0.03),
    (Stage.committed, 0.5),
]
MOST_BATCHES_BEFORE_KILL = 3
PAUSE_SECONDS = 0.03
PATIENCE_SECONDS = 120
LOOK_INTERVAL_SECONDS = 1


def wait_for(has_happened: Callable[[], bool], check_health: Callable[[], None]) -> None:
    start = looked = time.monotonic()
    while not has_happened():
        time.sleep(0.0005)
        if time.monotonic() > looked + LOOK_INTERVAL_SECONDS:
            check_health()
            looked = time.monotonic()
            assert looked < start + PATIENCE_SECONDS, "the pipeline stands still"


def crash_once(
    server: Server,
    pipeline: Pipeline,
    feed: Feed,
    count: Callable[[], int],
    rise: int,
    delay: float,
) -> None:
    """Kills the server `delay` seconds after `count` has risen by `rise`."""
    spark, killed = connect(server.url), threading.Event()
    spark.client.set_retry_policies([])
    goal = count() + rise
    queries = pipeline.start(spark)
    pause = partial(killed.wait, PAUSE_SECONDS)

    def write() -> None:
        while not pause():
            attempt(partial(feed.deliver, spark, pause), killed.is_set)

    def check_health() -> None:
        if writer.done():
            writer.result()
        for query in queries:
            assert query.isActive, query.exception()

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            wait_for(lambda: count() >= goal, check_health)
            time.sleep(delay)
        finally:
            killed.set()
            server.kill()
        writer.result()
    disconnect(spark, server_is_up=False)


def finish(server: Server, pipeline: Pipeline, feed: Feed) -> Counter[str]:
    spark = server.connect()
    queries = pipeline.start(spark)
    # This settles a delivery that the last kill left in doubt.
    queries[0].processAllAvailable()
    feed.deliver(spark, bool)
    for query in queries:
        query.processAllAvailable()
        query.stop()
    for stage in pipeline.stages:
        check_table(stage.table, spark)
    return pipeline.audit(spark, feed.sent)


def run(server: Server, folder: Path, kills: int, seed: int) -> Counter[str]:
    chance, spark = random.Random(seed), connect(server.url)
    pipeline = Pipeline(spark, folder)
    disconnect(spark)
    feed = Feed(pipeline.inbox, pipeline.raw.table, seed)
    aims = list(product(MOMENTS, pipeline.stages))
    unfinished, in_table = set[tuple[str, int]](), set[tuple[str, int]]()
    for kill in range(kills):
        (count, longest), aimed_at = aims[kill % len(aims)]
        rise, delay = chance.randint(1, MOST_BATCHES_BEFORE_KILL), chance.uniform(0, longest)
        crash_once(server, pipeline, feed, partial(count, aimed_at), rise, delay)
        for stage in pipeline.stages:
            if (batch := stage.planned()) > stage.committed():
                unfinished.add((stage.name, batch))
                if stage.written() == batch:
                    in_table.add((stage.name, batch))
        server.start()
    tally = finish(server, pipeline, feed)
    assert "panicked at" not in server.log(), server.log()[-4000:]
    tally.update({f"batches of {it.name}": it.committed() + 1 for it in pipeline.stages})
    tally.update(f"batches of {name} run again" for name, _ in unfinished)
    tally.update(f"batches of {name} run again that the table had" for name, _ in in_table)
    return tally + Counter(kills=kills)


if __name__ == "__main__":
    command("stream-crashes", __doc__, run, 50, "The three tables equal the batch answer")
