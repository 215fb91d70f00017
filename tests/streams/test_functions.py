"""Python in a stream: `foreachBatch`, `foreach`, and functions in its plan."""

import os
import time
from pathlib import Path

import grpc
import pytest
from delta.connect.tables import DeltaTable
from pyspark.sql import functions as F

from tests.harness.waiting import eventually
from tests.streams.helpers import failure_of, into, rows


def each_batch(frame, function, checkpoint, mode="append"):
    writer = frame.writeStream.foreachBatch(function).outputMode(mode)
    return writer.option("checkpointLocation", str(checkpoint)).start()


def test_foreach_batch_upserts_in_a_copy_of_the_session(spark, numbers, tmp_path):
    spark.sql("CREATE TABLE counts (odd INT, count BIGINT, batch INT) USING DELTA")
    spark.sql("CREATE TEMP VIEW earlier AS SELECT 100 AS base")

    def upsert(batch, number):
        session = batch.sparkSession
        batch.createOrReplaceTempView("inner")
        assert not batch.isStreaming and session.table("inner").count() == batch.count()
        source = batch.withColumn("batch", F.lit(session.table("earlier").first().base + number))
        merge = DeltaTable.forName(session, "counts").alias("t")
        merge = merge.merge(source.alias("s"), "t.odd = s.odd")
        merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().execute()

    counts = numbers.groupBy((F.col("n") % 2).alias("odd")).count()
    query = each_batch(counts, upsert, tmp_path / "place", "update")
    query.processAllAvailable()
    spark.sql("INSERT INTO numbers VALUES 3, 5")
    query.processAllAvailable()
    assert rows(spark, "TABLE counts") == [(0, 1, 100), (1, 3, 101)]
    assert not spark.catalog.tableExists("inner")


def test_a_batch_that_failed_comes_again_with_the_same_rows(spark, numbers, tmp_path):
    allowed = tmp_path / "allowed"

    def write(batch, number):
        writer = batch.withColumn("batch", F.lit(number)).write.format("delta").mode("append")
        writer.option("txnAppId", "mine").option("txnVersion", number).saveAsTable("copy")
        if not allowed.exists():
            raise ValueError("not yet")

    failure = failure_of(each_batch(numbers, write, tmp_path / "place"))
    assert "ValueError: not yet" in failure and "in write" in failure
    spark.sql("INSERT INTO numbers VALUES 3")
    allowed.touch()
    each_batch(numbers, write, tmp_path / "place").processAllAvailable()
    assert rows(spark, "TABLE copy") == [(1, 0), (2, 0), (3, 1)]


def test_a_worker_that_dies_fails_only_its_stream(spark, numbers, tmp_path):
    other = into(numbers, "copy", tmp_path / "other")
    doomed = each_batch(numbers, lambda *_: os._exit(3), tmp_path / "place")
    assert "PYTHON_WORKER_FAILED" in failure_of(doomed)
    other.processAllAvailable()
    assert rows(spark, "TABLE copy") == [(1,), (2,)]


def test_its_port_takes_only_its_secret_and_closes_with_it(spark, numbers, tmp_path):
    told = tmp_path / "told"

    def hang(batch, _):
        told.with_suffix(".new").write_text(
            f"{os.getpid()} {batch.sparkSession.client._builder.endpoint}"
        )
        told.with_suffix(".new").rename(told)
        time.sleep(600)

    def status_of_a_stranger():
        with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary("/spark.connect.SparkConnectService/Config")(b"", timeout=10)
        return caught.value.code()

    query = each_batch(numbers, hang, tmp_path / "place")
    eventually(told.exists)
    pid, address = told.read_text().split()
    assert address.startswith("127.0.0.1:")
    assert status_of_a_stranger() == grpc.StatusCode.UNAUTHENTICATED
    query.stop()
    assert query.exception() is None
    eventually(lambda: not Path(f"/proc/{pid}").exists())
    assert status_of_a_stranger() == grpc.StatusCode.UNAVAILABLE


def test_foreach_opens_and_closes_for_each_batch(spark, numbers, tmp_path):
    notes = tmp_path / "notes"

    class Writer:
        def open(self, partition, epoch):
            self.lines = [f"open {partition} {epoch}"]
            return True

        def process(self, row):
            self.lines.append(f"row {row.twice}")

        def close(self, error):
            with notes.open("a") as file:
                print(*self.lines, f"close {error}", sep=", ", file=file)

    twice = F.pandas_udf(lambda it: it * 2, "int")
    query = numbers.select(twice("n").alias("twice")).writeStream.foreach(Writer()).start()
    query.processAllAvailable()
    spark.sql("INSERT INTO numbers VALUES 3")
    query.processAllAvailable()
    assert notes.read_text().splitlines() == [
        "open 0 0, row 2, row 4, close None",
        "open 0 1, row 6, close None",
    ]
