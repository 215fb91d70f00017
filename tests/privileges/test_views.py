"""What a view lends of its owner's tables, and what it keeps back."""

import pytest

from tests.harness.console import Console


@pytest.fixture(autouse=True)
def view(office):
    """ann may read the view, which shows one row of the table and not its wages."""
    office.make_pay()
    office.olga(
        "CREATE VIEW hr.ids$N AS SELECT id, part FROM hr.pay$N WHERE length(part) + id = 3",
        "GRANT SELECT ON VIEW hr.ids$N TO ann",
    )
    yield
    office.root("DROP VIEW hr.ids$N", "DROP TABLE hr.pay$N")


def test_a_view_lends_its_rows_and_nothing_else(office):
    ann = office.ann
    assert ann("TABLE hr.ids$N") == [(2, "b")]
    assert ann("SELECT input_file_name() FROM hr.ids$N") == [("",)]
    for statement in [
        "TABLE hr.pay$N",
        "SELECT * FROM hr.ids$N, hr.pay$N",
        "SELECT * FROM hr.ids$N, delta.`$HR/pay$N`",
        "SELECT (SELECT max(id) FROM hr.pay$N) FROM hr.ids$N",
        "EXPLAIN TABLE hr.ids$N",
        "py spark.table('hr.ids$N').inputFiles()",
        "ALTER VIEW hr.ids$N AS SELECT 1 AS id",
        "DROP VIEW hr.ids$N",
    ]:
        ann.is_denied(statement)
    for column in "wage", "_metadata":
        with pytest.raises(Exception, match="UNRESOLVED_COLUMN"):
            ann(f"py spark.table('hr.ids$N').where('{column} IS NULL')")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM hr.ids$N WHERE if(part = 'b', true, raise_error(part))",
        "SELECT id FROM hr.ids$N WHERE 1 / (id - 1) > 0",
        "SELECT id FROM hr.ids$N JOIN VALUES (1) t(n) ON n = 1 / (id - 1)",
        "SELECT id FROM hr.ids$N GROUP BY id HAVING 1 / (id - 1) > 0",
    ],
)
def test_a_condition_never_meets_the_rows_that_a_view_leaves_out(office, query):
    assert office.ann(query) == [(2,)]


def test_a_view_lends_no_right_to_write(office):
    office.olga("CREATE VIEW hr.all$N AS TABLE hr.pay$N", "GRANT ALL ON hr.all$N TO ann")
    with pytest.raises(Exception, match=r"INSUFFICIENT_PERMISSIONS|DELTA_UNSUPPORTED_SOURCE"):
        office.ann("DELETE FROM hr.all$N")
    assert len(office.ann("TABLE hr.all$N")) == 2
    office.olga("DROP VIEW hr.all$N")


def test_only_an_owner_lends(office):
    office.olga("GRANT SELECT ON hr.pay$N TO ann")
    for name, source in ("v", "hr.pay$N"), ("w", "hr.ids$N"), ("x", "delta.`$HR/pay$N`"):
        office.ann(f"CREATE VIEW {name}$N AS TABLE {source}", f"GRANT SELECT ON {name}$N TO bob")
        office.bob.is_denied(f"TABLE ann.{name}$N")
    office.ann.is_denied("ALTER VIEW v$N OWNER TO olga")
    office.olga("REVOKE SELECT ON hr.pay$N FROM ann", "ALTER TABLE hr.pay$N OWNER TO root")
    office.ann.is_denied("TABLE v$N")
    office.ann.is_denied("TABLE hr.ids$N")


def test_the_owner_of_a_database_cannot_rewrite_a_view_in_it(office):
    office.bob("GRANT CREATE ON DATABASE bob TO olga")
    office.olga("CREATE VIEW bob.v$N AS SELECT id FROM hr.ids$N")
    assert office.bob("TABLE v$N") == [(2,)]
    office.bob.is_denied("ALTER VIEW v$N WITH SCHEMA EVOLUTION")
    office.bob.is_denied("CREATE OR REPLACE VIEW v$N AS SELECT 1 AS id")
    office.bob("DROP VIEW v$N", "REVOKE CREATE ON DATABASE bob FROM olga")


def test_a_loan_does_not_keep_a_cached_table_open(office):
    office.olga("GRANT SELECT ON hr.pay$N TO ann")
    office.ann("CACHE TABLE hr.pay$N", "CACHE TABLE hr.ids$N")
    office.olga("REVOKE SELECT ON hr.pay$N FROM ann", "INSERT INTO hr.pay$N VALUES (1, '', 'cc')")
    assert office.ann("TABLE hr.ids$N") == [(1, "cc"), (2, "b")]
    office.ann.is_denied("TABLE hr.pay$N")


def test_a_cached_view_ends_with_its_loan(office):
    office.ann("CACHE TABLE hr.ids$N")
    office.root("ALTER VIEW hr.ids$N OWNER TO bob")
    office.ann.is_denied("TABLE hr.ids$N")


def test_a_view_can_show_each_user_their_own_rows(office):
    office.olga(
        "INSERT INTO hr.pay$N VALUES (3, '', 'ann'), (4, '', 'bob')",
        "ALTER VIEW hr.ids$N AS SELECT id FROM hr.pay$N WHERE part = current_user()",
        "GRANT SELECT ON hr.ids$N TO bob",
    )
    assert (office.ann("TABLE hr.ids$N"), office.bob("TABLE hr.ids$N")) == ([(3,)], [(4,)])


def test_a_broken_view_names_no_other_columns(office):
    office.olga("REPLACE TABLE hr.pay$N (wage INT) USING DELTA")
    with pytest.raises(Exception, match="Its owner can see why") as caught:
        office.ann("TABLE hr.ids$N")
    assert "wage" not in f"{caught.value} {caught.value.getMessageParameters()}"


def test_the_console_shows_no_plan_under_a_view(office):
    console = Console(office.servers[0], office.team.tokens["ann"])

    def last_shown():
        office.ann("SELECT sum(id) FROM hr.ids$N")
        newest = max(operation["number"] for operation in console.get("operations"))
        return str(console.get(f"operations/{newest}"))

    assert "length" not in last_shown()
    office.olga("GRANT SELECT ON hr.pay$N TO ann")
    assert "length" in last_shown()


def test_global_temporary_views_are_each_users_own(office):
    office.ann("CREATE GLOBAL TEMP VIEW g$N AS SELECT 'hush' AS wage")
    assert not [row for row in office.bob("SHOW VIEWS IN global_temp") if row[0]]
    office.bob.is_denied("TABLE global_temp.g$N")
    office.bob("CREATE GLOBAL TEMP VIEW g$N AS SELECT 1", "DROP VIEW global_temp.g$N")
    again = office.team.connect(office.servers[0], "ann")
    assert again.table(office.fill("global_temp.g$N")).collect() == [("hush",)]
