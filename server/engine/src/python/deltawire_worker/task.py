"""A function with all that the server has said about it."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

Batches = Iterator[pa.RecordBatch]


class WrongResult(Exception):
    """The function gave something that its kind or its declared type does not allow."""

    def __init__(self, condition: str, problem: str):
        super().__init__(f"[{condition}] {problem}.")


class Task:
    def __init__(self, description: dict[str, Any], command: bytes):
        self.kind: str = description["kind"]
        self.name: str = description["name"]
        self.time_zone: str = description["time_zone"]
        self.options: dict[str, Any] = description["options"]
        # What differs from one run to the next.
        self.details: dict[str, Any] = {}
        self.command = command
        self._description = description

    @cached_property
    def code(self) -> Any:
        return pickle.loads(self.command)

    @property
    def function(self) -> Any:
        """PySpark pickles most kinds together with their type."""
        return self.code[0]

    @cached_property
    def input(self) -> StructType:
        return StructType.fromJson(self._description["input"])

    @cached_property
    def output(self) -> StructType:
        return StructType.fromJson(self._description["output"])

    @cached_property
    def arrow_output(self) -> pa.Schema:
        """The server checks for NULL itself."""
        schema = to_arrow_schema(self.output, timezone=self.time_zone)
        return pa.schema(field.with_nullable(True) for field in schema)

    def setting(self, name: str) -> str:
        """By the last part of its key."""
        settings: dict[str, str] = self._description["settings"]
        return next(value for key, value in settings.items() if key.endswith(f".{name}")).strip()

    def flag(self, name: str) -> bool:
        return self.setting(name).lower() == "true"

    def in_slices(self, batches: Iterable[pa.RecordBatch]) -> Batches:
        most = int(self.setting("maxRecordsPerBatch"))
        for batch in batches:
            if most <= 0 or batch.num_rows <= most:
                yield batch
            else:
                yield from (batch.slice(start, most) for start in range(0, batch.num_rows, most))

    def by_position(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, taking in order the arguments that the call gave by name."""
        names = [name for name in self.options["names"] if name is not None]
        unnamed = len(self.options["names"]) - len(names)
        if not names:
            return function
        return lambda *args: function(
            *args[:unnamed], **dict(zip(names, args[unnamed:], strict=True))
        )


def require(value: Any, kinds: type | tuple[type, ...], expected: str) -> Any:
    if not isinstance(value, kinds):
        problem = f"The function must give {expected}, but gave {type(value).__name__}"
        raise WrongResult("UDF_RETURN_TYPE", problem)
    return value


def iterate(results: Any) -> Iterator[Any]:
    require(results, Iterable, "an iterator")
    yield from results


def batch_of(arrays: Sequence[pa.Array], rows: int) -> pa.RecordBatch:
    if not arrays:
        return pa.record_batch([pa.nulls(rows)], ["_"]).select([])
    whole = [it.combine_chunks() if isinstance(it, pa.ChunkedArray) else it for it in arrays]
    return pa.record_batch(whole, [f"_{position}" for position in range(len(whole))])
