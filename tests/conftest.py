"""Fixtures for end-to-end tests. docs/testing.md describes them."""

from contextlib import ExitStack

import pytest

from tests.harness.cloud.emulators import Azurite, SeaweedFS
from tests.harness.cloud.folders import FOLDERS
from tests.harness.cluster import Cluster
from tests.harness.judge import judge_at
from tests.harness.lakehouse.hdfs import Hdfs
from tests.harness.lakehouse.services import MiniCluster
from tests.harness.readers import check_table, find_tables
from tests.harness.server import Server, connect, disconnect
from tests.harness.team import Team
from tests.harness.workspace import fresh_database, set_up_client

set_up_client()


def pytest_addoption(parser):
    parser.addoption(
        "--spark",
        nargs="?",
        const="",
        metavar="URL",
        help="also have Delta Lake on Spark read every table: the judge at URL, or a new one",
    )
    parser.addoption(
        "--seeds", type=int, default=2, help="how many random sequences the model test runs"
    )
    parser.addoption(
        "--all-scripts", action="store_true", help="replay all scripts that can on each cloud store"
    )
    parser.addoption(
        "--cluster", action="store_true", help="the shared server ships all it can to 3 workers"
    )
    parser.addoption(
        "--against",
        metavar="URL",
        help="use a running server, such as the judge, in place of the shared one",
    )


@pytest.fixture(scope="session")
def judge(pytestconfig):
    """A session of Delta Lake on Spark, or None without --spark."""
    if pytestconfig.option.spark is None:
        yield None
        return
    with judge_at(pytestconfig.option.spark) as url:
        session = connect(url)
        yield session
        session.stop()


@pytest.fixture(scope="session", autouse=True)
def emulators(request):
    """Those that are installed. They start before the first test, as one of them takes a while."""
    needed = any("cloud" in item.fixturenames for item in request.session.items)
    with ExitStack() as cleanup:
        kinds = [kind for kind in (SeaweedFS, Azurite) if needed and kind.program()]
        yield {kind: cleanup.enter_context(kind()) for kind in kinds}


@pytest.fixture(scope="session")
def mini_cluster():
    if MiniCluster.lack():
        pytest.skip(f"needs {MiniCluster.lack()}")
    with MiniCluster() as cluster:
        yield cluster


@pytest.fixture
def cloud(request, server, emulators):
    """A fresh folder on S3, or on the store that an indirect parameter names."""
    if getattr(request, "param", None) == "hdfs":
        with Hdfs(request.getfixturevalue("mini_cluster")) as folder:
            yield folder
        return
    kind = FOLDERS[getattr(request, "param", "s3")]
    if kind.EMULATOR not in emulators:
        pytest.skip(f"needs {kind.EMULATOR.PROGRAM}, which scripts/test installs")
    with kind(emulators[kind.EMULATOR]) as folder:
        yield folder


@pytest.fixture(scope="session")
def shared_server(pytestconfig, tmp_path_factory):
    if pytestconfig.option.against:
        yield None
        return
    with ExitStack() as cleanup:
        flags = cleanup.enter_context(Cluster()).flags if pytestconfig.option.cluster else []
        yield cleanup.enter_context(Server(tmp_path_factory.mktemp("warehouse"), *flags))


@pytest.fixture
def url(pytestconfig, shared_server):
    """Where the shared server listens. A test fails if the server dies or panics under it."""
    if not shared_server:
        yield pytestconfig.option.against
        return
    seen = len(shared_server.log())
    yield shared_server.url
    log, survived = shared_server.log()[seen:], shared_server.running
    if not survived:
        shared_server.restart()
    assert survived and "panicked at" not in log, f"the server broke down:\n{log[-4000:]}"


@pytest.fixture
def server(shared_server, url):
    """The shared server. Leave it running."""
    return shared_server or pytest.skip("needs the deltawire binary")


@pytest.fixture
def database(request, url, shared_server, judge, tmp_path):
    """The name of a fresh database. When the test ends, other engines read the tables it left."""

    def tables():
        managed = find_tables(shared_server.warehouse) if shared_server else set()
        return managed | find_tables(tmp_path)

    with ExitStack() as cleanup:
        reader = connect(url)
        cleanup.callback(reader.stop)
        earlier = tables()
        yield cleanup.enter_context(fresh_database(reader))
        if not request.node.get_closest_marker("unchecked_tables"):
            for table in sorted(tables() - earlier):
                check_table(table, reader, judge)


@pytest.fixture
def spark(url, shared_server, database):
    """A fresh session on the shared server, in UTC and in a fresh database."""
    session = connect(url)
    session.sql(f"USE {database}")
    yield session
    disconnect(session, server_is_up=not shared_server or shared_server.running)


@pytest.fixture
def start_server(server, database, tmp_path):
    """Starts a private server: start_server(*flags, warehouse=None, environment=None)."""
    with ExitStack() as cleanup:

        def start(*flags, warehouse=None, environment=None):
            private = Server(warehouse or tmp_path / "warehouse", *flags, environment=environment)
            return cleanup.enter_context(private)

        yield start


@pytest.fixture
def team(server, tmp_path):
    """Tokens for ann and bob, and for the administrator root. Start a server with its `flags`."""
    team = Team(tmp_path / "private")
    team.add("ann", ["analysts"])
    team.add("bob")
    team.add("root", administrator=True)
    return team
