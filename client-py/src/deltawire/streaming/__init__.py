"""Streaming queries, as in `pyspark.sql.streaming`."""

from deltawire.streaming.query import StreamingQuery, StreamingQueryManager, StreamingQueryProgress
from deltawire.streaming.reader import DataStreamReader
from deltawire.streaming.writer import DataStreamWriter

__all__ = [
    "DataStreamReader",
    "DataStreamWriter",
    "StreamingQuery",
    "StreamingQueryManager",
    "StreamingQueryProgress",
]
