"""Kills workers at random moments, under queries and writes of several stages."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.harness.cluster import Cluster, write_numbers
from tests.harness.waiting import eventually

ROWS, KILLS = 72_000, 30
JOINED = """SELECT a.id % 1000 AS k, b.id FROM numbers a JOIN numbers b USING (id)
    JOIN (SELECT DISTINCT id FROM numbers) c USING (id)"""
QUERIES = [
    f"SELECT k, count(*), sum(id) FROM ({JOINED}) GROUP BY k",
    f"SELECT n, count(*) FROM (SELECT count(*) AS n FROM ({JOINED}) GROUP BY id % 77) GROUP BY n",
    f"""SELECT sum(r * id)
        FROM (SELECT id, rank() OVER (PARTITION BY k ORDER BY id) AS r FROM ({JOINED}))""",
    "SELECT id FROM numbers UNION SELECT id + 5 FROM numbers",
]


def rows(spark, sql):
    return sorted(zip(*spark.sql(sql).toArrow().to_pydict().values(), strict=True))


def test_every_answer_is_right_while_workers_die(start_server, tmp_path):
    alone = start_server().connect()
    numbers = write_numbers(tmp_path / "numbers", ROWS)
    alone.sql(f"CREATE TABLE numbers USING delta LOCATION '{numbers}'")
    alone.sql("CREATE TABLE copy (k BIGINT, id BIGINT) USING delta")
    answers = {sql: rows(alone, sql) for sql in QUERIES}
    chance, done = random.Random(0), threading.Event()

    def ask(spark):
        asked = 0
        while not done.is_set():
            sql = QUERIES[asked % len(QUERIES)]
            assert rows(spark, sql) == answers[sql], sql
            asked += 1
        return asked

    def write(spark):
        written = 0
        while not done.is_set():
            spark.sql(f"INSERT INTO copy {JOINED}")
            written += 1
        return written

    with Cluster() as cluster, ThreadPoolExecutor(2) as pool:
        server = start_server(*cluster.flags)
        asking, writing = pool.submit(ask, server.connect()), pool.submit(write, server.connect())
        try:
            for _ in range(KILLS):
                # Statements must get to their end between kills, or they give up.
                jobs = cluster.scheduler.metrics()["jobs"] + 2
                eventually(
                    lambda jobs=jobs: cluster.scheduler.metrics()["jobs"] >= jobs or asking.done(),
                    120,
                )
                time.sleep(chance.uniform(0, 2))
                victim = chance.choice(cluster.workers)
                victim.kill()
                victim.start()
        finally:
            done.set()
        asked, written = asking.result(), writing.result()
        eventually(lambda: not cluster.shuffle_files())
        assert "panicked at" not in cluster.log()
    print(f"{asked} queries, {written} writes, {server.log().count('runs again')} jobs run again")
    assert asked >= len(QUERIES) and written
    copies = "SELECT n, count(*) FROM (SELECT count(*) AS n FROM copy GROUP BY id) GROUP BY n"
    assert rows(alone, copies) == [(written, ROWS)]
