"""Plain files that are large, damaged, or written by other programs."""

import bz2
import csv
import gzip
import json
import zlib
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

ROWS = 60_000


def condition_of(action):
    with pytest.raises(PySparkException) as raised:
        action()
    return raised.value.getCondition(), str(raised.value)


def note(row):
    return f"é {row} " + "x" * (row % 90)


def assert_all_rows(frame, text=note):
    table = frame.toArrow().sort_by("id")
    assert table["id"].to_pylist() == list(range(ROWS))
    assert table["note"].to_pylist() == [text(row) for row in range(ROWS)]


def in_two_streams(pack):
    return lambda data: pack(data[:1000]) + pack(data[1000:])


@pytest.mark.parametrize(
    ("name", "line_end", "pack"),
    [
        ("a.csv", "\n", bytes),
        ("a.csv", "\r\n", bytes),
        ("a.csv.gz", "\n", gzip.compress),
        ("a.csv.bz2", "\n", bz2.compress),
        ("a.csv.deflate", "\n", zlib.compress),
        ("a.csv.bz2", "\n", in_two_streams(bz2.compress)),
        ("a.csv.zst", "\n", in_two_streams(lambda part: pa.compress(part, "zstd", asbytes=True))),
    ],
)
def test_a_large_csv_file_gives_each_row_once(spark, tmp_path, name, line_end, pack):
    lines = ["id,note", *(f"{row},{note(row)}" for row in range(ROWS))]
    (tmp_path / name).write_bytes(pack(line_end.join(lines).encode()))
    assert_all_rows(spark.read.csv(str(tmp_path), "id INT, note STRING", header=True))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_large_text_file_keeps_its_empty_lines(spark, tmp_path, line_end):
    # Lines this short put a break at, or across, every boundary between pieces and blocks.
    count = 3_000_001 // len(line_end)
    (tmp_path / "a.txt").write_bytes(("x" + line_end * count).encode())
    assert spark.read.text(str(tmp_path)).count() == count


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "deflate", "lz4", "snappy"])
def test_a_codec_reads_what_it_wrote_and_notices_a_cut(spark, tmp_path, codec):
    notes = spark.range(0, ROWS, 1, 1).selectExpr("id", "concat('é ', id) AS note")
    notes.write.json(str(tmp_path / "out"), compression=codec)
    frame = spark.read.json(str(tmp_path / "out"), notes.schema)
    assert_all_rows(frame, lambda row: f"é {row}")
    [path] = (tmp_path / "out").glob("part-*")
    path.write_bytes(path.read_bytes()[:-3])
    assert condition_of(frame.count)[0] == "FAILED_READ_FILE.NO_HINT"


def test_records_that_span_lines_also_span_blocks(spark, tmp_path):
    def text(row):
        return f'"{row}",\n{note(row)}\n'

    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows((row, text(row)) for row in range(ROWS))
    frame = spark.read.csv(str(tmp_path), "id INT, note STRING", multiLine=True, escape='"')
    assert_all_rows(frame, text)


def test_a_large_json_file_gives_each_row_once(spark, tmp_path):
    lines = (json.dumps({"id": row, "note": note(row)}) for row in range(ROWS))
    (tmp_path / "a.json").write_text("\n".join(lines))
    assert_all_rows(spark.read.json(str(tmp_path)))


def test_inference_sees_the_last_row(spark, tmp_path):
    (tmp_path / "a.csv").write_text(f"1,{'x' * 100}\n" * 90_000 + "1.5,x\n")
    assert spark.read.csv(str(tmp_path), inferSchema=True).dtypes[0] == ("_c0", "double")


def test_an_option_that_is_not_honoured_is_refused_by_name(spark, tmp_path):
    (tmp_path / "a.csv").write_text("1\n")
    for option, value in [("locale", "ar-EG"), ("singleVariantColumn", "v")]:
        frame = spark.read.option(option, value).csv(str(tmp_path))
        condition, message = condition_of(frame.collect)
        assert condition == "UNSUPPORTED_FEATURE"
        assert option in message


