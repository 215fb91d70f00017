import pytest
from pyspark.errors import StreamingQueryException


def rows(spark, query):
    return sorted(map(tuple, spark.sql(query).collect()))


def into(frame, table, checkpoint, **trigger):
    writer = frame.writeStream.format("delta").option("checkpointLocation", str(checkpoint))
    return (writer.trigger(**trigger) if trigger else writer).toTable(table)


def failure_of(query):
    with pytest.raises(StreamingQueryException) as caught:
        assert query.awaitTermination(30), "it still runs"
    return str(caught.value)
