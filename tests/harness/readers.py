"""Has other engines read a Delta table, and compares what they see with what we see."""

import json
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import deltalake
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.connect.dataframe import DataFrame

from tests.harness.copying import link_at_rest, link_or_copy

DELTALAKE_LACKS = {
    "typeWidening",
    "typeWidening-preview",
    "variantShredding",
    "variantShredding-preview",
}
VARIANT = pa.struct([("value", pa.binary()), ("metadata", pa.binary())])


def find_tables(folder: Path) -> set[Path]:
    return {entry.parent.parent for entry in folder.rglob("_delta_log/" + "[0-9]" * 20 + ".*")}


def log_variants(table: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    """Copies of `table` that leave a reader no choice between commits and the last checkpoint."""
    table = link_at_rest(table, scratch / "whole")
    names = os.listdir(table / "_delta_log")
    commits = {int(name[:20]): name for name in names if re.fullmatch(r"\d{20}\.json", name)}
    checkpoints = {name for name in names if re.match(r"\d{20}\.checkpoint\.", name)}
    shortcuts = {name for name in names if name.endswith((".crc", ".compacted.json"))}

    def copy_without(label: str, unwanted: set[str]) -> tuple[str, Path]:
        copy = scratch / label
        shutil.copytree(table, copy, copy_function=link_or_copy)
        for name in unwanted | shortcuts:
            (copy / "_delta_log" / name).unlink(missing_ok=True)
        return label, copy

    if 0 in commits or not checkpoints:
        yield copy_without("commits", checkpoints | {"_last_checkpoint"})
    if checkpoints:
        newest = int(max(checkpoints)[:20])
        yield copy_without("checkpoint", {commits[v] for v in commits if v < newest})


def read_with_session(spark: SparkSession, table: Path) -> pa.Table:
    frame = spark.read.format("delta").load(str(table))
    try:
        return frame.toArrow()
    except pa.ArrowInvalid:
        # PySpark cannot convert a NULL variant as Spark sends it.
        return cast(DataFrame, frame)._to_table()[0]


def read_with_deltalake(table: Path) -> pa.Table | None:
    """None if the table uses a feature that `deltalake` is known to lack."""
    opened = deltalake.DeltaTable(table)
    if DELTALAKE_LACKS.intersection(opened.protocol().reader_features or []):
        return None
    return pa.table(deltalake.QueryBuilder().register("t", opened).execute("SELECT * FROM t"))


def plain_type(data_type: pa.DataType) -> pa.DataType:
    """The type without what each engine may choose: layout, nullability and names of parts."""
    if pa.types.is_dictionary(data_type):
        return plain_type(data_type.value_type)
    if data_type in (pa.string_view(), pa.large_string()):
        return pa.string()
    if data_type in (pa.binary_view(), pa.large_binary()):
        return pa.binary()
    if pa.types.is_timestamp(data_type) and data_type.tz:
        return pa.timestamp(data_type.unit, "UTC")
    if pa.types.is_struct(data_type) and {field.name for field in data_type} == set(VARIANT.names):
        return VARIANT
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, plain_type(field.type)) for field in data_type])
    if pa.types.is_map(data_type):
        return pa.map_(plain_type(data_type.key_type), plain_type(data_type.item_type))
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        return pa.list_(plain_type(data_type.value_type))
    return data_type


def plain_schema(table: pa.Table) -> pa.Schema:
    return pa.schema([(field.name, plain_type(field.type)) for field in table.schema])


def sorted_flat_table(table: pa.Table) -> pa.Table:
    numbered = table.cast(plain_schema(table)).rename_columns(
        [f"c{index}" for index in range(table.num_columns)]
    )
    return numbered.sort_by([(name, "ascending") for name in numbered.column_names])


def assert_same_table(ours: pa.Table, theirs: pa.Table, reader: str) -> None:
    """The same columns and the same rows, in any order."""
    schema = plain_schema(ours)
    assert plain_schema(theirs) == schema, f"{reader} sees\n{plain_schema(theirs)}\nnot\n{schema}"
    flat = not any(pa.types.is_nested(field.type) for field in schema)
    if flat and ours.num_rows > 1000 and sorted_flat_table(ours) == sorted_flat_table(theirs):
        return
    # As text, NaN equals itself and -0.0 differs from 0.0.
    our_rows, their_rows = (
        Counter(map(repr, table.cast(schema).to_pylist())) for table in (ours, theirs)
    )
    assert our_rows == their_rows, (
        f"{reader} lacks {list((our_rows - their_rows).elements())[:5]}"
        f" and adds {list((their_rows - our_rows).elements())[:5]}"
    )


def assert_parameters_are_text(table: Path) -> None:
    """Spark's DESCRIBE HISTORY fails on an operation's parameter that is an array or an object."""
    for commit in table.glob("_delta_log/" + "[0-9]" * 20 + ".json"):
        info = json.loads(commit.read_bytes().partition(b"\n")[0]).get("commitInfo", {})
        if info.get("engineInfo", "").startswith("deltawire"):
            values = info["operationParameters"].values()
            assert all(isinstance(value, str | None) for value in values), f"{commit}: {info}"


def check_table(table: Path, ours: SparkSession, judge: SparkSession | None = None) -> None:
    assert_parameters_are_text(table)
    expected = read_with_session(ours, table)
    with tempfile.TemporaryDirectory() as scratch:
        for label, copy in log_variants(table, Path(scratch)):
            source = f"reading {table} from its {label},"
            assert_same_table(expected, read_with_session(ours, copy), f"{source} the server")
            if (seen := read_with_deltalake(copy)) is not None:
                assert_same_table(expected, seen, f"{source} deltalake")
            if judge:
                assert_same_table(expected, read_with_session(judge, copy), f"{source} Spark")
