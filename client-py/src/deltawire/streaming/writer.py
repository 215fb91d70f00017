"""`DataFrame.writeStream`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from deltawire._wire.plan import merge_options
from deltawire.column import flatten
from deltawire.streaming.query import StreamingQuery
from deltawire.writer import Names, Path, _Command

if TYPE_CHECKING:
    from deltawire.dataframe import DataFrame


class DataStreamWriter(_Command):
    """Paths are the server's. Each further keyword of `start` and `toTable` is an option."""

    def __init__(self, frame: DataFrame) -> None:
        super().__init__(frame)
        self._trigger: dict[str, object] = {}

    def format(self, source: str) -> Self:
        return self._with(format=source)

    def outputMode(self, outputMode: str) -> Self:
        return self._with(output_mode=outputMode)

    def queryName(self, queryName: str) -> Self:
        if not queryName.strip():
            raise ValueError("A query's name must not be empty.")
        return self._with(query_name=queryName)

    def partitionBy(self, *cols: Names) -> Self:
        return self._with(partitioning_column_names=flatten(cols))

    def clusterBy(self, *cols: Names) -> Self:
        return self._with(clustering_column_names=flatten(cols))

    def trigger(
        self,
        *,
        processingTime: str | None = None,
        once: bool | None = None,
        availableNow: bool | None = None,
    ) -> Self:
        """Without one, a batch runs whenever there are new rows."""
        kinds = {
            "processing_time_interval": processingTime,
            "once": once,
            "available_now": availableNow,
        }
        given: dict[str, object] = {k: value for k, value in kinds.items() if value is not None}
        if len(given) != 1 or not all(given.values()):
            raise ValueError("A trigger is one of processingTime, once=True and availableNow=True.")
        self._trigger = given
        return self

    def start(
        self,
        path: Path | None = None,
        format: str | None = None,
        outputMode: str | None = None,
        partitionBy: Names | None = None,
        queryName: str | None = None,
        **options: object,
    ) -> StreamingQuery:
        self._configure(format, outputMode, partitionBy, queryName, options)
        return self._start(path=None if path is None else os.fspath(path))

    def toTable(
        self,
        tableName: str,
        format: str | None = None,
        outputMode: str | None = None,
        partitionBy: Names | None = None,
        queryName: str | None = None,
        **options: object,
    ) -> StreamingQuery:
        self._configure(format, outputMode, partitionBy, queryName, options)
        return self._start(table_name=tableName)

    def _configure(
        self,
        format: str | None,
        mode: str | None,
        keys: Names | None,
        name: str | None,
        more: Mapping[str, object],
    ) -> None:
        if format is not None:
            self.format(format)
        if mode is not None:
            self.outputMode(mode)
        if keys is not None:
            self.partitionBy(keys)
        if name is not None:
            self.queryName(name)
        merge_options(self._options, {k: value for k, value in more.items() if value is not None})

    def _start(self, **target: object) -> StreamingQuery:
        session = self._frame.sparkSession
        fields = self._fields | self._trigger | target
        started = session._answer("write_stream_operation_start", fields)
        return StreamingQuery(session, started.query_id, started.name)
