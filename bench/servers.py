"""The Spark Connect servers that are compared, each in a process of its own on loopback."""

import atexit
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

from bench.measure import Options
from tests.harness.judge import running_spark
from tests.harness.server import Process, Server, connect

SAIL = """
import signal
from pysail.spark import SparkConnectServer

server = SparkConnectServer("127.0.0.1", 0)
server.start()
print("listening on sc://%s:%d" % server.listening_address, flush=True)
signal.pause()
"""
# Spark's defaults, but for the numbers of partitions, which are meant for a cluster.
SPARK_SETTINGS = {
    "spark.sql.shuffle.partitions": str(psutil.cpu_count()),
    "spark.databricks.delta.snapshotPartitions": str(psutil.cpu_count()),
}


@contextmanager
def deltawire_server(*flags: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as warehouse, Server(Path(warehouse), *flags) as server:
        # An unoptimized build says so here, and its times mean nothing.
        sys.stderr.writelines(it for it in server.log().splitlines(True) if " INFO " not in it)
        yield server


@contextmanager
def deltawire_session(*flags: str) -> Iterator[SparkSession]:
    with deltawire_server(*flags) as server:
        yield server.connect()


@contextmanager
def fresh_server(name: str) -> Iterator[tuple[str, int]]:
    """The URL and the process id of a new `deltawire`, `sail` or `spark`."""
    if name == "spark":
        with running_spark(SPARK_SETTINGS, master="local[*]", full_jit=True) as running:
            yield running
        return
    sail = [sys.executable, "-c", SAIL]
    with Process(sail, {"RUST_LOG": "error"}) if name == "sail" else deltawire_server() as server:
        yield server.url, server.pid


@cache
def shared_spark() -> tuple[str, int]:
    """Spark is slow to start and to compile itself, so one serves all workloads."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(fresh_server("spark"))


@contextmanager
def session_on(url: str) -> Iterator[SparkSession]:
    spark = connect(url)
    try:
        yield spark
    finally:
        spark.stop()


@contextmanager
def sessions(options: Options, *peers: str) -> Iterator[dict[str, SparkSession]]:
    """A session on deltawire, and on each of `sail` and `spark` that is named and wanted."""
    with ExitStack() as stack:
        found = {}
        for name in filter(options.wants, ["deltawire", *peers]):
            url, _ = shared_spark() if name == "spark" else stack.enter_context(fresh_server(name))
            found[name] = stack.enter_context(session_on(url))
        yield found


def peak_megabytes(pid: int) -> float:
    """The most memory that the process has had resident. Only Linux tells."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
