"""Each way to change something, by a user just short of the privilege, and by one who has it."""

import pytest

ROW = "spark.sql(\"SELECT 3 id, 'x' wage, 'b' part\").write"
PATH = "$HR/pay$N"
MODIFYING = [
    "INSERT INTO hr.pay$N VALUES (3, 'x', 'b')",
    "INSERT OVERWRITE hr.pay$N VALUES (3, 'x', 'b')",
    "TRUNCATE TABLE hr.pay$N",
    "ANALYZE TABLE hr.pay$N COMPUTE STATISTICS",
    f"py {ROW}.mode('append').saveAsTable('hr.pay$N')",
    f"py {ROW}.mode('overwrite').saveAsTable('hr.pay$N')",
]
MODIFYING_DELTA = [
    f"INSERT INTO delta.`{PATH}` VALUES (3, 'x', 'b')",
    "UPDATE hr.pay$N SET id = 5 WHERE id = 1",
    f"DELETE FROM delta.`{PATH}` WHERE id = 1",
    "MERGE INTO hr.pay$N t USING hr.pay$N s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *",
    "OPTIMIZE hr.pay$N ZORDER BY (id)",
    "REORG TABLE hr.pay$N APPLY (PURGE)",
    f"py {ROW}.format('delta').mode('overwrite').save('{PATH}')",
    f"py {ROW}To('hr.pay$N').append()",
    f"py DeltaTable.forPath(spark, '{PATH}').delete('id = 1')",
]
MODIFYING_FILES = [
    "ALTER TABLE hr.pay$N DROP PARTITION (part = 'b')",
    "MSCK REPAIR TABLE hr.pay$N",
    f"py {ROW}.mode('overwrite').parquet('{PATH}')",
]
OWNING = [
    "DROP TABLE hr.pay$N",
    "ALTER TABLE hr.pay$N RENAME TO hr.renamed$N",
    "ALTER TABLE hr.pay$N ADD COLUMNS (more INT)",
    "ALTER TABLE hr.pay$N SET TBLPROPERTIES (a = 'b')",
]
OWNING_DELTA = [
    "ALTER TABLE hr.pay$N OWNER TO bob",
    "GRANT SELECT ON hr.pay$N TO root",
    "REVOKE SELECT ON hr.pay$N FROM ann",
    f"ALTER TABLE delta.`{PATH}` ADD CONSTRAINT positive CHECK (id > 0)",
    "COMMENT ON TABLE hr.pay$N IS 'mine'",
    "VACUUM hr.pay$N",
    "REORG TABLE hr.pay$N APPLY (UPGRADE UNIFORM (ICEBERG_COMPAT_VERSION = 2))",
    f"VACUUM '{PATH}' DRY RUN",
    "RESTORE hr.pay$N TO VERSION AS OF 0",
    "REPLACE TABLE hr.pay$N (id INT) USING DELTA",
    f"CREATE OR REPLACE TABLE delta.`{PATH}` (id INT) USING DELTA",
    "CREATE OR REPLACE TABLE hr.pay$N DEEP CLONE ann.own",
    f"py DeltaTable.forPath(spark, '{PATH}').addFeatureSupport('timestampNtz')",
    f"py {ROW}.mode('append').json('{PATH}/_delta_log/more')",
]
OWNING_FILES = ["CONVERT TO DELTA hr.pay$N", "ALTER TABLE hr.pay$N SET LOCATION '$DIR/ann/moved$N'"]


@pytest.fixture(scope="module", autouse=True)
def contents(building):
    building.ann("CREATE TABLE own USING DELTA AS SELECT 1 AS id")


def cases(common, delta, files):
    with_delta = [("DELTA", statement) for statement in common + delta]
    return with_delta + [("PARQUET", statement) for statement in common + files]


def stored(office):
    """Checksums are left out, as they may follow their commits in the background."""
    files = [*office.path(PATH).rglob("*"), *office.path("$DIR/warehouse/_catalog").rglob("*")]
    return {file for file in files if ".crc" not in file.name}


def is_denied_without_effect(office, user, statement):
    before = stored(office)
    user.is_denied(statement)
    assert stored(office) == before


@pytest.mark.parametrize(
    ("format", "statement"), cases(MODIFYING, MODIFYING_DELTA, MODIFYING_FILES)
)
def test_changing_rows_needs_modify(office, format, statement):
    office.make_pay(format=format)
    office.olga("GRANT SELECT ON hr.pay$N TO ann", "GRANT MODIFY ON hr.pay$N TO bob")
    # The snapshot that the server caches is then a reader's.
    office.ann("TABLE hr.pay$N")
    is_denied_without_effect(office, office.ann, statement)
    is_denied_without_effect(office, office.bob, statement)
    office.olga("GRANT SELECT ON hr.pay$N TO bob")
    office.bob(statement)
    office.olga("DROP TABLE hr.pay$N")


