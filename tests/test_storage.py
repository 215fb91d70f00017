"""Tables, plain files and the warehouse on each cloud store, and on HDFS."""

import io
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

from tests.harness.cloud.folders import FOLDERS
from tests.harness.cloud.scripts import check_script, portable_scripts
from tests.harness.model import OPERATIONS, Model
from tests.harness.readers import check_table
from tests.harness.wire import Client, refused, statement

on_each_store = pytest.mark.parametrize("cloud", [*FOLDERS, "hdfs"], indirect=True)
on_s3_and_hdfs = pytest.mark.parametrize("cloud", ["s3", "hdfs"], indirect=True)


@pytest.fixture
def remote(cloud):
    """A session on a server whose warehouse is in the cloud."""
    with cloud.server() as server:
        yield server.connect()


def ids(frame):
    return sorted(row.id for row in frame.select("id").collect())


def pytest_generate_tests(metafunc):
    if "script" in metafunc.fixturenames:
        is_asked = metafunc.config.option.all_scripts
        metafunc.parametrize("script", portable_scripts() if is_asked else [])


@on_each_store
def test_a_script(remote, cloud, script):
    check_script(remote, script, f"{cloud.url}/files")


@on_each_store
def test_each_change_and_each_kind_of_upkeep(remote, cloud, spark, tmp_path):
    model = Model(remote, f"{cloud.url}/t", cloud.ORIGIN, partitioned=True, vectors=True)
    for operation in ["append", *OPERATIONS, "append", "delete"]:
        model.run(operation)
    model.check_past()

    copy = cloud.download("t", tmp_path / "t")
    assert list(copy.glob("_delta_log/*.checkpoint.parquet"))
    assert ids(spark.read.load(str(copy), "delta")) == sorted(row.id for row in model.rows)
    check_table(copy, spark)


@on_each_store
def test_the_warehouse_outlives_its_server_and_drop_and_vacuum_delete_files(cloud):
    def data_files():
        return [key for key in cloud.keys("warehouse/shop.db") if key.endswith(".parquet")]

    with cloud.server() as server:
        spark = server.connect()
        spark.sql("CREATE DATABASE shop")
        spark.sql("CREATE TABLE shop.old USING DELTA AS SELECT 7L id")
        spark.sql("INSERT OVERWRITE shop.old VALUES (8)")
        spark.sql("ALTER TABLE shop.old RENAME TO shop.items")
        spark.sql("CREATE VIEW shop.doubled AS SELECT id * 2 id FROM shop.items")
        spark.sql(f"CREATE TABLE shop.kept USING DELTA LOCATION '{cloud.url}/kept' AS SELECT 1 id")

    with cloud.server() as server:
        spark = server.connect()
        assert ids(spark.table("shop.doubled")) == [16]
        assert len(data_files()) == 2
        spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
        spark.sql("VACUUM shop.items RETAIN 0 HOURS")
        assert len(data_files()) == 1

        spark.sql("CREATE TABLE twin SHALLOW CLONE shop.items")
        spark.sql("INSERT INTO twin VALUES (9)")
        assert ids(spark.table("twin")) == [8, 9]
        spark.sql("DROP TABLE twin")
        assert ids(spark.table("shop.items")) == [8]

        spark.sql("DROP TABLE shop.items")
        assert cloud.keys("warehouse/shop.db") == []
        spark.sql("CREATE TABLE shop.old USING DELTA AS SELECT 9L id")
        assert ids(spark.table("shop.old")) == [9]
        spark.sql("DROP DATABASE shop CASCADE")
        assert cloud.keys("warehouse/shop.db") == []
        assert ids(spark.read.load(f"{cloud.url}/kept", "delta")) == [1]


@on_each_store
def test_plain_files(remote, cloud):
    rows = remote.range(4).selectExpr("id", "if(id < 2, 'a b+c', '50%/é') p")
    for format in ["csv", "json", "parquet"]:
        folder = f"{cloud.url}/{format} files"
        remote.range(50).selectExpr("id", "'old' p").write.save(folder, format, partitionBy="p")
        with pytest.raises(PySparkException, match="PATH_ALREADY_EXISTS"):
            rows.write.save(folder, format)
        rows.write.save(folder, format, "overwrite", partitionBy="p")
        assert sorted(remote.read.load(folder, format, "id LONG").collect()) == rows.collect()
    assert ids(remote.read.json(f"{cloud.url}/js*/p=a*/*.json")) == [0, 1]
    # A name is not found by the longer one that it starts.
    with pytest.raises(PySparkException, match="PATH_NOT_FOUND"):
        remote.read.json(f"{cloud.url}/json").collect()

    remote.sql(f"CONVERT TO DELTA parquet.`{folder}` PARTITIONED BY (p STRING)")
    remote.sql(f"DELETE FROM delta.`{folder}` WHERE id = 3")
    remote.sql(f"GENERATE symlink_format_manifest FOR TABLE delta.`{folder}`")
    assert ids(remote.read.load(folder, "delta")) == [0, 1, 2]
    assert len(cloud.keys("parquet files/_symlink_format_manifest")) == 2


