"""deltawire and Delta Lake on Spark go on from each other's cubes, checkpoints and checksums."""

import json

import pytest

from tests.harness.waiting import eventually
from tests.test_clustering import CUBE_SIZE
from tests.test_delta_log import log_file
from tests.test_interop import assert_same_rows_and_history

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(params=["deltawire first", "spark first"])
def engines(request, spark, judge):
    if not judge:
        pytest.skip("needs --spark")
    return (spark, judge) if request.param == "deltawire first" else (judge, spark)


def test_each_engine_goes_on_from_the_others_cubes(engines, tmp_path):
    first, second = engines
    table = f"delta.`{tmp_path}`"

    def append(spark):
        spark.sql(f"INSERT INTO {table} SELECT id, struct(-id) FROM range(0, 5, 1, 1)")

    def optimize(spark):
        stats = spark.sql(f"OPTIMIZE {table}").first().metrics.clusteringStats
        return stats.inputZCubeFiles.numFiles, stats.mergedFiles.numFiles

    first.sql(f"""CREATE TABLE {table} (`a b` BIGINT, r STRUCT<x: BIGINT>) USING DELTA
        CLUSTER BY (`a b`, r.x) TBLPROPERTIES (delta.columnMapping.mode = 'name')""")
    append(first)
    assert optimize(first) == (0, 1)
    assert optimize(second) == (1, 0)
    append(second)
    assert optimize(second) == (1, 2)
    append(first)
    first.conf.set(f"{CUBE_SIZE}.threshold", 1)
    try:
        assert optimize(first) == (1, 1)
    finally:
        first.conf.unset(f"{CUBE_SIZE}.threshold")

    second.sql(f"ALTER TABLE {table} CLUSTER BY (r.x)")
    assert first.sql(f"DESCRIBE DETAIL {table}").first().clusteringColumns == ["r.x"]
    assert first.sql(f"OPTIMIZE {table} FULL").first().metrics.numFilesRemoved == 2
    assert optimize(second) == (1, 0)
    assert_same_rows_and_history(engines, str(tmp_path))


def test_each_engine_goes_on_from_the_others_log(engines, tmp_path):
    """Spark works out each checksum from the one before it, which may be ours."""
    table, log = f"delta.`{tmp_path}`", tmp_path / "_delta_log"
    engines[0].sql(f"""CREATE TABLE {table} (id BIGINT) USING DELTA CLUSTER BY (id)
        TBLPROPERTIES (delta.checkpointPolicy = 'v2', delta.checkpointInterval = 2,
            delta.enableDeletionVectors = true)""")
    engines[0].sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableInCommitTimestamps = true)")
    for turn, spark in enumerate([*engines, *engines]):
        rows = spark.range(3 * turn, 3 * turn + 3, 1, 1).write.format("delta").mode("append")
        rows.options(txnAppId="app", txnVersion=turn).save(str(tmp_path))
        version = 2 * turn + 2
        eventually(lambda version=version: any(log.glob(f"{version:020}.checkpoint.*.json")))
        spark.sql(f"DELETE FROM {table} WHERE id = {3 * turn}")

    checksums = [json.loads(log_file(tmp_path, it, "crc").read_text()) for it in range(2, 10)]
    assert [it["numFiles"] for it in checksums] == [1, 1, 2, 2, 3, 3, 4, 4]
    for key in ("metadata", "domainMetadata"):
        assert all(it[key] == checksums[0][key] for it in checksums)
    assert_same_rows_and_history(engines, str(tmp_path))
    for spark in engines:
        commit = spark.sql(f"DESCRIBE HISTORY {table}").where("version = 4")
        time = commit.selectExpr("string(timestamp)").first()[0]
        then = spark.sql(f"SELECT id FROM {table} TIMESTAMP AS OF '{time}'")
        assert sorted(row.id for row in then.collect()) == [1, 2, 3, 4, 5]
