"""`DataFrame.write` and `DataFrame.writeTo`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from deltawire._wire.plan import merge_options
from deltawire.column import ColumnOrName, flatten, messages, to_sql

if TYPE_CHECKING:
    from deltawire.dataframe import DataFrame

Path = str | os.PathLike[str]
Names = str | Sequence[str]

_MODES = {
    "append": "APPEND",
    "overwrite": "OVERWRITE",
    "ignore": "IGNORE",
    **dict.fromkeys(["error", "errorifexists", "default"], "ERROR_IF_EXISTS"),
}


class _Command:
    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame
        self._options: dict[str, str] = {}
        self._fields: dict[str, object] = {"input": frame._plan.message, "options": self._options}

    def option(self, key: str, value: object) -> Self:
        merge_options(self._options, {key: value})
        return self

    def options(self, **options: object) -> Self:
        merge_options(self._options, options)
        return self

    def _with(self, **fields: object) -> Self:
        self._fields.update(fields)
        return self


class _Writer(_Command):
    def clusterBy(self, *cols: Names) -> Self:
        return self._with(clustering_columns=flatten(cols))

    def withSchemaEvolution(self) -> Self:
        return self._with(with_schema_evolution=True)


class DataFrameWriter(_Writer):
    """Paths are the server's. Each further keyword of `save` and the others is an option."""

    def format(self, source: str) -> Self:
        return self._with(source=source)

    def mode(self, saveMode: str | None) -> Self:
        if saveMode is None:
            return self
        if saveMode.lower() not in _MODES:
            raise ValueError(f"The save mode '{saveMode}' is none of {', '.join(_MODES)}.")
        return self._with(mode=f"SAVE_MODE_{_MODES[saveMode.lower()]}")

    def partitionBy(self, *cols: Names) -> Self:
        return self._with(partitioning_columns=flatten(cols))

    def bucketBy(self, numBuckets: int, *cols: Names) -> Self:
        return self._with(
            bucket_by={"num_buckets": numBuckets, "bucket_column_names": flatten(cols)}
        )

    def sortBy(self, *cols: Names) -> Self:
        return self._with(sort_column_names=flatten(cols))

    def save(
        self,
        path: Path | None = None,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Names | None = None,
        **options: object,
    ) -> None:
        self._configure(format, mode, partitionBy, options)
        self._write(path=None if path is None else os.fspath(path))

    def saveAsTable(
        self,
        name: str,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Names | None = None,
        **options: object,
    ) -> None:
        self._configure(format, mode, partitionBy, options)
        self._write(table={"table_name": name, "save_method": "TABLE_SAVE_METHOD_SAVE_AS_TABLE"})

    def insertInto(self, tableName: str, overwrite: bool | None = None) -> None:
        if overwrite is not None:
            self.mode("overwrite" if overwrite else "append")
        self._write(table={"table_name": tableName, "save_method": "TABLE_SAVE_METHOD_INSERT_INTO"})

    def parquet(
        self,
        path: Path,
        mode: str | None = None,
        partitionBy: Names | None = None,
        **options: object,
    ) -> None:
        self.save(path, "parquet", mode, partitionBy, **options)

    def orc(
        self,
        path: Path,
        mode: str | None = None,
        partitionBy: Names | None = None,
        **options: object,
    ) -> None:
        self.save(path, "orc", mode, partitionBy, **options)

    def csv(self, path: Path, mode: str | None = None, **options: object) -> None:
        self.save(path, "csv", mode, None, **options)

    def json(self, path: Path, mode: str | None = None, **options: object) -> None:
        self.save(path, "json", mode, None, **options)

    def text(self, path: Path, **options: object) -> None:
        self.save(path, "text", None, None, **options)

    def _configure(
        self, format: str | None, mode: str | None, keys: Names | None, more: Mapping[str, object]
    ) -> None:
        self.mode(mode)
        if format is not None:
            self.format(format)
        if keys is not None:
            self.partitionBy(keys)
        merge_options(self._options, {k: value for k, value in more.items() if value is not None})

    def _write(self, **target: object) -> None:
        self._frame.sparkSession._command("write_operation", self._fields | target)


class DataFrameWriterV2(_Writer):
    def __init__(self, frame: DataFrame, table: str) -> None:
        super().__init__(frame)
        self._properties: dict[str, str] = {}
        self._with(table_name=table, table_properties=self._properties)

    def using(self, provider: str) -> Self:
        return self._with(provider=provider)

    def tableProperty(self, property: str, value: str) -> Self:
        self._properties[property] = value
        return self

    def partitionedBy(self, col: ColumnOrName, *cols: ColumnOrName) -> Self:
        return self._with(partitioning_columns=messages([col, *cols]))

    def create(self) -> None:
        self._write("CREATE")

    def replace(self) -> None:
        self._write("REPLACE")

    def createOrReplace(self) -> None:
        self._write("CREATE_OR_REPLACE")

    def append(self) -> None:
        self._write("APPEND")

    def overwrite(self, condition: ColumnOrName) -> None:
        self._write("OVERWRITE", overwrite_condition=to_sql(condition)._expression)

    def overwritePartitions(self) -> None:
        self._write("OVERWRITE_PARTITIONS")

    def _write(self, mode: str, **more: object) -> None:
        fields = {**self._fields, "mode": f"MODE_{mode}", **more}
        self._frame.sparkSession._command("write_operation_v2", fields)
