"""A checkpoint has one owner, is checked when it is read, and opens in later releases."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.harness.server import connect
from tests.streams.helpers import failure_of, into, rows

WAREHOUSES = Path(__file__).parent.parent / "warehouses"


def total(frame, checkpoint):
    writer = frame.groupBy(F.expr("n % 2 AS odd")).agg(F.sum("n").alias("total")).writeStream
    writer = writer.format("delta").outputMode("complete").trigger(availableNow=True)
    return writer.option("checkpointLocation", str(checkpoint)).toTable("totals")


def per_minute(spark, checkpoint):
    """The query of the stored checkpoint."""
    clicks = spark.readStream.table("clicks").withWatermark("at", "1 minute")
    groups = clicks.dropDuplicatesWithinWatermark(["id"]).groupBy(F.window("at", "1 minute"))
    figures = "count(*) AS n", "sum(price) AS total", "avg(id) AS mean", "max(page) AS page"
    counted = groups.agg(*map(F.expr, figures), F.collect_list("id").alias("ids"))
    shown = counted.withColumn("window", F.minute("window.start"))
    into(shown, "minutes", checkpoint, availableNow=True).awaitTermination()


def test_two_queries_cannot_run_on_one_checkpoint(spark, numbers, url, database, tmp_path):
    first, other = into(numbers, "copy", tmp_path / "place"), connect(url)
    other.sql(f"USE {database}")
    with pytest.raises(PySparkException, match="already running"):
        into(other.readStream.table("numbers"), "copy", tmp_path / "place")
    assert first.isActive

    other.conf.set("spark.sql.streaming.stopActiveRunOnRestart", "true")
    second = into(other.readStream.table("numbers"), "copy", tmp_path / "place")
    assert not first.isActive and second.id == first.id and second.runId != first.runId
    second.processAllAvailable()
    other.stop()
    assert rows(spark, "TABLE copy") == [(1,), (2,)]


def test_a_run_on_another_server_takes_over(start_server, tmp_path):
    old, new = start_server().connect(), start_server().connect()
    old.sql("CREATE TABLE numbers USING DELTA AS SELECT 1 AS n")
    earlier = into(old.readStream.table("numbers"), "copy", tmp_path / "place")
    earlier.processAllAvailable()
    later = into(new.readStream.table("numbers"), "copy", tmp_path / "place")
    old.sql("INSERT INTO numbers VALUES 2")
    assert "CONCURRENT_STREAM_LOG_UPDATE" in failure_of(earlier)
    later.processAllAvailable()
    assert rows(new, "TABLE copy") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("metadata", "advice"), [({}, "startingVersion"), ({"deltawireFormat": 2}, "has format 2")]
)
def test_a_foreign_checkpoint_is_refused_and_left_alone(numbers, tmp_path, metadata, advice):
    (tmp_path / "place").mkdir()
    identity = {"id": "6f1c2a34-0000-4000-8000-000000000001"}
    (tmp_path / "place/metadata").write_text(json.dumps(identity | metadata))
    with pytest.raises(PySparkException, match=f"STREAM_CHECKPOINT_FOREIGN.*{advice}"):
        into(numbers, "copy", tmp_path / "place")
    assert [it.name for it in (tmp_path / "place").iterdir()] == ["metadata"]


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[-20] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("files", "damage"),
    [
        ("metadata", Path.unlink),
        ("offsets/0", Path.unlink),
        ("offsets/0", lambda file: file.write_text("")),
        ("commits/0", lambda file: file.write_text("{}")),
        ("state/*", Path.unlink),
        ("state/*", flip_a_bit),
    ],
)
def test_damage_is_an_error_and_no_new_start(spark, numbers, tmp_path, files, damage):
    total(numbers, tmp_path / "place").awaitTermination()
    (file,) = (tmp_path / "place").glob(files)
    damage(file)
    spark.sql("INSERT INTO numbers VALUES 3")
    with pytest.raises(PySparkException, match="STREAM_CHECKPOINT_DAMAGED"):
        total(numbers, tmp_path / "place").awaitTermination()
    assert rows(spark, "TABLE totals") == [(0, 2), (1, 1)]


def test_a_batch_that_reached_the_sink_is_not_written_twice(spark, numbers, tmp_path):
    into(numbers, "copy", tmp_path / "place", once=True).awaitTermination()
    shutil.rmtree(tmp_path / "place/commits")
    spark.sql("INSERT INTO numbers VALUES 3")
    into(numbers, "copy", tmp_path / "place", availableNow=True).awaitTermination()
    assert rows(spark, "TABLE copy") == [(1,), (2,), (3,)]


def test_old_batches_are_swept_and_the_state_stays_whole(spark, tmp_path):
    ids = spark.range(45).selectExpr("id AS n", "id AS part")
    ids.write.format("delta").partitionBy("part").saveAsTable("many")
    source = spark.readStream.option("maxFilesPerTrigger", 1).table("many")
    total(source, tmp_path / "place").awaitTermination()
    assert len([it for it in (tmp_path / "place").rglob("*") if it.is_file()]) < 30
    spark.sql("INSERT INTO many VALUES (1000, 0)")
    total(source, tmp_path / "place").awaitTermination()
    assert rows(spark, "TABLE totals") == [(0, 1506), (1, 484)]


@pytest.mark.parametrize("cloud", ["s3", "azure", "google", "hdfs"], indirect=True)
def test_it_resumes_from_a_cloud_store_after_a_kill(cloud):
    with cloud.server() as server:
        spark = server.connect()
        spark.sql("CREATE TABLE numbers USING DELTA AS SELECT * FROM VALUES 1, 2 AS t(n)")
        total(spark.readStream.table("numbers"), f"{cloud.url}/place").awaitTermination()
        spark.sql("INSERT INTO numbers VALUES 3")
        server.restart()
        spark = server.connect()
        query = total(spark.readStream.table("numbers"), f"{cloud.url}/place")
        query.awaitTermination()
        assert rows(spark, "TABLE totals") == [(0, 2), (1, 4)]
        assert [it.numInputRows for it in query.recentProgress if it.batchId == 1] == [1]


def test_a_checkpoint_of_format_1_goes_on(start_server, tmp_path):
    """It has written minute 0, and holds the clicks 2 and 3 of minute 5."""
    with tarfile.open(WAREHOUSES / "stream-1.tar.gz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    spark = start_server(warehouse=tmp_path / "old/warehouse").connect()
    spark.sql(
        """INSERT INTO clicks SELECT id, timestamp_seconds(at), price, page
        FROM VALUES (3, 320, 9, 'again'), (4, 10, 9, 'late'), (5, 330, 0.25, 'a'), (6, 900, 9, 'z')
        AS t(id, at, price, page)"""
    )
    per_minute(spark, tmp_path / "old/place")
    assert rows(spark, "SELECT window, n, string(total), mean, page, ids FROM minutes") == [
        (0, 1, "1.00", 1.0, "home", [1]),
        (5, 3, "5.75", 10 / 3, "shop", [2, 3, 5]),
    ]
