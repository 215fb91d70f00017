"""Grants on folders, tables in them, paths inside logs, and the server's own files."""

import json

import pytest

from tests.privileges.office import denied

WRITES = [
    "py spark.range(1).write.mode('overwrite').parquet('{}')",
    "py spark.range(1).write.mode('append').format('delta').save('{}')",
    "CREATE TABLE delta.`{}` (id INT) USING DELTA",
    "CREATE TABLE t$N (id INT) USING DELTA LOCATION '{}'",
    "CREATE TABLE t$N (id INT) USING CSV OPTIONS (path '{}')",
    "CREATE TABLE t$N DEEP CLONE source$N LOCATION '{}'",
    "ALTER TABLE plain$N SET LOCATION '{}'",
]


def make_sources(user):
    user("CREATE TABLE source$N (id INT) USING DELTA", "CREATE TABLE plain$N (id INT) USING CSV")


@pytest.mark.parametrize("statement", WRITES)
def test_files_are_written_only_where_that_is_granted(office, statement):
    office.make_pay()
    office.path("$DIR/bob/link$N").symlink_to("../ann")
    office.path("$DIR/bob/dangling$N").symlink_to(office.path("$DIR/ann/new$N"))
    make_sources(office.bob)
    office.root("GRANT SELECT ON LOCATION '$DIR/ann' TO bob", "GRANT SELECT ON hr.pay$N TO bob")
    for place in [
        "$DIR/ann/new$N",
        "$DIR/bobby",
        "$DIR/bob/../ann/new$N",
        "$DIR/bob/link$N/new$N",
        "$DIR/bob/dangling$N",
        "$HR/pay$N",
        "$HR/pay$N/part=b",
        "$HR",
    ]:
        office.bob.is_denied(statement.format(place))
    office.root("REVOKE SELECT ON LOCATION '$DIR/ann' FROM bob")
    assert not office.path("$DIR/ann/new$N").exists()
    assert len(office.olga("TABLE hr.pay$N")) == 2
    office.bob(statement.format("$DIR/bob/new$N"))
    office.olga("DROP TABLE hr.pay$N")


def test_a_table_keeps_its_privileges_inside_a_granted_folder(office):
    bob, inner = office.bob, "$DIR/bob/in$N/t"
    office.root(f"CREATE TABLE t$N USING DELTA LOCATION '{inner}' AS SELECT 'hush' AS wage")
    make_sources(bob)
    bob.is_denied(f"TABLE delta.`{inner}`")
    bob.is_denied("TABLE parquet.`$DIR/bob/in$N/*`")
    bob.is_denied("py spark.read.option('recursiveFileLookup', True).parquet('$DIR/bob/in$N')")
    for statement in WRITES:
        bob.is_denied(statement.format(inner))
        bob.is_denied(statement.format("$DIR/bob/in$N"))
    office.root("DROP TABLE t$N")
    assert bob(f"TABLE delta.`{inner}`") == [("hush",)]


def test_a_table_gains_nothing_by_a_link_in_place_of_its_folder(office):
    office.olga("py spark.sql('SELECT 1 AS wage').write.parquet('$DIR/olga/files$N')")
    office.bob("CREATE TABLE t$N (wage INT) USING PARQUET LOCATION '$DIR/bob/t$N'")
    folder = office.path("$DIR/bob/t$N")
    folder.rename(office.path("$DIR/bob/old$N"))
    folder.symlink_to(office.path("$DIR/olga/files$N"))
    office.bob.is_denied("GRANT SELECT ON t$N TO ann", "TABLE t$N")
    office.bob.is_denied("INSERT OVERWRITE t$N VALUES (2)")
    assert office.olga("TABLE parquet.`$DIR/olga/files$N`") == [(1,)]


def test_a_shallow_clone_needs_its_source(office):
    office.make_pay()
    office.olga("GRANT SELECT ON hr.pay$N TO ann")
    office.ann("CREATE TABLE t$N SHALLOW CLONE hr.pay$N", "GRANT ALL ON t$N TO bob")
    cached = office.ann.spark.table(office.fill("t$N")).cache()
    assert cached.count() == 2
    for statement in [
        "TABLE ann.t$N",
        "SELECT count(*) FROM ann.t$N",
        "SELECT max(id) FROM ann.t$N",
        "SELECT DISTINCT part FROM ann.t$N",
        "SELECT * FROM table_changes('ann.t$N', 0)",
        "UPDATE ann.t$N SET id = 0",
        "CREATE TABLE t$N DEEP CLONE ann.t$N",
    ]:
        office.bob.is_denied(statement)
    office.olga("REVOKE SELECT ON hr.pay$N FROM ann")
    with denied():
        cached.count()
    office.ann("DROP TABLE t$N")
    office.olga("DROP TABLE hr.pay$N")


