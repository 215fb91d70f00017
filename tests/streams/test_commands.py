"""What a client can ask of its streams, and what ends them."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from pyspark.errors import PySparkException, StreamingQueryException
from pyspark.sql.streaming import StreamingQueryListener

from tests.harness.console import Console
from tests.harness.server import connect
from tests.harness.waiting import eventually
from tests.streams.helpers import failure_of, into, rows


def to_memory(frame, name="seen"):
    return frame.writeStream.format("memory").queryName(name).start()


def test_a_query_tells_its_status_and_progress(spark, numbers, tmp_path, capsys):
    assert numbers.isStreaming and not spark.table("numbers").isStreaming
    query = into(numbers.where("n > 1"), "copy", tmp_path / "place")
    query.processAllAvailable()
    spark.sql("INSERT INTO numbers VALUES 3, 4, 0")
    query.processAllAvailable()

    assert rows(spark, "TABLE copy") == [(2,), (3,), (4,)]
    assert [(it.batchId, it.numInputRows) for it in query.recentProgress] == [(0, 2), (1, 3)]
    assert str(query.lastProgress.runId) == query.runId
    assert query.lastProgress.sink.description.startswith("DeltaSink[")
    eventually(lambda: query.status["message"] == "Waiting for data to arrive")
    assert query.isActive and query.exception() is None and not query.awaitTermination(0.01)
    query.explain()
    assert "== Physical Plan ==" in capsys.readouterr().out

    query.stop()
    query.stop()
    assert query.status == {
        "message": "Stopped",
        "isDataAvailable": False,
        "isTriggerActive": False,
    }
    assert not query.isActive and query.awaitTermination(1)


def test_a_failure_reaches_each_who_asks(spark, numbers):
    query = to_memory(numbers.selectExpr("6 / n"))
    query.processAllAvailable()
    spark.sql("INSERT INTO numbers VALUES 0")
    assert "DIVIDE_BY_ZERO" in failure_of(query)
    assert "DIVIDE_BY_ZERO" in str(query.exception())
    assert query.status["message"].startswith("Terminated with exception")
    for wait in query.processAllAvailable, spark.streams.awaitAnyTermination:
        with pytest.raises(StreamingQueryException, match="DIVIDE_BY_ZERO"):
            wait()
    spark.streams.resetTerminated()
    assert not spark.streams.awaitAnyTermination(1)


def test_the_manager_knows_only_its_own_session(spark, numbers, url):
    first, second = to_memory(numbers, "first"), to_memory(numbers, "second")
    assert [it.name for it in spark.streams.active] == ["first", "second"]
    assert spark.streams.get(second.id).runId == second.runId
    with pytest.raises(PySparkException, match="STREAM_NAME_IN_USE"):
        to_memory(numbers, "first")

    other = connect(url)
    assert other.streams.active == [] and other.streams.get(first.id) is None
    with pytest.raises(PySparkException, match="STREAMING_QUERY_NOT_FOUND"):
        type(first)(other, first.id, first.runId).stop()
    other.stop()

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(spark.streams.awaitAnyTermination, 30)
        first.stop()
        assert waiting.result()
    assert [it.name for it in spark.streams.active] == ["second"]


def test_batches_wait_for_their_trigger(spark):
    writer = spark.readStream.format("rate").option("rowsPerSecond", 10).load().writeStream
    query = writer.format("memory").queryName("ticks").trigger(processingTime="1 second").start()
    eventually(lambda: spark.table("ticks").count() >= 20)
    query.stop()
    values = rows(spark, "SELECT value FROM ticks")
    assert values == [(it,) for it in range(len(values))]
    seconds = [int(datetime.fromisoformat(it.timestamp).timestamp()) for it in query.recentProgress]
    assert len(set(seconds)) == len(seconds)


def test_listeners_hear_of_start_progress_and_end(spark, numbers):
    heard = []

    class Listener(StreamingQueryListener):
        def onQueryStarted(self, event):
            heard.append(event.name)

        def onQueryProgress(self, event):
            heard.append(event.progress.numInputRows)

        def onQueryTerminated(self, event):
            heard.append(event.exception)

    listener = Listener()
    spark.streams.addListener(listener)
    query = to_memory(numbers)
    query.processAllAvailable()
    query.stop()
    eventually(lambda: len(heard) == 3)
    spark.streams.removeListener(listener)
    assert set(heard) == {"seen", 2, None}


def test_an_interrupt_stops_the_streams_with_its_tag(spark, numbers):
    spark.addTag("mine")
    tagged = to_memory(numbers, "tagged")
    spark.clearTags()
    plain = to_memory(numbers, "plain")
    assert len(spark.interruptTag("mine")) == 1
    assert tagged.awaitTermination(30) and plain.isActive
    spark.interruptAll()
    assert plain.awaitTermination(30)


def test_a_stream_keeps_its_session_and_ends_with_it(start_server, tmp_path):
    server = start_server("--session-timeout", "1", "--console", "127.0.0.1:0")
    spark, console = connect(server.url), Console(server)
    spark.sql("CREATE TABLE numbers USING DELTA AS SELECT 1 AS n")
    query = into(spark.readStream.table("numbers"), "copy", tmp_path / "place")
    time.sleep(2)
    assert query.isActive and console.metrics()["deltawire_streams_running"] == 1
    spark.stop()
    eventually(lambda: console.metrics()["deltawire_streams_running"] == 0)


def test_an_idle_stream_holds_no_turn_and_no_shutdown(start_server):
    server = start_server("--max-running", "1")
    spark = server.connect()
    spark.sql("CREATE TABLE numbers USING DELTA AS SELECT 1 AS n")
    queries = [to_memory(spark.readStream.table("numbers"), f"seen{it}") for it in range(3)]
    spark.sql("INSERT INTO numbers VALUES 2")
    for query in queries:
        query.processAllAvailable()
        assert rows(spark, f"TABLE {query.name}") == [(1,), (2,)]
    server.stop()
    assert server.log().count("stream ended") + server.log().count("stream failed") == 3


def test_the_console_sink_prints_to_the_log(server, numbers):
    writer = numbers.selectExpr("n + 7000 AS shown").writeStream.format("console")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert "Batch: 0" in server.log() and "| 7002|" in server.log()


def test_streams_and_batches_write_one_table_together(spark, numbers, tmp_path):
    spark.sql("CREATE TABLE copy (n INT) USING DELTA")
    queries = [into(numbers, "copy", tmp_path / f"place{it}") for it in range(3)]
    for n in range(3, 11):
        spark.sql(f"INSERT INTO numbers VALUES {n}")
        spark.sql(f"INSERT INTO copy VALUES {n}")
    for query in queries:
        query.processAllAvailable()
    counts = rows(spark, "SELECT n, count(*) FROM copy GROUP BY n")
    assert counts == [(n, 3 if n < 3 else 4) for n in range(1, 11)]
