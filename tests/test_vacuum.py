"""What VACUUM deletes and spares, also beside running writers."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from delta.connect.tables import DeltaTable
from pyspark.errors import PySparkException

from tests.harness.server import connect
from tests.harness.waiting import eventually

HOUR = 3600
CHECK = "spark.databricks.delta.retentionDurationCheck.enabled"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "t"


@pytest.fixture
def create(spark, folder):
    spark.conf.set(CHECK, "false")

    def create(properties="'k' = 'v'", columns="(n INT) USING DELTA"):
        spark.sql(f"CREATE TABLE t {columns} LOCATION '{folder}' TBLPROPERTIES ({properties})")

    return create


def numbers(spark, source="t"):
    return sorted(row.n for row in spark.sql(f"SELECT n FROM {source}").collect())


def data_files(folder, pattern="*.parquet"):
    return {path for path in folder.rglob(pattern) if "_delta_log" not in path.parts}


def commit_file(folder, version):
    return folder / "_delta_log" / f"{version:020}.json"


def age(paths, hours):
    for path in paths:
        os.utime(path, (time.time() - hours * HOUR,) * 2)


def backdate_removals(folder, version, hours):
    actions = [json.loads(line) for line in commit_file(folder, version).read_text().splitlines()]
    for action in actions:
        if "remove" in action:
            action["remove"]["deletionTimestamp"] -= hours * HOUR * 1000
    commit_file(folder, version).write_text("".join(json.dumps(it) + "\n" for it in actions))


def wait_for_checkpoint(folder, version):
    eventually((folder / "_delta_log" / f"{version:020}.checkpoint.parquet").exists)


@pytest.mark.parametrize("mode", ["FULL", "LITE"])
def test_retention_counts_from_removal_and_retain_is_obeyed(spark, create, folder, mode):
    create()
    for n in (1, 2, 3, 4):
        spark.sql(f"INSERT OVERWRITE t VALUES ({n})")
    age(data_files(folder), 1000)
    backdate_removals(folder, 2, 200)
    backdate_removals(folder, 3, 10)
    left = []
    for retain in ["RETAIN 300 HOURS", "", "RETAIN 9.5 HOURS", "RETAIN 0 HOURS"]:
        spark.sql(f"VACUUM t {mode} {retain}")
        left.append(len(data_files(folder)))
    assert left == [4, 3, 2, 1]
    assert numbers(spark) == [4]


def test_a_longer_retain_keeps_files_that_the_checkpoint_has_forgotten(spark, create, folder):
    create("'delta.deletedFileRetentionDuration' = '0 seconds', 'delta.checkpointInterval' = '3'")
    for n in (1, 2, 3):
        spark.sql(f"INSERT OVERWRITE t VALUES ({n})")
    wait_for_checkpoint(folder, 3)
    age(data_files(folder), 1000)
    DeltaTable.forName(spark, "t").vacuum(5)
    assert numbers(spark, "t VERSION AS OF 1") == [1]
    spark.conf.set(CHECK, "true")
    DeltaTable.forName(spark, "t").vacuum()
    assert len(data_files(folder)) == 1


def test_a_negative_retention_is_refused(spark, create):
    create()
    with pytest.raises(PySparkException, match="DELTA_VACUUM_RETENTION_PERIOD_NEGATIVE"):
        DeltaTable.forName(spark, "t").vacuum(-1)


def test_only_a_full_vacuum_takes_old_files_that_no_commit_names(spark, create, folder):
    create()
    old, young = folder / "old.parquet", folder / "young.parquet"
    old.touch()
    young.touch()
    age([old], 200)
    spark.sql("VACUUM t LITE")
    assert data_files(folder) == {old, young}
    spark.sql("VACUUM t")
    assert data_files(folder) == {young}


def test_lite_is_refused_once_the_log_has_lost_removals(spark, create, folder):
    create("'delta.checkpointInterval' = '2'")
    for n in (1, 2):
        spark.sql(f"INSERT OVERWRITE t VALUES ({n})")
    wait_for_checkpoint(folder, 2)
    for version in (0, 1):
        commit_file(folder, version).unlink()
    with pytest.raises(PySparkException, match="DELTA_CANNOT_VACUUM_LITE"):
        spark.sql("VACUUM t LITE")
    spark.sql("VACUUM t RETAIN 0 HOURS")
    spark.sql("VACUUM t LITE")


@pytest.mark.parametrize("mode", ["FULL", "LITE"])
def test_old_vectors_and_change_files_go_and_live_ones_stay(spark, create, folder, mode):
    create("'delta.enableDeletionVectors' = 'true', 'delta.enableChangeDataFeed' = 'true'")
    spark.range(10, numPartitions=1).selectExpr("int(id) AS n").write.insertInto("t")
    spark.sql("DELETE FROM t WHERE n < 3")
    spark.sql("UPDATE t SET n = 30 WHERE n = 3")
    before = data_files(folder, "*.*")
    spark.sql(f"VACUUM t {mode}")
    assert data_files(folder, "*.*") == before
    assert len(data_files(folder, "*.bin")) == 2
    assert data_files(folder / "_change_data")
    spark.sql(f"VACUUM t {mode} RETAIN 0 HOURS")
    assert len(data_files(folder, "*.bin")) == 1
    assert not data_files(folder / "_change_data")
    assert numbers(spark) == [4, 5, 6, 7, 8, 9, 30]


def test_a_table_inside_the_folder_is_left_alone(spark, create, folder):
    create()
    spark.sql(f"CREATE TABLE delta.`{folder}/inner` USING DELTA AS SELECT 7 AS n")
    spark.sql("VACUUM t RETAIN 0 HOURS")
    assert numbers(spark, f"delta.`{folder}/inner`") == [7]


def test_a_partition_folder_that_looks_hidden_is_searched(spark, create, folder):
    create(columns="(n INT, _p INT) USING DELTA PARTITIONED BY (_p)")
    spark.sql("INSERT INTO t VALUES (1, 1)")
    spark.sql("INSERT OVERWRITE t VALUES (2, 2)")
    spark.sql("VACUUM t RETAIN 0 HOURS")
    assert [path.parent.name for path in data_files(folder)] == ["_p=2"]


def test_no_retention_is_short_enough_to_cost_a_writer_its_files(spark, create, start_server, url):
    create(columns="(n INT, p INT) USING DELTA PARTITIONED BY (p)")
    table = f"delta.`{spark.sql('DESCRIBE DETAIL t').first().location}`"
    sweeper = start_server().connect()
    sweeper.conf.set(CHECK, "false")
    done = threading.Event()

    def sweep():
        while not done.is_set():
            sweeper.sql(f"VACUUM {table} RETAIN 0 HOURS")

    def append(writer):
        session, written = connect(url), []
        session.conf.set("spark.deltawire.conflict.maxReruns", "0")
        for n in range(writer * 100, writer * 100 + 15):
            try:
                session.sql(f"INSERT INTO {table} SELECT {n}, id FROM range(4)")
                written += [n] * 4
            except PySparkException as error:
                assert error.getCondition() == "DELTA_CONCURRENT_WRITE", error
        session.stop()
        return written

    with ThreadPoolExecutor(4) as pool:
        sweeping = pool.submit(sweep)
        try:
            written = [n for rows in pool.map(append, range(3)) for n in rows]
        finally:
            done.set()
        sweeping.result()
    assert numbers(spark) == sorted(written)


def test_restore_waits_for_a_running_vacuum(spark, create, folder):
    create()
    for n in (1, 2):
        spark.sql(f"INSERT OVERWRITE t VALUES ({n})")
    start = {
        "timestamp": int(time.time() * 1000),
        "operation": "VACUUM START",
        "operationParameters": {"specifiedRetentionMillis": 0},
        "operationMetrics": {"numFilesToDelete": "1"},
    }
    commit_file(folder, 3).write_text(json.dumps({"commitInfo": start}) + "\n")
    with pytest.raises(PySparkException, match="a running VACUUM"):
        spark.sql("RESTORE t VERSION AS OF 1")
    spark.sql("VACUUM t")
    spark.sql("RESTORE t VERSION AS OF 1")
    assert numbers(spark) == [1]
