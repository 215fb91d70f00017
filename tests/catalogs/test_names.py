"""Databases and Delta tables in Hive Metastore and Glue."""

from concurrent.futures import ThreadPoolExecutor

from pyspark.errors import PySparkException

from tests.catalogs.helpers import folder_of, only_glue
from tests.harness.lakehouse.catalogs import Record, write_config
from tests.harness.server import Server


def test_databases(lake, tmp_path):
    name = f"{lake.name}_b"
    lake(f"CREATE DATABASE {name} COMMENT 'c' LOCATION '{tmp_path}/a b' WITH DBPROPERTIES (k = 1)")
    assert "SCHEMA_ALREADY_EXISTS" in lake.refusal(f"CREATE DATABASE {name}")
    lake(f"CREATE DATABASE IF NOT EXISTS {name}", f"ALTER DATABASE {name} SET DBPROPERTIES (m = 2)")
    assert dict(lake(f"DESCRIBE DATABASE EXTENDED {name}")) == {
        "Catalog Name": lake.catalog,
        "Namespace Name": f"{lake.database}_b",
        "Comment": "c",
        "Location": f"file:{tmp_path}/a b",
        "Properties": "((k,1), (m,2))",
    }
    assert len(lake(f"SHOW DATABASES LIKE '{lake.database}*'")) == 2
    assert lake(f"SHOW DATABASES IN spark_catalog LIKE '{lake.database}*'") == []

    lake(f"CREATE TABLE {name}.t USING DELTA AS SELECT 1 id")
    assert (tmp_path / "a b/t/_delta_log").is_dir()
    assert "SCHEMA_NOT_EMPTY" in lake.refusal(f"DROP DATABASE {name}")
    lake(f"DROP DATABASE {name} CASCADE", f"DROP DATABASE IF EXISTS {name}")
    assert not (tmp_path / "a b/t").exists()
    for statement in "USE {}", "SHOW TABLES IN {}", "CREATE TABLE {}.t (a INT) USING DELTA":
        assert "SCHEMA_NOT_FOUND" in lake.refusal(statement.format(name))


def test_a_database_moves_or_says_that_it_did_not(lake, tmp_path):
    move = f"ALTER DATABASE {lake.database} SET LOCATION '{tmp_path}'"
    if lake.catalog == "hive":
        assert "did not take" in lake.refusal(move)
    else:
        lake(move, "CREATE TABLE t (a INT) USING DELTA")
        assert folder_of(lake.record("t")) == tmp_path / "t"


def test_a_managed_table_from_creation_to_drop(lake):
    lake("CREATE TABLE Pets (id INT, kind STRING) USING DELTA PARTITIONED BY (kind)")
    lake("INSERT INTO pets VALUES (1, 'cat'), (2, 'dog')", "DELETE FROM pets WHERE id = 1")
    lake("ALTER TABLE pets ADD COLUMN age INT", "ALTER TABLE pets SET TBLPROPERTIES (a = 'b')")
    record = lake.record("pets")
    assert (record.kind, record.options["path"]) == ("MANAGED_TABLE", record.location)
    assert record.parameters["spark.sql.sources.provider"] == "delta"
    assert "a" not in record.parameters
    assert "TABLE_OR_VIEW_ALREADY_EXISTS" in lake.refusal("CREATE TABLE pets (a INT) USING DELTA")

    lake("ALTER TABLE pets RENAME TO animals", "CREATE TABLE pets USING DELTA AS SELECT 9 id")
    renamed = lake.record("animals")
    assert (renamed.kind, renamed.location) == ("MANAGED_TABLE", record.location)
    assert lake("SELECT * FROM animals") == [(2, "dog", None)]
    assert "TABLE_OR_VIEW_ALREADY_EXISTS" in lake.refusal("ALTER TABLE pets RENAME TO animals")
    assert "`animals`" in lake.refusal("SELECT * FROM animal")

    lake("DROP TABLE animals", "DROP TABLE IF EXISTS animals")
    assert not folder_of(record).exists()
    assert (lake.tables(), lake("SELECT * FROM pets")) == (["pets"], [(9,)])


def test_an_external_table_keeps_its_files(lake, tmp_path):
    first, second = tmp_path / "one x%41", tmp_path / "two"
    lake(f"CREATE TABLE t USING DELTA LOCATION '{first}' AS SELECT 1 id")
    assert lake.record("t").options["path"] == f"file:{first}"
    lake(f"CREATE TABLE u DEEP CLONE t LOCATION '{second}'", "INSERT INTO u VALUES (2)")
    assert lake(f"ALTER TABLE t SET LOCATION '{second}'", "SELECT * FROM t") == [(1,), (2,)]
    lake("DROP TABLE t", "DROP TABLE u")
    assert lake(f"SELECT * FROM delta.`{first}` JOIN delta.`{second}` USING (id)") == [(1,)]


def test_delta_tables_as_other_programs_register_them(lake, tmp_path):
    lake.spark.range(2).write.save(str(tmp_path / "t"), "delta")
    there, columns = f"file:{tmp_path}/t", {"col": "array<string>"}
    of_spark = Record(f"{there}-__PLACEHOLDER__", columns, options={"path": there})
    of_spark.parameters = {"spark.sql.sources.provider": "DELTA"}
    lake.add("of_spark", of_spark)
    lake.add("of_athena", Record(there, columns, parameters={"table_type": "delta"}))
    assert lake("SELECT * FROM of_spark JOIN of_athena USING (id)") == [(0,), (1,)]


