"""The judge: Delta Lake on Spark behind Spark Connect and Delta Connect, on loopback.

Spark comes from the `pyspark` package. Delta's jars are fetched once with Maven.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import pyspark

from tests.harness.paths import CACHE

JAR_FOLDER = CACHE / "jars"
SPARK_HOME = Path(pyspark.__file__).parent
START_TIMEOUT_SECONDS = 300

DELTA_SPARK = "io.delta:delta-spark_4.2_2.13:4.4.1"
JARS = [
    DELTA_SPARK,
    "io.delta:delta-storage:4.4.1",
    "io.delta:delta-kernel-api:4.4.1",
    "io.delta:delta-kernel-defaults:4.4.1",
    "io.delta:delta-kernel-unitycatalog:4.4.1",
    "io.unitycatalog:unitycatalog-client:0.6.0",
    "io.unitycatalog:unitycatalog-hadoop:0.6.0",
    # The Connect plugin only turns messages into DeltaTable calls; its 4.1 build runs on 4.2.
    "io.delta:delta-connect-server_4.1_2.13:4.4.1",
    "io.delta:delta-connect-common_4.1_2.13:4.4.1",
    "com.google.protobuf:protobuf-java:3.25.1",
]

PLUGINS = "org.apache.spark.sql.connect.delta"
SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.connect.extensions.relation.classes": f"{PLUGINS}.DeltaRelationPlugin",
    "spark.connect.extensions.command.classes": f"{PLUGINS}.DeltaCommandPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
}
# The judge's tables are tiny, so the cost is in scheduling tasks and compiling code, not in rows.
FOR_TINY_TABLES = {
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.cache.maxEntries": "4000",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.ui.retainedExecutions": "10",
    "spark.ui.retainedJobs": "10",
    "spark.ui.retainedStages": "10",
}


def jar_path(coordinates: str) -> Path:
    _, artifact, version = coordinates.split(":")
    return JAR_FOLDER / f"{artifact}-{version}.jar"


def fetch_jars(jars: Sequence[str] = JARS) -> list[Path]:
    """Fetches the missing jars from wherever the user's Maven is set to look."""
    missing = [jar.split(":") for jar in jars if not jar_path(jar).exists()]
    if missing:
        items = "".join(
            f"<artifactItem><groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
            f"<version>{version}</version></artifactItem>"
            for group, artifact, version in missing
        )
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "pom.xml").write_text(
                "<project><modelVersion>4.0.0</modelVersion><groupId>deltawire</groupId>"
                "<artifactId>judge</artifactId><version>1</version><build><plugins><plugin>"
                "<artifactId>maven-dependency-plugin</artifactId><version>2.8</version>"
                f"<configuration><artifactItems>{items}</artifactItems></configuration>"
                "</plugin></plugins></build></project>"
            )
            command = ["mvn", "-B", "-q", "dependency:copy", f"-DoutputDirectory={JAR_FOLDER}"]
            subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)
    return [jar_path(jar) for jar in jars]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def submit_command(
    folder: Path, port: int, tuning: Mapping[str, str], master: str, full_jit: bool
) -> list[str]:
    java_options = ["-Duser.timezone=UTC", "-XX:ReservedCodeCacheSize=512m"]
    # With a full heap it exits, where it would otherwise leave every client hanging.
    java_options += ["-XX:+UseParallelGC", "-XX:+ExitOnOutOfMemoryError"]
    if not full_jit:
        java_options += ["-XX:TieredStopAtLevel=1"]
    settings = {
        **SETTINGS,
        **tuning,
        "spark.connect.grpc.binding.port": str(port),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.local.dir": str(folder / "scratch"),
        "spark.log.level": "ERROR",
    }
    return [
        str(SPARK_HOME / "bin" / "spark-submit"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *("--master", master),
        *("--driver-memory", "4g"),
        *("--driver-class-path", os.pathsep.join(map(str, fetch_jars()))),
        *("--driver-java-options", " ".join(java_options)),
        *(word for key, value in settings.items() for word in ("--conf", f"{key}={value}")),
        "spark-internal",
    ]


def wait_until_listening(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.25)
    raise RuntimeError(f"Spark did not start:\n{log.read_text()[-4000:]}")


@contextmanager
def running_spark(
    tuning: Mapping[str, str], master: str = "local[2]", port: int = 0, full_jit: bool = False
) -> Iterator[tuple[str, int]]:
    """Runs Spark with an empty warehouse, and yields its URL and its process id."""
    port = port or free_port()
    environment = os.environ | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "TZ": "UTC",
    }
    with tempfile.TemporaryDirectory(prefix="deltawire-judge-") as name:
        folder = Path(name)
        command, log = submit_command(folder, port, tuning, master, full_jit), folder / "spark.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=output
            )
        try:
            wait_until_listening(process, port, log)
            yield f"sc://127.0.0.1:{port}", process.pid
        finally:
            process.kill()
            process.wait()


@contextmanager
def running_judge(port: int = 0, full_jit: bool = False) -> Iterator[str]:
    """Runs the judge, and yields its URL."""
    with running_spark(FOR_TINY_TABLES, port=port, full_jit=full_jit) as (url, _):
        yield url


def judge_at(url: str | None) -> AbstractContextManager[str]:
    """The judge that runs at `url`, or without one a new judge."""
    return nullcontext(url) if url else running_judge()


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/judge", description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument(
        "--full-jit", action="store_true", help="slower to warm up, faster on large tables"
    )
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_judge(arguments.port, arguments.full_jit) as url:
        print(f"listening on {url}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
