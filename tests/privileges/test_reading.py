"""Each way to read, as a user who has the privilege, one who never had it, and one who lost it."""

import pytest

from tests.privileges.office import SECRETS, denied

PAY = "$HR/pay"
# What each route gives holds a secret, or else the text beside it.
TO_TABLES = [
    "SELECT * FROM hr.pay",
    "SELECT * FROM spark_catalog.HR.`Pay`",
    "SELECT * FROM IDENTIFIER('hr' || '.pay')",
    "EXECUTE IMMEDIATE 'SELECT * FROM hr.pay'",
    "WITH t AS (TABLE hr.pay) SELECT (SELECT max(wage) FROM t)",
    ("SELECT count(*) FROM hr.pay", "2"),
    ("SELECT max(id) FROM hr.pay", "2"),
    ("SELECT _metadata.file_path FROM hr.pay", "parquet"),
    "SELECT * FROM hr.pay VERSION AS OF 0",
    "SELECT * FROM hr.pay@v0",
    "SELECT * FROM table_changes('hr.pay', 0)",
    "py spark.read.option('readChangeFeed', True).option('startingVersion', 0).table('hr.pay')",
    "py DeltaTable.forName(spark, 'hr.pay').toDF()",
    "SELECT * FROM hr.plain",
    "SELECT * FROM hr.paid",
    # By path.
    f"SELECT * FROM delta.`{PAY}`",
    f"SELECT * FROM delta.`file://{PAY}/`",
    "SELECT * FROM delta.`$DIR/ann/../bob/../warehouse/hr.db/pay`",
    "SELECT * FROM delta.`$DIR/shared/to_pay`",
    f"SELECT * FROM table_changes_by_path('{PAY}', 0)",
    f"py spark.read.format('delta').load('{PAY}@v0')",
    f"py spark.read.format('delta').option('versionAsOf', 0).option('path', '{PAY}').load()",
    f"py DeltaTable.forPath(spark, '{PAY}').toDF()",
    (f"py DeltaTable.isDeltaTable(spark, '{PAY}')", "True"),
    (f"py spark.catalog.tableExists('delta.`{PAY}`')", "True"),
    # As files.
    f"SELECT * FROM parquet.`{PAY}/part=b`",
    f"SELECT * FROM parquet.`{PAY}/*=b/*.parquet`",
    f"SELECT * FROM text.`{PAY}/_delta_log/00000000000000000000.json`",
    f"SELECT * FROM binaryFile.`{PAY}/_delta_log/*.json`",
    "SELECT * FROM parquet.`$HR/plain`",
    "SELECT * FROM parquet.`$DIR/shared/to_pay/part=b`",
    "SELECT * FROM parquet.`$DIR/shared/*_pay/part=b`",
    "SELECT * FROM parquet.`$DIR/shared/links`",
    "py spark.read.option('ignoreCorruptFiles', True).option('ignoreMissingFiles', True)"
    ".schema('wage STRING').parquet('$DIR/shared/links')",
    f"py spark.read.parquet('$DIR/shared/open', '{PAY}/part=b')",
    f"py spark.read.option('path', '{PAY}/part=b').table('default.open')",
    # What describes it.
    "DESCRIBE hr.pay",
    "DESCRIBE EXTENDED hr.pay wage",
    f"DESCRIBE delta.`{PAY}`",
    "DESCRIBE QUERY SELECT * FROM hr.pay",
    "DESCRIBE DETAIL hr.pay",
    f"DESCRIBE DETAIL '{PAY}'",
    "DESCRIBE HISTORY hr.pay",
    "SHOW COLUMNS IN hr.pay",
    "SHOW PARTITIONS hr.pay",
    "SHOW PARTITIONS hr.plain",
    "SHOW CREATE TABLE hr.plain",
    "SHOW CREATE TABLE hr.paid",
    ("SHOW TBLPROPERTIES hr.pay", "enableChangeDataFeed"),
    ("SHOW GRANTS ON hr.pay", "olga"),
    "py spark.catalog.getTable('hr.pay')",
    "py spark.catalog.listColumns('hr.pay')",
    ("py spark.catalog.isCached('hr.pay')", "False"),
    ("REFRESH TABLE hr.pay", "[]"),
    "EXPLAIN EXTENDED SELECT * FROM hr.pay",
    "py spark.table('hr.pay').schema",
    "py spark.table('hr.pay')._explain_string(extended=True)",
    "py spark.table('hr.pay').inputFiles()",
    ("py spark.table('hr.pay').semanticHash() is None", "False"),
    ("py spark.table('hr.pay').storageLevel", "Serialized"),
    # Into something of one's own.
    "py spark.table('hr.pay').localCheckpoint()",
    "py spark.table('hr.pay').cache()",
    ["CACHE TABLE hr.pay", "TABLE hr.pay"],
    ["DECLARE OR REPLACE v STRING", "SET VARIABLE v = (SELECT max(wage) FROM hr.pay)", "SELECT v"],
    ["CREATE OR REPLACE TEMP VIEW v$N AS TABLE hr.pay", "TABLE v$N"],
    [f"CREATE OR REPLACE TEMP VIEW v$N USING delta OPTIONS (path '{PAY}')", "TABLE v$N"],
    ["CREATE OR REPLACE VIEW v$N AS TABLE hr.pay", "TABLE v$N"],
    ["CREATE OR REPLACE TABLE t$N USING DELTA AS TABLE hr.pay", "TABLE t$N"],
    ["CREATE TABLE IF NOT EXISTS t$N LIKE hr.pay", "DESCRIBE t$N"],
    ["CREATE TABLE IF NOT EXISTS t$N SHALLOW CLONE hr.pay", "TABLE t$N"],
    [f"CREATE OR REPLACE TABLE t$N DEEP CLONE delta.`{PAY}`", "TABLE t$N"],
    [
        "CREATE OR REPLACE TABLE t$N (id INT, wage STRING, part STRING) USING DELTA",
        "MERGE INTO t$N USING hr.pay ON false WHEN NOT MATCHED THEN INSERT *",
        "TABLE t$N",
    ],
]
TO_FILES = [
    "SELECT * FROM csv.`$DIR/olga/in/a.csv`",
    "SELECT * FROM csv.`$DIR/olga/in`",
    "SELECT * FROM csv.`$DIR/olga/in/*.{csv,txt}`",
    f"SELECT * FROM csv.`$DIR/olga/in/{{{','.join(map(str, range(100)))},a}}.csv`",
    "SELECT * FROM text.`$DIR/shared/../olga/in`",
    "SELECT * FROM text.`$DIR/shared/{open.txt,../olga/in/a.csv}`",
    "SELECT * FROM text.`$DIR/shared/to_csv`",
    "py spark.read.option('recursiveFileLookup', True).text('$DIR/olga/in')",
    "SELECT * FROM delta.`$DIR/olga/in/_unnamed`",
]


