"""What only HDFS has. tests/test_storage.py runs on it too."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.errors import PySparkException

from tests.harness.cloud.exchange import LOOPBACK

pytestmark = pytest.mark.parametrize("cloud", ["hdfs"], indirect=True)


def test_each_racing_append_lands_once_and_leaves_nothing_behind(cloud):
    with cloud.server() as first, cloud.server() as second:
        sessions = [server.connect() for server in (first, second) * 2]
        sessions[0].sql("CREATE TABLE t (id INT) USING DELTA")

        def append(number):
            for turn in range(6):
                sessions[number].sql(f"INSERT INTO t VALUES ({number * 6 + turn})")

        with ThreadPoolExecutor() as pool:
            list(pool.map(append, range(4)))
        for session in sessions[:2]:
            assert sorted(row.id for row in session.table("t").collect()) == list(range(24))
        first.stop()
        second.stop()
    log = cloud.keys("warehouse/t/_delta_log")
    assert sum(name.endswith(".json") for name in log) == 25
    assert [name for name in log if name.startswith(".")] == []


def test_folders_are_real_and_times_exact(cloud):
    with cloud.server() as server:
        spark = server.connect()
        spark.sql("CREATE TABLE t USING DELTA PARTITIONED BY (p) AS SELECT id, id p FROM range(2)")
        commit = cloud.ask("GET", f"warehouse/t/_delta_log/{0:020}.json", "GETFILESTATUS")
        history = spark.sql("DESCRIBE HISTORY t").selectExpr("unix_millis(timestamp)")
        assert history.first()[0] == json.loads(commit.body)["FileStatus"]["modificationTime"]

        spark.sql("DELETE FROM t WHERE p = 0")
        spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
        for _ in range(2):
            spark.sql("VACUUM t RETAIN 0 HOURS")
        assert sorted(cloud.children("warehouse/t")) == ["_delta_log", "p=1"]
        spark.sql("DROP TABLE t")
        assert "t" not in cloud.children("warehouse")

        cloud.write("file", b"1")
        with pytest.raises(PySparkException, match="PATH_NOT_FOUND"):
            spark.read.csv(f"{cloud.url}/file/below").collect()


def test_only_listed_clusters_are_asked_and_a_silent_one_times_out(cloud, start_server):
    with socket.create_server((LOOPBACK, 0)) as silent:
        address = f"{LOOPBACK}:{silent.getsockname()[1]}"
        spark = start_server(environment=cloud.environment()).connect()
        with pytest.raises(PySparkException, match=r"STORAGE_NOT_CONFIGURED.*hdfs_name_nodes"):
            spark.read.load(f"hdfs://{address}/t", "delta").collect()
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()

        settings = {"HDFS_NAME_NODES": address, "HDFS_TIMEOUT_SECONDS": "1"}
        spark = start_server(environment=settings).connect()
        with pytest.raises(PySparkException, match=r"STORAGE_ERROR.*no answer"):
            spark.read.load(f"hdfs://{address}/t", "delta").collect()


def test_a_name_service_passes_over_a_dead_name_node(cloud, start_server, tmp_path):
    with socket.socket() as dead:
        dead.bind((LOOPBACK, 0))
        site = {
            "dfs.ha.namenodes.Lake": "a,b",
            "dfs.namenode.rpc-address.Lake.a": f"{LOOPBACK}:{dead.getsockname()[1]}",
            "dfs.namenode.rpc-address.Lake.b": cloud.name_node,
        }
        entry = "<property><name>{}</name><value>{}</value></property>"
        entries = "".join(entry.format(*pair) for pair in site.items())
        (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{entries}</configuration>")
        settings = {"HDFS_NAME_NODES": "Lake", "HDFS_CONFIG_FOLDER": str(tmp_path)}
        spark = start_server(environment=cloud.environment() | settings).connect()
        spark.range(3).write.save(f"hdfs://lake/{cloud.name}/t", "delta")
        assert spark.read.load(f"hdfs://Lake:8020/{cloud.name}/t", "delta").count() == 3


def test_a_user_whom_hdfs_refuses_gets_a_short_error(cloud, start_server):
    cloud.write("t/own.txt", b"1")
    stranger = cloud.environment() | {"HADOOP_USER_NAME": "stranger"}
    spark = start_server(environment=stranger).connect()
    with pytest.raises(PySparkException, match="Permission denied: user=stranger") as raised:
        spark.sql(f"CREATE TABLE delta.`{cloud.url}/u` (id INT) USING DELTA")
    assert "\tat " not in str(raised.value) and "OUTCOME_UNKNOWN" not in str(raised.value)
    assert spark.read.text(f"{cloud.url}/t").count() == 1