@pytest.mark.parametrize("kind", ["absolute", "relative", "link", "vector", "vector by prefix"])
def test_a_log_reaches_only_files_that_its_reader_may_read(office, kind):
    def last_add(table, version):
        lines = (table / f"_delta_log/{version:020}.json").read_text().splitlines()
        return next(action["add"] for action in map(json.loads, lines) if "add" in action)

    create = """CREATE TABLE delta.`{}` USING DELTA TBLPROPERTIES
        (delta.enableDeletionVectors = true) AS SELECT id AS wage FROM range(0, 3, 1, 1)"""
    theirs, own = office.path("$DIR/olga/t$N"), office.path("$DIR/bob/t$N")
    office.olga(create.format(theirs), f"DELETE FROM delta.`{theirs}` WHERE wage = 0")
    office.bob(create.format(own))
    add, deleted = last_add(theirs, 0), last_add(theirs, 1)
    way = f"../../olga/{theirs.name}"
    if kind == "absolute":
        add["path"] = f"file://{theirs}/{add['path']}"
    elif kind == "relative":
        add["path"] = f"{way}/{add['path']}"
    elif kind == "link":
        (own / add["path"]).symlink_to(theirs / add["path"])
    else:
        (own / add["path"]).write_bytes((theirs / add["path"]).read_bytes())
        add, vector = deleted, deleted["deletionVector"]
        vector["pathOrInlineDv"] = way + "/" + vector["pathOrInlineDv"]
        if kind == "vector":
            vector.update(storageType="p", pathOrInlineDv=next(theirs.glob("*.bin")).as_uri())
    (own / f"_delta_log/{1:020}.json").write_text(json.dumps({"add": add}))

    office.root(f"GRANT SELECT ON LOCATION '{own}' TO ann")
    office.root(f"GRANT SELECT ON LOCATION '{theirs}' TO ann")
    assert office.ann(f"SELECT sum(wage) FROM delta.`{own}`") == [(6,)]
    office.bob.is_denied(f"SELECT sum(wage) FROM delta.`{own}`")
    office.bob.is_denied(f"CREATE TABLE t$N DEEP CLONE delta.`{own}`")


def test_vacuum_deletes_nothing_through_a_link(office):
    office.olga("py spark.range(1).write.parquet('$DIR/olga/files$N')")
    office.bob("CREATE TABLE delta.`$DIR/bob/t$N` (id INT) USING DELTA")
    office.path("$DIR/bob/t$N/link").symlink_to(office.path("$DIR/olga/files$N"))
    setting = "spark.databricks.delta.retentionDurationCheck.enabled"
    office.bob.is_denied(f"SET {setting} = false", "VACUUM '$DIR/bob/t$N' RETAIN 0 HOURS")
    office.bob(f"RESET {setting}")
    assert office.olga("TABLE parquet.`$DIR/olga/files$N`") == [(0,)]


def test_a_grant_around_the_warehouse_stops_at_it(office):
    office.make_pay()
    office.root("GRANT ALL ON LOCATION '$DIR' TO ann")
    try:
        office.ann("py spark.range(1).write.parquet('$DIR/new$N')")
        office.ann.is_denied("TABLE parquet.`$HR/pay$N`")
        office.ann.is_denied("py spark.range(1).write.parquet('$HR/new$N')")
    finally:
        office.root("REVOKE ALL ON LOCATION '$DIR' FROM ann", "DROP TABLE hr.pay$N")


@pytest.mark.parametrize(
    "place",
    [
        "$DIR/warehouse/_catalog",
        "$DIR/warehouse/_catalog/log/00000000000000000001.json",
        "$DIR/warehouse/_started_writes",
        "$DIR/private/tokens.json",
        "$DIR/private/server.toml",
        "$DIR/private/audit.log",
        "$DIR/private/audit.log.1",
        "$DIR/private",
    ],
)
def test_nobody_reaches_the_servers_own_files(office, place):
    office.path("$DIR/bob/link$N").symlink_to(office.path(place))
    office.root(f"GRANT ALL ON LOCATION '{place}' TO bob")
    for user in office.bob, office.root:
        for path in place, "$DIR/bob/link$N":
            user.is_denied(f"TABLE text.`{path}`")
            user.is_denied(WRITES[0].format(path))
            user.is_denied(f"CREATE TABLE delta.`{path}` (id INT) USING DELTA")
    office.root.is_denied("TABLE text.`$DIR/priv*/*`")
    office.root.is_denied("TABLE text.`$DIR/warehouse/*/log/*`")
    office.root.is_denied("CREATE TABLE _started_writes (id INT) USING DELTA")
    office.root(f"REVOKE ALL ON LOCATION '{place}' FROM bob")


def test_nobody_reads_the_servers_environment_or_open_files(office):
    for path in "/proc/self/environ", "/proc/self/fd/*", "/dev/fd/*":
        office.root.is_denied(f"TABLE binaryFile.`{path}`")
