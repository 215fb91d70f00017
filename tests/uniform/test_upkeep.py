"""Conversions are incremental, catch up after failures and races, and clean up after themselves."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyiceberg.table import StaticTable

from tests.harness.iceberg import (
    assert_iceberg_agrees,
    converted_version,
    described,
    latest_version,
    open_iceberg,
    uniform,
)
from tests.harness.waiting import eventually

CREATE = "CREATE TABLE $T (id BIGINT) USING DELTA "


def manifests(folder):
    table = open_iceberg(folder)
    return {it.manifest_path for it in table.current_snapshot().manifests(table.io)}


def names(folder, pattern="*"):
    return {file.name for file in (folder / "metadata").glob(pattern)}


def wait_until_converted(folder):
    eventually(lambda: converted_version(folder) >= latest_version(folder), seconds=60)


def block_conversion(folder):
    """Puts another table's metadata where ours would go on. Delete it to let ours go on."""
    obstacle = folder / "metadata" / "v999.metadata.json"
    obstacle.write_text(json.dumps({"format-version": 2}))
    return obstacle


def test_a_small_commit_touches_few_manifests(spark, run, folder, start_server):
    run(CREATE + uniform())
    writer = spark.range(600).write.format("delta").option("maxRecordsPerFile", 1)
    writer.mode("append").save(str(folder))
    first = manifests(folder)
    assert len(first) == 5
    run("INSERT INTO $T VALUES (1000)", check=False)
    assert len(manifests(folder) - first) == 1 and first < manifests(folder)
    # This server has seen none of the manifests.
    start_server().connect().sql(f"DELETE FROM delta.`{folder}` WHERE id = 300")
    assert len(first - manifests(folder)) == 1
    run(*[f"INSERT INTO $T VALUES ({id})" for id in range(2000, 2030)], check=False)
    assert len(manifests(folder)) < 20 and len(first - manifests(folder)) == 1
    assert_iceberg_agrees(spark, folder)


def test_describe_extended(spark, run, folder):
    run(CREATE + uniform(), "INSERT INTO $T VALUES (1)")
    facts = described(spark, f"delta.`{folder}`")
    assert facts.pop("Converted delta timestamp").endswith("Z")
    assert facts == {
        "Metadata location": f"file:{folder}/metadata/v2.metadata.json",
        "Converted delta version": "1",
    }
    run("ALTER TABLE $T UNSET TBLPROPERTIES (delta.universalFormat.enabledFormats)", check=False)
    assert described(spark, f"delta.`{folder}`") == {}
    assert converted_version(folder) == 1


def test_a_failure_is_reported_and_retried(spark, run, folder):
    run(CREATE + uniform(), "INSERT INTO $T VALUES (1), (2)")
    obstacle = block_conversion(folder)
    run("INSERT INTO $T VALUES (3)", "DELETE FROM $T WHERE id = 1", check=False)
    assert spark.sql(f"SELECT sum(id) FROM delta.`{folder}`").first()[0] == 5
    facts = described(spark, f"delta.`{folder}`")
    assert facts["Latest delta version"] == "3"
    assert "v999.metadata.json is of another Iceberg table" in facts["Conversion error"]
    assert converted_version(folder) == 1
    obstacle.unlink()
    wait_until_converted(folder)
    assert_iceberg_agrees(spark, folder)
    assert [it.sequence_number for it in open_iceberg(folder).snapshots()] == [0, 1, 3]
    assert "Conversion error" not in described(spark, f"delta.`{folder}`")


def test_vacuum_spares_what_lagging_metadata_needs(spark, run, folder):
    run(CREATE + uniform(), "INSERT INTO $T VALUES (1)", "INSERT INTO $T VALUES (2)")
    # A folder has the name of the next metadata file, so that cannot be written.
    obstacle = folder / "metadata" / "v4.metadata.json"
    obstacle.mkdir()
    run("INSERT OVERWRITE $T VALUES (3)", "VACUUM $T RETAIN 0 HOURS", check=False)
    assert sorted(open_iceberg(folder).scan().to_arrow()["id"].to_pylist()) == [1, 2]
    obstacle.rmdir()
    run("INSERT INTO $T VALUES (4)", "VACUUM $T RETAIN 0 HOURS")
    assert len(list(folder.glob("*.parquet"))) == 2


@pytest.mark.parametrize("lost", ["metadata", "hint"])
def test_a_read_catches_up_after_a_crash(start_server, team, lost):
    server = start_server(*team.flags)
    root = team.connect(server, "root")
    root.sql(f"CREATE TABLE t (id BIGINT) USING DELTA {uniform()}")
    root.sql("INSERT INTO t VALUES (1)")
    root.sql("GRANT SELECT ON t TO bob")
    (folder,) = [log.parent for log in server.warehouse.rglob("_delta_log")]
    server.kill()
    # As if the server had died before it wrote these.
    (folder / "metadata" / "version-hint.text").write_text("1")
    if lost == "metadata":
        (folder / "metadata" / "v2.metadata.json").unlink()
    server.start()
    assert team.connect(server, "bob").table("t").count() == 1
    wait_until_converted(folder)
    assert open_iceberg(folder).scan().to_arrow()["id"].to_pylist() == [1]


