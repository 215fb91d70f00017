"""Grouping by one integer gives the same groups, however its values are spread."""

import duckdb
import pytest

KEYS = {
    "sorted": "id div 3",
    "falling": "-id",
    "shuffled, with NULL": "int(nullif(id * 7919 % 50000, 7))",
    "far apart from some row on": "if(id < 100000, id % 1000, id * 1000003)",
    "too thinly spread": "id * 7919 % 100003 * 300",
    "the greatest": "9223372036854775807 - id % 999",
    "the least": "-9223372036854775807 - 1 + id % 999",
    "only NULL": "nullif(id, id)",
}


@pytest.mark.parametrize("spread", KEYS)
def test_each_group_comes_once_with_all_of_its_rows(spark, spread):
    sql = f"""
        SELECT count(*), count(DISTINCT k), min(k), max(k), sum(n * total), sum(k % 97 * least)
        FROM (SELECT k, count(*) n, sum(id) total, min(id) AS least
              FROM (SELECT id, {KEYS[spread]} AS k FROM numbers) GROUP BY k)"""
    spark.range(0, 150_000, 1, 2).createTempView("numbers")
    for_duckdb = sql.replace(" div ", " // ").replace("int(", "(")
    expected = duckdb.sql(f"WITH numbers(id) AS (FROM range(150000)) {for_duckdb}").fetchall()
    assert spark.sql(sql).collect() == expected