@pytest.fixture(scope="module", autouse=True)
def contents(building):
    building.make_pay("hr.pay")
    building.make_pay("hr.plain", "PARQUET")
    building.olga(
        "CREATE VIEW hr.paid AS SELECT id, wage FROM hr.pay",
        "py spark.table('hr.pay').write.format('delta').save('$DIR/olga/in/_unnamed')",
    )
    building.root(
        "py spark.sql('SELECT 0 id, \"\" wage').write.parquet('$DIR/shared/open')",
        "CREATE TABLE open USING PARQUET AS SELECT 0 id, '' wage",
        "GRANT SELECT ON open TO PUBLIC",
        "GRANT SELECT ON LOCATION '$DIR/shared' TO PUBLIC",
    )
    shared, pay, csv = map(building.path, ["$DIR/shared", PAY, "$DIR/olga/in/a.csv"])
    csv.write_text("1,hush\n")
    (shared / "open.txt").write_text("open\n")
    (shared / "to_csv").symlink_to("../olga/in/a.csv")
    (shared / "to_pay").symlink_to(pay)
    (shared / "links").mkdir()
    (shared / "links/file.parquet").symlink_to(next(pay.glob("part=b/*.parquet")))


def check_route(office, route, granter, privilege):
    steps, shown = route if isinstance(route, tuple) else (route, None)
    steps = [steps] if isinstance(steps, str) else steps
    granter(f"GRANT {privilege} TO GROUP analysts")
    try:
        result = str(office.ann(*steps))
        assert shown in result if shown else SECRETS.search(result)
        # By now the server's caches hold what ann read.
        office.bob.is_denied(*steps)
    finally:
        granter(f"REVOKE {privilege} FROM GROUP analysts")
    office.ann.is_denied(*steps)


