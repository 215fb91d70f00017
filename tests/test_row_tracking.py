"""Row ids on the paths that scripts cannot show: files, the log, clones and large tables."""

import json

import pyarrow.parquet as pq
import pytest

from tests.harness.waiting import eventually

TRACKED = "'delta.enableRowTracking' = true"


def create(spark, path, rows="range(10, 14, 1, 1)", properties=TRACKED):
    table = f"delta.`{path}`"
    spark.sql(f"""CREATE TABLE {table} USING DELTA TBLPROPERTIES ({properties})
        AS SELECT id, 0 AS n FROM {rows}""")
    return table


def tracked(spark, table):
    """Each row's id and commit version, by its key."""
    rows = spark.sql(f"SELECT id, _metadata.row_id, _metadata.row_commit_version FROM {table}")
    rows = {row[0]: row[1:] for row in rows.collect()}
    assert len({row_id for row_id, _ in rows.values()}) == len(rows), f"an id is repeated: {rows}"
    return rows


def row_ids(spark, table):
    return {key: row_id for key, (row_id, _) in tracked(spark, table).items()}


def actions(path, version, kind):
    lines = (path / "_delta_log" / f"{version:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def test_what_a_commit_says(spark, tmp_path):
    table = create(spark, tmp_path / "t")
    spark.sql(f"UPDATE {table} SET n = 1 WHERE id = 11")
    [add], [remove], [domain], [info] = (
        actions(tmp_path / "t", 1, kind)
        for kind in ("add", "remove", "domainMetadata", "commitInfo")
    )
    assert (add["baseRowId"], add["defaultRowCommitVersion"]) == (4, 1)
    assert (remove["baseRowId"], remove["defaultRowCommitVersion"]) == (0, 0)
    assert json.loads(domain["configuration"]) == {"rowIdHighWaterMark": 7}
    assert info["tags"] == {"delta.rowTracking.preserved": "true"}
    assert set(json.loads(add["stats"])["nullCount"]) == {"id", "n"}
    stored = pq.read_table(tmp_path / "t" / add["path"]).sort_by("id")
    assert [column.to_pylist() for column in stored.columns[2:]] == [[0, 1, 2, 3], [0, None, 0, 0]]


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_ids_survive_in_files_of_many_batches(spark, tmp_path, vectors):
    properties = f"""{TRACKED}, 'delta.enableDeletionVectors' = {vectors},
        'delta.autoOptimize.optimizeWrite' = true"""
    table = create(spark, tmp_path / "t", "range(0, 30000, 1, 1)", properties)
    spark.sql(f"UPDATE {table} SET n = 1 WHERE id % 7 = 0")
    spark.sql(f"DELETE FROM {table} WHERE id % 10 = 1")
    spark.sql(f"""MERGE INTO {table} t USING range(29000, 31000) s ON t.id = s.id AND s.id % 10 != 1
        WHEN MATCHED THEN UPDATE SET n = 3
        WHEN NOT MATCHED AND s.id >= 30000 THEN INSERT (id, n) VALUES (s.id, 3)""")
    spark.sql(f"OPTIMIZE {table} ZORDER BY (n, id)")
    summary = spark.sql(f"""SELECT count(*), count(DISTINCT _metadata.row_id),
        count_if(id < 30000 AND _metadata.row_id != id), count_if(_metadata.row_commit_version != n)
        FROM {table}""")
    assert summary.first() == (28000, 28000, 0, 0)


def test_the_high_water_mark_outlives_the_commits_before_a_checkpoint(start_server, tmp_path):
    server = start_server()
    spark = server.connect()
    table = create(spark, tmp_path / "t", properties=f"{TRACKED}, 'delta.checkpointInterval' = 1")
    spark.sql(f"DELETE FROM {table} WHERE id > 11")
    before = tracked(spark, table)
    log = tmp_path / "t" / "_delta_log"
    eventually(lambda: list(log.glob("*1.checkpoint.parquet")))
    server.stop()
    (log / f"{0:020}.json").unlink()
    spark = server.start().connect()
    spark.sql(f"INSERT INTO {table} VALUES (20, 0)")
    assert tracked(spark, table) == before | {20: (6, 2)}


def test_backfill_counts_the_rows_of_files_without_statistics(spark, tmp_path):
    spark.range(0, 6, 1, 1).write.option("maxRecordsPerFile", 4).parquet(str(tmp_path / "t"))
    spark.sql(f"CONVERT TO DELTA parquet.`{tmp_path}/t` NO STATISTICS")
    files = set((tmp_path / "t").glob("part-*"))
    table = f"delta.`{tmp_path}/t`"
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ({TRACKED})")
    spark.sql(f"ANALYZE TABLE {table} COMPUTE DELTA STATISTICS")
    assert sorted(tracked(spark, table).values()) == [(row_id, 2) for row_id in range(6)]
    assert set((tmp_path / "t").glob("part-*")) == files


def test_a_refused_alter_table_backfills_nothing(spark, tmp_path):
    table = create(spark, tmp_path / "t", properties="'a' = 'b'")
    with pytest.raises(Exception, match="DELTA_COLUMN_NOT_FOUND_IN_SCHEMA"):
        spark.sql(f"""ALTER TABLE {table}
            SET TBLPROPERTIES ({TRACKED}, 'delta.dataSkippingStatsColumns' = 'nope')""")
    assert spark.sql(f"DESCRIBE HISTORY {table}").count() == 1


def test_purge_leaves_alone_files_whose_only_other_columns_are_the_ids(spark, tmp_path):
    properties = f"{TRACKED}, 'delta.columnMapping.mode' = 'name'"
    table = create(spark, tmp_path / "t", properties=properties)
    spark.sql(f"UPDATE {table} SET n = 1 WHERE id = 11")
    assert spark.sql(f"REORG TABLE {table} APPLY (PURGE)").first().metrics.numFilesRemoved == 0


@pytest.mark.parametrize("kind", ["SHALLOW", "DEEP"])
def test_a_clone_has_its_sources_ids_and_its_own_versions(spark, tmp_path, kind):
    source, clone = create(spark, tmp_path / "source"), f"delta.`{tmp_path}/clone`"
    spark.sql(f"INSERT INTO {source} VALUES (14, 0), (15, 0)")
    spark.sql(f"DELETE FROM {source} WHERE id IN (10, 15)")
    spark.sql(f"CREATE TABLE {clone} {kind} CLONE {source}")
    spark.sql(f"INSERT INTO {clone} VALUES (20, 0)")
    assert tracked(spark, clone) == {11: (1, 0), 12: (2, 0), 13: (3, 0), 14: (4, 0), 20: (10, 1)}


def test_a_repeated_deep_clone_follows_its_source_until_it_has_ids_of_its_own(spark, tmp_path):
    source, clone = create(spark, tmp_path / "source"), f"delta.`{tmp_path}/clone`"
    again = f"CREATE OR REPLACE TABLE {clone} DEEP CLONE {source}"
    spark.sql(again)
    spark.sql(f"INSERT INTO {source} VALUES (14, 0)")
    spark.sql(again)
    assert row_ids(spark, clone) == row_ids(spark, source)
    assert [version for _, (_, version) in sorted(tracked(spark, clone).items())] == [0, 0, 0, 0, 1]

    spark.sql(f"INSERT INTO {clone} VALUES (20, 0)")
    taken = row_ids(spark, clone)[20]
    spark.sql(f"INSERT INTO {source} VALUES (15, 0)")
    spark.sql(again)
    assert row_ids(spark, source)[15] == taken
    assert row_ids(spark, clone) == row_ids(spark, source) | {15: taken + 1}


def test_a_clone_can_switch_it_on(spark, tmp_path):
    source, clone = create(spark, tmp_path / "s", properties="'a' = 'b'"), f"delta.`{tmp_path}/c`"
    spark.sql(f"CREATE TABLE {clone} SHALLOW CLONE {source} TBLPROPERTIES ({TRACKED})")
    assert tracked(spark, clone) == {10 + at: (at, 0) for at in range(4)}


def test_restore_brings_ids_back_after_the_feature_was_dropped(spark, tmp_path):
    table = create(spark, tmp_path / "t")
    spark.sql(f"UPDATE {table} SET n = 1 WHERE id = 11")
    spark.sql(f"INSERT INTO {table} VALUES (14, 0)")
    before = tracked(spark, table)
    spark.sql(f"ALTER TABLE {table} DROP FEATURE rowTracking")
    detail = spark.sql(f"DESCRIBE DETAIL {table}").first()
    assert "rowTracking" not in detail.tableFeatures and detail.properties == {}

    spark.sql(f"DELETE FROM {table} WHERE id = 14")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ({TRACKED})")
    assert sorted(row_ids(spark, table).values()) == [0, 1, 2, 3]
    spark.sql(f"RESTORE {table} TO VERSION AS OF 2")
    spark.sql(f"INSERT INTO {table} VALUES (20, 0)")
    assert tracked(spark, table) == before | {20: (9, 11)}


@pytest.mark.parametrize("feature", ["deletionVectors", "columnMapping"])
def test_dropping_another_feature_keeps_the_ids(spark, tmp_path, feature):
    properties = "'delta.enableDeletionVectors' = true, 'delta.columnMapping.mode' = 'id'"
    table = create(spark, tmp_path / "t", properties=f"{TRACKED}, {properties}")
    spark.sql(f"UPDATE {table} SET n = 1 WHERE id = 11")
    before = tracked(spark, table)
    spark.sql(f"ALTER TABLE {table} DROP FEATURE {feature}")
    assert tracked(spark, table) == before
