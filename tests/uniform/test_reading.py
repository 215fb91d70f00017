"""pyiceberg reads the rows that we read, after every kind of change."""

import json

import pyarrow.parquet
import pytest

from tests.harness.iceberg import assert_iceberg_agrees, latest_version, open_iceberg, uniform

COLUMNS = """id BIGINT NOT NULL, part STRING, tiny TINYINT, price DECIMAL(12, 2), at TIMESTAMP,
    local TIMESTAMP_NTZ, tags ARRAY<ARRAY<STRING>>, counts MAP<STRING, ARRAY<INT>>,
    buyer STRUCT<name: STRING, pets: ARRAY<STRUCT<age: INT, toys: MAP<INT, DOUBLE>>>>"""
LAYOUTS = {"partitioned": "PARTITIONED BY (part)", "clustered": "CLUSTER BY (price, buyer.name)"}


def rows(start, end):
    return f"""SELECT id, element_at(array('x/y', '50%', 'two words', NULL), int(id % 4) + 1) part,
        tinyint(id % 100) tiny, id / 4 price, timestamp_micros(id * 1234567) at,
        TIMESTAMP_NTZ '1600-01-01 00:00:00.000001' local,
        if(id % 5 = 0, NULL, array(array('a', NULL), array())) tags,
        map('k', array(int(id), NULL)) counts,
        if(id % 7 = 0, NULL, struct('n' || id name,
            array(struct(int(id) age, map(1, id / 2) toys)) pets)) buyer
        FROM range({start}, {end})"""


def scanned_files(folder, condition):
    return len(list(open_iceberg(folder).scan(row_filter=condition).plan_files()))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_kind_of_change(spark, run, folder, layout, version):
    properties = uniform(version, "delta.enableChangeDataFeed = true")
    run(
        f"CREATE TABLE $T ({COLUMNS}) USING DELTA {LAYOUTS[layout]} {properties}",
        f"INSERT INTO $T {rows(0, 40)}",
        f"INSERT OVERWRITE $T {rows(20, 120)}",
        f"INSERT INTO $T {rows(120, 160)}",
        "DELETE FROM $T WHERE id % 9 = 0",
        f"""MERGE INTO $T t USING ({rows(150, 170)}) s ON t.id = s.id
            WHEN MATCHED AND t.id < 153 THEN DELETE WHEN MATCHED THEN UPDATE SET tiny = -1
            WHEN NOT MATCHED THEN INSERT *""",
        "UPDATE $T SET part = 'moved' WHERE id = 25",
        "UPDATE $T SET tiny = 7 WHERE id = 26",
        "UPDATE $T SET part = '' WHERE id IN (28, 31)",
        "OPTIMIZE $T",
        "RESTORE $T TO VERSION AS OF 4",
        "ALTER TABLE $T RENAME COLUMN tags TO labels",
        "ALTER TABLE $T RENAME COLUMN buyer.pets TO animals",
        "ALTER TABLE $T DROP COLUMN counts",
        "ALTER TABLE $T ADD COLUMNS (counts MAP<INT, INT>, buyer.codes ARRAY<INT>)",
        "UPDATE $T SET counts = map(1, 2), buyer.codes = array(3) WHERE id = 30",
        "REORG TABLE $T APPLY (PURGE)",
        "VACUUM $T RETAIN 0 HOURS",
        "DELETE FROM $T",
    )


def test_snapshots_follow_the_commits(run, folder):
    run(
        f"CREATE TABLE $T USING DELTA {uniform()} AS SELECT * FROM range(0, 10, 1, 1)",
        "INSERT INTO $T VALUES (10)",
        "ALTER TABLE $T RENAME COLUMN id TO key",
        "OPTIMIZE $T",
        "DELETE FROM $T WHERE key < 4",
        "DELETE FROM $T",
    )
    table = open_iceberg(folder)
    history = [
        (it.sequence_number, it.summary.operation.value, it.summary["total-records"])
        for it in table.snapshots()
    ]
    assert history == [
        (0, "append", "10"),
        (1, "append", "11"),
        (2, "append", "11"),
        (3, "replace", "11"),
        (4, "overwrite", "7"),
        (5, "delete", "0"),
    ]
    past = table.scan(snapshot_id=table.snapshots()[1].snapshot_id).to_arrow()
    assert sorted(past["id"].to_pylist()) == list(range(11))


