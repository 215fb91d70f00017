"""Stores that fail and servers that die: the short forms of scripts/faults and scripts/crashes."""

import os
import random
import re
import subprocess
import threading
import time
from functools import partial
from pathlib import Path

import pytest
from pyspark.errors import PySparkException

from tests.harness.cloud.exchange import failure
from tests.harness.cloud.proxy import pass_on
from tests.harness.durability import crashes, outages, storm
from tests.harness.durability.ledger import Ledger
from tests.harness.durability.names import Names
from tests.harness.server import Server


@pytest.fixture
def remote(cloud):
    """A session on a server that gives up at a store's first failure, with an empty table `t`."""
    with cloud.server(AWS_MAX_RETRIES="0") as server:
        spark = server.connect()
        spark.sql("CREATE TABLE t (id LONG) USING DELTA")
        yield spark


def is_commit(request):
    return request.method == "PUT" and re.search(r"_delta_log/\d+\.json$", request.target)


def test_kill_9_loses_no_commit_and_shows_no_partial_one(start_server, tmp_path):
    tally = crashes.run(start_server(), tmp_path, kills=4, seed=1)
    assert tally["kills"] == 4 and tally["statements in doubt"] > 0


def test_random_faults_lose_and_double_nothing(cloud, tmp_path):
    tally = storm.run(cloud, tmp_path, statements=24, seed=1)
    assert tally["statements acknowledged"] > 0
    assert sum(what.startswith("requests met with") for what in tally) > 2


def test_an_outage_at_any_request_of_an_insert_is_reported_truthfully(cloud):
    tally = outages.run(cloud, ["insert"])
    assert tally["statements refused in an outage"] and tally["statements in doubt in an outage"]


def test_a_put_that_lands_and_reports_failure_counts_once(remote, cloud):
    def meddle(request, forward):
        response = forward(request)
        return failure(500, "InternalError") if "if-none-match" in request.headers else response

    cloud.proxy.meddler = meddle
    remote.sql("INSERT INTO t VALUES (1)")
    remote.sql("ALTER TABLE t RENAME TO u")
    assert remote.table("u").count() == 1


@pytest.mark.parametrize("table", ["t", "new"])
def test_a_commit_that_lands_after_its_error_does_no_harm(remote, cloud, table):
    write = partial(remote.range(1).write.saveAsTable, table, "delta", "append")
    held = []

    def meddle(request, forward):
        return held.append(request) if is_commit(request) else forward(request)

    cloud.proxy.meddler = meddle
    with pytest.raises(PySparkException, match="WRITE_OUTCOME_UNKNOWN"):
        write()
    cloud.proxy.meddler = pass_on
    assert cloud.forward(held[0]).status == 200
    if table == "new":
        write()
    assert [row.id for row in remote.table(table).collect()] == [0]


def test_a_server_that_stops_finishes_its_checksums_and_checkpoints(cloud):
    def slowly(request, forward):
        if request.method == "PUT" and re.search(r"\.crc|checkpoint", request.target):
            time.sleep(1)
        return forward(request)

    with cloud.server() as server:
        spark = server.connect()
        spark.sql(
            "CREATE TABLE t (id INT) USING DELTA TBLPROPERTIES (delta.checkpointInterval = 1)"
        )
        cloud.proxy.meddler = slowly
        spark.sql("INSERT INTO t VALUES (1)")
        server.stop()
    due = {f"{1:020}.crc", f"{1:020}.checkpoint.parquet", "_last_checkpoint"}
    assert due <= set(cloud.keys("warehouse/t/_delta_log"))


def test_a_silent_store_holds_a_stop_up_only_for_the_grace(cloud):
    released = threading.Event()

    def hold(request, forward):
        if request.method == "PUT" and request.target.endswith(".crc"):
            released.wait()
        return forward(request)

    cloud.proxy.meddler = hold
    try:
        with cloud.server("--shutdown-grace", "1") as server:
            server.connect().sql("CREATE TABLE t (id INT) USING DELTA")
            server.stop()
            assert "abandoning unfinished checksums" in server.log()
    finally:
        released.set()


def test_a_failing_store_is_not_taken_for_a_damaged_or_missing_file(remote, cloud):
    remote.range(3).write.parquet(f"{cloud.url}/files")
    reader = remote.read.options(ignoreCorruptFiles=True, ignoreMissingFiles=True).schema("id LONG")
    cloud.proxy.meddler = lambda request, forward: (
        failure(500, "InternalError") if request.target.endswith(".parquet") else forward(request)
    )
    with pytest.raises(PySparkException, match="STORAGE_ERROR"):
        reader.parquet(f"{cloud.url}/files").collect()


def test_an_upload_that_fails_is_aborted(remote, cloud):
    cloud.proxy.meddler = lambda request, forward: (
        failure(507, "InsufficientStorage")
        if "partNumber=2" in request.target
        else forward(request)
    )
    with pytest.raises(PySparkException, match="InsufficientStorage"):
        remote.sql("INSERT INTO t SELECT xxhash64(id) FROM range(0, 1500000, 1, 1)")
    assert remote.table("t").count() == 0
    assert any(it.method == "DELETE" and "uploadId=" in it.target for it in cloud.proxy.seen)


def fill_disk(ballast, free_pages):
    """Fills it and gives pages back, as a checkpoint may take some of those it counted first."""
    disk = os.statvfs(ballast.parent)
    with pytest.raises(OSError, match="No space left"):
        ballast.write_bytes(bytes((disk.f_blocks + 1) * disk.f_bsize))
    os.truncate(ballast, ballast.stat().st_size - free_pages * disk.f_bsize)


@pytest.mark.unchecked_tables("they are on a disk that only the server sees")
def test_a_full_disk_refuses_writes_and_loses_nothing(server, tmp_path):
    mount = 'mount -t tmpfs -o size=4m small "$0" && exec "$@"'
    on_a_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(tmp_path)]
    if subprocess.run(["env", *on_a_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("needs to mount a disk of its own")
    private = Server(tmp_path / "warehouse")
    private.command[:0] = on_a_small_disk
    with private:
        spark, chance = private.connect(), random.Random(0)
        ledger, names = Ledger(spark, f"{tmp_path}/t", vectors=True), Names(chance)
        ballast = Path(f"/proc/{private.pid}/root{tmp_path}/ballast")
        for free_pages in range(8):
            for statement in (ledger.append, ledger.merge, ledger.optimize, names.change):
                fill_disk(ballast, free_pages)
                statement(spark)
                ballast.write_bytes(b"")
        ledger.audit_through(spark)
        names.audit(spark)
    assert ledger.tally["statements refused"] > 0 < ledger.tally["statements acknowledged"]
    assert names.tally["changes of the catalog refused"] > 0
