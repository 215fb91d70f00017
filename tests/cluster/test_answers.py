"""Three workers over S3 give the answers of one process, and their metrics show that they did."""

from contextlib import contextmanager

import pyarrow as pa
import pytest

from tests.harness import tpch
from tests.harness.cloud.emulators import SeaweedFS
from tests.harness.cloud.folders import S3
from tests.harness.cloud.scripts import check_script, portable_scripts
from tests.harness.cluster import Cluster
from tests.harness.model import OPERATIONS, Model
from tests.harness.readers import check_table
from tests.harness.workspace import fresh_database
from tests.test_tpch import SCALE, WIDER_FILTERS

# These must give the workers tasks. `--all-scripts` adds the rest.
SCRIPTS = [
    "changing/merge_evolution",
    "change_feed/changes",
    "row_tracking/with_vectors",
    "collations/ordering",
    "functions/aggregate_overflow",
    "functions/time_zones",
    "functions/window_functions",
]


@pytest.fixture(scope="module")
def cloud(emulators):
    if SeaweedFS not in emulators:
        pytest.skip(f"needs {SeaweedFS.PROGRAM}, which scripts/test installs")
    with S3(emulators[SeaweedFS]) as folder:
        yield folder


@pytest.fixture(scope="module")
def cluster(cloud):
    with Cluster(workers=3, environment=cloud.environment()) as cluster:
        yield cluster
        assert "panicked at" not in cluster.log()


@pytest.fixture(scope="module")
def shipping(cloud, cluster):
    with cloud.server(*cluster.flags) as server:
        yield server


@pytest.fixture
def remote(shipping):
    spark = shipping.connect()
    with fresh_database(spark) as database:
        spark.sql(f"USE {database}")
        yield spark


@contextmanager
def growing(cluster, *metrics):
    before = cluster.metrics()
    yield
    grown = cluster.metrics() - before
    assert all(grown[name] for name in metrics), grown


@pytest.fixture(scope="module")
def tpch_session(cloud, cluster, shipping):
    spark, source = shipping.connect(), tpch.parquet_folder(SCALE)
    with growing(cluster, "written_files"):
        for name in tpch.TABLES:
            rows = spark.read.parquet(str(source / f"{name}.parquet"))
            rows.write.format("delta").save(f"{cloud.url}/tpch/{name}")
            spark.read.load(f"{cloud.url}/tpch/{name}", "delta").createTempView(name)
    return spark


@pytest.mark.parametrize("number", tpch.QUERY_NUMBERS)
def test_tpch(tpch_session, cluster, number):
    sql = tpch.query_text(number).replace(*WIDER_FILTERS.get(number, ("", "")))
    assert "\nOn the cluster" in tpch_session.sql(f"EXPLAIN {sql}").first().plan
    expected = pa.table(tpch.duckdb_over(tpch.parquet_folder(SCALE)).sql(sql))
    with growing(cluster, "scanned_bytes", "shuffled_bytes"):
        tpch.check_answer(sql, tpch_session.sql(sql).toArrow(), expected)


def pytest_generate_tests(metafunc):
    if "script" in metafunc.fixturenames:
        more = portable_scripts() if metafunc.config.option.all_scripts else []
        metafunc.parametrize("script", sorted({*SCRIPTS, *more}))


def test_a_script(shipping, cloud, cluster, script):
    with growing(cluster, *["tasks"] * (script in SCRIPTS)):
        check_script(shipping.connect(), script, f"{cloud.url}/{script}")


def test_each_change_and_each_kind_of_upkeep(remote, cloud, cluster, spark, tmp_path):
    model = Model(remote, f"{cloud.url}/model", "cluster", partitioned=True, vectors=False)
    with growing(cluster, "scanned_bytes", "written_files"):
        for operation in ["append", *OPERATIONS, "append", "delete"]:
            model.run(operation)
    check_table(cloud.download("model", tmp_path / "t"), spark)