PARTITIONS = {
    "BOOLEAN": ("false", "true", "true"),
    "SMALLINT": ("-3", "7", "7"),
    "BIGINT": ("-3", "5000000000", "5000000000"),
    "DOUBLE": ("-1.5", "2.5", "2.5"),
    "DECIMAL(9, 2)": ("-1.29", "1.28", "1.28"),
    "DECIMAL(38, 0)": ("-" + "9" * 38, "128", "128"),
    "DATE": ("DATE '1600-02-29'", "DATE '2024-02-29'", "'2024-02-29'"),
    "TIMESTAMP": ("'1960-01-01'", "'2024-01-01 10:00:00.5'", "'2024-01-01T10:00:00.5+00:00'"),
    "TIMESTAMP_NTZ": ("'1960-01-01'", "'2024-01-01 10:00:00.5'", "'2024-01-01T10:00:00.5'"),
    "STRING": ("'q%41'", "'é=#?'", "'é=#?'"),
}


@pytest.mark.parametrize("kind", PARTITIONS)
def test_partition_values_and_bounds_skip_files(run, folder, kind):
    low, high, literal = PARTITIONS[kind]
    columns = f"(n INT, p {kind}, s STRUCT<v: {kind}>) USING DELTA PARTITIONED BY (p)"
    values = [f"({n}, CAST({it} AS {kind}))" for n, it in enumerate([low, high, "NULL", high])]
    run(
        f"CREATE TABLE $T {columns} {uniform()}",
        f"INSERT INTO $T SELECT n, p, struct(p) FROM VALUES {', '.join(values)} AS t(n, p)",
        # The other entries are read, and written again.
        "DELETE FROM $T WHERE n = 3",
    )
    for column in ["p"] if kind == "BOOLEAN" else ["p", "s.v"]:
        found = open_iceberg(folder).scan(row_filter=f"{column} = {literal}").to_arrow()
        assert found["n"].to_pylist() == [1]
        # A floating-point column has no upper bound.
        expected = 2 if (kind, column) == ("DOUBLE", "s.v") else 1
        assert scanned_files(folder, f"{column} = {literal}") == expected
        assert scanned_files(folder, f"{column} IS NULL") == 1


def test_shortened_statistics_hide_no_row(run, folder):
    text, time = "z" * 40 + "é", "2024-01-01T00:00:00.000999"
    run(
        f"CREATE TABLE $T (`9 é` INT, s STRING, t TIMESTAMP_NTZ) USING DELTA"
        f" PARTITIONED BY (`9 é`) {uniform()}",
        f"INSERT INTO $T VALUES (1, '{text}', TIMESTAMP_NTZ '{time}')",
    )
    assert scanned_files(folder, f"s = '{text}' AND t = '{time}'") == 1
    assert scanned_files(folder, "s = 'a'") == 0


def test_files_hold_partition_columns_and_every_id(run, folder):
    columns = "p INT, m MAP<INT, ARRAY<INT>>"
    run(
        f"CREATE TABLE $T ({columns}) USING DELTA PARTITIONED BY (p) {uniform(3)}",
        "INSERT INTO $T VALUES (5, map(1, array(2)))",
        "UPDATE $T SET m = NULL",
    )
    (task,) = open_iceberg(folder).scan().plan_files()
    file = pyarrow.parquet.read_table(task.file.file_path.removeprefix("file:"), partitioning=None)
    p, m, row_id, row_version = file.schema
    fields = [p, m, m.type.key_field, m.type.item_field, m.type.item_type.value_field]
    ids = [int(it.metadata[b"PARQUET:field_id"]) for it in [*fields, row_id, row_version]]
    assert ids == [1, 2, 3, 4, 5, 2147483540, 2147483539]
    assert file[p.name].to_pylist() == [5]
    entry = (folder / "_delta_log" / f"{latest_version(folder):020}.json").read_text()
    (add,) = [it["add"] for it in map(json.loads, entry.splitlines()) if "add" in it]
    assert add["tags"] == {"ICEBERG_COMPAT_VERSION": "3"}


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_deletion_vectors_become_icebergs(run, folder, mapping):
    properties = uniform(3, f"delta.columnMapping.mode = '{mapping}'")
    run(f"CREATE TABLE $T USING DELTA {properties} AS SELECT * FROM range(0, 100000, 1, 1)")

    def vectors():
        tasks = open_iceberg(folder).scan().plan_files()
        return [(it.file.record_count, [v.record_count for v in it.delete_files]) for it in tasks]

    run("DELETE FROM $T WHERE id < 70000")
    assert vectors() == [(100000, [70000])]
    run("DELETE FROM $T WHERE id = 99999")
    assert vectors() == [(100000, [70001])]
    run("RESTORE $T TO VERSION AS OF 1")
    assert vectors() == [(100000, [70000])]
    run("RESTORE $T TO VERSION AS OF 0")
    assert vectors() == [(100000, [])]
    run("DELETE FROM $T WHERE id > 9", "OPTIMIZE $T", "REORG TABLE $T APPLY (PURGE)")
    assert vectors() == [(10, [])]


