"""One server with a catalog `hive` and a catalog `glue`. A test that takes `lake` runs on each."""

import uuid
from contextlib import ExitStack

import pytest

from tests.harness.lakehouse.catalogs import Glue, Hive, write_config
from tests.harness.lakehouse.services import Metastore, Moto
from tests.harness.server import Server, connect, disconnect


@pytest.fixture(scope="package")
def metastores(shared_server):
    """By the name of their catalog. Hive's is missing without Java."""
    if not shared_server:
        pytest.skip("needs the deltawire binary")
    with ExitStack() as cleanup:
        kinds = {"glue": (Moto, Glue)} | ({} if Metastore.lack() else {"hive": (Metastore, Hive)})
        services = {name: cleanup.enter_context(kind()) for name, (kind, _) in kinds.items()}
        yield {
            name: cleanup.enter_context(client(*services[name].ports()))
            for name, (_, client) in kinds.items()
        }


@pytest.fixture(scope="package")
def flags(metastores, tmp_path_factory):
    file = tmp_path_factory.mktemp("config") / "deltawire.toml"
    return write_config(file, **{name: it.settings for name, it in metastores.items()})


@pytest.fixture(scope="package")
def lake_server(flags, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("warehouse"), *flags) as server:
        yield server
        assert "panicked at" not in server.log()


class Lake:
    """A fresh database in one catalog. A call runs statements there, and gives the last rows."""

    def __init__(self, spark, catalog, metastore):
        self.spark, self.catalog, self.metastore = spark, catalog, metastore
        self.database = f"d{uuid.uuid4().hex[:12]}"
        self.name = f"{catalog}.{self.database}"

    def __call__(self, *statements):
        for statement in statements:
            result = self.spark.sql(statement)
        return sorted(map(tuple, result.collect()), key=str)

    def refusal(self, statement):
        with pytest.raises(Exception, match=r"\[[A-Z_.]+\]") as raised:
            self(statement)
        return str(raised.value)

    def tables(self):
        return [name for _, name, _ in self("SHOW TABLES")]

    def add(self, name, record):
        self.metastore.add(self.database, name, record)

    def record(self, name):
        return self.metastore.record(self.database, name)


@pytest.fixture(params=["hive", "glue"])
def lake(request, metastores, lake_server):
    if request.param not in metastores:
        pytest.skip(f"needs {Metastore.lack()}")
    lake = Lake(connect(lake_server.url), request.param, metastores[request.param])
    lake(f"CREATE DATABASE {lake.name}", f"USE {lake.name}")
    yield lake
    disconnect(lake.spark, lake_server.running)
