"""Under a memory limit, statements give the answers that they give without one, or fail alone."""

import stat
from contextlib import contextmanager

import pytest
from pyspark.errors import PySparkException

from tests.harness.console import Console
from tests.harness.server import Server, connect, failure_to_start
from tests.harness.spill import STEPS, Workload
from tests.harness.usage import open_files
from tests.harness.waiting import eventually
from tests.harness.wire import Client, query

LIMIT = 8 << 20
# Keys repeat, some are NULL, and each side has keys that the other lacks.
SIDE = """
    SELECT id, nullif(id * {step} % 30011, id % 97) AS k,
        repeat(string(id), 24) AS text, named_struct('tags', array(repeat(string(id), 4))) AS more
    FROM range(0, {rows}, 1, 2)"""
VIEWS = {
    "a": SIDE.format(step=7, rows=24_000),
    "b": SIDE.format(step=11, rows=26_000),
}
KINDS = ["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"]
SPILLING = [
    *(f"SELECT * FROM a {kind} JOIN b ON a.k = b.k AND a.text <> b.text" for kind in KINDS),
    *(f"SELECT * FROM b {kind} JOIN a ON a.text = b.text AND a.k <=> b.k" for kind in KINDS[3:]),
    *(
        f"SELECT * FROM a {kind} JOIN b ON a.text = b.text AND b.k > 900"
        for kind in ["LEFT", "ANTI"]
    ),
    "SELECT *, EXISTS (SELECT 1 FROM b WHERE a.k = b.k AND a.text < b.text) FROM a",
    "SELECT *, text NOT IN (SELECT text FROM b WHERE k > 5) FROM a",
    "SELECT a.k, count(*), max(a.text || b.text) FROM a JOIN b ON a.k = b.k GROUP BY a.k",
    "SELECT text, collect_list(more) FROM b GROUP BY text",
    "SELECT *, sum(id) OVER (PARTITION BY k % 500) FROM b",
    "SELECT *, row_number() OVER (ORDER BY more DESC) FROM b",
    "SELECT * FROM (SELECT * FROM b UNION ALL SELECT * FROM a) ORDER BY text LIMIT 200000 OFFSET 7",
    "SELECT /*+ REPARTITION(5, k) */ *, spark_partition_id() FROM b",
]
# Few rows, as every one of them meets every other.
HEAVY = "(SELECT id, id DIV 400 AS k, repeat(string(id), 4000) AS text FROM range({}))"
UNSPLITTABLE = [
    f"SELECT * FROM {HEAVY.format(450)} a {kind} JOIN {HEAVY.format(500)} b ON {keys}"
    "(a.id + b.id = 400 OR a.text = b.text AND a.id % 3 = 0)"
    for kind in KINDS
    for keys in ["a.k = b.k AND ", ""]
    if kind != "FULL"
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("limited") / "spill"


@pytest.fixture(scope="module")
def limited(shared_server, folder):
    if not shared_server:
        pytest.skip("needs the deltawire binary")
    flags = "--memory-limit", str(LIMIT), "--spill-folder", str(folder)
    with Server(folder.parent / "warehouse", *flags) as server:
        yield server


@pytest.fixture(scope="module")
def both(limited, shared_server):
    """A session with the limit, and one without."""
    sessions = limited.connect(), connect(shared_server.url)
    for session in sessions:
        for name, rows in VIEWS.items():
            session.sql(rows).createTempView(name)
    yield sessions
    sessions[1].stop()


@pytest.fixture(scope="module")
def workload(limited):
    return Workload(limited, 2 * LIMIT)


def metric(server, name):
    return Console(server).metrics()[f"deltawire_{name}"]


@contextmanager
def spilling(server):
    before = metric(server, "spilled_bytes_total")
    yield
    assert metric(server, "spilled_bytes_total") > before
    eventually(lambda: metric(server, "memory_used_bytes") == 0)


def digest(session, sql):
    rows = session.sql(sql)
    rows = rows.toDF(*(f"c{at}" for at in range(len(rows.columns))))
    return rows.selectExpr("count(*)", "sum(hash(*))").first()


@pytest.mark.parametrize("step", STEPS)
def test_a_table_larger_than_memory(limited, workload, step):
    with spilling(limited):
        getattr(workload, step)()


@pytest.mark.parametrize("sql", SPILLING + UNSPLITTABLE)
def test_spilling_changes_no_answer(limited, both, sql):
    expected = digest(both[1], sql)
    assert expected[0] > 0
    with spilling(limited):
        assert digest(both[0], sql) == expected


def test_a_join_that_fits_does_not_spill(limited, both):
    before = metric(limited, "spilled_bytes_total")
    sql = "SELECT count(*) FROM range(5000) x JOIN range(100000) y ON x.id = y.id"
    assert both[0].sql(sql).first()[0] == 5000
    assert metric(limited, "spilled_bytes_total") == before


@pytest.mark.parametrize(
    "sql, culprit",
    [
        ("SELECT size(collect_list(id)) FROM range(1e7)", "one group"),
        ("SELECT size(collect_list(id)) FROM range(1e7) GROUP BY id % 2", "one group"),
        ("SELECT max(n) FROM (SELECT sum(id) OVER () n FROM range(1e7))", "window"),
        ("SELECT length(repeat('x', 3000000))", "expression"),
        (UNSPLITTABLE[0].replace("INNER", "FULL"), "full outer join"),
    ],
)
def test_what_cannot_spill_fails_and_names_the_limit(limited, both, sql, culprit):
    with pytest.raises(PySparkException, match=f"{culprit}.*--memory-limit") as raised:
        digest(both[0], sql)
    assert raised.value.getCondition() == "UNABLE_TO_ACQUIRE_MEMORY"
    eventually(lambda: metric(limited, "memory_used_bytes") == 0)


def test_large_values_are_computed_for_a_few_rows_at_a_time(both):
    sql = "SELECT id, repeat(string(id % 10), 2000) AS text FROM range(9000)"
    texts = both[0].sql(sql).toArrow()["text"].to_pylist()
    assert texts == [str(id % 10) * 2000 for id in range(9000)]
    sql = "SELECT id, explode(sequence(id, id + 499)) AS n FROM range(2000)"
    assert digest(both[0], sql) == digest(both[1], sql)


def test_statements_that_hold_all_they_can_leave_room_for_small_ones(limited, both):
    # Their results are never read, so each keeps its table for as long as it runs.
    greedy = "SELECT * FROM range({}) x JOIN range(1e9) y ON x.id = y.id % 1000"
    with Client(limited.address) as client:
        stalled = [client.execute(query(greedy.format(rows))) for rows in [70000, 45000, 25000]]
        eventually(lambda: metric(limited, "memory_used_bytes") > LIMIT // 3)
        small = """SELECT k, size(collect_list(id)), sum(count(*)) OVER ()
            FROM (SELECT id, id % 2 AS k FROM range(1000)) JOIN range(1000) USING (id)
            GROUP BY k ORDER BY k"""
        assert [tuple(row) for row in both[0].sql(small).collect()] == [
            (0, 500, 1000),
            (1, 500, 1000),
        ]
        client.call("ReleaseSession")
        del stalled
    eventually(lambda: metric(limited, "memory_used_bytes") == 0)


def test_caches_count_and_leave_half_to_statements(limited, both):
    cached = both[0].sql("SELECT id, repeat(string(id), 24) FROM range(100000)").cache()
    assert cached.count() == 100_000
    assert 0 < metric(limited, "memory_used_bytes") <= LIMIT // 2
    cached.unpersist()
    eventually(lambda: metric(limited, "memory_used_bytes") == 0)


def test_spill_files_are_private_and_end_with_their_statement(limited, folder):
    with Client(limited.address) as client:
        stalled = client.execute(query("SELECT * FROM range(1e12) ORDER BY -id"))
        eventually(lambda: open_files(limited.pid, folder))
        # Without names they cannot be opened by others, or be left behind by a crash.
        assert list(folder.iterdir()) == []
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        client.call("ReleaseSession")
        del stalled
    eventually(lambda: not open_files(limited.pid, folder))


def test_a_spill_folder_that_cannot_be_made_stops_the_start(server, tmp_path):
    (tmp_path / "file").touch()
    flags = "--spill-folder", str(tmp_path / "file" / "spill")
    assert "--spill-folder" in failure_to_start(tmp_path / "warehouse", *flags)
