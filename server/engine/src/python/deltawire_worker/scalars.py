"""Functions that give one value for each row, or for each group."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import pandas as pd
import pyarrow as pa
from pyspark.sql.types import ArrayType, StructType

from deltawire_worker import columns, objects
from deltawire_worker.task import Batches, Task, WrongResult, batch_of, iterate


def scalar(task: Task, batches: Batches) -> Batches:
    function = task.by_position(task.function)
    for batch in task.in_slices(batches):
        if task.options["values"] in ("Objects", "ObjectsByArrow"):
            values = [function(*row) for row in objects.rows_of(task, batch)]
            yield batch_of([objects.array_of(task, values, 0)], batch.num_rows)
        else:
            result = columns.result_column(task, function(*arguments(task, batch)))
            if result.num_rows != batch.num_rows:
                raise wrong_length(
                    "SCHEMA_MISMATCH_FOR_PANDAS_UDF", result.num_rows, batch.num_rows
                )
            yield result


def scalar_iterator(task: Task, batches: Batches) -> Batches:
    taken = given = 0

    def inputs() -> Iterator[Any]:
        nonlocal taken
        for batch in task.in_slices(batches):
            taken += batch.num_rows
            yield one_or_tuple(arguments(task, batch))

    remaining = inputs()
    for result in iterate(task.function(remaining)):
        batch = columns.result_column(task, result)
        given += batch.num_rows
        if given > taken:
            raise wrong_length("OUTPUT_EXCEEDS_INPUT_ROWS", given, taken)
        yield batch
    if next(remaining, None) is not None:
        raise WrongResult("INPUT_NOT_FULLY_CONSUMED", "The function must read all of its input")
    if given != taken:
        raise wrong_length("RESULT_ROWS_MISMATCH", given, taken)


def aggregate(task: Task, batches: Batches) -> Batches:
    """Each input row is an array of the rows of one group."""
    row_type = cast(StructType, cast(ArrayType, task.input.fields[0].dataType).elementType)
    fields = row_type.fields[: len(task.options["names"])]
    function = task.by_position(task.function)

    def group_arguments(rows: pa.StructArray) -> list[Any]:
        return [columns.argument(task, *pair) for pair in zip(rows.flatten(), fields, strict=False)]

    def value(rows: pa.StructArray) -> Any:
        if task.kind == "Aggregate":
            return function(*group_arguments(rows))
        parts = task.in_slices([pa.RecordBatch.from_struct_array(rows)])
        return task.function(one_or_tuple(group_arguments(it.to_struct_array())) for it in parts)

    for batch in batches:
        groups = batch.column(0)
        rows, bounds = groups.values, pairwise(groups.offsets.to_pylist())
        results = [value(rows.slice(start, end - start)) for start, end in bounds]
        if columns.is_pandas(task):
            # As objects, so that a NULL for one group makes no float of another's integer.
            has_null = any(result is None for result in results)
            yield columns.from_pandas(
                task, [pd.Series(results, dtype=object if has_null else None)]
            )
        else:
            declared = task.arrow_output[0].type
            yield batch_of([pa.array([as_scalar(it, declared) for it in results], declared)], 0)


def as_scalar(result: Any, declared: pa.DataType) -> pa.Scalar:
    return (result if isinstance(result, pa.Scalar) else pa.scalar(result, declared)).cast(declared)


def arguments(task: Task, batch: pa.RecordBatch) -> list[Any]:
    fields = zip(batch.columns, task.input, strict=True)
    return [columns.argument(task, *pair, struct_as_frame=True) for pair in fields]


def one_or_tuple(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def wrong_length(condition: str, given: int, taken: int) -> WrongResult:
    return WrongResult(condition, f"The function gave {given} values for {taken} rows")
