"""Starts, stops and connects to servers."""

import os
import re
import select
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, cast

import psutil
from pyspark.sql import SparkSession
from pyspark.sql.connect.client.retries import DefaultPolicy

from tests.harness.paths import server_binary

START_TIMEOUT_SECONDS = 60
STOP_TIMEOUT_SECONDS = 30
# Far from UTC, by a fraction of an hour and with summer time, so that any leak into results shows.
HOST_TIME_ZONE = "Pacific/Chatham"
# No test may reach a real cloud with the developer's own credentials.
CLOUD_KEYS = ("AWS_", "AZURE_", "GOOGLE_", "HADOOP_", "HDFS_")


def connect(url: str) -> SparkSession:
    """A new session in UTC that gives up on a dead server in seconds, not ten minutes."""
    spark = SparkSession.builder.remote(url).create()
    spark.client.set_retry_policies([DefaultPolicy(max_retries=4, min_jitter_threshold=60_000)])
    # PySpark gives each checkpoint to the active session, whichever session made it.
    type(spark)._active_session.session = spark  # type: ignore[attr-defined]
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    return spark


class Process:
    """A process that prints `listening on URL` when it is ready."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None):
        self.command = list(command)
        inherited = {key: to for key, to in os.environ.items() if not key.startswith(CLOUD_KEYS)}
        self.environment = inherited | {"NO_PROXY": "127.0.0.1"} | dict(environment or {})
        self.url = ""
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (it outlives each run)
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process, "never started"
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def log(self) -> str:
        """All that it has written to standard error, over every run."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def start(self) -> Self:
        self._process = subprocess.Popen(
            self.command, env=self.environment, stdout=subprocess.PIPE, stderr=self._log
        )
        assert self._process.stdout
        ready, _, _ = select.select([self._process.stdout], [], [], START_TIMEOUT_SECONDS)
        line = self._process.stdout.readline().decode() if ready else ""
        announced = re.search(r"listening on (\w+://\S+)", line)
        if not announced:
            self.kill()
            raise RuntimeError(f"{self.command[0]} did not start:\n{line}{self.log()}")
        self.url = cast(str, announced[1])
        return self

    def stop(self) -> None:
        """Asks it to stop, and fails if it does not."""
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(STOP_TIMEOUT_SECONDS)
            finally:
                self.kill()

    def kill(self) -> None:
        """Ends it as `kill -9` does."""
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()


class Server(Process):
    """The real binary on loopback. Its first start picks a free port, and later ones keep it."""

    def __init__(
        self, warehouse: Path | str, *arguments: str, environment: Mapping[str, str] | None = None
    ):
        command = [str(server_binary()), "serve", "--warehouse", str(warehouse), *arguments]
        super().__init__(
            [*command, "--listen", "127.0.0.1:0"], {"TZ": HOST_TIME_ZONE, **(environment or {})}
        )
        self.warehouse = warehouse
        self._sessions: list[SparkSession] = []

    @property
    def address(self) -> str:
        """HOST:PORT, for a gRPC channel."""
        return self.url.removeprefix("sc://")

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])

    @property
    def console(self) -> str:
        """The console's URL."""
        return cast(str, re.findall(r"the console is at (https?://[\d.:]+)", self.log())[-1])

    def start(self) -> Self:
        super().start()
        self.command[-1] = self.address
        return self

    def restart(self) -> None:
        """Kills it and starts it again. Sessions from before are gone."""
        self.kill()
        self.start()

    def connect(self, url: str | None = None) -> SparkSession:
        self._sessions.append(connect(url or self.url))
        return self._sessions[-1]

    def __exit__(self, *_: object) -> None:
        while self._sessions:
            disconnect(self._sessions.pop(), server_is_up=self.running)
        self.kill()


def disconnect(spark: SparkSession, server_is_up: bool = True) -> None:
    if not server_is_up:
        spark.client.set_retry_policies([])
    spark.stop()


def resident_megabytes(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss) / 1e6


def failure_to_start(warehouse: Path, *arguments: str) -> str:
    """What a server prints when it refuses to start."""
    command = [str(server_binary()), "serve", "--warehouse", str(warehouse)]
    command += ["--listen", "127.0.0.1:0", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    assert ended.returncode in (1, 2) and not ended.stdout, ended
    return ended.stderr
