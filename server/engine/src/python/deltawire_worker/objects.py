"""Arrow columns as Python's own values, and back."""

import array
import datetime
import decimal
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.conversion import ArrowTableToRowsConversion, LocalDataToArrowConversion

from deltawire_worker.task import Task, WrongResult

Convert = Callable[[Any], Any]

INTEGER_BITS: dict[type, int] = {
    types.ByteType: 8,
    types.ShortType: 16,
    types.IntegerType: 32,
    types.LongType: 64,
}


def values_of(task: Task, column: pa.Array, data_type: types.DataType) -> list[Any]:
    convert = ArrowTableToRowsConversion._create_converter(
        data_type, none_on_identity=True, binary_as_bytes=task.flag("binaryAsBytes")
    )
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    values = (
        column.to_numpy().tolist() if is_number and not column.null_count else column.to_pylist()
    )
    return values if convert is None else [convert(value) for value in values]


def rows_of(task: Task, batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    """`batch` has the first columns of the task's input."""
    if not batch.num_columns:
        return repeat((), batch.num_rows)
    fields = zip(batch.columns, task.input, strict=False)
    return zip(*(values_of(task, column, field.dataType) for column, field in fields), strict=True)


def array_of(task: Task, values: Sequence[Any], position: int) -> pa.Array:
    """The output column at `position`."""
    data_type, arrow_type = task.output.fields[position].dataType, task.arrow_output[position].type
    if task.options["values"] == "Objects":
        values = list(map(or_null(data_type), values))
    convert = LocalDataToArrowConversion._create_converter(
        data_type,
        none_on_identity=True,
        int_to_decimal_coercion_enabled=task.flag("intToDecimalCoercionEnabled"),
    )
    if convert is not None:
        try:
            values = list(map(convert, values))
        except AssertionError as error:
            problem = f"The function gave a value that is no {data_type.simpleString()}"
            raise WrongResult("UDF_RETURN_TYPE", problem) from error
    try:
        return pa.array(values, arrow_type)
    except pa.ArrowInvalid:
        return pa.array(values).cast(arrow_type, safe=task.flag("convertToArrowArraySafely"))


def or_null(data_type: types.DataType) -> Convert:
    """Spark's rule for a function that does not use Arrow: a value of another type is NULL."""
    convert = coercion(data_type)

    def coerce(value: Any) -> Any:
        # Spark fails on these, and NULL would hide that.
        if isinstance(value, (np.generic, np.ndarray)):
            value = value.tolist()
        return None if value is None else convert(value)

    return coerce


def coercion(data_type: types.DataType) -> Convert:
    if bits := INTEGER_BITS.get(type(data_type)):
        half = 1 << (bits - 1)
        return lambda it: (it + half) % (2 * half) - half if is_long(it) else None
    match data_type:
        case types.BooleanType():
            return only(bool)
        case types.FloatType() | types.DoubleType():
            return only(float)
        case types.DecimalType():
            return only(decimal.Decimal, lambda it: fitted(it, data_type))
        case types.StringType():
            return java_text
        case types.BinaryType():
            return only((str, bytes, bytearray), lambda it: it.encode() if type(it) is str else it)
        case types.ArrayType():
            element = or_null(data_type.elementType)
            return only((list, tuple, array.array), lambda it: list(map(element, it)))
        case types.MapType():
            key, value = or_null(data_type.keyType), or_null(data_type.valueType)
            return only(dict, lambda it: {key(k): value(v) for k, v in it.items()})
        case types.StructType():
            return struct_coercion(data_type)
        case types.DateType():
            return lambda it: datetime.date.fromordinal(it.toordinal())
        case types.NullType():
            return lambda _: None
    return lambda it: it


def is_long(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and -(2**63) <= value < 2**63


def only(kinds: type | tuple[type, ...], convert: Convert = lambda it: it) -> Convert:
    return lambda value: convert(value) if isinstance(value, kinds) else None


def fitted(value: decimal.Decimal, data_type: types.DecimalType) -> decimal.Decimal:
    context = decimal.Context(prec=data_type.precision, rounding=decimal.ROUND_HALF_UP, traps=[])
    rounded = value.quantize(decimal.Decimal(1).scaleb(-data_type.scale), context=context)
    if rounded.is_nan() and not value.is_nan():
        raise WrongResult("NUMERIC_VALUE_OUT_OF_RANGE", f"{value} is no {data_type.simpleString()}")
    return rounded


def struct_coercion(data_type: types.StructType) -> Convert:
    fields = [or_null(field.dataType) for field in data_type]

    def convert(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, (tuple, list)):
            named = value if isinstance(value, dict) else getattr(value, "__dict__", None)
            if named is None:
                raise WrongResult("UNEXPECTED_TUPLE_WITH_STRUCT", f"{value!r:.100} is no struct")
            value = [named.get(name) for name in data_type.names]
        if len(value) != len(fields):
            problem = f"The struct has {len(fields)} fields, but {len(value)} values were given"
            raise WrongResult("STRUCT_ARRAY_LENGTH_MISMATCH", problem)
        return tuple(field(part) for field, part in zip(fields, value, strict=True))

    return convert


def java_text(value: Any) -> str:
    """Spark makes the string in the JVM."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float():
            return java_double(value)
        case list():
            return f"[{', '.join(map(java_text, value))}]"
        case dict():
            pairs = (f"{java_text(key)}={java_text(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
    return str(value)


def java_double(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(float(value))
    digits, _, exponent = f"{decimal.Decimal(repr(float(value))).normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