def test_several_catalogs_in_one_session(lake, metastores):
    spark, database = lake.spark, lake.database
    catalogs = sorted([*metastores, "spark_catalog"])
    assert [it.name for it in spark.catalog.listCatalogs()] == catalogs
    for catalog in catalogs:
        lake(f"CREATE DATABASE IF NOT EXISTS {catalog}.{database}")
        lake(f"CREATE TABLE {catalog}.{database}.t USING DELTA AS SELECT '{catalog}' c")
    everything = " UNION ALL ".join(f"SELECT * FROM {it}.{database}.t" for it in catalogs)
    assert lake(everything) == [(it,) for it in catalogs]
    assert lake(f"SELECT current_catalog(), {lake.name}.t.c FROM {database}.t") == [
        (lake.catalog, lake.catalog)
    ]
    assert [(it.catalog, it.name) for it in spark.catalog.listTables()] == [(lake.catalog, "t")]

    # A view reads its names in the catalog that it was made under.
    lake(f"CREATE VIEW spark_catalog.{database}.v AS SELECT * FROM t")
    lake("CREATE TEMPORARY VIEW w AS SELECT * FROM t")
    assert "views in the catalog" in lake.refusal("CREATE VIEW v AS SELECT 1 a")
    assert lake("USE spark_catalog", "SHOW CURRENT SCHEMA") == [("spark_catalog", "default")]
    assert lake(f"SELECT * FROM {database}.v JOIN w USING (c)") == [(lake.catalog,)]
    assert lake(f"SELECT * FROM {database}.t") == [("spark_catalog",)]

    spark.catalog.setCurrentCatalog(lake.catalog.upper())
    assert spark.catalog.tableExists(f"{database}.t") and not spark.catalog.tableExists("x.t")
    assert "SHOW CATALOGS" in lake.refusal(f"SELECT * FROM nowhere.{database}.t")
    assert "CATALOG_NOT_FOUND" in lake.refusal("SET CATALOG nowhere")
    move = f"ALTER TABLE {database}.t RENAME TO spark_catalog.{database}.u"
    assert "another database" in lake.refusal(move)


def test_a_default_catalog_and_a_view_of_it_after_a_restart(lake, tmp_path):
    settings = {**lake.metastore.settings, "default": True}
    lake("CREATE TABLE t USING DELTA AS SELECT 1 id")
    with Server(tmp_path / "w", *write_config(tmp_path / "c.toml", main=settings)) as server:
        view = "spark_catalog.default.v"
        server.connect().sql(f"CREATE VIEW {view} AS SELECT * FROM {lake.database}.t")
        server.restart()
        spark = server.connect()
        assert spark.catalog.currentCatalog() == "main"
        spark.sql("USE spark_catalog")
        assert spark.table("v").first().id == 1
    # An earlier release would look for the table in spark_catalog.
    assert '"format":5' in next(tmp_path.glob("w/_catalog/log/*.json")).read_text()


def test_a_stream_from_one_named_table_to_another(lake, tmp_path):
    lake("CREATE TABLE source USING DELTA AS SELECT 1 id")
    writer = lake.spark.readStream.table("source").writeStream.format("delta")
    writer = writer.option("checkpointLocation", str(tmp_path)).trigger(availableNow=True)
    writer.toTable("sink").awaitTermination()
    assert lake("SELECT * FROM sink") == [(1,)]


def test_of_two_servers_that_create_one_name_one_wins(lake, lake_server, flags):
    def create(spark, number):
        try:
            spark.sql(f"CREATE TABLE {lake.name}.t{number} USING DELTA AS SELECT {id(spark)} id")
            return [(id(spark),)]
        except PySparkException:
            return []

    with Server(lake_server.warehouse, *flags) as other, ThreadPoolExecutor() as pool:
        sessions = [lake.spark, other.connect()]
        for number in range(3):
            first, second = pool.map(create, sessions, [number] * 2)
            assert lake(f"SELECT * FROM t{number}") == first + second


def test_more_tables_than_fit_a_page(lake, tmp_path):
    names = [f"t{number:03}" for number in range(105)]
    for name in reversed(names):
        lake.add(name, Record(f"file:{tmp_path}", {"id": "int"}))
    assert [row.tableName for row in lake.spark.sql("SHOW TABLES").collect()] == names
    lake(f"DROP DATABASE {lake.name} CASCADE")
    assert not lake.spark.catalog.databaseExists(lake.name)


@only_glue
def test_more_databases_than_fit_a_page_and_names_with_hyphens(lake):
    for number in range(105):
        lake.metastore.client.create_database(DatabaseInput={"Name": f"{lake.database}-{number}"})
    assert len(lake(f"SHOW DATABASES LIKE '{lake.database}-*'")) == 105
    name = f"`{lake.database}-7`.t"
    assert lake(f"CREATE TABLE {name} USING DELTA AS SELECT 1", f"SELECT * FROM {name}") == [(1,)]