@on_each_store
def test_a_large_file_goes_up_in_parts_and_a_deep_clone_crosses_stores(remote, cloud, tmp_path):
    table, disk = f"delta.`{cloud.url}/t`", f"delta.`{tmp_path}/copy`"
    noise = ", ".join(f"xxhash64(id, {n}) c{n}" for n in range(8))
    remote.sql(f"CREATE TABLE {table} USING DELTA AS SELECT {noise} FROM range(0, 280000, 1, 1)")
    if not cloud.url.startswith("hdfs:"):
        assert (
            sum(bool(re.search("partNumber=|comp=block&", str(it))) for it in cloud.proxy.seen) > 1
        )

    remote.sql(f"CREATE TABLE {disk} DEEP CLONE {table}")
    remote.sql(f"CREATE TABLE back DEEP CLONE {disk}")
    digests = [
        remote.sql(f"SELECT count(*), bit_xor(c0), bit_xor(c7) FROM {source}").collect()
        for source in ["back", f"(SELECT {noise} FROM range(280000))"]
    ]
    assert digests[0] == digests[1]
    with pytest.raises(PySparkException, match=r"a shallow clone of .* in another store"):
        remote.sql(f"CREATE TABLE shallow SHALLOW CLONE {disk}")
    remote.sql(f"DELETE FROM {disk}")


@on_each_store
def test_rivals_on_two_servers_lose_nothing(cloud):
    with cloud.server() as first, cloud.server() as second:
        sessions = [first.connect(), second.connect()]
        sessions[0].sql("CREATE TABLE counter USING DELTA AS SELECT 0 id")

        def work(number):
            for turn in range(3):
                sessions[number].sql("UPDATE counter SET id = id + 1")
                sessions[number].sql(f"CREATE VIEW v{number}_{turn} AS SELECT 1")

        with ThreadPoolExecutor() as pool:
            list(pool.map(work, range(2)))
        for session in sessions:
            assert ids(session.table("counter")) == [6]
            assert session.sql("SHOW VIEWS").count() == 6


@pytest.mark.parametrize(
    ("cloud", "other"), [("s3", "s3a://lake"), ("azure", "az://lake")], indirect=["cloud"]
)
def test_two_spellings_name_one_table(remote, cloud, other):
    names = [f"delta.`{origin}/{cloud.name}/t`" for origin in (cloud.ORIGIN, other)]
    remote.sql(f"CREATE TABLE {names[0]} USING DELTA AS SELECT 1 id")
    remote.sql(f"INSERT INTO {names[1]} VALUES (2)")
    assert [ids(remote.table(name)) for name in names] == [[1, 2], [1, 2]]


def test_one_query_reads_equal_paths_of_two_buckets(remote, cloud):
    folders = [f"s3://{bucket}/{cloud.name}/t" for bucket in ("lake", "pond")]
    for number, folder in enumerate(folders):
        remote.range(number, number + 1).write.save(folder, "delta")
    first, second = (remote.read.load(folder, "delta") for folder in folders)
    assert ids(first.union(second)) == [0, 1]


@on_s3_and_hdfs
def test_a_write_that_is_resent_to_another_server_runs_once(remote, cloud):
    remote.sql("CREATE TABLE t (id INT) USING DELTA")
    insert, operation = statement("INSERT INTO t VALUES (1)"), str(uuid.uuid4())
    with cloud.server() as server, Client(server.address) as client:
        list(client.execute(insert, operation))
    with (
        cloud.server() as server,
        Client(server.address, session_id=client.session_id) as again,
        refused("INVALID_HANDLE.OPERATION_ALREADY_EXISTS"),
    ):
        list(again.execute(insert, operation))
    assert ids(remote.table("t")) == [1]


@on_s3_and_hdfs
def test_a_file_that_is_replaced_within_one_second_is_read_anew(remote, cloud):
    for name in "abcd":
        pq.write_table(pa.table({name: [1]}), content := io.BytesIO())
        cloud.write("one.parquet", content.getvalue())
        assert remote.read.parquet(f"{cloud.url}/one.parquet").columns == [name]


@on_s3_and_hdfs
def test_a_cache_notices_writes_within_one_second(remote, cloud):
    folder = f"{cloud.url}/files"
    remote.range(1).write.json(folder)
    remote.read.json(folder).cache().count()
    for count in range(2, 5):
        remote.range(count).write.json(folder, "overwrite")
        assert remote.read.json(folder).count() == count


def test_a_repeated_query_asks_the_log_at_most_twice(remote, cloud):
    remote.sql("""CREATE TABLE t USING DELTA TBLPROPERTIES ('delta.checkpointInterval' = 2)
        AS SELECT 0 id""")
    for id in range(1, 4):
        remote.sql(f"INSERT INTO t VALUES ({id})")
    path = f"{cloud.url}/warehouse/t"

    # On another server, which has no checkpoint left to write.
    with cloud.server(AWS_USER_AGENT="reader") as server:
        spark = server.connect()
        queries = [
            lambda: spark.sql("SELECT * FROM t WHERE id > 1"),
            lambda: spark.sql(f"SELECT id FROM t JOIN delta.`{path}` USING (id) WHERE id > 1"),
            lambda: spark.read.load(path, "delta").where("id > 1"),
        ]
        queries[0]().collect()
        for query in queries:
            cloud.proxy.seen.clear()
            assert ids(query()) == [2, 3]
            asked = [str(it) for it in cloud.proxy.seen if it.headers["user-agent"] == "reader"]
            assert 1 <= sum("_delta_log" in request for request in asked) <= 2, asked

        remote.sql("INSERT INTO t VALUES (4)")
        assert ids(queries[0]()) == [2, 3, 4]


@pytest.mark.parametrize("cloud", ["s3"], indirect=True)
def test_a_stray_file_blocks_no_name_and_outlives_the_table(remote, cloud):
    cloud.write("warehouse/pets/late.parquet", b"left by a failed write")
    remote.sql("CREATE TABLE pets USING DELTA AS SELECT 1 id")
    assert ids(remote.table("pets")) == [1]
    remote.sql("DROP TABLE pets")
    assert cloud.read("warehouse/pets/late.parquet") == b"left by a failed write"
