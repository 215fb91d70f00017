"""What Glue's console, Iceberg's clients and Spark find in a metastore."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.catalogs.helpers import only_glue, only_hive
from tests.harness.judge import FOR_TINY_TABLES, running_spark
from tests.harness.lakehouse.catalogs import action
from tests.harness.server import connect

UNIFORM = """TBLPROPERTIES (delta.universalFormat.enabledFormats = 'iceberg',
    delta.enableIcebergCompatV2 = true)"""


def iceberg_ids(lake, name):
    table = lake.metastore.iceberg().load_table((lake.database, name))
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def test_icebergs_clients_find_a_uniform_table_by_name(lake):
    lake(f"CREATE TABLE t USING DELTA {UNIFORM} AS SELECT 1 id")
    assert iceberg_ids(lake, "t") == [1]
    lake("INSERT INTO t VALUES (2), (3)", "ALTER TABLE t RENAME TO u")
    assert iceberg_ids(lake, "u") == [1, 2, 3]
    lake(f"DELETE FROM delta.`{lake.record('u').location}` WHERE id = 2")
    assert iceberg_ids(lake, "u") == [1, 3]

    with ThreadPoolExecutor() as pool:
        list(pool.map(lake, [f"INSERT INTO u VALUES ({id})" for id in range(4, 10)]))
    assert iceberg_ids(lake, "u") == [1, *range(3, 10)]

    # Its clients must not go on reading an old version.
    lake("ALTER TABLE u UNSET TBLPROPERTIES (delta.universalFormat.enabledFormats)")
    assert not {"table_type", "metadata_location"} & lake.record("u").parameters.keys()


@only_glue
def test_glue_lists_the_current_columns(lake):
    lake("""CREATE TABLE t (Id INT COMMENT 'two\nlines', at TIMESTAMP_NTZ, p STRING) USING DELTA
        PARTITIONED BY (p) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')""")
    first = {"id": "int", "at": "timestamp", "p": "string"}
    assert lake.record("t").columns == first
    lake("ALTER TABLE t RENAME COLUMN id TO key", "ALTER TABLE t DROP COLUMN at")
    rows = lake.spark.sql("SELECT 1 key, 'a' p, array(1.5) more")
    rows.write.saveAsTable("t", "delta", "append", mergeSchema=True)
    assert lake.record("t").columns == {"key": "int", "p": "string", "more": "array<decimal(2,1)>"}

    seen = lake.metastore.proxy.seen
    seen.clear()
    lake("DELETE FROM t")
    assert {action(request) for request in seen} == {"GetTable"}
    lake("RESTORE t TO VERSION AS OF 0")
    assert lake.record("t").columns == first


@pytest.fixture(scope="module")
def real_spark(pytestconfig, metastores):
    """Always a new Spark, as the judge has no metastore."""
    if pytestconfig.option.spark is None or "hive" not in metastores:
        pytest.skip("needs --spark, and Java")
    hive = {"spark.sql.catalogImplementation": "hive"}
    hive["spark.hadoop.hive.metastore.uris"] = metastores["hive"].uri
    with running_spark(FOR_TINY_TABLES | hive) as (url, _):
        session = connect(url)
        yield session
        session.stop()


@pytest.fixture
def theirs(lake, real_spark):
    real_spark.sql(f"USE {lake.database}")
    return type(lake)(real_spark, lake.catalog, lake.metastore)


def assert_both_read(lake, theirs, name, rows):
    theirs(f"REFRESH TABLE {name}")
    assert lake(f"SELECT * FROM {name}") == theirs(f"SELECT * FROM {name}") == rows
    assert lake.spark.table(name).dtypes == theirs.spark.table(name).dtypes


@only_hive
@pytest.mark.timeout(900)
@pytest.mark.parametrize("maker", ["deltawire", "spark"])
def test_spark_and_we_use_each_others_tables_by_name(lake, theirs, tmp_path, maker):
    first, second = (lake, theirs) if maker == "deltawire" else (theirs, lake)
    clauses = {
        "managed": "USING DELTA PARTITIONED BY (Kind)",
        "outside": f"USING DELTA LOCATION '{tmp_path}/a b%41'",
        "plain": "USING PARQUET PARTITIONED BY (Kind)",
        "lines": "USING CSV OPTIONS (sep ';')",
    }
    for name, clause in clauses.items():
        first(f"CREATE TABLE {name} (Id INT, Kind STRING) {clause}")
        first(f"INSERT INTO {name} VALUES (1, 'a/b c'), (2, NULL)")
        second(f"INSERT INTO {name} VALUES (3, 'd')", f"ALTER TABLE {name} RENAME TO {name}2")
        assert_both_read(lake, theirs, f"{name}2", [(1, "a/b c"), (2, None), (3, "d")])

    second("CONVERT TO DELTA plain2")
    first("REFRESH TABLE plain2", "DELETE FROM plain2 WHERE Id < 3")
    assert_both_read(lake, theirs, "plain2", [(3, "d")])
    second(*(f"DROP TABLE {name}2" for name in clauses))
    assert first.tables() == [] and (tmp_path / "a b%41/_delta_log").is_dir()


@only_hive
@pytest.mark.timeout(900)
def test_spark_takes_a_uniform_table_for_a_delta_table(lake, theirs):
    lake(f"CREATE TABLE t USING DELTA {UNIFORM} AS SELECT 1 id")
    assert iceberg_ids(lake, "t") == [1]
    assert_both_read(lake, theirs, "t", [(1,)])
    assert theirs.spark.sql("DESCRIBE DETAIL t").first().format == "delta"


@only_hive
@pytest.mark.timeout(900)
def test_a_table_that_spark_stored_in_hives_way(lake, theirs):
    theirs("CREATE TABLE t (Id INT, V VARCHAR(3)) PARTITIONED BY (Day DATE) STORED AS PARQUET")
    theirs("INSERT INTO t PARTITION (Day = '2024-02-29') VALUES (1, 'abc')")
    rows = theirs("SELECT * FROM t")
    assert_both_read(lake, theirs, "t", rows)
    lake("CONVERT TO DELTA t")
    assert_both_read(lake, theirs, "t", rows)
