"""Streams, from their sources to their sinks and handles."""

import json
from datetime import UTC, datetime

import pytest

from deltawire import errors
from deltawire import functions as F


@pytest.fixture
def add(session):
    """Commits one file to the table `events`, from pairs of an id and an hour."""
    session.conf.set("spark.sql.shuffle.partitions", 1)
    session.sql("CREATE TABLE events (id INT, time TIMESTAMP) USING DELTA")

    def commit(*pairs):
        rows = [(id, datetime(2024, 5, 1, hour, tzinfo=UTC)) for id, hour in pairs]
        frame = session.createDataFrame(rows, "id INT, time TIMESTAMP")
        frame.coalesce(1).write.insertInto("events")

    return commit


def rows(frame):
    return sorted(map(tuple, frame.collect()))


def rows_read(query):
    return [(one.batchId, one["numInputRows"]) for one in query.recentProgress if one.numInputRows]


def in_memory(frame, name, mode="append"):
    return frame.writeStream.start(format="memory", outputMode=mode, queryName=name)


def test_a_second_run_goes_on_from_the_checkpoint(session, add, tmp_path):
    events = session.readStream.option("maxFilesPerTrigger", 1).table("events").select("id")
    assert events.isStreaming and events._repr_html_() is None
    writer = events.writeStream.format("delta").option("checkpointLocation", tmp_path / "place")
    add((1, 0), (2, 0))
    add((3, 0), (4, 0))
    first = writer.trigger(availableNow=True).toTable("copy")
    assert first.awaitTermination() is None
    assert rows_read(first) == [(0, 2), (1, 2)]
    add((5, 0))
    add((6, 0))
    second = writer.trigger(once=True).toTable("copy")
    assert second.awaitTermination(120) is True
    assert rows_read(second) == [(2, 2)]
    assert (second.id, second.name) == (first.id, None) and second.runId != first.runId
    assert rows(session.table("copy")) == [(id,) for id in range(1, 7)]


def test_from_files_to_a_path_and_on_to_memory(session, tmp_path):
    session.conf.set("spark.sql.shuffle.partitions", 1)
    folder, table = tmp_path / "in", tmp_path / "table"
    folder.mkdir()
    (folder / "1.csv").write_text("1;a\n2;b\n3;b\n")
    files = session.readStream.csv(folder, "id INT, kind STRING", sep=";")
    writer = files.writeStream.trigger(availableNow=True)
    place = tmp_path / "place"
    writer.start(table, "delta", partitionBy="kind", checkpointLocation=place).awaitTermination()
    assert (table / "kind=b").is_dir()

    kinds = session.readStream.format("delta").load(table).groupBy("kind").count()
    in_memory(kinds, "kinds", "complete").processAllAvailable()
    assert rows(session.table("kinds")) == [("a", 1), ("b", 2)]


@pytest.mark.parametrize(
    ("shape", "closed"),
    [
        ({}, [(2, 2)]),
        ({"slideDuration": "1 hour"}, [(1, 1), (2, 2), (3, 1)]),
        ({"startTime": "1 hour"}, [(1, 1), (3, 1)]),
    ],
)
def test_the_watermark_closes_windows(session, add, shape, closed):
    add((1, 2), (2, 3), (3, 9))
    events = session.readStream.table("events").withWatermark("time", "1 hour")
    counts = events.groupBy(F.window("time", "2 hours", **shape)).count()
    query = in_memory(counts.select(F.hour("window.start"), "count"), "closed")
    query.processAllAvailable()
    assert rows(session.table("closed")) == closed
    assert query.lastProgress.eventTime["watermark"] == "2024-05-01T08:00:00.000Z"
    assert query.recentProgress[0].sources[0].numInputRows == 3
    assert json.loads(query.lastProgress.json)["name"] == "closed"


def test_sessions_and_the_time_of_a_window(session, add):
    add((1, 2), (2, 3), (3, 9))
    visits = session.table("events").groupBy(F.session_window("time", "2 hours")).count()
    assert rows(visits.select(F.hour(F.window_time("session_window")), "count")) == [
        (4, 2),
        (10, 1),
    ]


def test_a_key_comes_again_only_within_watermark_once_it_has_expired(session, add):
    events = session.readStream.table("events").withWatermark("time", "1 hour")
    ever = in_memory(events.dropDuplicates(["id"]), "ever")
    lately = in_memory(events.dropDuplicatesWithinWatermark(["id"]), "lately")
    for pairs in [(1, 1), (1, 1), (2, 9)], [(1, 10)]:
        add(*pairs)
        ever.processAllAvailable()
        lately.processAllAvailable()
    assert rows(session.table("ever").select("id")) == [(1,), (2,)]
    assert rows(session.table("lately").select("id")) == [(1,), (1,), (2,)]


def test_a_stream_is_listed_until_it_is_stopped(session, connect, capsys):
    streams = session.streams
    writer = session.readStream.format("rate").load().writeStream.format("console")
    query = writer.queryName("ticks").trigger(processingTime="1 minute").start()
    assert [(one.name, one.runId) for one in streams.active] == [("ticks", query.runId)]
    assert connect().streams.active == []
    assert query.isActive and query.status["message"]
    assert query.awaitTermination(0.0001) is False and streams.awaitAnyTermination(0.01) is False
    query.explain()
    assert capsys.readouterr().out.strip()

    streams.get(query.id).stop()
    assert query.awaitTermination(1) is True and streams.awaitAnyTermination() is None
    assert (query.isActive, query.exception()) == (False, None)
    assert query.status["isTriggerActive"] is False
    assert (streams.active, streams.get(query.id)) == ([], None)
    streams.resetTerminated()
    assert streams.awaitAnyTermination(0.01) is False


def test_a_failed_stream_tells_why(session, add):
    add((0, 0))
    query = in_memory(session.readStream.table("events").where("1 / id > 0"), "never")
    for wait in query.awaitTermination, query.processAllAvailable:
        with pytest.raises(errors.StreamingQueryException, match="DIVIDE_BY_ZERO"):
            wait()
    error = query.exception()
    assert error.getCondition() == "STREAM_FAILED"
    assert str(error).startswith("[") and "DIVIDE_BY_ZERO" in str(error)
    assert query.lastProgress is None


def test_misused_calls(session):
    ticks = session.readStream.format("rate").load()
    for trigger in {}, {"once": False}, {"once": True, "processingTime": "1 second"}:
        with pytest.raises(ValueError, match="A trigger is one of"):
            ticks.writeStream.trigger(**trigger)
    with pytest.raises(ValueError, match="must not be empty"):
        ticks.writeStream.queryName(" ")
    with pytest.raises(ValueError, match="above zero"):
        session.streams.awaitAnyTermination(0)
    with pytest.raises(TypeError, match="list of names"):
        ticks.dropDuplicatesWithinWatermark("value")
    with pytest.raises(errors.AnalysisException, match="WRITE_STREAM_NOT_ALLOWED"):
        in_memory(session.range(1), "batch")
