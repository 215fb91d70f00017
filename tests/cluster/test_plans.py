"""What is shipped and why, and that plans of several partitions give the answers of one process."""

import re

import pytest
from pyspark.errors import PySparkException

from tests.harness.cluster import Cluster
from tests.harness.server import Server, connect

# Its files are large enough for a partition on each worker.
FACTS = """
    SELECT id, id % 97 k, IF(id % 11 = 0, NULL, id % 5000) n, sha2(string(id), 256) text,
        timestamp_seconds(1700000000 + id * 600) at, array(id, id % 7) pair
    FROM range(60000)
"""

SHIPPED = {
    "order": "SELECT id, text FROM f WHERE k = 3",
    "limit": "SELECT id FROM f LIMIT 7 OFFSET 45000",
    "top": "SELECT id, text FROM f ORDER BY text DESC LIMIT 9",
    "no_columns": """SELECT count(*) FROM (SELECT 1 FROM f a JOIN f b ON a.id = b.n) CROSS JOIN
        range(3)""",
    "groups": """SELECT k, count(DISTINCT n), sum(id), median(id), max_by(text, id) FROM f GROUP
        BY k ORDER BY k""",
    "rollup": "SELECT k % 2 a, k % 3 b, count(*) FROM f GROUP BY ROLLUP (1, 2) ORDER BY 1, 2",
    "collated": """SELECT lower(min(c)) c, count(*) FROM (SELECT IF(id % 2 = 0, upper(left(text,
        1)), left(text, 1)) COLLATE UTF8_LCASE c FROM f) GROUP BY c ORDER BY 1""",
    "zone": "SELECT hour(at) h, count(*) FROM f GROUP BY h ORDER BY h",
    "outer": """SELECT count(a.id), count(b.id), count(*) FROM f a FULL JOIN range(-9, 99) b ON
        a.n = b.id""",
    "computed_key": """SELECT count(*), sum(b.id) FROM range(50) a LEFT JOIN f b ON a.id * 2 = b.n
        + 1""",
    "anti": """SELECT id FROM range(4990, 5010) r WHERE NOT EXISTS (SELECT 1 FROM f WHERE n =
        r.id) ORDER BY id""",
    "union": """SELECT k, count(*) FROM (SELECT k FROM f UNION ALL SELECT max(n) FROM f GROUP BY k
        UNION ALL SELECT 1 UNION ALL SELECT f.k FROM f JOIN range(5) r ON r.id = f.n) GROUP BY k
        ORDER BY k""",
    "window": """SELECT id, rank() OVER w, lag(text) OVER w, sum(n) OVER w FROM f WHERE n < 9
        WINDOW w AS (PARTITION BY k % 4 ORDER BY id) ORDER BY id""",
    "constant_key": """SELECT id, row_number() OVER (PARTITION BY k, n ORDER BY id DESC) FROM f
        WHERE k = 5 ORDER BY id""",
    "subqueries": """SELECT id, (SELECT min(text) FROM f) FROM f
        WHERE id > (SELECT max(id) - 3 FROM f WHERE k > (SELECT avg(k) FROM f))
        AND n NOT IN (SELECT k FROM f) ORDER BY id""",
    "lambdas": "SELECT sum(aggregate(transform(pair, x -> x + k), 0L, (a, x) -> a + x)) FROM f",
    "explode": """SELECT p, count(*) FROM f LATERAL VIEW explode(pair) AS p WHERE p < 9 GROUP BY p
        ORDER BY p""",
    "metadata": "SELECT count(DISTINCT _metadata.file_name), sum(_metadata.row_index) FROM f",
}