@pytest.mark.parametrize("route", TO_TABLES, ids=str)
def test_route_to_a_table(office, route):
    check_route(office, route, office.olga, "SELECT ON DATABASE hr")


@pytest.mark.parametrize("route", TO_FILES, ids=str)
def test_route_to_files(office, route):
    check_route(office, route, office.root, "SELECT ON LOCATION '$DIR/olga/in'")


def view_of(frame):
    frame.createOrReplaceTempView("kept")
    return frame.sparkSession.table("kept")


KEEPERS = {
    "frame": lambda frame: frame,
    "view": view_of,
    "cache": lambda frame: frame.cache(),
    "cached view": lambda frame: view_of(frame).cache(),
    "part of a cache": lambda frame: frame.cache().limit(5),
    "cache of a cache": lambda frame: frame.cache().distinct().cache(),
    "checkpoint": lambda frame: frame.localCheckpoint(),
    "lazy checkpoint": lambda frame: frame.localCheckpoint(eager=False),
    "checkpoint of a cache": lambda frame: frame.cache().localCheckpoint(),
    "cache of a checkpoint": lambda frame: frame.localCheckpoint().limit(5).cache(),
}
SOURCES = {
    "hr.pay": "hr.pay",
    "hr.paid": "hr.paid",
    "hr.plain": "hr.plain",
    "table_changes('hr.pay', 0)": "hr.pay",
    "parquet.`$DIR/shared/links`": "hr.pay",
    "csv.`$DIR/olga/in/a.csv`": "LOCATION '$DIR/olga/in'",
}
KEPT = [(keeper, "hr.pay") for keeper in KEEPERS]
KEPT += [(keeper, source) for keeper in ("cache", "checkpoint") for source in list(SOURCES)[1:]]


@pytest.mark.parametrize(("keeper", "source"), KEPT)
def test_kept_rows_last_only_as_long_as_the_privilege(office, keeper, source):
    grant = f"GRANT SELECT ON {SOURCES[source]} TO ann"
    revoke = f"REVOKE SELECT ON {SOURCES[source]} FROM ann"
    office.root(grant)
    try:
        office.ann("SELECT 1")
        kept = KEEPERS[keeper](office.ann.spark.sql(office.fill(f"SELECT * FROM {source}")))
        assert "hush" in str(kept.collect())
        office.root(revoke)
        for action in kept.collect, kept.count, kept.select("*").explain:
            with denied():
                action()
        office.root(grant)
        assert "hush" in str(kept.collect())
    finally:
        office.root(revoke)


def test_a_cache_is_still_used(office):
    for source in "hr.pay", "hr.paid":
        office.olga(f"GRANT SELECT ON {source} TO ann")
        draws = office.ann.spark.sql(f"SELECT uuid() FROM {source}").cache()
        first = draws.collect()
        office.olga("GRANT SELECT ON hr.plain TO root")
        assert draws.collect() == first
        office.olga(f"REVOKE SELECT ON {source} FROM ann")


