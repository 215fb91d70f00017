import pytest


@pytest.fixture
def numbers(spark):
    """A stream of the table `numbers`, which holds 1 and 2."""
    spark.sql("CREATE TABLE numbers USING DELTA AS SELECT * FROM VALUES 1, 2 AS t(n)")
    yield spark.readStream.table("numbers")
    for query in spark.streams.active:
        query.stop()
