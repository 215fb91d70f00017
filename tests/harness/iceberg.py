"""Has pyiceberg read a UniForm table, as a client without a catalog would."""

from pathlib import Path

import pyarrow as pa
from pyiceberg.table import StaticTable
from pyspark.sql import SparkSession

from tests.harness.readers import assert_same_table, plain_schema, read_with_session


def uniform(version: int = 2, *more: str) -> str:
    """The clause that gives a table UniForm. With version 3, it has deletion vectors."""
    properties = [
        "delta.universalFormat.enabledFormats = 'iceberg'",
        f"delta.enableIcebergCompatV{version} = true",
        *(["delta.enableDeletionVectors = true"] if version == 3 else []),
        *more,
    ]
    return f"TBLPROPERTIES ({', '.join(properties)})"


def open_iceberg(table: Path) -> StaticTable:
    return StaticTable.from_metadata(str(table))


def converted_version(table: Path) -> int:
    return int(open_iceberg(table).properties["delta-version"])


def latest_version(table: Path) -> int:
    return int(max(table.glob("_delta_log/" + "[0-9]" * 20 + ".json")).stem)


def as_iceberg_has_it(rows: pa.Table) -> pa.Table:
    """Iceberg has no integers of less than 32 bits."""

    def widened(field: pa.Field) -> pa.Field:
        if pa.types.is_struct(field.type):
            return field.with_type(pa.struct(map(widened, field.type)))
        return field.with_type(pa.int32()) if field.type in (pa.int8(), pa.int16()) else field

    return rows.cast(pa.schema(map(widened, plain_schema(rows))))


def assert_iceberg_agrees(spark: SparkSession, table: Path, after: str = "") -> None:
    assert converted_version(table) == latest_version(table), after
    ours = as_iceberg_has_it(read_with_session(spark, table))
    assert_same_table(ours, open_iceberg(table).scan().to_arrow(), f"after {after}, pyiceberg")


def described(spark: SparkSession, table: str) -> dict[str, str]:
    """The section of DESCRIBE EXTENDED on Iceberg."""
    lines = [(row[0], row[1]) for row in spark.sql(f"DESCRIBE EXTENDED {table}").collect()]
    heading = ("# Delta Uniform Iceberg", "")
    return dict(lines[lines.index(heading) + 1 :]) if heading in lines else {}
