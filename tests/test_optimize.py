"""What compaction and ordering do to a table's files."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

from tests.harness.server import connect
from tests.harness.waiting import eventually


def newest_adds(table):
    """The add actions of the newest commit, with their statistics parsed."""
    entry = max((table / "_delta_log").glob("*.json"))
    actions = [json.loads(line) for line in entry.read_text().splitlines()]
    adds = [action["add"] for action in actions if "add" in action]
    return [add | json.loads(add["stats"]) for add in adds]


def data_files(table):
    return {file for file in table.rglob("*.parquet") if "_delta_log" not in file.parts}


def append(rows, table, **options):
    rows.write.format("delta").mode("append").options(**options).save(str(table))


def read(spark, table):
    return spark.read.format("delta").load(str(table))


def test_compaction_keeps_the_order_of_arrival_up_to_the_target_size(spark, tmp_path):
    # Sizes fall and rise, so that packing by size would mix the ranges.
    start = 0
    for count in [900, 300, 700, 200, 800, 400, 600, 500]:
        append(spark.range(start, start + count), tmp_path)
        start += count
    total = sum(file.stat().st_size for file in data_files(tmp_path))
    spark.conf.set("spark.databricks.delta.optimize.maxFileSize", total * 6 // 10)
    spark.sql(f"OPTIMIZE delta.`{tmp_path}`")

    adds = newest_adds(tmp_path)
    ids = [id for add in adds for id in pq.read_table(tmp_path / add["path"])["id"].to_pylist()]
    assert len(adds) == 2
    assert ids == list(range(start))
    assert not any(add["dataChange"] for add in adds)


def test_zorder_narrows_every_column(spark, tmp_path):
    grid = spark.range(256 * 256).selectExpr(
        "id % 256 AS x", "lpad(id div 256, 3, '0') AS y", "md5(string(id)) AS z"
    )
    append(grid, tmp_path)
    total = sum(file.stat().st_size for file in data_files(tmp_path))
    spark.conf.set("spark.databricks.delta.optimize.maxFileSize", total // 16)
    spark.sql(f"OPTIMIZE delta.`{tmp_path}` ZORDER BY (x, y)")

    adds = newest_adds(tmp_path)
    assert [add["numRecords"] for add in adds] == [4096] * 16
    for column in "xy":
        spans = [int(add["maxValues"][column]) - int(add["minValues"][column]) for add in adds]
        # A perfect cut gives 64. Ranks come from a sample, so a file may spill into the next cell.
        assert sum(spans) / len(spans) < 180
    assert read(spark, tmp_path).exceptAll(grid).count() == 0


def test_an_optimized_write_leaves_one_file_in_each_partition(spark, tmp_path):
    rows = spark.range(0, 3_000_000, 1, 2).selectExpr("id", "id % 3 AS part").write.format("delta")
    rows.partitionBy("part").save(str(tmp_path / "plain"))
    if len(data_files(tmp_path / "plain")) == 3:
        pytest.skip("one task wrote it all")
    rows.option("optimizeWrite", "true").save(str(tmp_path / "merged"))

    files = data_files(tmp_path / "merged")
    assert len(files) == 3
    for file in files:
        ids = pq.ParquetFile(file).read()["id"].to_numpy()
        assert len(ids) == 1_000_000
        assert (ids[1:] > ids[:-1]).all()


def test_the_table_may_set_its_own_target_size(spark, tmp_path):
    create = f"CREATE TABLE delta.`{tmp_path}` (id BIGINT) USING DELTA TBLPROPERTIES"
    with pytest.raises(PySparkException, match="a size such as"):
        spark.sql(f"{create} (delta.targetFileSize = 'large')")
    spark.sql(f"{create} (delta.targetFileSize = '100kb')")
    append(spark.range(100_000), tmp_path)
    assert len(newest_adds(tmp_path)) > 2
    assert spark.sql(f"OPTIMIZE delta.`{tmp_path}`").first().metrics.numFilesRemoved == 0


def test_purge_rewrites_files_with_a_dropped_column(spark, tmp_path):
    spark.sql(f"""CREATE TABLE delta.`{tmp_path}` USING DELTA
        TBLPROPERTIES (delta.columnMapping.mode = 'name') AS SELECT 1 AS id, 'hidden' AS secret""")
    purge = f"REORG TABLE delta.`{tmp_path}` APPLY (PURGE)"
    assert spark.sql(purge).first().metrics.numFilesRemoved == 0

    first = (tmp_path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    metadata = next(json.loads(line) for line in first if "metaData" in json.loads(line))
    schema = json.loads(metadata["metaData"]["schemaString"])
    metadata["metaData"]["schemaString"] = json.dumps(schema | {"fields": schema["fields"][:1]})
    (tmp_path / "_delta_log" / f"{1:020}.json").write_text(json.dumps(metadata))

    assert spark.sql(purge).first().metrics.numFilesRemoved == 1
    [add] = newest_adds(tmp_path)
    assert pq.read_table(tmp_path / add["path"]).num_columns == 1


@pytest.mark.unchecked_tables("a data file is damaged")
def test_a_failed_compaction_leaves_nothing_behind(spark, tmp_path):
    for _ in range(2):
        rows = spark.range(8).selectExpr("id", "id % 4 AS part").write.format("delta")
        rows.partitionBy("part").mode("append").save(str(tmp_path))
    before = data_files(tmp_path)
    next((tmp_path / "part=3").glob("*.parquet")).write_bytes(b"damaged")

    with pytest.raises(PySparkException, match="FAILED_READ_FILE"):
        spark.sql(f"OPTIMIZE delta.`{tmp_path}`")
    assert spark.sql(f"DESCRIBE HISTORY delta.`{tmp_path}`").count() == 2
    # Files are removed in the background.
    eventually(lambda: data_files(tmp_path) == before, seconds=10)


def test_compaction_fails_no_append(spark, url, tmp_path):
    def keep_appending(writer):
        session = connect(url)
        session.conf.set("spark.deltawire.conflict.maxReruns", 0)
        session.conf.set("spark.databricks.delta.autoCompact.enabled", "true")
        session.conf.set("spark.databricks.delta.autoCompact.minNumFiles", 3)
        for number in range(writer * 8, writer * 8 + 8):
            append(session.range(number, number + 1), tmp_path)

    append(spark.range(-1, 0), tmp_path)
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(keep_appending, writer) for writer in range(3)]
        while not all(writer.done() for writer in writers):
            spark.sql(f"OPTIMIZE delta.`{tmp_path}`")
        for writer in writers:
            writer.result()
    assert sorted(row.id for row in read(spark, tmp_path).collect()) == list(range(-1, 24))
