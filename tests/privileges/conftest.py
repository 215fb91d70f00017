import gc

import pytest

from tests.privileges.office import Office


@pytest.fixture(scope="package")
def building(pytestconfig, tmp_path_factory):
    if pytestconfig.option.against:
        pytest.skip("needs the deltawire binary")
    with Office(tmp_path_factory.mktemp("office")) as office:
        yield office


@pytest.fixture
def office(building):
    """See `Office`. Names and paths that hold `$N` are new in each test."""
    building.number += 1
    # PySpark frees a checkpoint by a call from `__del__`, which can deadlock inside another.
    gc.disable()
    yield building
    gc.collect(0)
    gc.enable()
    building.ann.spark.catalog.clearCache()
    assert all("panicked at" not in server.log() for server in building.servers)
