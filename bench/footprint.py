"""The resident memory of a new server after one query."""

from collections.abc import Iterator

from bench.measure import Ahead, Figure, Options, Workload
from bench.round_trip import check, select_one
from bench.servers import fresh_server, session_on
from tests.harness.server import resident_megabytes


def after_one_query(server: str) -> float:
    with fresh_server(server) as (url, pid), session_on(url) as spark:
        check(select_one(spark))
        return resident_megabytes(pid)


def cases(options: Options) -> Iterator[Figure]:
    servers = filter(options.wants, ["deltawire", "sail", "spark"])
    yield Figure("resident", {server: after_one_query(server) for server in servers}, "MB")


WORKLOAD = Workload("Memory after one query", cases, [Ahead("sail", 2)])
