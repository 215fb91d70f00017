"""The 103 statements of TPC-DS through PySpark, so that tuning is not fitted to TPC-H."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from bench.data import duckdb_over, right_answer, tpcds_tables
from bench.measure import Case, Options, Workload
from bench.servers import sessions
from bench.tpch import ask_duckdb, askers, create_views
from tests.harness import tpcds
from tests.harness.replay import sql_is_ordered


def for_duckdb(sql: str) -> str:
    """Its quotes, and its reserved words that the queries use as names."""
    return re.sub(r"(?i)\b(at|returns)\b", r'"\1"', sql.replace("`", '"'))


def same_value(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, Decimal) and isinstance(theirs, float):
        # DuckDB divides decimals as doubles, where Spark rounds at each step.
        last_place = 10.0 ** int(ours.as_tuple().exponent)
        return math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=max(last_place, 1e-4))
    if isinstance(ours, float) and theirs is not None:
        return math.isclose(ours, theirs, rel_tol=1e-9)
    return bool(ours == theirs)


def check(expected: pa.Table, answer: pa.Table) -> None:
    ours, theirs = (
        list(zip(*(column.to_pylist() for column in table.columns), strict=True))
        for table in (answer, expected)
    )
    if len(ours) != len(theirs):
        raise AssertionError(f"{len(ours)} rows, where DuckDB has {len(theirs)}")
    # Values that round to the same may be sorted apart, so each row finds its own match.
    for row in ours:
        matches = (at for at, other in enumerate(theirs) if all(map(same_value, row, other)))
        if (at := next(matches, None)) is None:
            raise AssertionError(f"DuckDB lacks {row}")
        del theirs[at]


def cases(options: Options) -> Iterator[Case[pa.Table]]:
    tables = tpcds_tables(options.scale)
    duck = duckdb_over(tables)
    with sessions(options, "sail", "spark") as sparks:
        for spark in sparks.values():
            create_views(spark, tables)
        for name, sql in tpcds.queries().items():
            if name.endswith("-wider") or not options.includes(f"q{name}"):
                continue
            if sql_is_ordered(sql):
                sql = tpcds.with_ties_broken(sql, len(duck.sql(for_duckdb(sql)).columns))
            in_process = {"duckdb": partial(ask_duckdb, duck, for_duckdb(sql))}
            expected = right_answer(tables, for_duckdb(sql))
            yield Case(f"q{name}", askers(sparks, sql) | in_process, partial(check, expected))


WORKLOAD = Workload("TPC-DS", cases, summed=True)
