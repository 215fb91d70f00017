"""Parquet tables that a metastore already has, and new tables of plain files."""

from dataclasses import replace

from tests.catalogs.helpers import folder_of, write_ids
from tests.harness.lakehouse.catalogs import Record


def hive_table(folder):
    partitions = {
        "a": write_ids(folder / "p=a", 1, 2),
        "b/c d": write_ids(folder / "p=b%2Fc d", 3),
        "__HIVE_DEFAULT_PARTITION__": write_ids(folder / "p=__HIVE_DEFAULT_PARTITION__", 4),
    }
    write_ids(folder / "p=unlisted", 5)
    return Record(f"file:{folder}", {"id": "int"}, {"p": "string"}, partitions=partitions)


ROWS = [(1, "a"), (2, "a"), (3, "b/c d"), (4, None)]


def test_a_table_of_hive_is_read_written_and_converted(lake, tmp_path):
    lake.add("t", hive_table(tmp_path))
    assert lake("SELECT * FROM t") == ROWS
    lake("INSERT INTO t VALUES (6, 'e=f')", "ALTER TABLE t DROP PARTITION (p = 'a')")
    partitions = lake.record("t").partitions
    assert partitions["e=f"] == f"file:{tmp_path}/p=e%3Df" and "a" not in partitions

    lake("CONVERT TO DELTA t", "UPDATE t SET id = 7 WHERE id = 6")
    assert lake("SELECT * FROM t") == [*ROWS[2:], (7, "e=f")]
    record = lake.record("t")
    assert record.parameters["spark.sql.sources.provider"] == "delta"
    # Hive would go on reading the files that the log has removed.
    assert "parquet" not in record.classes[0].lower()


def test_a_new_table_is_altered_renamed_replaced_and_dropped(lake):
    lake("""CREATE TABLE t (Id INT COMMENT 'key', Day STRING) USING PARQUET PARTITIONED BY (Day)
        COMMENT 'c' TBLPROPERTIES (a = 1, b = 2)""")
    lake("INSERT INTO t VALUES (1, 'x'), (2, NULL)", "ALTER TABLE t ADD COLUMN s STRUCT<A: INT>")
    lake("ALTER TABLE t UNSET TBLPROPERTIES (a)", "ALTER TABLE t RENAME TO u")
    assert lake("SELECT * FROM u") == [(1, None, "x"), (2, None, None)]
    assert lake.spark.table("u").columns == ["Id", "s", "Day"]
    assert lake("SHOW TBLPROPERTIES u") == [("b", "2")]
    record = lake.record("u")
    assert (record.columns, record.keys) == ({"id": "int", "s": "struct<A:int>"}, {"day": "string"})

    lake.spark.sql("SELECT 'z' k, 3 n").write.saveAsTable("u", "parquet", "overwrite", "n")
    assert (lake("SELECT * FROM u"), list(lake.record("u").partitions)) == ([("z", 3)], ["3"])
    lake("DROP TABLE u")
    assert not folder_of(record).exists()


def test_what_hive_cannot_describe_is_kept_in_parameters(lake):
    columns = ", ".join(f"c{number} INT" for number in range(80))
    lake(f"CREATE TABLE wide (`a b` TIMESTAMP_NTZ, {columns}) USING PARQUET")
    assert lake.spark.table("wide").dtypes[::80] == [("a b", "timestamp_ntz"), ("c79", "int")]
    assert max(map(len, lake.record("wide").parameters.values())) <= 4000
    lake("CREATE TABLE c USING CSV OPTIONS (sep ';') AS SELECT 1 a, 2 b")
    assert next(folder_of(lake.record("c")).glob("*.csv")).read_text() == "1;2\n"
    assert lake("SELECT * FROM c") == [(1, 2)]

    for clause in "CLUSTERED BY (a) INTO 2 BUCKETS", "TBLPROPERTIES ('EXTERNAL' = 'FALSE')":
        assert "UNSUPPORTED" in lake.refusal(f"CREATE TABLE t (a INT) USING PARQUET {clause}")
    assert lake.tables() == ["c", "wide"]


def test_more_partitions_than_fit_a_request(lake):
    lake("CREATE TABLE t USING PARQUET PARTITIONED BY (p) AS SELECT id, id p FROM range(310)")
    assert lake("SELECT count(*), sum(p) FROM t") == [(310, sum(range(310)))]
    lake(f"ALTER TABLE t DROP {', '.join(f'PARTITION (p = {it})' for it in range(30))}")
    assert sorted(map(int, lake.record("t").partitions)) == list(range(30, 310))


def test_what_would_be_read_wrongly_is_listed_but_refused(lake, tmp_path):
    plain = Record(write_ids(tmp_path / "t", 1), {"id": "int"})
    orc = "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat", plain.classes[1]
    elsewhere = {"x": write_ids(tmp_path / "elsewhere/p=x", 2)}
    misnamed = {"x": write_ids(tmp_path / "t/p=y", 2)}
    records = {
        "orcinputformat": replace(plain, classes=orc),
        "iceberg": replace(plain, parameters={"table_type": "ICEBERG"}),
        "avro": replace(plain, parameters={"spark.sql.sources.provider": "avro"}),
        "projection": replace(plain, parameters={"projection.enabled": "true"}),
        "virtual_view": replace(plain, kind="VIRTUAL_VIEW"),
        "char": replace(plain, columns={"id": "char(3)"}),
        "location": replace(plain, keys={"p": "string"}, partitions=elsewhere),
        "partition": replace(plain, keys={"p": "string"}, partitions=misnamed),
    }
    for word, record in records.items():
        lake.add(f"t_{word}", record)
        for statement in "SELECT * FROM", "DROP TABLE":
            message = lake.refusal(f"{statement} t_{word}")
            assert "UNSUPPORTED_CATALOG_TABLE" in message
            assert word in message.partition("`: ")[2].lower()
    lake.add("plain", plain)
    assert "UNSUPPORTED_CATALOG_TABLE" in lake.refusal(f"DROP DATABASE {lake.name} CASCADE")
    assert len(lake.tables()) == len(records) + 1
    assert lake.spark.catalog.tableExists("t_avro")
    assert [table.name for table in lake.spark.catalog.listTables()] == ["plain"]


def test_what_a_write_would_break_is_only_read(lake, tmp_path):
    plain = Record(write_ids(tmp_path / "t", 1), {"id": "int", "p": "string"})
    capital = {"x": write_ids(tmp_path / "u/P=x", 1)}
    records = {
        "buckets": replace(plain, parameters={"spark.sql.sources.schema.numBuckets": "2"}),
        "VARCHAR": replace(plain, columns={"id": "int", "p": "varchar(1)"}),
        "spelt": Record(f"file:{tmp_path}/u", {"id": "int"}, {"p": "string"}, partitions=capital),
    }
    for word, record in records.items():
        lake.add(f"t_{word.lower()}", record)
        assert word in lake.refusal(f"INSERT INTO t_{word} VALUES (2, 'x')").partition(", as ")[2]
        assert lake(f"SELECT id FROM t_{word}") == [(1,)]
