"""An interrupt frees the cores, whatever the statement is doing."""

import time

import pytest

from tests.harness.usage import cpu_seconds
from tests.harness.waiting import eventually
from tests.harness.wire import Client, first_column, query

ENDLESS = "range(1000000000000000)"
WORK = {
    "aggregate": f"SELECT sum(id % 7) FROM {ENDLESS}",
    "grouping": f"SELECT count(*) FROM {ENDLESS} GROUP BY id ORDER BY 1 LIMIT 1",
    "sort": f"SELECT * FROM {ENDLESS} ORDER BY hash(id)",
    "cross join": "SELECT sum(a.id ^ b.id) FROM range(1000000) a, range(1000000000) b",
    "nested loop": "SELECT * FROM range(300000) a JOIN range(1e9) b ON a.id ^ b.id < 0",
    "one key": """SELECT * FROM range(300000) a JOIN range(1e9) b
        ON a.id >> 40 = b.id >> 40 AND a.id ^ b.id < 0""",
    "generator": """SELECT sum(a ^ b) FROM range(1000000)
        LATERAL VIEW explode(sequence(id, id + 100000)) AS a
        LATERAL VIEW explode(sequence(a, a + 100000)) AS b""",
    "recursion": """WITH RECURSIVE r(n) MAX RECURSION LEVEL 2000000000 AS
        (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r""",
    "backtracking": """SELECT count_if(repeat('a', 16) || id RLIKE r'^(a+)+\\1b')
        FROM range(1000000000)""",
    "lambdas": """SELECT aggregate(sequence(1, 100000), 0L,
        (s, x) -> s + aggregate(sequence(x, x + 100000), 0L, (t, y) -> t ^ y))""",
    "one constant": "SELECT levenshtein(repeat('ab', 500000), repeat('ba', 500000))",
    "window": """SELECT max(m) FROM (SELECT stddev(id)
        OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 200000 FOLLOWING) m FROM range(1e9))""",
}
BUSY_SECONDS = 0.5


def wait_until_idle(pid):
    def is_idle():
        before = cpu_seconds(pid)
        time.sleep(0.25)
        return cpu_seconds(pid) == before

    eventually(is_idle)


@pytest.mark.parametrize("work", WORK)
def test_an_interrupt_frees_the_cores(start_server, work):
    server = start_server()
    with Client(server.address) as client:
        start = cpu_seconds(server.pid)
        running = client.execute(query(WORK[work]))
        eventually(lambda: cpu_seconds(server.pid) > start + BUSY_SECONDS)
        interrupted_at = cpu_seconds(server.pid)
        assert client.call("Interrupt", interrupt_type="INTERRUPT_TYPE_ALL").interrupted_ids
        wait_until_idle(server.pid)
        assert cpu_seconds(server.pid) - interrupted_at < 1
        assert first_column(client.execute(query("SELECT 7"))) == [7]
        del running
