"""A pipeline of streams through kill -9: the short form of scripts/stream-crashes."""

import pytest

from tests.harness.durability import stream_crashes
from tests.harness.durability.feed import Feed
from tests.harness.durability.pipeline import Pipeline, cleaned, totalled


def test_a_killed_pipeline_ends_equal_to_the_batch_answer(start_server, tmp_path):
    tally = stream_crashes.run(start_server(), tmp_path, kills=3, seed=1)
    assert tally["duplicates dropped"] > 0
    assert any("run again" in what for what in tally), tally


@pytest.mark.parametrize(
    ("name", "damage", "complaint"),
    [
        ("raw", "INSERT INTO {0} SELECT * FROM {0} LIMIT 1", "raw lacks 0: .*, adds 1:"),
        ("clean", "DELETE FROM {0} WHERE id % 2 = 0", "clean lacks [1-9].*, adds 0:"),
        ("totals", "UPDATE {0} SET cents = cents + 1", "totals lacks [1-9].*, adds [1-9]"),
    ],
)
def test_the_audit_finds_a_row_repeated_lost_or_wrong(spark, tmp_path, name, damage, complaint):
    pipeline = Pipeline(spark, tmp_path)
    feed = Feed(pipeline.inbox, pipeline.raw.table, seed=1)
    feed.deliver(spark, bool)
    raw = spark.createDataFrame(feed.sent, spark.table(f"delta.`{pipeline.raw.table}`").schema)
    answers = raw, cleaned(raw), totalled(cleaned(raw))
    for stage, rows in zip(pipeline.stages, answers, strict=True):
        rows.write.format("delta").mode("append").save(str(stage.table))
    pipeline.audit(spark, feed.sent)

    spark.sql(damage.format(f"delta.`{tmp_path / name}`"))
    with pytest.raises(AssertionError, match=complaint):
        pipeline.audit(spark, feed.sent)
