"""The log from a client's side: checkpoints, checksums, timestamps, clean-up and file skipping."""

import json
import os
import time

import pyarrow.parquet as pq
import pytest
from pyspark.errors import AnalysisException

from tests.harness.waiting import eventually


def log_file(table, version, kind="json"):
    return table / "_delta_log" / f"{version:020}.{kind}"


def test_clean_up_keeps_every_unexpired_version_across_a_restart(start_server, tmp_path):
    server, path = start_server(), tmp_path / "t"
    spark, table = server.connect(), f"delta.`{path}`"
    spark.sql(f"CREATE TABLE {table} (n INT, p INT) USING DELTA PARTITIONED BY (p)")
    for n in range(1, 21):
        if n == 20:
            eventually(log_file(path, 10, "checkpoint.parquet").exists)
            for expired in range(15):
                os.utime(log_file(path, expired), (0, 0))
        spark.sql(f"INSERT OVERWRITE {table} VALUES ({n}, {n % 3})")
    eventually(lambda: not log_file(path, 9).exists())

    server.restart()
    spark = server.connect()
    for version in (10, 16, 20):
        assert spark.sql(f"SELECT n FROM {table} VERSION AS OF {version}").first().n == version
    with pytest.raises(AnalysisException, match=r"delta\.logRetentionDuration"):
        spark.sql(f"SELECT n FROM {table} VERSION AS OF 9").collect()
    spark.sql(f"INSERT INTO {table} VALUES (21, 0)")
    assert spark.table(table).count() == 2


def table_of_many_files(spark, path):
    """At version 1, with a checkpoint due at each even one."""
    table = f"delta.`{path}`"
    spark.sql(f"""CREATE TABLE {table} (id BIGINT) USING DELTA
        TBLPROPERTIES (delta.checkpointInterval = 2)""")
    writer = spark.range(1001).write.format("delta").mode("append")
    writer.option("maxRecordsPerFile", 1).save(str(path))
    return table


def test_quick_commits_to_a_table_of_many_files_share_a_checkpoint(spark, tmp_path):
    table = table_of_many_files(spark, tmp_path)
    start = time.monotonic()
    for version in range(2, 21):
        spark.sql(f"INSERT INTO {table} VALUES ({version})")
    eventually(log_file(tmp_path, 20, "checkpoint.parquet").exists)

    rests = (time.monotonic() - start) // 5
    assert len(list(tmp_path.glob("_delta_log/*.checkpoint.parquet"))) <= 1 + rests
    assert spark.table(table).count() == 1020


def test_a_server_that_stops_writes_the_checkpoint_that_was_waiting(start_server, tmp_path):
    server, path = start_server(), tmp_path / "t"
    spark = server.connect()
    table = table_of_many_files(spark, path)
    spark.sql(f"INSERT INTO {table} VALUES (2)")
    eventually(log_file(path, 2, "checkpoint.parquet").exists)
    for version in (3, 4):
        spark.sql(f"INSERT INTO {table} VALUES ({version})")
    server.stop()
    assert log_file(path, 4, "checkpoint.parquet").exists()


def actions_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_each_version_has_a_checksum(spark, tmp_path):
    table = f"delta.`{tmp_path}`"
    spark.sql(f"""CREATE TABLE {table} (id BIGINT) USING DELTA CLUSTER BY (id)
        TBLPROPERTIES (delta.enableInCommitTimestamps = true)""")
    writer = spark.range(3).write.format("delta").mode("append")
    writer.save(str(tmp_path))
    writer.options(txnAppId="app", txnVersion=7).save(str(tmp_path))
    spark.sql(f"OPTIMIZE {table}")

    checksums = [actions_of(log_file(tmp_path, version, "crc"))[0] for version in range(4)]
    assert [it["numFiles"] for it in checksums] == [0, 1, 2, 1]
    first, last = (
        {name: fields for it in actions_of(log_file(tmp_path, v)) for name, fields in it.items()}
        for v in (0, 3)
    )
    assert [(it["appId"], it["version"]) for it in checksums[3].pop("setTransactions")] == [
        ("app", 7)
    ]
    assert checksums[3] == {
        "txnId": last["commitInfo"]["txnId"],
        "inCommitTimestampOpt": last["commitInfo"]["inCommitTimestamp"],
        "tableSizeBytes": last["add"]["size"],
        "numFiles": 1,
        "numMetadata": 1,
        "numProtocol": 1,
        "metadata": first["metaData"],
        "protocol": first["protocol"],
        "domainMetadata": [first["domainMetadata"]],
    }

    spark.conf.set("spark.databricks.delta.writeChecksumFile.enabled", "false")
    spark.sql(f"INSERT INTO {table} VALUES (9)")
    log_file(tmp_path, 5, "crc").mkdir()
    spark.conf.unset("spark.databricks.delta.writeChecksumFile.enabled")
    spark.sql(f"INSERT INTO {table} VALUES (10)")
    log_file(tmp_path, 5, "crc").rmdir()
    assert not log_file(tmp_path, 4, "crc").exists()
    assert spark.table(table).count() == 8


