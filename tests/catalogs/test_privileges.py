"""Our privileges on the databases and tables of a metastore."""

import time
from copy import copy

import pytest

from tests.catalogs.helpers import folder_of, write_ids
from tests.harness.lakehouse.catalogs import Record
from tests.harness.server import Server

DENIED = "INSUFFICIENT_PERMISSIONS"


@pytest.fixture
def users(lake, flags, team, tmp_path):
    """root, ann and bob, each in the lake's database. root is on a server of its own."""

    def user(server, name):
        own = copy(lake)
        own.spark = team.connect(server, name)
        own(f"USE {lake.catalog}")
        return own

    first, second = (Server(tmp_path / "w", *flags, *team.flags) for _ in range(2))
    with first, second:
        yield user(first, "root"), user(second, "ann"), user(second, "bob")


def test_grants_on_tables_that_others_made(lake, users, tmp_path):
    root, ann, bob = users
    t, secret = f"{lake.database}.t", f"{lake.database}.secret"
    lake("CREATE TABLE t USING DELTA AS SELECT 1 id")
    lake.add("secret", Record(write_ids(tmp_path / "files/secret", 7), {"id": "int"}))
    assert ann("SHOW DATABASES") == []
    missing = ann.refusal(f"SELECT * FROM {t}x").replace("`tx`", "`t`")
    assert DENIED in missing and ann.refusal(f"SELECT * FROM {t}") == missing

    # A grant without a catalog's name is on spark_catalog.
    root(f"GRANT SELECT ON {t} TO GROUP analysts", "GRANT SELECT ON CATALOG TO ann")
    assert (
        ann(f"SELECT * FROM {t}") == ann(f"TABLE delta.`{folder_of(lake.record('t'))}`") == [(1,)]
    )
    assert ann(f"SHOW TABLES IN {lake.name}") == [(lake.database, "t", False)]
    assert ("analysts", "GROUP", "SELECT", "TABLE", f"{lake.name}.t") in ann("SHOW GRANTS")
    for statement in [
        f"SELECT * FROM {secret}",
        f"INSERT INTO {t} VALUES (2)",
        f"DROP TABLE {t}",
        f"ALTER TABLE {t} RENAME TO u",
        f"GRANT SELECT ON {t} TO bob",
        f"CREATE TABLE {t}2 (a INT) USING DELTA",
        f"CREATE DATABASE {lake.database}2",
        f"ALTER DATABASE {lake.name} SET DBPROPERTIES (a = 1)",
        f"DROP DATABASE {lake.name} CASCADE",
    ]:
        assert DENIED in ann.refusal(statement), statement
    assert lake.tables() == ["secret", "t"]

    root(f"ALTER TABLE {t} RENAME TO u")
    assert ann(f"SELECT * FROM {lake.name}.u") == [(1,)]
    root(f"REVOKE SELECT ON {lake.name}.u FROM GROUP analysts")
    assert DENIED in ann.refusal(f"SELECT * FROM {lake.name}.u")

    # Once a table is known, its files follow its privileges and not those of their location.
    root(f"GRANT SELECT ON CATALOG {lake.catalog} TO bob")
    root(f"GRANT SELECT ON LOCATION '{tmp_path}/files' TO ann")
    assert bob(f"SELECT * FROM {secret}") == [(7,)]
    assert DENIED in ann.refusal(f"SELECT * FROM parquet.`{tmp_path}/files/secret`")


def test_whoever_creates_owns(lake, users, tmp_path):
    root, ann, bob = users
    root(f"GRANT CREATE ON CATALOG {lake.catalog} TO ann")
    own = f"{lake.database}_ann"
    ann(f"CREATE DATABASE {own}", f"GRANT CREATE ON DATABASE {own} TO bob")
    bob(f"USE {own}", "CREATE TABLE t USING DELTA AS SELECT 1 id", "INSERT INTO t VALUES (2)")
    bob("CREATE TABLE p USING PARQUET PARTITIONED BY (id) AS SELECT 0 a, id FROM t")
    assert ann(f"SELECT id FROM {own}.p") == [(1,), (2,)]
    for statement in "CREATE TABLE e (a INT) USING DELTA LOCATION", "ALTER TABLE p SET LOCATION":
        assert DENIED in bob.refusal(f"{statement} '{tmp_path}/e'")
    assert DENIED in ann.refusal(f"CREATE DATABASE {own}2 LOCATION '{tmp_path}/e'")

    folders = [folder_of(lake.metastore.record(own, name)) for name in "tp"]
    bob("DROP TABLE t")
    ann(f"DROP DATABASE {own} CASCADE")
    assert not any(folder.exists() for folder in folders)
    assert [row for row in root("SHOW GRANTS") if own in row[4]] == []


def test_an_owner_drops_tables_that_no_one_has_named(lake, users):
    root, ann, _ = users
    lake("CREATE TABLE t (a INT) USING DELTA", "CREATE TABLE u (a INT) USING DELTA")
    folders = [folder_of(lake.record(name)) for name in "tu"]
    root(f"ALTER DATABASE {lake.name} OWNER TO ann")
    ann(f"DROP TABLE {lake.name}.t", f"DROP DATABASE {lake.name} CASCADE")
    assert not any(folder.exists() for folder in folders)


def test_what_others_change_in_the_metastore_gains_nobody_anything(lake, users, tmp_path):
    root, ann, bob = users
    t = f"{lake.name}.t"
    lake.add("t", Record(write_ids(tmp_path / "old", 1), {"id": "int"}))
    root(f"GRANT SELECT ON {t} TO ann", f"GRANT SELECT ON DATABASE {lake.name} TO bob")
    lake.metastore.drop(lake.database, "t")
    # A metastore notes the time of creation in seconds.
    time.sleep(1)
    lake.add("t", Record(write_ids(tmp_path / "new", 2), {"id": "int"}))
    assert DENIED in ann.refusal(f"SELECT * FROM {t}")
    assert bob(f"SELECT * FROM {t}") == [(2,)]

    root("CREATE TABLE spark_catalog.default.wages USING PARQUET AS SELECT 9 id")
    lake.add("alias", Record(f"file:{tmp_path}/w/wages", {"id": "int"}))
    assert root(f"SELECT * FROM {lake.name}.alias") == [(9,)]
    assert DENIED in bob.refusal(f"SELECT * FROM {lake.name}.alias")


def test_a_view_lends_a_table_of_a_metastore(lake, users):
    root, ann, _ = users
    root(f"CREATE TABLE {lake.name}.t USING DELTA AS SELECT 1 id, 2 wage")
    root(f"CREATE VIEW spark_catalog.default.v AS SELECT id FROM {lake.name}.t")
    root("GRANT SELECT ON spark_catalog.default.v TO ann")
    assert ann("SELECT * FROM spark_catalog.default.v") == [(1,)]
    assert DENIED in ann.refusal(f"SELECT * FROM {lake.name}.t")
