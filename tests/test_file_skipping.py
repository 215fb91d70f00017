"""Which files a query reads, and that no shortcut changes its answer."""

import json
import re
import struct
import zlib

import pytest
from pyspark.errors import PySparkException


@pytest.fixture
def files(capsys):
    """How many files a query reads and how many it skips."""

    def counts(frame):
        frame.explain()
        found = re.search(r"files_read=(\d+), files_skipped=(\d+)", capsys.readouterr().out)
        return int(found[1]), int(found[2])

    return counts


def delta_table(spark, path, *queries, partition_by=()):
    for query in queries:
        writer = spark.sql(query).write.format("delta").mode("append")
        writer.partitionBy(*partition_by).save(str(path))
    return spark.read.format("delta").load(str(path))


def test_statistics_skip_files(spark, tmp_path, files):
    query = "SELECT id, named_struct('x', -id) s, date_add(DATE'2020-01-01', int(id)) d FROM range"
    table = delta_table(spark, tmp_path, *(f"{query}({n}, {n + 10})" for n in (0, 10, 20)))
    for condition, rows, read in [
        ("id = 15", 1, 1),
        ("id IN (1, 25)", 2, 2),
        ("id > 29", 0, 0),
        ("s.x < -19", 10, 1),
        ("d BETWEEN DATE('2020-01-09') AND DATE('2020-01-12')", 4, 2),
        ("id IS NULL", 0, 0),
        ("id % 10 = 0", 3, 3),
    ]:
        frame = table.where(condition)
        assert (len(frame.collect()), files(frame)) == (rows, (read, 3 - read)), condition


@pytest.mark.parametrize("source", ["delta", "parquet", "csv"])
def test_odd_partition_values_skip_the_other_files(spark, tmp_path, files, source):
    values = ["x/y", "50%", "q%41", "k=v", "two words", "é+", None]
    rows = spark.createDataFrame(list(enumerate(values)), "id INT, k STRING")
    rows.write.format(source).partitionBy("k").save(str(tmp_path / "t"))
    table = spark.read.format(source).load(str(tmp_path / "t"))
    for position, value in enumerate(values):
        frame = table.where(table.k.isNull() if value is None else table.k == value)
        assert [(int(row[0]), row.k) for row in frame.collect()] == [(position, value)]
        assert files(frame) == (1, len(values) - 1)


def test_bounds_are_not_taken_for_values(spark, tmp_path):
    long = "z" * 40
    table = delta_table(
        spark,
        tmp_path,
        f"""SELECT * FROM VALUES
            ('{long}a', TIMESTAMP'2020-01-01 00:00:00.000001', 1.0d, 5),
            ('{long}b', TIMESTAMP'2020-01-01 00:00:00.000999', double('NaN'), NULL)
            AS t(s, t, f, n)""",
    )
    for condition in [f"s > '{long}a'", "t > TIMESTAMP'2020-01-01 00:00:00.0005'", "f > 2"]:
        assert table.where(condition).count() == 1, condition
    assert table.selectExpr("max(s)").first()[0] == long + "b"
    assert [row.n for row in table.where("f > 0").orderBy("n").collect()] == [None, 5]


def test_shortcuts_heed_deletion_vectors(spark, tmp_path):
    delta_table(spark, tmp_path, "SELECT id FROM range(0, 1000, 1, 1)")
    log = tmp_path / "_delta_log"
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    (add,) = [action["add"] for action in actions if "add" in action]

    # One roaring bitmap with one array container, which holds the rows 0 to 99.
    bitmap = struct.pack("<IQIIIHHI100H", 1681511377, 1, 0, 12346, 1, 0, 99, 16, *range(100))
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (tmp_path / "vector.bin").write_bytes(framed)
    vector = {
        "storageType": "p",
        "pathOrInlineDv": (tmp_path / "vector.bin").as_uri(),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": 100,
    }
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    stats = json.dumps(json.loads(add["stats"]) | {"tightBounds": False})
    commit = [
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector, "stats": stats}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))

    table = spark.read.format("delta").load(str(tmp_path))
    assert table.count() == 900
    assert table.selectExpr("min(id)").first()[0] == 100
    assert [row.id for row in table.limit(5).collect()] == [100, 101, 102, 103, 104]
    assert table.where("100 div (id - 50) = 2").count() == 1


def test_the_log_gives_min_and_max_only_where_it_has_them_exactly(spark, tmp_path):
    def ask(columns):
        sql = f"SELECT {columns} FROM delta.`{tmp_path}`"
        reads_files = "files_read" in spark.sql(f"EXPLAIN {sql}").first()[0]
        return *spark.sql(sql).first(), reads_files

    rows = "SELECT id, DATE'2020-01-01' + int(id) d, if(id < 10, id, NULL) early FROM range"
    delta_table(spark, tmp_path, f"{rows}(-3, 10)", f"{rows}(10, 20)")
    assert ask("min(id), max(id), day(max(d)), count(*)") == (-3, 19, 20, 23, False)
    assert ask("max(early)") == (9, True)
    assert ask("max(id) FILTER (WHERE early < 5)") == (4, True)
    assert ask("max(id), count(early)") == (19, 13, True)

    vectors = "delta.enableDeletionVectors = true"
    spark.sql(f"ALTER TABLE delta.`{tmp_path}` SET TBLPROPERTIES ({vectors})")
    spark.sql(f"DELETE FROM delta.`{tmp_path}` WHERE id = 19")
    assert ask("max(id), count(*)") == (18, 22, True)


@pytest.mark.unchecked_tables("A data file is removed.")
def test_a_missing_file_fails_only_the_queries_that_need_it(spark, tmp_path):
    table = delta_table(spark, tmp_path, "SELECT id, id k FROM range(2)", partition_by=["k"])
    (lost,) = tmp_path.glob("k=1/*.parquet")
    lost.unlink()
    assert table.where("k = 0").collect() == [(0, 0)]
    with pytest.raises(PySparkException, match=lost.name) as raised:
        table.collect()
    assert raised.value.getCondition() == "FAILED_READ_FILE.FILE_NOT_EXIST"