KEPT = {
    "only the server draws": """SELECT count(*), sum(c) FROM (SELECT k + floor(rand() / 2) k FROM f)
        JOIN (SELECT k, count(*) c FROM f GROUP BY k) USING (k)""",
    "with FILTER": """SELECT id, sum(n) FILTER (WHERE k = 1) OVER (ORDER BY id) FROM f WHERE id <
        300 ORDER BY id""",
    "IGNORE NULLS": """SELECT id, lag(n) IGNORE NULLS OVER (ORDER BY id) FROM f WHERE id < 40
        ORDER BY id""",
    "reversed order": """SELECT id, lead(id) OVER (ORDER BY id), lead(id) OVER (ORDER BY id DESC)
        FROM f WHERE id < 9 ORDER BY id""",
    "must share": """SELECT a.id, count(f.id) FROM range(-2, 3) a LEFT JOIN f ON f.id < a.id GROUP
        BY 1 ORDER BY 1""",
}


@pytest.fixture(scope="module")
def cluster():
    with Cluster(workers=3) as cluster:
        yield cluster
        assert "panicked at" not in cluster.log()


@pytest.fixture(scope="module")
def shipping(cluster, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("warehouse"), *cluster.flags) as server:
        yield server


@pytest.fixture(scope="module")
def facts(shipping, tmp_path_factory):
    folder, spark = tmp_path_factory.mktemp("facts"), shipping.connect()
    properties = "'delta.enableDeletionVectors' = true, 'delta.columnMapping.mode' = 'name'"
    spark.sql(f"CREATE TABLE delta.`{folder}` USING DELTA TBLPROPERTIES ({properties}) AS {FACTS}")
    spark.sql(f"DELETE FROM delta.`{folder}` WHERE id % 13 = 0")
    return folder


@pytest.fixture
def sessions(shipping, url, facts):
    """On the cluster, and in one process."""
    both = shipping.connect(), connect(url)
    for spark in both:
        spark.conf.set("spark.sql.session.timeZone", "America/Chicago")
        spark.read.load(str(facts), "delta").createTempView("f")
    yield both
    both[1].stop()


def placement(spark, sql):
    return spark.sql(f"EXPLAIN {sql}").first().plan.partition("== Placement ==\n")[2].strip()


def tasks_of(cluster):
    return [worker.metrics()["tasks"] for worker in cluster.workers]


def same_rows(sessions, sql):
    shipped, local = (spark.sql(sql).toArrow() for spark in sessions)
    assert local.num_rows > 0
    assert shipped.equals(local)


@pytest.mark.parametrize("sql", SHIPPED.values(), ids=SHIPPED)
def test_a_query_that_is_shipped_whole(sessions, sql):
    assert placement(sessions[0], sql).startswith("On the cluster: it reads")
    same_rows(sessions, sql)


@pytest.mark.parametrize(("reason", "sql"), KEPT.items(), ids=KEPT)
def test_a_part_that_cannot_be_shipped_runs_in_the_server(sessions, reason, sql):
    assert re.match(f"Partly on the cluster.*{reason}", placement(sessions[0], sql))
    same_rows(sessions, sql)


def test_every_worker_takes_a_part_of_a_scan(sessions, cluster):
    before = tasks_of(cluster)
    for _ in range(3):
        sessions[0].sql("SELECT max(text) FROM f").collect()
    assert all(now > then for now, then in zip(tasks_of(cluster), before, strict=True))


def test_an_error_keeps_its_condition_and_its_place_in_the_query(sessions, cluster):
    errors, failed = [], cluster.metrics()["failed_tasks"]
    for spark in sessions:
        with pytest.raises(PySparkException) as raised:
            spark.sql("SELECT k, sum(10 DIV (id - 59999)) FROM f GROUP BY k").collect()
        error = raised.value
        errors.append((type(error), error.getCondition(), error.getMessageParameters(), str(error)))
    assert errors[0] == errors[1]
    assert errors[0][1] == "DIVIDE_BY_ZERO" and "10 DIV (id - 59999)" in errors[0][3]
    assert cluster.metrics()["failed_tasks"] > failed


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_workers_read_plain_files_and_the_server_writes_them(sessions, cluster, tmp_path, form):
    before = cluster.metrics()
    sessions[0].sql("SELECT id, at, k % 2 odd FROM f WHERE k < 9").write.save(
        str(tmp_path / "files"), form, partitionBy="odd", header=True
    )
    assert cluster.metrics()["written_files"] == before["written_files"]
    for spark in sessions:
        rows = spark.read.load(str(tmp_path / "files"), form, header=True, inferSchema=True)
        rows.createTempView("files")
    assert placement(sessions[0], "SELECT * FROM files ORDER BY id").startswith("On the cluster")
    same_rows(sessions, "SELECT * FROM files ORDER BY id")


