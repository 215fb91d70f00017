"""Arrow columns as a pandas or Arrow function takes them, and its results as Arrow again."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql.conversion import ArrowArrayToPandasConversion, PandasToArrowConversion
from pyspark.sql.types import StructField, StructType

from deltawire_worker.task import Task, WrongResult, batch_of, require


def is_pandas(task: Task) -> bool:
    return bool(task.options["values"] == "Pandas")


def argument(
    task: Task, column: pa.Array, field: StructField, struct_as_frame: bool = False
) -> Any:
    if not is_pandas(task):
        return column
    return ArrowArrayToPandasConversion.convert(
        column,
        field.dataType,
        ser_name=field.name,
        timezone=task.time_zone,
        struct_in_pandas="dict",
        prefer_int_ext_dtype=task.flag("preferIntExtensionDtype"),
        df_for_struct=struct_as_frame,
    )


def frame(task: Task, rows: pa.RecordBatch | pa.Table, fields: Sequence[StructField]) -> Any:
    if not is_pandas(task):
        return rows
    if not fields:
        return pd.DataFrame(index=range(rows.num_rows))
    series = (argument(task, *pair) for pair in zip(rows.columns, fields, strict=True))
    whole = pd.DataFrame(dict(enumerate(series)), copy=False)
    whole.columns = [field.name for field in fields]
    return whole


def result_column(task: Task, result: Any) -> pa.RecordBatch:
    """The task's one column."""
    if not is_pandas(task):
        array = require(result, (pa.Array, pa.ChunkedArray), "a pyarrow.Array")
        return batch_of([array.cast(task.arrow_output[0].type)], len(array))
    if isinstance(task.output.fields[0].dataType, StructType):
        require(result, pd.DataFrame, "a pandas.DataFrame for a struct")
    else:
        require(result, pd.Series, "a pandas.Series")
    return from_pandas(task, [result])


def result_rows(task: Task, result: Any, kind: type, by_name: bool = True) -> list[pa.RecordBatch]:
    """All of the task's columns. An Arrow function must give a `kind`."""
    by_name = by_name and task.flag("assignColumnsByName")
    if is_pandas(task):
        require(result, pd.DataFrame, "a pandas.DataFrame")
        if result.empty and not len(result.columns):
            return []
        if task.kind == "Map":
            result = without_extra_columns(task, result)
        check_columns(task, list(result.columns), by_name)
        return [from_pandas(task, result)]
    require(result, kind, f"a pyarrow.{kind.__name__}")
    if not result.num_rows and not result.num_columns:
        return []
    check_columns(task, result.schema.names, by_name)
    if by_name and result.schema.names != task.output.names:
        result = result.select(task.output.names)
    for given, declared in zip(result.schema, task.arrow_output, strict=True):
        if not is_same_type(given.type, declared.type):
            problem = f"The column '{declared.name}' is {given.type}, not {declared.type}"
            raise WrongResult("RESULT_COLUMN_TYPES_MISMATCH", problem)
    return result.to_batches() if isinstance(result, pa.Table) else [result]


def from_pandas(task: Task, data: Any) -> pa.RecordBatch:
    return PandasToArrowConversion.convert(
        data,
        task.output,
        timezone=task.time_zone,
        safecheck=task.flag("convertToArrowArraySafely"),
        arrow_cast=True,
        assign_cols_by_name=task.flag("assignColumnsByName"),
        int_to_decimal_coercion_enabled=task.flag("intToDecimalCoercionEnabled"),
    )


def without_extra_columns(task: Task, result: pd.DataFrame) -> pd.DataFrame:
    count = len(task.output)
    return result.iloc[:, :count] if len(result.columns) > count else result


def check_columns(task: Task, given: Sequence[Any], by_name: bool) -> None:
    declared = task.output.names
    if by_name and any(isinstance(name, str) for name in given) and set(given) != set(declared):
        problem = f"The result has the columns {list(given)}, but {declared} were declared"
        raise WrongResult("RESULT_COLUMN_NAMES_MISMATCH", problem)
    if len(given) != len(declared):
        problem = f"The result has {len(given)} columns, but {len(declared)} were declared"
        raise WrongResult("RESULT_COLUMN_SCHEMA_MISMATCH", problem)


def is_same_type(given: pa.DataType, declared: pa.DataType) -> bool:
    """Apart from layout, nullability and the label of a time zone, which the server changes."""
    kinds = pa.types
    if kinds.is_struct(given) and kinds.is_struct(declared):
        fields = zip(given, declared, strict=False)
        return len(given) == len(declared) and all(
            own.name == other.name and is_same_type(own.type, other.type) for own, other in fields
        )
    if kinds.is_map(given) and kinds.is_map(declared):
        return is_same_type(given.key_type, declared.key_type) and is_same_type(
            given.item_type, declared.item_type
        )
    if (kinds.is_list(given) or kinds.is_large_list(given)) and kinds.is_list(declared):
        return is_same_type(given.value_type, declared.value_type)
    if kinds.is_timestamp(given) and kinds.is_timestamp(declared):
        return bool(given.unit == declared.unit and (given.tz is None) == (declared.tz is None))
    large = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
    return bool(large.get(given, given) == declared)
