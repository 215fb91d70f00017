"""Catalogs that are set up wrongly, out of reach, slow or busy."""

import json
import re
import socket
from contextlib import contextmanager

import pytest
from pyspark.errors import PySparkException

from tests.catalogs.helpers import folder_of, only_glue, only_hive
from tests.harness.cloud.exchange import LOOPBACK, Response
from tests.harness.cloud.proxy import pass_on
from tests.harness.lakehouse.catalogs import action, glue_error, write_config
from tests.harness.paths import REPOSITORY
from tests.harness.server import Server, failure_to_start


@contextmanager
def dead_address(accepts=False):
    """A port of our own that refuses connections, or takes them and never answers."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        if accepts:
            held.listen()
        yield f"{LOOPBACK}:{held.getsockname()[1]}"


@contextmanager
def meddling(lake, name, *answers):
    """Each answer takes one request of that name. It is a response, or a meddler."""
    left = list(answers)

    def meddle(request, forward):
        if action(request) != name or not left:
            return forward(request)
        answer = left.pop(0)
        return answer(request, forward) if callable(answer) else answer

    lake.metastore.proxy.meddler = meddle
    try:
        yield left
    finally:
        lake.metastore.proxy.meddler = pass_on


def lose_answer(request, forward):
    forward(request)


@pytest.mark.parametrize("accepts", [False, True])
def test_a_catalog_out_of_reach_leaves_the_others_working(lake, tmp_path, accepts):
    good = lake.metastore.settings
    lake("CREATE TABLE t USING DELTA AS SELECT 1 id")
    with dead_address(accepts) as address:
        place = (
            {"uri": f"thrift://{address}"} if "uri" in good else {"endpoint": f"http://{address}"}
        )
        bad = good | place | {"timeout_seconds": 1, "max_retries": 1}
        with Server(
            tmp_path / "w", *write_config(tmp_path / "c.toml", up=good, down=bad)
        ) as server:
            spark = server.connect()
            for statement in "SHOW DATABASES IN down", "CREATE TABLE down.d.t (a INT) USING DELTA":
                with pytest.raises(PySparkException, match=r"CATALOG_UNAVAILABLE.*catalog down"):
                    spark.sql(statement)
            spark.sql(f"CREATE TABLE copy USING DELTA AS SELECT * FROM up.{lake.database}.t")
            assert spark.table("copy").first().id == 1


@only_hive
def test_the_next_metastore_of_the_list_takes_over(lake, tmp_path):
    with dead_address() as refusing, dead_address(accepts=True) as silent:
        uris = f"thrift://{refusing},thrift://{silent}, {lake.metastore.uri}"
        settings = {"type": "hive", "uri": uris, "timeout_seconds": 3, "max_retries": 0}
        with Server(tmp_path / "w", *write_config(tmp_path / "c.toml", hive=settings)) as server:
            assert server.connect().catalog.databaseExists(lake.name)


@only_glue
def test_throttling_and_failed_reads_are_retried(lake):
    busy = [glue_error("ThrottlingException"), Response(429)]
    with meddling(lake, "CreateTable", *busy) as left:
        lake("CREATE TABLE t USING DELTA AS SELECT 1 id")
    assert not left
    failing = [glue_error("OperationTimeoutException"), Response(503), None]
    with meddling(lake, "GetTable", *failing) as left:
        assert lake("SELECT * FROM t") == [(1,)]
    assert not left
    with meddling(lake, "GetTable", *[glue_error("AccessDeniedException")] * 2) as left:
        assert re.search("CATALOG_REFUSED.*AccessDenied", lake.refusal("SELECT * FROM t"))
    assert len(left) == 1


@only_glue
def test_an_empty_page_ends_no_list_and_a_circle_of_pages_does(lake):
    lake("CREATE TABLE t (a INT) USING DELTA")
    empty = Response(200, body=json.dumps({"TableList": [], "NextToken": "0"}).encode())
    with meddling(lake, "GetTables", empty):
        assert lake.tables() == ["t"]
    with meddling(lake, "GetTables", empty, empty):
        assert "repeat" in lake.refusal("SHOW TABLES")


@only_glue
def test_a_lost_answer_loses_no_files(lake):
    with meddling(lake, "CreateTable", lose_answer):
        lake("CREATE TABLE t USING DELTA AS SELECT 1 id")
    assert lake("SELECT * FROM t") == [(1,)]
    folder = folder_of(lake.record("t"))
    with meddling(lake, "DeleteTable", None):
        assert "WRITE_OUTCOME_UNKNOWN" in lake.refusal("DROP TABLE t")
    with meddling(lake, "DeleteTable", glue_error("AccessDeniedException")):
        assert "both names" in lake.refusal("ALTER TABLE t RENAME TO u")
    lake("DROP TABLE u")
    assert lake("SELECT * FROM t") == [(1,)] and folder.exists()


@only_glue
def test_a_change_that_loses_a_race_keeps_the_winners(lake, lake_server):
    def after_a_rival(request, forward):
        rival.sql(f"ALTER TABLE {lake.name}.t SET TBLPROPERTIES (rival = 1)")
        return forward(request)

    rival = lake_server.connect()
    lake("CREATE TABLE t (a INT) USING PARQUET")
    with meddling(lake, "UpdateTable", after_a_rival):
        lake("ALTER TABLE t SET TBLPROPERTIES (own = 1)")
    assert lake("SHOW TBLPROPERTIES t") == [("own", "1"), ("rival", "1")]


@only_glue
def test_a_commit_outlasts_a_failed_update_of_glue_and_the_next_catches_up(lake, lake_server):
    lake("CREATE TABLE t (a INT) USING DELTA")
    with meddling(lake, "UpdateTable", Response(500)):
        lake("ALTER TABLE t ADD COLUMN b INT")
    assert list(lake.record("t").columns) == ["a"] and "behind its log" in lake_server.log()
    lake("INSERT INTO t VALUES (1, 2)")
    assert list(lake.record("t").columns) == ["a", "b"]


@only_glue
def test_wrong_settings_stop_the_server(lake, tmp_path):
    glue, file = lake.metastore.settings, tmp_path / "c.toml"
    keyless = {key: to for key, to in glue.items() if "key" not in key}
    cases = {
        "hive or glue": {"type": "unity"},
        "needs `uri`": {"type": "hive"},
        "thrift://HOST:PORT": {"type": "hive", "uri": "hush"},
        "needs `endpoint`": {"type": "glue"},
        "allow_http": glue | {"allow_http": False},
        "`secret` is not one": glue | {"secret": "hush"},
        "above 0": glue | {"timeout_seconds": 0},
        "no credentials": keyless | {"aws_skip_signature": True},
    }
    for words, settings in cases.items():
        # Unlike `failure_to_start`, it passes on no credentials of the developer's.
        with pytest.raises(RuntimeError, match=re.escape(words)) as raised:
            Server(tmp_path / "w", *write_config(file, c=settings)).start()
        assert "hush" not in str(raised.value)
    assert "Name it" in failure_to_start(tmp_path, *write_config(file, spark_catalog=glue))
    default = glue | {"default": True}
    assert "default already" in failure_to_start(
        tmp_path, *write_config(file, a=default, b=default)
    )


@only_hive
def test_the_documented_configuration_file(lake, metastores, tmp_path):
    glue, page = metastores["glue"], (REPOSITORY / "docs" / "metastores.md").read_text()
    text = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0]
    text = re.sub(r"thrift://[^\"]*", lake.metastore.uri, text)
    text = re.sub(r'https://[^"]*"', f'{glue.proxy.url}"\nallow_http = true', text)
    text = re.sub(r"s3://[^\"]*", str(tmp_path / "glue"), text)
    (tmp_path / "c.toml").write_text(text)
    keys = {"AWS_ACCESS_KEY_ID": glue.KEY_ID, "AWS_SECRET_ACCESS_KEY": glue.SECRET}
    with Server(tmp_path / "w", "--config", str(tmp_path / "c.toml"), environment=keys) as server:
        spark = server.connect()
        spark.sql(f"CREATE DATABASE glue.{lake.database}")
        spark.sql(f"CREATE TABLE glue.{lake.database}.t (a INT) USING DELTA")
        assert spark.catalog.databaseExists(lake.database)
    assert (tmp_path / "glue" / f"{lake.database}.db/t/_delta_log").is_dir()
