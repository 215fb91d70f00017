"""The statements about privileges, and how the catalog keeps them."""

import json
import tarfile

import pytest

from tests.privileges.office import denied
from tests.test_catalog import WAREHOUSES


def test_owners_see_all_grants_and_others_their_own(office):
    office.make_pay()
    office.olga(
        "GRANT ALL PRIVILEGES ON TABLE hr.pay$N TO GROUP analysts, USER `cy@example.com`",
        "REVOKE MODIFY ON hr.pay$N FROM 'cy@example.com'",
    )
    table = "TABLE", office.fill("hr.pay$N")
    owners = [("olga", "USER", "OWN", "DATABASE", "hr"), ("olga", "USER", "OWN", *table)]
    analysts = [("analysts", "GROUP", action, *table) for action in ("MODIFY", "SELECT")]
    others = [("cy@example.com", "USER", "SELECT", *table)]
    assert office.olga("SHOW GRANTS ON hr.pay$N") == analysts + others + owners
    assert office.olga("SHOW GRANTS GROUP analysts ON TABLE hr.pay$N") == analysts
    assert office.ann("SHOW GRANTS ON hr.pay$N") == analysts + owners[1:]
    assert "hr" not in str(office.bob("SHOW GRANTS"))
    folder = "LOCATION", office.fill("file:$DIR/bob")
    given = [("bob", "USER", action, *folder) for action in ("CREATE", "MODIFY", "SELECT")]
    assert office.root("SHOW GRANTS ON LOCATION '$DIR/bob/inner'") == given
    assert office.ann("SHOW GRANTS ON LOCATION '$DIR/bob'") == []
    office.olga("DROP TABLE hr.pay$N")


def test_a_user_and_a_group_of_one_name_are_two(office):
    office.make_pay()
    office.olga("GRANT SELECT ON hr.pay$N TO analysts, GROUP ann, Ann")
    office.ann.is_denied("TABLE hr.pay$N")
    office.olga("DROP TABLE hr.pay$N")


def test_grants_follow_a_rename_and_end_with_a_drop(office):
    office.make_pay()
    office.olga("GRANT SELECT ON hr.pay$N TO ann", "ALTER TABLE hr.pay$N RENAME TO hr.new$N")
    office.make_pay()
    assert len(office.ann("TABLE hr.new$N")) == 2
    office.ann.is_denied("TABLE hr.pay$N")
    office.olga("DROP TABLE hr.new$N", "ALTER TABLE hr.pay$N RENAME TO hr.new$N")
    office.ann.is_denied("TABLE hr.new$N")
    office.olga("DROP TABLE hr.new$N")


def test_only_administrators_grant_on_locations_and_the_catalog(office):
    for statement in "GRANT SELECT ON {} TO ann", "REVOKE SELECT ON {} FROM bob":
        office.bob.is_denied(statement.format("LOCATION '$DIR/bob'"))
        office.bob.is_denied(statement.format("CATALOG"))
    office.make_pay()
    office.root("GRANT SELECT ON CATALOG spark_catalog TO bob")
    try:
        assert len(office.bob("TABLE hr.pay$N")) == 2
    finally:
        office.root("REVOKE SELECT ON CATALOG FROM bob", "DROP TABLE hr.pay$N")


def test_asking_about_a_grant_does_not_make_it(office):
    office.olga("EXPLAIN GRANT SELECT ON DATABASE hr TO bob")
    assert office.olga("SHOW GRANTS bob ON DATABASE hr") == []


@pytest.mark.parametrize(
    ("statement", "told"),
    [
        ("GRANT SELECT ON hr.missing TO ann", "TABLE_OR_VIEW_NOT_FOUND"),
        ("GRANT SELECT ON DATABASE missing TO ann", "SCHEMA_NOT_FOUND"),
        ("GRANT INSERT ON hr.t TO ann", "the privilege INSERT"),
        ("GRANT SELECT (id) ON hr.t TO ann", "privileges on columns"),
        ("GRANT CREATE ON TABLE hr.t TO ann", "CREATE is granted on a database"),
        ("GRANT SELECT ON DATABASE hr TO ann WITH GRANT OPTION", "only owners grant"),
        ("GRANT SELECT ON delta.`/t` TO ann", "Grant on its LOCATION"),
        ("GRANT SELECT ON DATABASE hr TO", "PARSE_SYNTAX_ERROR"),
        ("ALTER DATABASE hr OWNER TO PUBLIC", "not PUBLIC"),
    ],
)
def test_a_bad_grant_is_refused_by_name(office, statement, told):
    with pytest.raises(Exception) as caught:
        office.root(statement)
    assert told in str(caught.value)


def formats(warehouse):
    return {json.loads(file.read_text())["format"] for file in warehouse.glob("_catalog/log/*")}


def test_an_open_server_takes_no_grants_and_keeps_to_the_format_before_them(start_server):
    server = start_server()
    spark = server.connect()
    spark.sql("CREATE TABLE t USING DELTA AS SELECT 1 AS id")
    with pytest.raises(Exception, match="a server that authenticates nobody"):
        spark.sql("GRANT SELECT ON t TO ann")
    assert spark.sql("DESCRIBE HISTORY t").first().userName is None
    assert formats(server.warehouse) == {2}


def test_a_warehouse_of_format_2_opens_whole_and_belongs_to_administrators(
    start_server, team, tmp_path
):
    warehouse = tmp_path / "old"
    with tarfile.open(WAREHOUSES / "catalog-2.tar.gz") as archive:
        archive.extractall(warehouse, filter="data")
    assert formats(warehouse) == {2}
    server = start_server(*team.flags, warehouse=warehouse)
    root, ann = team.connect(server, "root"), team.connect(server, "ann")
    assert root.catalog.getDatabase("shop").description == "Sales"
    assert root.catalog.functionExists("shop.tax")
    assert sorted(root.table("shop.orders").collect()) == [(1,), (2,)]
    assert sorted(root.table("shop.days").collect()) == [(1, "mon"), (2, "tue")]
    assert root.table("shop.large").collect() == [(2,)]
    for name in "shop.orders", "shop.days", "shop.large", f"delta.`{warehouse}/shop.db/sales`":
        with denied():
            ann.table(name).collect()

    root.sql("ALTER TABLE shop.orders OWNER TO ann")
    ann.sql("INSERT INTO shop.orders VALUES (3)")
    ann.sql("GRANT SELECT ON shop.orders TO bob")
    assert formats(warehouse) == {2, 3}
    # Enough changes for a checkpoint, from which the next start reads.
    for number in range(100):
        root.sql(f"GRANT SELECT ON shop.days TO GROUP g{number}")
    assert json.loads((warehouse / "_catalog/checkpoint.json").read_text())["format"] == 3
    server.__exit__()
    moved = start_server(*team.flags, warehouse=warehouse.rename(tmp_path / "moved"))
    bob = team.connect(moved, "bob")
    assert bob.table("shop.orders").count() == 3
    with denied():
        bob.table("shop.days").count()
