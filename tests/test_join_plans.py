"""Joins are reordered and filter each other's scans, and none of that changes an answer."""

import random
import re
from collections import Counter

import deltalake
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

SIZES = {"tiny": 6, "small": 60, "medium": 500, "large": 3000}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Tables with keys that are dense, repeated, far apart and text, all with some NULLs."""
    folder, draw = tmp_path_factory.mktemp("joins"), random.Random(1)
    for name, size in SIZES.items():

        def keys(form, size=size):
            return [None if draw.random() < 0.1 else form(draw.randrange(400)) for _ in range(size)]

        columns = {
            "id": range(size),
            "a": keys(int),
            "b": keys(lambda key: key % 150),
            "far": keys(lambda key: (key - 200) * 2**55),
            "text": keys(lambda key: "k" * (key % 20) + str(key)),
            "part": [row % 3 for row in range(size)],
        }
        deltalake.write_deltalake(folder / name, pa.table(columns), partition_by="part")
    return folder


@pytest.fixture
def duck(spark, folder):
    duck = duckdb.connect()
    for name in SIZES:
        spark.read.format("delta").load(str(folder / name)).createTempView(name)
        duck.read_parquet(f"{folder / name}/*/*.parquet").create_view(name)
    return duck


def random_source(draw):
    table = draw.choice(list(SIZES))
    grouped = "min(id) id, a, max(b) b, max(far) far, max(text) text"
    return draw.choice(
        [
            table,
            table,
            f"(SELECT * FROM {table} WHERE id % 3 > 0)",
            f"(SELECT {grouped} FROM {table} GROUP BY a)",
            f"(SELECT * FROM {table} ORDER BY id LIMIT 40)",
            f"(SELECT * FROM {table} UNION ALL SELECT * FROM small)",
        ]
    )


def random_condition(draw, own, others):
    def key():
        left, right = draw.choice(
            ["id id", "a id", "id a", "a a", "b a", "far far", "text text"]
        ).split()
        return f"{own}.{left} = {draw.choice(others)}.{right}"

    more = ["", "", "", f" AND {key()}", f" AND {own}.b <= {draw.choice(others)}.a"]
    return key() + draw.choice(more)


def random_query(draw):
    names, joins, tests = ["t0"], f"{random_source(draw)} t0", ["true"]
    for number in range(1, draw.randint(3, 6)):
        own, source = f"t{number}", random_source(draw)
        condition = random_condition(draw, own, names)
        kind = draw.choice(["INNER"] * 5 + ["LEFT", "RIGHT", "FULL", "EXISTS", "NOT EXISTS"])
        if "EXISTS" in kind:
            tests.append(f"{kind} (SELECT 1 FROM {source} {own} WHERE {condition})")
        else:
            joins += f" {kind} JOIN {source} {own} ON {condition}"
            names.append(own)
    sums = ", ".join(f"sum({name}.id)" for name in draw.sample(names, min(2, len(names))))
    key = f"{draw.choice(names)}.b"
    return f"SELECT {key}, count(*), {sums} FROM {joins} WHERE {' AND '.join(tests)} GROUP BY 1"


def test_random_joins_agree_with_duckdb(spark, duck, pytestconfig):
    found_rows = 0
    for seed in range(20 * pytestconfig.option.seeds):
        sql = random_query(random.Random(seed))
        expected = duck.sql(sql).fetchall()
        assert Counter(map(tuple, spark.sql(sql).collect())) == Counter(expected), sql
        found_rows += bool(expected)
    assert found_rows > 20


def test_a_chain_too_long_to_try_every_order(spark, duck):
    joins = " ".join(f"JOIN small t{n} ON t{n}.id = t{n - 1}.id" for n in range(1, 30))
    sql = f"SELECT count(*), sum(t29.a) FROM large t0 {joins} WHERE t17.b > 50"
    assert spark.sql(sql).collect() == duck.sql(sql).fetchall()


def scans(spark, sql):
    """Each table with the columns that joins filter it by. Built sides come first."""
    plan = spark.sql(f"EXPLAIN {sql}").first()[0]
    return re.findall(r"/(\w+)/?, files_read.*?(?:join_keys=\[(.*)\])?$", plan, flags=re.M)


def test_the_written_order_does_not_matter(spark, duck):
    for tables in ["large l, medium m, small s", "small s, large l, medium m"]:
        sql = f"SELECT sum(l.b) FROM {tables} WHERE l.a = m.id AND m.b = s.id AND s.a < 40"
        assert scans(spark, sql) == [("small", ""), ("medium", "b"), ("large", "a")]


def test_keys_pass_a_grouping_but_not_a_limit_or_a_random_draw(spark, duck):
    for source, keys in [
        ("SELECT a, sum(b) b FROM large GROUP BY a", "a"),
        ("SELECT a, b FROM large LIMIT 2000", ""),
        ("SELECT a, rand(1) b FROM large", ""),
    ]:
        sql = f"SELECT l.b FROM tiny t JOIN ({source}) l ON t.id = l.a"
        assert scans(spark, sql) == [("tiny", ""), ("large", keys)]


def test_a_condition_that_can_fail_sees_only_the_rows_it_was_written_for(spark, duck):
    # Joining the tiny table first would be cheaper, and would divide by zero.
    sql = """SELECT count(*) FROM medium m JOIN large l ON m.id = l.id AND m.id > l.part
        JOIN tiny t ON t.id = 5 div m.id"""
    assert spark.sql(sql).collect() == [(497,)]


@pytest.mark.unchecked_tables("A data file is removed.")
def test_a_partition_that_no_key_names_is_not_opened(spark, tmp_path):
    rows = spark.sql("SELECT id, id % 3 AS part FROM range(300)")
    rows.write.format("delta").partitionBy("part").save(str(tmp_path))
    for file in tmp_path.glob("part=1/*.parquet"):
        file.unlink()
    sql = f"SELECT count(id) FROM delta.`{tmp_path}` JOIN VALUES (0L), (2L) v(part) USING (part)"
    assert spark.sql(sql).collect() == [(200,)]


@pytest.mark.parametrize("step", [1, 2**40])
def test_pages_between_the_keys_are_not_read(spark, tmp_path, step):
    file, rows = tmp_path / "sorted.parquet", pa.table({"id": range(0, 9000 * step, step)})
    small_pages = {"data_page_size": 800, "write_batch_size": 100, "write_page_index": True}
    pq.write_table(rows, file, use_dictionary=False, **small_pages)
    stored, middle = bytearray(file.read_bytes()), pq.read_metadata(file).row_group(0).column(0)
    start = middle.data_page_offset + middle.total_compressed_size // 2
    stored[start : start + 2000] = b"\xff" * 2000
    file.write_bytes(stored)

    def found(*positions):
        keys = ", ".join(f"({position * step}L)" for position in positions)
        sql = f"SELECT id FROM parquet.`{file}` JOIN VALUES {keys} v(id) USING (id)"
        return sorted(row.id // step for row in spark.sql(sql).collect())

    assert found(0, 99, 100, 8999, 9000) == [0, 99, 100, 8999]
    with pytest.raises(PySparkException, match="FAILED_READ_FILE"):
        found(*range(0, 9000, 50))