CHANGES = [
    """INSERT INTO {t} SELECT id, id % 97, repeat(string(id), 60) FROM range(0, 30000, 1, 4)
    WHERE id > (SELECT min(id) FROM f)""",
    "UPDATE {t} SET k = -1 WHERE id % 1000 = 1",
    """MERGE INTO {t} t USING (SELECT id * 9 id FROM range(4000)) s ON t.id = s.id
    WHEN MATCHED AND t.k < 9 THEN DELETE WHEN MATCHED THEN UPDATE SET text = 'merged'
    WHEN NOT MATCHED THEN INSERT (id, k) VALUES (s.id, 0)""",
    "OPTIMIZE {t}",
    "OPTIMIZE {t} ZORDER BY (k, id)",
]


def test_workers_write_the_files_of_each_large_change(sessions, cluster, tmp_path):
    tables = [f"delta.`{tmp_path / name}`" for name in ("shipped", "local")]
    for spark, table in zip(sessions, tables, strict=True):
        # So that the files pass the size below which a write is one task's.
        spark.conf.set("spark.sql.parquet.compression.codec", "none")
        spark.sql(f"CREATE TABLE {table} (id LONG, k LONG, text STRING) USING DELTA")
    for change in CHANGES:
        before = cluster.metrics()["written_files"]
        for spark, table in zip(sessions, tables, strict=True):
            spark.sql(change.format(t=table)).collect()
        assert cluster.metrics()["written_files"] > before, change
        digest = "SELECT count(*), bit_xor(xxhash64(id, k, text)) FROM {}"
        shipped, local = (sessions[1].sql(digest.format(table)).first() for table in tables)
        assert shipped == local, change


def test_the_server_gives_out_identity_values(sessions, cluster, tmp_path):
    spark, table = sessions[0], f"delta.`{tmp_path}/t`"
    spark.sql(f"CREATE TABLE {table} (id LONG GENERATED ALWAYS AS IDENTITY, n LONG) USING DELTA")
    grown = cluster.metrics()
    spark.sql(f"INSERT INTO {table} (n) SELECT max(id) FROM f GROUP BY n")
    grown = cluster.metrics() - grown
    assert grown["scanned_bytes"] and not grown["written_files"]
    assert spark.sql(f"SELECT count(*), count(DISTINCT id) FROM {table}").first() == (5001, 5001)


def test_work_that_is_small_or_only_copies_stays_in_the_server(cluster, start_server, facts):
    spark = start_server("--cluster", cluster.url, "--cluster-min-bytes", "1MiB").connect()
    spark.read.load(str(facts), "delta").createTempView("f")
    before = tasks_of(cluster)
    for sql, reason in [
        (
            "SELECT sum(id) FROM range(1000)",
            "it reads 7.8 KiB, less than --cluster-min-bytes (1.0 MiB)",
        ),
        ("SELECT * FROM f LIMIT 5", "it reads 0 bytes, less than --cluster-min-bytes (1.0 MiB)"),
        ("SELECT k FROM f", "the cluster would only copy rows to the server"),
    ]:
        assert placement(spark, sql) == f"In the server: {reason}."
        spark.sql(sql).toArrow()
    assert tasks_of(cluster) == before
    assert placement(spark, "SELECT sum(k) FROM f").startswith("On the cluster")


def test_a_server_without_a_cluster_names_no_placement(spark):
    assert placement(spark, "SELECT sum(id) FROM range(1000)") == ""