def test_widening_and_replacing(run, folder):
    run(
        "CREATE TABLE $T (p INT, n INT, f FLOAT, d DECIMAL(5, 1)) USING DELTA PARTITIONED BY (p) "
        + uniform(2, "delta.enableTypeWidening = true"),
        "INSERT INTO $T VALUES (1, 2, 0.1, 4.5)",
        "ALTER TABLE $T ALTER COLUMN n TYPE BIGINT",
        "ALTER TABLE $T ALTER COLUMN f TYPE DOUBLE",
        "ALTER TABLE $T ALTER COLUMN d TYPE DECIMAL(20, 1)",
        "INSERT INTO $T VALUES (2, 5000000000, 0.1, 4.5)",
        "RESTORE $T TO VERSION AS OF 1",
    )
    assert scanned_files(folder, "n = 2") == 1
    run(
        f"REPLACE TABLE $T USING DELTA PARTITIONED BY (p) {uniform()} AS SELECT 'a' p, array(1) n",
        "RESTORE $T TO VERSION AS OF 5",
    )


@pytest.mark.parametrize("kind", ["SHALLOW", "DEEP"])
def test_a_clone_has_its_own_metadata(spark, run, folder, tmp_path, kind):
    run(
        f"CREATE TABLE $T USING DELTA {uniform(3)} AS SELECT * FROM range(10)",
        "DELETE FROM $T WHERE id = 1",
        f"CREATE TABLE delta.`{tmp_path}/clone` {kind} CLONE $T",
        f"DELETE FROM delta.`{tmp_path}/clone` WHERE id = 2",
    )
    assert_iceberg_agrees(spark, tmp_path / "clone")


def test_a_stream_converts_each_batch(spark, run, folder, tmp_path):
    spark.range(5).write.format("delta").save(str(tmp_path / "source"))
    run(f"CREATE TABLE $T (id BIGINT) USING DELTA {uniform()}")
    source = spark.readStream.format("delta").load(str(tmp_path / "source"))
    writer = source.writeStream.format("delta").option("checkpointLocation", f"{tmp_path}/state")
    writer.trigger(availableNow=True).start(str(folder)).awaitTermination()
    assert open_iceberg(folder).scan().to_arrow().num_rows == 5


@pytest.mark.parametrize(
    ("before", "version"),
    [
        ("delta.enableDeletionVectors = true", 2),
        ("delta.enableDeletionVectors = true", 3),
        ("delta.enableRowTracking = true, delta.columnMapping.mode = 'id'", 3),
        ("delta.enableIcebergCompatV2 = true", 3),
    ],
)
def test_upgrade(spark, run, folder, before, version):
    run(
        f"CREATE TABLE $T ({COLUMNS}) USING DELTA PARTITIONED BY (part) TBLPROPERTIES ({before})",
        f"INSERT INTO $T {rows(0, 40)}",
        "DELETE FROM $T WHERE id = 3",
        check=False,
    )
    tracked = ", _metadata.row_id" if "RowTracking" in before else ""
    query = f"SELECT id{tracked} FROM delta.`{folder}` ORDER BY id"
    expected = spark.sql(query).collect()
    upgrade = f"REORG TABLE $T APPLY (UPGRADE UNIFORM (ICEBERG_COMPAT_VERSION = {version}))"
    run(upgrade)
    assert spark.sql(query).collect() == expected
    table = open_iceberg(folder)
    assert table.format_version == version
    files = {task.file.file_path for task in table.scan().plan_files()}
    for file in files:
        schema = pyarrow.parquet.read_schema(file.removeprefix("file:"))
        assert schema.field(1).metadata[b"PARQUET:field_id"] == b"2"
    run(upgrade)
    assert {task.file.file_path for task in open_iceberg(folder).scan().plan_files()} == files
    run("DELETE FROM $T WHERE id = 4")


def test_files_from_before_uniform_are_found_by_name(run):
    run(
        f"CREATE TABLE $T ({COLUMNS}) USING DELTA PARTITIONED BY (part)",
        f"INSERT INTO $T {rows(0, 10)}",
        check=False,
    )
    run(
        "ALTER TABLE $T SET " + uniform(2, "delta.columnMapping.mode = 'name'"),
        "ALTER TABLE $T RENAME COLUMN tags TO labels",
        f"INSERT INTO $T {rows(10, 20)}",
    )
