"""Many sessions of mixed work on one server, and then SELECT 1 beside two heavy queries."""

import argparse
import random
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from tests.harness.console import Console
from tests.harness.server import Server, connect, resident_megabytes
from tests.harness.team import Team
from tests.harness.workspace import set_up_client

SESSIONS_PER_USER = 10
SHARED_ROWS = 200_000
KEYS = 50
HEAVY = [
    "SELECT id % 1000000 AS k, count(*), max(md5(string(id))) FROM range(100000000000) GROUP BY k",
    "SELECT max(hash(a.id, b.id)) FROM shared a JOIN range(100000000000) b ON a.id = b.id % 200000",
]
MAX_GROWTH = 1.15
MAX_LATENCY_SECONDS = 0.1


class Worker:
    """One session with a table of its own. It checks each answer against a dictionary."""

    def __init__(self, url: str, table: str, seed: int):
        self.url, self.table, self.chance = url, table, random.Random(seed)
        self.rows: dict[int, int] = {}
        self.tally: Counter[str] = Counter()
        self.spark = connect(url)
        # By default, every table would write its first checkpoint near the end of the run.
        self.spark.sql(f"""CREATE TABLE {table} (k BIGINT, v BIGINT) USING DELTA
            TBLPROPERTIES (delta.checkpointInterval = 2)""")

    def run(self, until: float, pause: float) -> None:
        steps = [self.append, self.merge, self.delete, self.optimize, self.read_own, self.join]
        steps += [self.aggregate, self.fetch, self.cache, self.mistype, self.reconnect]
        while time.monotonic() < until:
            step = self.chance.choice(steps)
            step()
            self.tally[step.__name__] += 1
            time.sleep(max(0, min(self.chance.uniform(0, 2 * pause), until - time.monotonic())))
        self.read_own()
        self.spark.stop()

    def append(self) -> None:
        key = max([KEYS, *self.rows]) + 1
        rows = self.spark.createDataFrame([(key, 1)], "k BIGINT, v BIGINT")
        rows.write.format("delta").mode("append").saveAsTable(self.table)
        self.rows[key] = 1

    def merge(self) -> None:
        first = self.chance.randrange(KEYS - 5)
        self.spark.sql(f"""MERGE INTO {self.table} USING range({first}, {first + 5}) ON k = id
            WHEN MATCHED THEN UPDATE SET v = v + 1
            WHEN NOT MATCHED THEN INSERT (k, v) VALUES (id, 1)""")
        self.rows |= {key: self.rows.get(key, 0) + 1 for key in range(first, first + 5)}

    def delete(self) -> None:
        key = self.chance.randrange(KEYS)
        self.spark.sql(f"DELETE FROM {self.table} WHERE k = {key}")
        self.rows.pop(key, None)

    def optimize(self) -> None:
        self.spark.sql(f"OPTIMIZE {self.table}")

    def read_own(self) -> None:
        assert sorted(self.spark.table(self.table).collect()) == sorted(self.rows.items())

    def join(self) -> None:
        joined = self.spark.table(self.table).join(self.spark.table("shared"), F.expr("k = id"))
        assert joined.count() == len(self.rows)

    def aggregate(self) -> None:
        groups = self.spark.sql("SELECT id % 10, count(name) FROM shared GROUP BY 1").collect()
        assert sorted(groups) == [(digit, SHARED_ROWS // 10) for digit in range(10)]

    def fetch(self) -> None:
        count = self.chance.randrange(1, 50_000)
        assert len(self.spark.table("shared").where(f"id < {count}").toArrow()) == count

    def cache(self) -> None:
        """Never dropped by hand: the session's end must free it."""
        self.spark.table("shared").where("id < 10000").cache().createOrReplaceTempView("some")
        assert self.spark.table("some").count() == 10_000

    def mistype(self) -> None:
        try:
            self.spark.sql("SELECT nmae FROM shared")
        except AnalysisException as error:
            assert error.getCondition() == "UNRESOLVED_COLUMN.WITH_SUGGESTION"
        else:
            raise AssertionError("a column that does not exist was found")

    def reconnect(self) -> None:
        self.spark.stop()
        self.spark = connect(self.url)


class Soak:
    def __init__(self, server: Server, team: Team, sessions: int):
        self.server, self.team = server, team
        self.console = Console(server, team.tokens["root"])
        root = team.connect(server, "root")
        root.sql(f"""CREATE TABLE shared USING DELTA
            AS SELECT id, md5(string(id)) AS name FROM range({SHARED_ROWS})""")
        root.sql("GRANT SELECT ON TABLE shared TO GROUP staff")
        self.workers = []
        for number in range(sessions):
            user = f"user{number // SESSIONS_PER_USER}"
            if user not in team.tokens:
                team.add(user, ["staff"])
                root.sql(f"CREATE DATABASE {user}")
                root.sql(f"GRANT ALL PRIVILEGES ON DATABASE {user} TO {user}")
            self.workers.append(Worker(team.url(server, user), f"{user}.t{number}", number))
        root.stop()

    def mix(self, seconds: float, pause: float) -> list[float]:
        """Gives the resident megabytes, five times a second."""
        until, resident = time.monotonic() + seconds, []
        with ThreadPoolExecutor(len(self.workers)) as pool:
            runs = [pool.submit(worker.run, until, pause) for worker in self.workers]
            while time.monotonic() < until:
                resident.append(resident_megabytes(self.server.pid))
                time.sleep(0.2)
            for run in runs:
                run.result()
        assert self.console.get("sessions") == []
        return resident

    def tally(self) -> Counter[str]:
        return sum((worker.tally for worker in self.workers), Counter())

    def latencies(self, calls: int) -> list[float]:
        heavy, light = (self.team.connect(self.server, user) for user in ["root", "user0"])
        with ThreadPoolExecutor(len(HEAVY)) as pool:
            runs = [pool.submit(heavy.sql(text).collect) for text in HEAVY]
            try:
                self.console.await_load(running=len(HEAVY))
                seconds = [time_select_one(light) for _ in range(calls)]
            finally:
                interrupted = heavy.interruptAll()
        assert len(interrupted or []) == len(HEAVY), [run.exception() for run in runs]
        return seconds


def time_select_one(spark: SparkSession) -> float:
    start = time.perf_counter()
    assert spark.sql("SELECT 1").collect() == [(1,)]
    return time.perf_counter() - start


def report_mix(soak: Soak, seconds: float, pause: float) -> None:
    resident = soak.mix(seconds, pause)
    fifth = len(resident) // 5
    levels = [statistics.median(resident[n * fifth : (n + 1) * fifth]) for n in range(5)]
    print(f"{soak.tally().total():,} steps without an error: {dict(soak.tally())}")
    print("Resident MB in each fifth of the time:", ", ".join(f"{one:.0f}" for one in levels))
    assert levels[-1] <= MAX_GROWTH * levels[2], "memory does not level off"


def report_latency(soak: Soak, calls: int) -> None:
    percentiles = statistics.quantiles(soak.latencies(calls), n=100)
    median, high = percentiles[49], percentiles[98]
    print(f"SELECT 1 beside two heavy queries: median {median:.3f} s, 99th percentile {high:.3f} s")
    assert high < MAX_LATENCY_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--sessions", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=300, help="default: %(default)s")
    parser.add_argument("--pause", type=float, default=4, help="mean seconds between two steps")
    parser.add_argument("--calls", type=int, default=1000, help="of SELECT 1; default: %(default)s")
    arguments = parser.parse_args()
    set_up_client()
    with tempfile.TemporaryDirectory() as folder:
        team = Team(Path(folder, "private"))
        team.add("root", administrator=True)
        flags = *team.flags, "--audit-log", f"{folder}/audit.jsonl"
        with Server(Path(folder, "warehouse"), *flags) as server:
            soak = Soak(server, team, arguments.sessions)
            if arguments.seconds:
                report_mix(soak, arguments.seconds, arguments.pause)
            if arguments.calls:
                report_latency(soak, arguments.calls)


if __name__ == "__main__":
    main()
