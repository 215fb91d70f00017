"""Workers, schedulers and servers die at chosen moments, over an emulated S3."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from pyspark.errors import PySparkException

from tests.harness.cluster import write_numbers
from tests.harness.waiting import eventually

# Enough for a write to have several tasks.
ROWS, GROUPS = 72_000, 500
GROUPED = f"""SELECT a.id % {GROUPS} AS k, count(*), sum(b.id)
    FROM numbers a JOIN numbers b USING (id) GROUP BY k"""
ANSWER = [(k, ROWS // GROUPS, sum(range(k, ROWS, GROUPS))) for k in range(GROUPS)]


class Lake:
    """A table of numbers on S3, a cluster of three, and a server that ships everything to it."""

    def __init__(self, cloud, cluster, server):
        self.cloud, self.cluster, self.server = cloud, cluster, server
        self.spark = server.connect()
        self.spark.sql(f"CREATE TABLE numbers USING delta LOCATION '{cloud.url}/numbers'")

    def rows(self, sql):
        return sorted(map(tuple, self.spark.sql(sql).collect()))

    @contextmanager
    def stalled(self, sql, method):
        """Starts `sql`, and keeps back the store's answer to its first request for a data file.

        Gives the future rows, and the worker that waits. The others have done what they can.
        """
        first, reached, released = threading.Lock(), threading.Event(), threading.Event()

        def meddle(request, forward):
            response = forward(request)
            is_data = request.target.endswith(".parquet") and "_delta_log" not in request.target
            if request.method == method and is_data and first.acquire(blocking=False):
                reached.set()
                released.wait(120)
            return response

        self.cloud.proxy.meddler = meddle
        with ThreadPoolExecutor(1) as pool:
            try:
                rows = pool.submit(self.rows, sql)
                eventually(lambda: reached.is_set() or rows.done())
                assert not rows.done(), rows.result()
                yield rows, eventually(self._only_busy_worker)
            finally:
                released.set()

    def _only_busy_worker(self):
        before = [worker.metrics() for worker in self.cluster.workers]
        time.sleep(0.3)
        after = [worker.metrics() for worker in self.cluster.workers]
        busy = [w for w, it in zip(self.cluster.workers, after, strict=True) if it["tasks_running"]]
        return before == after and len(busy) == 1 and busy[0]

    def assert_tidy(self):
        """Every live worker is idle, has no files, and still has its core."""
        alive = sum(worker.running for worker in self.cluster.workers)
        wanted = {"workers": alive, "tasks_running": 0, "jobs_running": 0}
        eventually(lambda: wanted.items() <= self.cluster.scheduler.metrics().items())
        # A new worker deletes what the killed ones left.
        self.cluster.add_worker()
        eventually(lambda: not self.cluster.shuffle_files())


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return write_numbers(tmp_path_factory.mktemp("numbers"), ROWS)


@pytest.fixture
def lake(cloud, start_cluster, numbers):
    for file in filter(Path.is_file, numbers.rglob("*")):
        cloud.write(f"numbers/{file.relative_to(numbers)}", file.read_bytes())
    cluster = start_cluster(environment=cloud.environment())
    with cloud.server(*cluster.flags) as server:
        yield Lake(cloud, cluster, server)


def condition_of(work):
    with pytest.raises(PySparkException) as raised:
        work()
    return raised.value.getCondition(), str(raised.value)


def test_a_worker_is_killed_during_its_task(lake):
    with lake.stalled(GROUPED, "GET") as (rows, busy):
        busy.kill()
        assert rows.result(60) == ANSWER
    lake.assert_tidy()


def test_workers_are_killed_with_shuffle_files_that_are_still_needed(lake):
    before = {worker: worker.metrics()["shuffled_bytes"] for worker in lake.cluster.workers}
    with lake.stalled(GROUPED, "GET") as (rows, busy):
        others = [worker for worker in lake.cluster.workers if worker is not busy]
        assert any(worker.metrics()["shuffled_bytes"] > before[worker] for worker in others)
        for worker in others:
            worker.kill()
    assert rows.result() == ANSWER
    lake.assert_tidy()


def test_workers_are_killed_with_a_part_of_the_result(lake):
    with lake.stalled("SELECT id FROM numbers", "GET") as (rows, busy):
        assert lake.cluster.shuffle_files()
        for worker in set(lake.cluster.workers) - {busy}:
            worker.kill()
    assert rows.result() == [(number,) for number in range(ROWS)]


@pytest.mark.parametrize("victim", ["the writer", "the others"])
def test_workers_are_killed_after_they_have_written_files(lake, victim):
    lake.spark.sql("CREATE TABLE copy (id BIGINT) USING delta")
    with lake.stalled("INSERT INTO copy SELECT id FROM numbers", "PUT") as (rows, busy):
        for worker in {busy} if victim == "the writer" else set(lake.cluster.workers) - {busy}:
            worker.kill()
    rows.result()
    assert lake.rows("SELECT id FROM copy") == [(number,) for number in range(ROWS)]
    assert len(lake.rows("DESCRIBE HISTORY copy")) == 2
    stored = [key for key in lake.cloud.keys("warehouse") if key.endswith(".parquet")]
    assert len(stored) > lake.spark.sql("DESCRIBE DETAIL copy").first().numFiles


def test_a_task_that_is_done_again_takes_no_identity_value_twice(lake):
    columns = "n BIGINT GENERATED ALWAYS AS IDENTITY, id BIGINT"
    lake.spark.sql(f"CREATE TABLE copy ({columns}) USING delta")
    with lake.stalled("INSERT INTO copy (id) SELECT id FROM numbers", "GET") as (rows, busy):
        busy.kill()
    rows.result()
    counts = "SELECT count(*), count(DISTINCT id), count(DISTINCT n) FROM copy"
    assert lake.rows(counts) == [(ROWS, ROWS, ROWS)]


def test_a_worker_is_killed_during_a_merge(lake):
    merge = f"""MERGE INTO numbers t USING (SELECT id * 2 AS id, X'' AS padding FROM numbers) s
        ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET id = -t.id - {ROWS} WHEN NOT MATCHED THEN INSERT *"""
    with lake.stalled(merge, "PUT") as (rows, busy):
        busy.kill()
    assert rows.result() == [(ROWS, ROWS // 2, 0, ROWS // 2)]
    kept = [number if number % 2 else -number - ROWS for number in range(ROWS)]
    expected = sorted([*kept, *range(ROWS, 2 * ROWS, 2)])
    assert [number for (number,) in lake.rows("SELECT id FROM numbers")] == expected


def test_a_job_whose_rows_could_differ_is_run_again_whole(lake):
    query = f"""SELECT count(*), sum(n) FROM (SELECT count(*) AS n
        FROM (SELECT DISTINCT id FROM numbers LIMIT {ROWS // 2})
        JOIN numbers USING (id) GROUP BY id)"""
    with lake.stalled(query, "GET") as (rows, busy):
        busy.kill()
    assert rows.result() == [(ROWS // 2, ROWS // 2)]
    assert "a job runs again, as a worker was lost" in lake.server.log()


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
def test_a_query_just_after_a_workers_death_is_answered_within_a_minute(lake, end):
    os.kill(lake.cluster.workers[0].pid, end)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lake.rows, GROUPED).result(60) == ANSWER
    eventually(lambda: lake.cluster.scheduler.metrics()["workers"] == 2)
    if end == signal.SIGSTOP:
        os.kill(lake.cluster.workers[0].pid, signal.SIGCONT)
        eventually(lambda: lake.cluster.scheduler.metrics()["workers"] == 3)
        assert lake.rows(GROUPED) == ANSWER


def test_a_lost_scheduler_fails_a_write_and_service_resumes_when_it_is_back(lake):
    versions = len(lake.rows("DESCRIBE HISTORY numbers"))
    doubling = "INSERT INTO numbers (id) SELECT id FROM numbers"
    with lake.stalled(doubling, "PUT") as (rows, _):
        lake.cluster.scheduler.kill()
        condition, message = condition_of(lambda: rows.result(60))
    assert condition == "CLUSTER_UNAVAILABLE" and lake.cluster.url in message
    assert condition_of(lambda: lake.rows(doubling))[0] == "CLUSTER_UNAVAILABLE"
    eventually(lambda: not lake.cluster.shuffle_files())

    lake.cluster.scheduler.start()
    assert lake.rows(GROUPED) == ANSWER
    assert len(lake.rows("DESCRIBE HISTORY numbers")) == versions
    lake.assert_tidy()


def test_a_cluster_without_workers_fails_its_work_until_one_joins(lake):
    with lake.stalled(GROUPED, "GET") as (rows, _):
        for worker in lake.cluster.workers:
            worker.kill()
        later = condition_of(lambda: lake.rows(GROUPED))
        for condition, message in [later, condition_of(lambda: rows.result(60))]:
            assert condition == "CLUSTER_UNAVAILABLE" and "no worker" in message
    lake.cluster.add_worker()
    assert lake.rows(GROUPED) == ANSWER


def test_the_job_of_a_killed_server_is_dropped(lake):
    lake.spark.client.set_retry_policies([])
    with lake.stalled(GROUPED, "GET"):
        assert lake.cluster.shuffle_files()
        lake.server.kill()
        eventually(lambda: not lake.cluster.scheduler.metrics()["jobs_running"])
    lake.assert_tidy()


def test_workers_use_their_own_credentials(lake):
    for worker in lake.cluster.workers:
        worker.kill()
        worker.environment["AWS_SECRET_ACCESS_KEY"] = "not-the-servers"
    lake.cluster.workers[0].start()
    assert condition_of(lambda: lake.rows(GROUPED))[1].count("403")