@pytest.mark.parametrize("pattern", ["*", "list-*", "manifest-*", "v*.json"])
def test_damaged_metadata_is_written_anew(run, folder, start_server, spark, pattern):
    run(CREATE + uniform(), "INSERT INTO $T VALUES (1), (2)")
    for file in (folder / "metadata").glob(pattern):
        file.write_bytes(file.read_bytes()[:-20])
    start_server().connect().sql(f"DELETE FROM delta.`{folder}` WHERE id = 1")
    assert_iceberg_agrees(spark, folder)


def test_a_copied_table_leaves_the_original_alone(spark, run, folder, tmp_path):
    run(
        CREATE + uniform(2, "'write.metadata.previous-versions-max' = 1"), "INSERT INTO $T SELECT 1"
    )
    before = names(folder)
    copy = shutil.copytree(folder, tmp_path / "copy")
    for _ in range(3):
        spark.sql(f"INSERT OVERWRITE delta.`{copy}` VALUES (2)")
    assert_iceberg_agrees(spark, copy)
    assert names(folder) == before


def test_switching_off_and_on(run):
    run(CREATE + uniform(), "INSERT INTO $T VALUES (1)")
    off = "ALTER TABLE $T SET TBLPROPERTIES (delta.enableIcebergCompatV2 = false)"
    run(off, "INSERT INTO $T VALUES (2)", check=False)
    run("ALTER TABLE $T SET " + uniform())
    run(off, "VACUUM $T RETAIN 0 HOURS", check=False)
    run("ALTER TABLE $T SET " + uniform())


@pytest.mark.parametrize(
    ("setting", "kept"),
    [
        ("'write.metadata.previous-versions-max' = 2", 3),
        ("delta.deletedFileRetentionDuration = '0 days'", 2),
    ],
)
def test_old_metadata_expires(run, folder, setting, kept):
    run(CREATE + uniform(3, setting), "INSERT INTO $T SELECT * FROM range(0, 20, 1, 1)")
    run(*[f"DELETE FROM $T WHERE id = {id}" for id in range(6)])
    assert names(folder, "v*.json") == {f"v{8 - back}.metadata.json" for back in range(kept)}
    table = open_iceberg(folder)
    counts = [
        table.scan(snapshot_id=it.snapshot_id).to_arrow().num_rows for it in table.snapshots()
    ]
    assert counts == [16, 15, 14][-kept:]
    assert len(table.metadata.metadata_log) == kept - 1
    listed = {it.manifest_path for at in table.snapshots() for it in at.manifests(table.io)}
    assert names(folder, "manifest-*") == {path.rpartition("/")[2] for path in listed}
    assert len(names(folder, "list-*")) == kept

    others = {"manifest-99-of-a-running-conversion.avro", "00001-of-spark.metadata.json"}
    for name in [*others, "manifest-3-of-a-crash.avro"]:
        (folder / "metadata" / name).touch()
    run("VACUUM $T RETAIN 0 HOURS")
    assert others < names(folder) and not names(folder, "*crash*")
    assert len(names(folder, "*.puffin")) == kept


def test_writers_on_two_servers(spark, run, folder, start_server, tmp_path):
    run(CREATE + uniform(3))
    run("ALTER TABLE $T SET TBLPROPERTIES ('write.metadata.previous-versions-max' = 3)")
    servers = [start_server(warehouse=tmp_path / name) for name in "ab"]
    hint = folder / "metadata" / "version-hint.text"

    def write(number):
        session = servers[number % 2].connect()
        for id in range(number * 100, number * 100 + 12, 2):
            session.sql(f"INSERT INTO delta.`{folder}` SELECT * FROM range({id}, {id + 2}, 1, 1)")
            session.sql(f"DELETE FROM delta.`{folder}` WHERE id = {id}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert_iceberg_agrees(spark, folder)
    assert open_iceberg(folder).scan().to_arrow().num_rows == 24
    assert len(open_iceberg(folder).snapshots()) == 4
    assert f"v{int(hint.read_text()) + 1}.metadata.json" not in names(folder)
    assert not any("conversion failed" in server.log() for server in servers)


def test_on_an_object_store(cloud, tmp_path):
    with cloud.server() as server:
        spark = server.connect()
        table = f"delta.`{cloud.url}/t`"
        spark.sql(f"CREATE TABLE {table} USING DELTA {uniform(3)} AS SELECT * FROM range(10)")
        spark.sql(f"DELETE FROM {table} WHERE id > 2")
        location = described(spark, table)["Metadata location"]
        assert location == f"{cloud.url}/t/metadata/v2.metadata.json"
        settings = cloud.environment()
        properties = {
            "s3.endpoint": settings["AWS_ENDPOINT_URL"],
            "s3.access-key-id": settings["AWS_ACCESS_KEY_ID"],
            "s3.secret-access-key": settings["AWS_SECRET_ACCESS_KEY"],
            "s3.region": settings["AWS_REGION"],
        }
        rows = StaticTable.from_metadata(location, properties).scan().to_arrow()
        assert sorted(rows["id"].to_pylist()) == [0, 1, 2]
