"""What users and operators see of a cluster: interrupts, progress, errors, files and metrics."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.errors import ArithmeticException, PySparkException

from tests.harness.cluster import write_numbers
from tests.harness.console import Console
from tests.harness.paths import REPOSITORY, server_binary
from tests.harness.waiting import eventually

ROWS = 20_000
GROUPED = "SELECT id % 100, count(*) FROM numbers GROUP BY 1"


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return write_numbers(tmp_path_factory.mktemp("numbers"), ROWS)


@pytest.fixture
def cluster(start_cluster):
    return start_cluster(2)


@pytest.fixture
def shipping(cluster, start_server):
    return start_server(*cluster.flags)


@pytest.fixture
def spark(shipping, numbers):
    spark = shipping.connect()
    spark.sql(f"CREATE TABLE numbers USING delta LOCATION '{numbers}'")
    return spark


def test_metrics_count_the_work_and_its_files_are_deleted(cluster, spark):
    before = cluster.metrics()
    assert len(spark.sql("SELECT id, count(*) FROM numbers GROUP BY id").collect()) == ROWS
    done = cluster.metrics() - before
    # Each group is shuffled once, and then is a row of the result.
    assert done["rows"] == 2 * ROWS
    assert done["tasks"] >= 4 and done["shuffled_bytes"] > ROWS and done["scanned_bytes"] > ROWS
    assert all(worker.metrics()["tasks"] for worker in cluster.workers)
    eventually(lambda: not cluster.shuffle_files())


def test_an_interrupt_frees_the_workers_and_progress_shows_their_tasks(cluster, spark):
    reports = []
    spark.conf.set("spark.connect.progress.reportInterval", "10ms")
    spark.registerProgressHandler(lambda **report: reports.append(report))
    endless = r"SELECT count_if(repeat('a', 18) || id RLIKE r'^(a+)+\1b') FROM numbers"
    with ThreadPoolExecutor(1) as pool:
        rows = pool.submit(lambda: spark.sql(endless).collect())
        try:
            eventually(lambda: cluster.metrics()["tasks_running"] == 2)
            eventually(lambda: reports and reports[-1]["inflight_tasks"] == 2)
            assert [stage.num_completed_tasks for stage in reports[-1]["stages"]] == [0]
        finally:
            spark.interruptAll()
        with pytest.raises(PySparkException, match="OPERATION_CANCELED"):
            rows.result(60)
    eventually(lambda: not cluster.metrics()["tasks_running"] and not cluster.shuffle_files())
    assert len(spark.sql(GROUPED).collect()) == 100


def test_a_users_error_keeps_its_condition_and_is_not_tried_again(cluster, spark):
    jobs = cluster.scheduler.metrics()["jobs"]
    with pytest.raises(ArithmeticException) as raised:
        spark.sql(f"SELECT max(id + {2**63 - ROWS + 1}) FROM numbers").collect()
    assert raised.value.getCondition() == "ARITHMETIC_OVERFLOW"
    eventually(lambda: not cluster.metrics()["tasks_running"] and not cluster.shuffle_files())
    assert cluster.scheduler.metrics()["jobs"] == jobs + 1
    # The other worker's task may have been stopped.
    assert cluster.metrics()["failed_tasks"] in (1, 2)


def test_the_console_says_where_a_query_ran(cluster, shipping, spark, start_server):
    def placement(server):
        server.connect().sql(GROUPED).collect()
        console = Console(server)
        query = next(it for it in console.get("operations") if it["rows"] == 100)
        return console.get(f"operations/{query['number']}")["placement"]

    assert placement(shipping).startswith("On the cluster")
    jobs = cluster.scheduler.metrics()["jobs"]
    assert placement(start_server("--cluster", cluster.url)).startswith("In the server")
    assert placement(start_server()) is None
    assert cluster.scheduler.metrics()["jobs"] == jobs


def test_many_statements_share_the_workers(cluster, shipping, spark):
    def total(divisor):
        rows = spark.sql(f"SELECT id % {divisor}, sum(id) FROM numbers GROUP BY 1").collect()
        return len(rows), sum(row[1] for row in rows)

    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(total, range(1, 17)))
    assert totals == [(divisor, sum(range(ROWS))) for divisor in range(1, 17)]
    eventually(lambda: not cluster.shuffle_files())


def test_a_worker_reads_its_file_of_settings_and_spills_under_its_own_limit(
    start_cluster, start_server, tmp_path
):
    (tmp_path / "worker.toml").write_text('memory-limit = "16MB"\n[storage]\naws_region = "r"\n')
    cluster = start_cluster(1, worker_flags=[f"--config={tmp_path}/worker.toml"])
    spark = start_server(*cluster.flags).connect()
    spark.range(ROWS).write.format("delta").saveAsTable("numbers")
    wide = "SELECT repeat(string(id), 300) AS k, count(*) AS n FROM numbers GROUP BY k"
    assert spark.sql(f"SELECT count(k), sum(n) FROM ({wide})").first() == (ROWS, ROWS)
    assert cluster.metrics()["spilled_bytes"] > 0


def test_a_stopped_worker_leaves_nothing(cluster):
    for worker in cluster.workers:
        assert any(cluster.folder.iterdir())
        worker.stop()
    assert not any(cluster.folder.iterdir())
    eventually(lambda: cluster.scheduler.metrics()["workers"] == 0)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose or micromamba")
def test_the_compose_profile_has_flags_that_exist_and_publishes_only_on_loopback(server):
    command = ["docker-compose", "--profile", "cluster", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=REPOSITORY))["services"]
    for name in ["scheduler", "worker", "cluster-server"]:
        service = services[name]
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert "--cluster-secret=/secret/cluster" in service["command"]
        # A flag that is unknown or has a bad value is refused before the help is printed.
        parsed = [server_binary(), *service["command"][1:], "--help"]
        subprocess.run(parsed, check=True, capture_output=True)
