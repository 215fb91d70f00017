"""A change to a few rows of a large file copies the column chunks that stay the same."""

import json
from datetime import date
from decimal import Decimal

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

from tests.harness.model import OPERATIONS, Model

PATCH_FROM = "spark.deltawire.change.patchFromBytes"
GROUP_ROWS = 100
ROWS = [
    {
        "id": n,
        "name": None if n % 7 == 0 else f"a name of some length, {n:03}",
        "price": Decimal(n) / 4,
        "day": date.fromordinal(738000 + n),
        "score": float("nan") if n == 250 else n / 2,
    }
    for n in range(3 * GROUP_ROWS)
]
SCHEMA = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False, metadata={"PARQUET:field_id": "7"}),
        ("name", pa.string()),
        ("price", pa.decimal128(12, 2)),
        ("day", pa.date32()),
        ("score", pa.float64()),
    ]
)


@pytest.fixture(autouse=True)
def patching_any_file(spark):
    spark.conf.set(PATCH_FROM, 0)


@pytest.fixture
def table(spark, tmp_path):
    """One file of three row groups, without the dictionaries that our own encoding would have."""
    pq.write_table(
        pa.Table.from_pylist(ROWS, SCHEMA),
        tmp_path / "first.parquet",
        row_group_size=GROUP_ROWS,
        use_dictionary=False,
        write_page_index=True,
        store_decimal_as_integer=True,
    )
    spark.sql(f"CONVERT TO DELTA parquet.`{tmp_path}`")
    return f"delta.`{tmp_path}`"


def added(path):
    """The files of the last commit, largest first."""
    lines = max((path / "_delta_log").glob("*.json")).read_text().splitlines()
    adds = [action["add"] for action in map(json.loads, lines) if "add" in action]
    return sorted(adds, key=lambda add: -add["size"])


def encoded(path):
    """For each row group of the largest new file, the columns that were not copied."""
    footer = pq.read_metadata(path / added(path)[0]["path"]).to_dict()
    return [
        [chunk["path_in_schema"] for chunk in group["columns"] if chunk["has_dictionary_page"]]
        for group in footer["row_groups"]
    ]


def assert_holds(spark, table, path, rows):
    """Also that the statistics of the new files are those that reading them gives."""
    found = spark.sql(f"SELECT * FROM {table} ORDER BY id").collect()
    assert repr([row.asDict() for row in found]) == repr(
        pa.Table.from_pylist(rows, SCHEMA.set(0, pa.field("id", pa.int64())))
        .sort_by([("id", "ascending", "at_start")])
        .to_pylist()
    )
    written = {add["path"]: json.loads(add["stats"]) for add in added(path)}
    spark.sql(f"ANALYZE TABLE {table} COMPUTE DELTA STATISTICS")
    measured = {add["path"]: json.loads(add["stats"]) for add in added(path)}
    assert written == {name: measured[name] for name in written}


def test_an_update_encodes_only_the_chunks_whose_values_change(spark, table, tmp_path):
    spark.sql(f"""UPDATE {table} SET name = if(id = 8, NULL, 'z'), price = if(id = 299, 0, price)
        WHERE id IN (0, 8, 99) OR id > 280""")
    assert encoded(tmp_path) == [["name"], [], ["name", "price"]]
    assert [row.id for row in spark.table(table).collect()] == list(range(len(ROWS)))
    rows = [row | {"name": "z"} if row["id"] in (0, 99) or row["id"] > 280 else row for row in ROWS]
    rows[8], rows[299] = rows[8] | {"name": None}, rows[299] | {"price": Decimal(0)}
    assert_holds(spark, table, tmp_path, rows)


def test_a_merge_updates_deletes_and_inserts(spark, table, tmp_path):
    spark.sql(f"""MERGE INTO {table} t USING VALUES (150), (205), (7), (5), (900) s(id)
        ON t.id = s.id
        WHEN MATCHED AND s.id = 5 THEN DELETE
        WHEN MATCHED THEN UPDATE SET score = -s.id
        WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)""")
    assert encoded(tmp_path) == [SCHEMA.names, ["score"], ["score"]]
    rows = [row | {"score": -row["id"]} if row["id"] in (7, 150, 205) else row for row in ROWS]
    assert_holds(spark, table, tmp_path, [*rows[:5], *rows[6:], {"id": 900}])


def test_a_delete_drops_a_whole_row_group_and_narrows_the_bounds(spark, table, tmp_path):
    spark.sql(f"DELETE FROM {table} WHERE id >= 200")
    assert encoded(tmp_path) == [[], []]
    assert json.loads(added(tmp_path)[0]["stats"])["maxValues"]["score"] == 99.5
    assert_holds(spark, table, tmp_path, ROWS[:200])


