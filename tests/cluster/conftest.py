"""Fixtures for the tests of clusters."""

from contextlib import ExitStack

import pytest

from tests.harness.cluster import Cluster


@pytest.fixture
def start_cluster(server):
    """Starts a private cluster, with the arguments of `Cluster`. A test fails if it panics."""
    with ExitStack() as cleanup:
        started = []

        def start(*arguments, **options):
            started.append(cleanup.enter_context(Cluster(*arguments, **options)))
            return started[-1]

        yield start
        for cluster in started:
            assert "panicked at" not in cluster.log(), cluster.log()[-4000:]