@pytest.mark.parametrize(("format", "statement"), cases(OWNING, OWNING_DELTA, OWNING_FILES))
def test_changing_a_table_needs_its_owner(office, format, statement):
    office.make_pay(format=format)
    office.olga("GRANT ALL ON hr.pay$N TO ann", "GRANT CREATE ON DATABASE hr TO ann")
    try:
        is_denied_without_effect(office, office.ann, statement)
        office.olga("ALTER TABLE hr.pay$N OWNER TO GROUP analysts")
        office.ann(statement)
    finally:
        office.olga("REVOKE CREATE ON DATABASE hr FROM ann")
        office.olga("DROP TABLE IF EXISTS hr.pay$N", "DROP TABLE IF EXISTS hr.renamed$N")


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE d$N.t (id INT) USING DELTA",
        "CREATE OR REPLACE TABLE d$N.t USING PARQUET AS SELECT 1 AS id",
        "CREATE TABLE d$N.t USING DELTA LOCATION '$DIR/ann/t$N' AS SELECT 1 AS id",
        "CREATE TABLE d$N.t SHALLOW CLONE ann.own",
        "CREATE TABLE d$N.t LIKE ann.own",
        "CREATE VIEW d$N.t AS SELECT 1 AS id",
        "py spark.range(1).write.format('delta').mode('append').saveAsTable('d$N.t')",
        "py DeltaTable.create(spark).tableName('d$N.t').addColumn('id', 'INT').execute()",
    ],
)
def test_making_a_table_needs_create_and_makes_an_owner(office, statement):
    office.root("CREATE DATABASE d$N", "GRANT SELECT, MODIFY ON DATABASE d$N TO ann")
    assert "needs CREATE on the database" in office.ann.is_denied(statement)
    assert not office.path("$DIR/warehouse/d$N.db").exists()
    assert not office.path("$DIR/ann/t$N").exists()
    office.root("REVOKE ALL ON DATABASE d$N FROM ann", "GRANT CREATE ON DATABASE d$N TO PUBLIC")
    office.ann(statement, "TABLE d$N.t")
    office.bob.is_denied("TABLE d$N.t")
    office.bob.is_denied(statement.replace("ann.own", "d$N.t"))
    office.ann("DROP TABLE d$N.t")
    assert not office.path("$DIR/warehouse/d$N.db/t").exists()
    office.root("DROP DATABASE d$N")


def test_databases_are_made_by_those_with_create_on_the_catalog(office):
    ann = office.ann
    ann.is_denied("CREATE DATABASE d$N")
    office.root("GRANT CREATE ON CATALOG TO ann")
    ann("CREATE DATABASE d$N", "CREATE FUNCTION d$N.f AS 'F'", "GRANT ALL ON DATABASE d$N TO bob")
    ann.is_denied("CREATE TABLE hr.t$N (id INT) USING DELTA")
    ann.is_denied("CREATE DATABASE e$N LOCATION '$DIR/bob/e'")
    ann.is_denied("CREATE DATABASE e$N LOCATION 'hr.db'")
    ann.is_denied("ALTER DATABASE d$N SET LOCATION '$HR'")
    office.root("REVOKE CREATE ON CATALOG FROM ann")

    office.bob("CREATE TABLE d$N.t USING DELTA AS SELECT 1 AS id")
    for statement in [
        "DROP DATABASE d$N CASCADE",
        "ALTER DATABASE d$N SET DBPROPERTIES (a = 'b')",
        "ALTER DATABASE d$N OWNER TO bob",
        "GRANT SELECT ON DATABASE d$N TO olga",
        "DROP FUNCTION d$N.f",
        "CREATE OR REPLACE FUNCTION d$N.f AS 'G'",
    ]:
        office.bob.is_denied(statement)
    assert ann("TABLE d$N.t") == [(1,)]
    ann("DROP DATABASE d$N CASCADE")
    assert not office.path("$DIR/warehouse/d$N.db").exists()


def test_commits_name_their_user(office):
    office.make_pay()
    office.olga("GRANT ALL ON hr.pay$N TO ann")
    office.ann("DELETE FROM hr.pay$N WHERE id = 1")
    history = office.root("py spark.sql('DESCRIBE HISTORY hr.pay$N')[['version', 'userName']]")
    assert history == [(0, "olga"), (1, "ann")]
    assert office.ann("SELECT current_user(), session_user()") == [("ann", "ann")]
    office.olga("DROP TABLE hr.pay$N")


def test_a_constraint_reads_nothing_in_the_name_of_a_writer(office):
    office.make_pay()
    office.bob("CREATE TABLE t$N (id INT) USING DELTA", "GRANT ALL ON t$N TO olga")
    log = office.path("$DIR/warehouse/bob.db/t$N/_delta_log")
    lines = (log / f"{0:020}.json").read_text().splitlines()
    rule = office.fill('"configuration":{"delta.constraints.c":"id IN (SELECT id FROM hr.pay$N)"}')
    metadata = next(line for line in lines if line.startswith('{"metaData"'))
    (log / f"{1:020}.json").write_text(metadata.replace('"configuration":{}', rule))
    with pytest.raises(Exception, match="a subquery in a constraint"):
        office.olga("INSERT INTO bob.t$N VALUES (1)")
    office.olga("DROP TABLE hr.pay$N")
