"""Running Python needs a privilege of its own."""

import json

import pytest
from pyspark.errors import ParseException

ROWS = "spark.range(2, numPartitions=1)"
TABLE_FUNCTION = "F.udtf(type('T', (), {'eval': lambda self: [(1,)]}), returnType='a int')"
WAYS = [
    f"py {ROWS}.select(F.udf(lambda it: it)('id'))",
    f"py {ROWS}.select(F.pandas_udf(lambda it: it, 'long')('id'))",
    f"py {ROWS}.agg(F.pandas_udf(lambda it: 1, 'long', 202)('id'))",
    f"py {ROWS}.mapInArrow(lambda it: it, 'id long')",
    f"py {ROWS}.groupBy().applyInArrow(lambda it: it, 'id long')",
    f"py {ROWS}.foreach(lambda row: None)",
    f"py {TABLE_FUNCTION}()",
    f"py spark.udtf.register('one', {TABLE_FUNCTION})",
    "py spark.udf.register('same', lambda it: it)",
    f"py {ROWS}.selectExpr('same(id) AS id').createOrReplaceTempView('mapped')",
    "SELECT same(1)",
    "SELECT * FROM one()",
    "TABLE mapped",
]


def test_each_way_to_run_python_needs_the_privilege(office):
    office.root("GRANT PYTHON ON CATALOG TO GROUP analysts")
    granted = ("analysts", "GROUP", "PYTHON", "CATALOG", "spark_catalog")
    assert office.ann("SHOW GRANTS ON CATALOG") == [granted]
    for way in WAYS:
        office.ann(way)
    for way in WAYS[:9]:
        assert "needs PYTHON" in office.bob.is_denied(way)
    office.root("REVOKE PYTHON ON CATALOG FROM GROUP analysts")
    for way in WAYS:
        office.ann.is_denied(way)
    office.ann("DROP VIEW mapped")
    with pytest.raises(Exception, match="needs PYTHON"):
        office.ann.spark.addArtifacts(__file__, pyfile=True)


def test_it_is_granted_only_by_name_and_by_administrators(office):
    office.olga.is_denied("GRANT PYTHON ON CATALOG TO olga")
    with pytest.raises(ParseException, match="on the CATALOG"):
        office.olga("GRANT PYTHON ON DATABASE hr TO olga")
    office.root("GRANT ALL PRIVILEGES ON CATALOG TO bob")
    office.bob.is_denied(WAYS[0])
    office.root("GRANT PYTHON ON CATALOG TO bob", "REVOKE ALL PRIVILEGES ON CATALOG FROM bob")
    assert office.root("SHOW GRANTS bob ON CATALOG") == []


def test_a_release_that_does_not_know_it_refuses_the_catalog(start_server, team):
    server = start_server(*team.flags)
    root, catalog = team.connect(server, "root"), server.warehouse / "_catalog"
    root.sql("GRANT PYTHON ON CATALOG TO ann")
    for number in range(99):
        root.sql(f"GRANT CREATE ON CATALOG TO user{number}")
    files = [catalog / "checkpoint.json", *sorted(catalog.glob("log/*"))[:2]]
    assert [json.loads(file.read_text())["format"] for file in files] == [4, 4, 3]
    server.restart()
    team.connect(server, "ann").udf.register("same", lambda it: it)