def test_a_v2_checkpoint_keeps_the_files_in_sidecars(start_server, tmp_path):
    server, path = start_server(), tmp_path / "t"
    spark, table, log = server.connect(), f"delta.`{path}`", path / "_delta_log"
    spark.sql(f"""CREATE TABLE {table} (n INT) USING DELTA CLUSTER BY (n)
        TBLPROPERTIES (delta.checkpointPolicy = 'v2', delta.checkpointInterval = 2)""")
    for n in range(1, 7):
        if n == 6:
            for expired in range(5):
                os.utime(log_file(path, expired), (0, 0))
        spark.sql(f"INSERT OVERWRITE {table} VALUES ({n})")
        if n % 2 == 0:
            eventually(lambda n=n: any(log.glob(f"{n:020}.checkpoint.*.json")))
    eventually(lambda: not log_file(path, 3).exists() and len(os.listdir(log / "_sidecars")) == 2)

    [top] = log.glob(f"{6:020}.checkpoint.*.json")
    actions = {name: fields for it in actions_of(top) for name, fields in it.items()}
    assert set(actions) == {
        "checkpointMetadata",
        "sidecar",
        "protocol",
        "metaData",
        "domainMetadata",
    }
    sidecar = log / "_sidecars" / actions["sidecar"]["path"]
    assert sidecar.stat().st_size == actions["sidecar"]["sizeInBytes"]
    rows = pq.read_table(sidecar)
    assert [len(rows[name].drop_null()) for name in ("add", "remove")] == [1, 5]
    assert actions_of(log / "_last_checkpoint")[0]["v2Checkpoint"]["path"] == top.name
    # For readers that know no V2 checkpoint, now that the first commits are gone.
    assert log_file(path, 6, "checkpoint.parquet").exists()

    server.restart()
    spark = server.connect()
    assert spark.sql(f"SELECT n FROM {table} VERSION AS OF 4").first().n == 4
    assert spark.sql(f"DESCRIBE DETAIL {table}").first().clusteringColumns == ["n"]


def test_in_commit_timestamps_outlast_the_times_of_files(spark, tmp_path):
    table = f"delta.`{tmp_path}`"
    spark.sql(f"""CREATE TABLE {table} USING DELTA
        TBLPROPERTIES (delta.enableChangeDataFeed = true) AS SELECT 0 AS n""")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableInCommitTimestamps = true)")
    for n in (2, 3):
        spark.sql(f"INSERT INTO {table} VALUES ({n})")
    for version in range(4):
        os.utime(log_file(tmp_path, version), (100, 100))
    infos = [actions_of(log_file(tmp_path, version))[0]["commitInfo"] for version in (1, 2, 3)]
    stamps = [100_000] + [info["inCommitTimestamp"] for info in infos]
    assert stamps == sorted(set(stamps))

    properties = spark.sql(f"DESCRIBE DETAIL {table}").first().properties
    assert properties["delta.inCommitTimestampEnablementVersion"] == "1"
    assert properties["delta.inCommitTimestampEnablementTimestamp"] == str(stamps[1])
    history = spark.sql(f"DESCRIBE HISTORY {table}").selectExpr("unix_millis(timestamp)")
    assert [row[0] for row in history.collect()] == stamps[::-1]
    time = spark.sql(f"SELECT string(timestamp_millis({stamps[2]}))").first()[0]
    assert spark.sql(f"SELECT max(n) FROM {table} TIMESTAMP AS OF '{time}'").first()[0] == 2
    changes = f"SELECT n, unix_millis(_commit_timestamp) FROM table_changes('{table}', '{time}')"
    assert sorted(map(tuple, spark.sql(changes).collect())) == [(2, stamps[2]), (3, stamps[3])]


def test_conditions_skip_files(spark, tmp_path):
    path = str(tmp_path / "t")
    columns = [
        "CAST(id AS INT) i",
        "CAST(id AS DECIMAL(9, 2)) m",
        "CAST(id AS DOUBLE) f",
        "concat('k', id, 'x') s",
        "date_add(DATE'2024-01-01', CAST(id AS INT)) d",
        "CAST(id + 1000000000 AS TIMESTAMP) t",
        "named_struct('n', id) r",
        "id p",
    ]
    for n in range(3):
        rows = spark.range(n, n + 1).selectExpr(*columns)
        rows.write.format("delta").partitionBy("p").mode("append").save(path)
    conditions = [
        "i = 1",
        "i > 1L",
        "i > 1.5",
        "i IN (1, 7)",
        "NOT i BETWEEN 0 AND 1",
        "m = 1",
        "f < 0.5",
        "s = 'k1x'",
        "s LIKE 'k1%'",
        "startswith(s, 'k1')",
        "d = '2024-01-02'",
        "t > '2001-09-09 01:46:41.5'",
        "r.n = 1",
        "abs(p - 1) = 0",
        "p = 9 OR i = 1",
    ]
    table = spark.read.format("delta").load(path)
    found = {it: (len(table.where(it).inputFiles()), table.where(it).count()) for it in conditions}
    assert found == dict.fromkeys(conditions, (1, 1))