def test_a_null_does_not_go_into_a_column_that_the_file_requires(spark, table, tmp_path):
    spark.sql(f"ALTER TABLE {table} ALTER COLUMN id DROP NOT NULL")
    spark.sql(f"UPDATE {table} SET id = NULL WHERE id = 0")
    assert encoded(tmp_path) == [SCHEMA.names, [], []]
    assert_holds(spark, table, tmp_path, [ROWS[0] | {"id": None}, *ROWS[1:]])


def test_rows_that_a_vector_deleted_stay_deleted(spark, table, tmp_path):
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    spark.sql(f"DELETE FROM {table} WHERE id = 100")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = false)")
    spark.sql(f"UPDATE {table} SET day = NULL WHERE id = 0")
    assert encoded(tmp_path) == [["day"], SCHEMA.names, []]
    assert_holds(spark, table, tmp_path, [ROWS[0] | {"day": None}, *ROWS[1:100], *ROWS[101:]])


@pytest.mark.parametrize(
    "before",
    [
        "SET spark.sql.parquet.compression.codec = zstd",
        "SET spark.sql.files.maxRecordsPerFile = 299",
        f"SET {PATCH_FROM} = 1000000",
        "ALTER TABLE {} ADD COLUMN more INT",
        "ALTER TABLE {} SET TBLPROPERTIES (delta.enableRowTracking = true)",
    ],
)
def test_a_file_unlike_the_new_one_is_written_whole(spark, table, tmp_path, before):
    spark.sql(before.format(table))
    spark.sql(f"UPDATE {table} SET name = 'z' WHERE id = 0")
    assert [columns[:5] for columns in encoded(tmp_path)] == [SCHEMA.names]
    assert spark.table(table).count() == len(ROWS)


def test_a_broken_constraint_leaves_no_file(spark, table, tmp_path):
    spark.sql(f"ALTER TABLE {table} ADD CONSTRAINT cheap CHECK (price < 100)")
    with pytest.raises(PySparkException, match="cheap"):
        spark.sql(f"UPDATE {table} SET price = 100 WHERE id = 5")
    assert [file.name for file in tmp_path.glob("*.parquet")] == ["first.parquet"]


@pytest.mark.parametrize("mapping", ["none", "id"])
def test_nested_values_and_moves_between_partitions(spark, tmp_path, mapping):
    changes = [
        "UPDATE {} SET s.x = -0.0D WHERE id IN (0, 9)",
        "UPDATE {} SET list = NULL, m = map('new', id), v = parse_json('[]') WHERE id IN (3, 4)",
        "UPDATE {} SET p = if(id = 10, NULL, p), s = NULL WHERE id IN (10, 12)",
        "DELETE FROM {} WHERE id = 20",
    ]
    results = []
    for name, least in {"patched": 0, "plain": 2**40}.items():
        table = f"delta.`{tmp_path / name}`"
        spark.conf.set(PATCH_FROM, least)
        spark.sql(f"""CREATE TABLE {table} USING DELTA PARTITIONED BY (p)
            TBLPROPERTIES (delta.columnMapping.mode = '{mapping}') AS
            SELECT id, concat('a/', id % 2) AS p, if(id = 6, NULL, struct(id * 1D AS x)) AS s,
                if(id = 8, NULL, array(id, NULL)) AS list, map('k', id) AS m, parse_json('1') AS v
            FROM range(40)""")
        for change in changes:
            spark.sql(change.format(table))
        rows = spark.sql(f"SELECT * EXCEPT (v), to_json(v) FROM {table}").collect()
        results.append([repr(row) for row in sorted(rows, key=lambda row: row.id)])
        odd = [row.id for row in rows if row.id % 2]
        assert (odd == sorted(odd)) == (name == "patched")
    assert results[0] == results[1]


def test_a_file_of_deltalake_is_patched(spark, tmp_path):
    deltalake.write_deltalake(tmp_path, pa.Table.from_pylist(ROWS, SCHEMA))
    spark.sql(f"UPDATE delta.`{tmp_path}` SET name = 'z' WHERE id = 0")
    rows = deltalake.DeltaTable(tmp_path).to_pyarrow_table().slice(0, 2).to_pylist()
    assert rows == [ROWS[0] | {"name": "z"}, ROWS[1]]


@pytest.mark.parametrize("partitioned", [False, True], ids=["whole", "partitioned"])
def test_a_random_sequence(spark, tmp_path, partitioned):
    model = Model(spark, tmp_path / "t", f"patching {partitioned}", partitioned, False)
    steps = [*OPERATIONS, *model.chance.choices(list(OPERATIONS), list(OPERATIONS.values()), k=10)]
    model.chance.shuffle(steps)
    for operation in ["append", "append", *steps]:
        model.run(operation)
    model.check_past()