def test_a_stale_version_is_not_served_to_others(office):
    setting = "spark.databricks.delta.stalenessLimit"
    office.olga("GRANT SELECT ON hr.pay TO ann")
    office.ann("TABLE hr.pay")
    office.bob.is_denied(f"SET {setting} = 1h", f"DESCRIBE QUERY TABLE delta.`{PAY}`")
    office.bob(f"RESET {setting}")
    office.olga("REVOKE SELECT ON hr.pay FROM ann")


def test_a_stale_version_of_a_dropped_table_is_not_served_for_its_successor(office):
    setting = "spark.databricks.delta.stalenessLimit"
    office.make_pay()
    office.olga("GRANT SELECT ON hr.pay$N TO ann")
    office.ann("TABLE hr.pay$N")
    office.olga("DROP TABLE hr.pay$N", "CREATE TABLE hr.pay$N (id INT) USING DELTA")
    office.olga("GRANT SELECT ON hr.pay$N TO bob")
    try:
        assert office.bob(f"SET {setting} = 1h", "py spark.table('hr.pay$N').columns") == ["id"]
    finally:
        office.bob(f"RESET {setting}")
        office.olga("DROP TABLE hr.pay$N")


def test_a_refusal_is_the_same_whether_or_not_there_is_something(office):
    for there, missing, statement in [
        ("pay", "nil", "TABLE hr.{}"),
        ("hr", "no", "TABLE {}.pay"),
        ("pay", "nil", "DROP TABLE IF EXISTS hr.{}"),
        ("paid", "nope", "DROP VIEW IF EXISTS hr.{}"),
        ("pay", "nil", "CREATE TABLE IF NOT EXISTS hr.{} (id INT) USING DELTA"),
        ("pay", "nil", "CREATE VIEW hr.{} AS SELECT 1 AS id"),
        ("pay", "nil", "ALTER TABLE hr.{} RENAME TO hr.other"),
        ("pay", "nil", "GRANT SELECT ON hr.{} TO bob"),
        ("hr", "no", "DROP DATABASE {}"),
        ("hr", "no", "CREATE DATABASE {}"),
        ("pay", "nil", "TABLE delta.`$HR/{}`"),
        ("a.csv", "b.csv", "TABLE csv.`$DIR/olga/in/{}`"),
    ]:
        one, other = (office.bob.is_denied(statement.format(name)) for name in (there, missing))
        assert one.replace(there, missing) == other.replace(there, missing)


def test_listings_and_suggestions_show_only_what_one_may_read(office):
    bob, catalog = office.bob, office.bob.spark.catalog
    assert bob("SHOW DATABASES LIKE 'bob|default|hr'") == [("bob",), ("default",)]
    assert not catalog.databaseExists("hr") and not catalog.tableExists("hr.pay")
    for statement in "USE hr", "SHOW TABLES IN hr", "DESCRIBE DATABASE hr", "SHOW FUNCTIONS IN hr":
        with pytest.raises(Exception, match="SCHEMA_NOT_FOUND"):
            bob(statement)

    office.olga("GRANT SELECT ON hr.plain TO bob", "GRANT CREATE ON DATABASE hr TO bob")
    assert "hr" in [database.name for database in catalog.listDatabases()]
    assert [table.name for table in catalog.listTables("hr") if table.catalog] == ["plain"]
    for statement, names in [
        ("SHOW TABLES IN hr", ["plain"]),
        ("SHOW TABLE EXTENDED IN hr LIKE '*'", ["plain"]),
        ("SHOW VIEWS IN hr", []),
    ]:
        assert [row[1] for row in bob(statement) if row[0] == "hr"] == names
    with pytest.raises(Exception, match=r"Did you mean one of \[`plain`\]"):
        bob("TABLE hr.pai")
    office.olga("REVOKE SELECT ON hr.plain FROM bob", "REVOKE CREATE ON DATABASE hr FROM bob")
