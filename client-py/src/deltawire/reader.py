"""`spark.read`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from deltawire._wire.plan import merge_options, relation
from deltawire.column import flatten
from deltawire.dataframe import DataFrame
from deltawire.types import StructType

if TYPE_CHECKING:
    from deltawire.session import SparkSession

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]
Schema = StructType | str | None


class DataFrameReader:
    """Paths are the server's. Each keyword of `load`, `csv` and the others is an option."""

    _is_streaming = False

    def __init__(self, session: SparkSession) -> None:
        self._session = session
        self._format: str | None = None
        self._schema: str | None = None
        self._options: dict[str, str] = {}

    def format(self, source: str) -> Self:
        self._format = source
        return self

    def schema(self, schema: StructType | str) -> Self:
        self._schema = schema if isinstance(schema, str) else schema.json()
        return self

    def option(self, key: str, value: object) -> Self:
        merge_options(self._options, {key: value})
        return self

    def options(self, **options: object) -> Self:
        merge_options(self._options, options)
        return self

    def load(
        self,
        path: Paths | None = None,
        format: str | None = None,
        schema: Schema = None,
        **options: object,
    ) -> DataFrame:
        return self._load([] if path is None else [path], format, schema, options)

    def table(self, tableName: str) -> DataFrame:
        if self._schema is not None:
            raise ValueError("A table has its own schema, so none can be given.")
        table = {"unparsed_identifier": tableName, "options": self._options}
        return self._read(named_table=table)

    def csv(self, path: Paths, schema: Schema = None, **options: object) -> DataFrame:
        return self._load([path], "csv", schema, options)

    def json(self, path: Paths, schema: Schema = None, **options: object) -> DataFrame:
        return self._load([path], "json", schema, options)

    def parquet(self, *paths: Path, **options: object) -> DataFrame:
        return self._load(paths, "parquet", None, options)

    def orc(self, path: Paths, **options: object) -> DataFrame:
        return self._load([path], "orc", None, options)

    def text(self, paths: Paths, **options: object) -> DataFrame:
        return self._load([paths], "text", None, options)

    def _load(
        self, paths: Sequence[Paths], format: str | None, schema: Schema, more: Mapping[str, object]
    ) -> DataFrame:
        if schema is not None:
            self.schema(schema)
        merge_options(self._options, {k: value for k, value in more.items() if value is not None})
        source = {
            "format": format or self._format,
            "schema": self._schema,
            "options": self._options,
            "paths": [os.fspath(path) for path in flatten(paths)],
        }
        return self._read(data_source=source)

    def _read(self, **source: object) -> DataFrame:
        fields = {**source, "is_streaming": self._is_streaming}
        return DataFrame(self._session, relation("read", fields))
