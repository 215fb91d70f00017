"""Each way in which Parquet lays out a flat column gives the same rows, under any filter."""

import datetime
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 20_000
SMALL_PAGES = {"data_page_size": 2000, "write_batch_size": 333, "row_group_size": 12_000}
LAYOUTS = {
    "one dictionary page": {},
    "small pages": SMALL_PAGES,
    "a page index": SMALL_PAGES | {"write_page_index": True, "store_decimal_as_integer": True},
    "a dictionary that overflows": SMALL_PAGES | {"dictionary_pagesize_limit": 1500},
    "plain": SMALL_PAGES | {"use_dictionary": False, "store_decimal_as_integer": True},
    "version 2": SMALL_PAGES | {"data_page_version": "2.0", "write_page_index": True},
    "version 1.0": SMALL_PAGES | {"version": "1.0", "compression": "none"},
    "other encodings": SMALL_PAGES
    | {
        "use_dictionary": False,
        "column_encoding": {"id": "DELTA_BINARY_PACKED", "ratio": "BYTE_STREAM_SPLIT"},
    },
}
CONDITIONS = [
    "true",
    "id BETWEEN 11990 AND 12010 OR id = 19999",
    "small = 3 AND word LIKE 'w%7'",
    "small IS NULL AND price > 0",
    "word IS NULL OR word = 'é'",
    "day > DATE '2020-01-20' AND big < small AND late IS NOT NULL",
    "small <> 0 AND 12 % small = 0",
    "CASE WHEN small = 0 THEN false ELSE 12 % small = 0 END",
    "coalesce(small, 7) = 7 AND note LIKE '%5%'",
]


@pytest.fixture(scope="module")
def rows():
    draw = random.Random(1)

    def column(data_type, value, nulls=0.2):
        values = [None if draw.random() < nulls else value(row) for row in range(ROWS)]
        return pa.array(values, data_type)

    def decimals(precision):
        most = 10**precision - 1
        return column(
            pa.decimal128(precision, 2), lambda _: Decimal(f"{draw.randint(-most, most)}e-2")
        )

    first_day, words = datetime.date(2020, 1, 1), ["", "é", *(f"w{n}" for n in range(300))]
    table = pa.table(
        {
            "id": column(pa.int64(), lambda row: row, nulls=0),
            "small": column(pa.int32(), lambda _: draw.randint(-5, 5)),
            "big": column(pa.int64(), lambda _: draw.randint(-(2**63), 2**63 - 1)),
            "late": column(pa.int32(), lambda row: row // 500 if row > 15_000 else None, nulls=0),
            "never": column(pa.int64(), int, nulls=1),
            "day": column(pa.date32(), lambda row: first_day + datetime.timedelta(row % 40)),
            "ratio": column(pa.float64(), lambda _: draw.random()),
            "single": column(pa.float32(), lambda _: draw.randint(-99, 99) / 4),
            "price": decimals(7),
            "total": decimals(17),
            "huge": decimals(38),
            "word": column(pa.string(), lambda _: draw.choice(words), nulls=0.5),
            "kind": column(pa.string(), lambda row: f"longer than a view holds {row % 3}"),
            "note": column(pa.string(), lambda row: f"a note of its own for row {row}"),
        }
    )
    return table.cast(table.schema.set(0, table.field("id").with_nullable(False)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_are_those_that_were_written(spark, tmp_path, rows, layout):
    pq.write_table(rows, tmp_path / "rows.parquet", **LAYOUTS[layout])
    stored = spark.read.parquet(str(tmp_path / "rows.parquet"))
    for condition in CONDITIONS:
        expected = pa.table(duckdb.from_arrow(rows).filter(condition).order("id"))
        assert expected.num_rows > 0, condition
        assert stored.where(condition).toArrow().cast(expected.schema) == expected, condition