def test_int96_keeps_distant_years(spark, tmp_path):
    moments = [datetime(1600, 2, 29, 1, 2, 3, 4), datetime(9999, 12, 31, 23, 59, 59, 999_999)]
    table = pa.table({"t": moments, "nested": [[{"t": moment}] for moment in moments]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    rows = spark.read.parquet(str(tmp_path)).selectExpr("string(t)", "string(nested[0].t)")
    assert sorted(map(tuple, rows.collect())) == [(str(moment),) * 2 for moment in moments]


def test_nanoseconds_round_down(spark, tmp_path):
    table = pa.table({"t": pa.array([-1], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "a.parquet")
    assert spark.read.parquet(str(tmp_path)).first().t == datetime(
        1969, 12, 31, 23, 59, 59, 999_999
    )


def test_the_legacy_calendar_is_converted_or_refused(spark, tmp_path):
    first_julian_day = pa.array([-719_164], pa.date32())
    table = pa.table({"d": first_julian_day, "t": pa.array([-(2**53)], pa.timestamp("us", "UTC"))})
    table = table.replace_schema_metadata({"org.apache.spark.version": "2.4.8"})
    pq.write_table(table, tmp_path / "a.parquet")
    frame = spark.read.parquet(str(tmp_path))
    assert frame.where("d = DATE'0001-01-01'").select("d").first().d == date(1, 1, 1)
    assert condition_of(frame.collect)[0].endswith("READ_ANCIENT_DATETIME")


def test_older_files_are_read_in_a_wider_schema(spark, tmp_path):
    table = pa.table({"N": pa.array([7], pa.int32()), "s": [{"a": Decimal("1.5")}]})
    pq.write_table(table, tmp_path / "a.parquet")
    schema = "n DOUBLE, s STRUCT<added: INT, A: DECIMAL(9,3)>, gone ARRAY<INT>"
    frame = spark.read.schema(schema).parquet(str(tmp_path)).where("n > 6.5 AND gone IS NULL")
    assert frame.collect() == [(7.0, (None, Decimal("1.500")), None)]


def test_row_group_statistics_do_not_hide_nan(spark, tmp_path):
    pq.write_table(pa.table({"x": [1.0, float("nan")]}), tmp_path / "a.parquet")
    assert spark.read.parquet(str(tmp_path)).where("x > 5").count() == 1


def test_joins_and_sorts_that_filter_the_scan_lose_no_row(spark, tmp_path):
    keys = [None if row % 11 == 0 else row // 3 for row in range(ROWS)]
    table = pa.table({"id": range(ROWS), "k": keys})
    pq.write_table(table, tmp_path / "big", row_group_size=7000, write_page_index=True)
    pq.write_table(pa.table({"k": [5, 11_000, 19_999, None]}), tmp_path / "small")
    big, small = (spark.read.parquet(str(tmp_path / name)) for name in ("big", "small"))
    matched = [row for row, key in enumerate(keys) if key in (5, 11_000, 19_999)]
    assert sorted(row.id for row in big.join(small, "k").collect()) == matched
    assert big.join(small, "k", "left_anti").count() == ROWS - len(matched)
    assert big.join(small, big.k.eqNullSafe(small.k)).count() == len(matched) + keys.count(None)
    assert [row.id for row in big.orderBy("k", "id").limit(3).collect()] == [0, 11, 22]


def test_damaged_pages_name_their_file(spark, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"id": range(5000)}), path)
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 300 + whole[304:])
    condition, message = condition_of(spark.read.parquet(str(tmp_path)).collect)
    assert condition == "FAILED_READ_FILE.NO_HINT"
    assert "a.parquet" in message


def test_a_failed_overwrite_keeps_the_old_files(spark, tmp_path):
    spark.range(50).write.parquet(str(tmp_path / "out"))
    failing = spark.range(100_000).selectExpr("10 div (id - 99999) AS id")
    writer = failing.write.mode("overwrite")
    assert condition_of(lambda: writer.parquet(str(tmp_path / "out")))[0] == "DIVIDE_BY_ZERO"
    assert spark.read.parquet(str(tmp_path / "out")).count() == 50


def test_a_folder_can_be_overwritten_from_itself(spark, tmp_path):
    out = str(tmp_path / "out")
    spark.range(50).selectExpr("id", "id % 5 AS k").write.partitionBy("k").parquet(out)
    spark.read.parquet(out).where("k = 1").write.mode("overwrite").partitionBy("k").parquet(out)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["_SUCCESS", "k=1"]
    assert spark.read.parquet(out).count() == 10


@pytest.mark.parametrize("codec", ["zstd", "gzip", "snappy", "uncompressed"])
def test_the_session_chooses_the_codec(spark, tmp_path, codec):
    spark.conf.set("spark.sql.parquet.compression.codec", codec)
    spark.range(0, 25, 1, 1).write.option("maxRecordsPerFile", 10).parquet(str(tmp_path / "out"))
    groups = [pq.read_metadata(path).row_group(0) for path in (tmp_path / "out").glob("part-*")]
    assert sorted(group.num_rows for group in groups) == [5, 10, 10]
    assert {group.column(0).compression for group in groups} == {codec.upper()}


def test_long_and_short_runs_of_a_partition_keep_their_order(spark, tmp_path):
    part = "if(id BETWEEN 20000 AND 21000, id % 3, id DIV 3000 % 3)"
    rows = spark.range(0, 40_000, 1, 1).selectExpr("id", f"{part} AS part")
    rows.write.partitionBy("part").parquet(str(tmp_path / "t"))
    for number in range(3):
        (file,) = (tmp_path / "t" / f"part={number}").glob("*.parquet")
        expected = [row.id for row in rows.where(f"part = {number}").collect()]
        assert pq.read_table(file)["id"].to_pylist() == expected


def test_a_large_partition_that_comes_back_gets_one_more_file(spark, tmp_path):
    rows = spark.range(0, 480_000, 1, 1).selectExpr(
        "id", "id DIV 80000 % 2 AS part", "lpad(id, 64, 'x') AS text"
    )
    rows.write.option("compression", "none").partitionBy("part").parquet(str(tmp_path / "t"))
    for number, expected in enumerate([[80_000, 160_000], [240_000]]):
        files = sorted((tmp_path / "t" / f"part={number}").glob("*.parquet"))
        assert [pq.read_metadata(file).num_rows for file in files] == expected


@pytest.mark.parametrize(
    "odd",
    ["-0", "+7", "007", " 7", '"7"', '""', "7.", "1e3", "7d", "NaN", "inf", "2147483648", "-"],
)
def test_a_csv_number_reads_the_same_where_each_field_is_measured(spark, tmp_path, odd):
    for at, schema in enumerate(["a INT, b INT", "a INT, b BIGINT", "a INT, b DOUBLE"]):
        (tmp_path / f"{at}.csv").write_text(f"1,-12\n2,\n3,{odd}\n")
        plain, measured = (
            spark.read.csv(str(tmp_path / f"{at}.csv"), schema, maxCharsPerColumn=most).collect()
            for most in (-1, 99)
        )
        assert plain[:2] == [(1, -12), (2, None)]
        assert repr(plain) == repr(measured)
