"""A Hive Metastore, Hadoop's mini cluster and moto's Glue, each a process on loopback."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import psutil

from tests.harness.judge import SPARK_HOME, fetch_jars
from tests.harness.server import CLOUD_KEYS

START_TIMEOUT_SECONDS = 240


class Service:
    """It starts in the background. `ports()` waits until it is up."""

    # Matches the line of its log that names its ports.
    ANNOUNCEMENT = r"listening on ([\d ]+)\n"

    @classmethod
    def lack(cls) -> str | None:
        """What it needs that is not installed."""
        return None

    def command(self) -> list[str]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            log = cleanup.enter_context((self.folder / "log").open("wb"))
            ignored = (*CLOUD_KEYS, "HIVE_")
            environment = {key: to for key, to in os.environ.items() if not key.startswith(ignored)}
            self._process = subprocess.Popen(
                self.command(), cwd=self.folder, env=environment, stdout=log, stderr=log
            )
            cleanup.callback(self._process.wait)
            cleanup.callback(self._process.kill)
            self._ports: list[int] = []
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def ports(self) -> list[int]:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not self._ports:
            log = (self.folder / "log").read_text(errors="replace")
            if announced := re.search(self.ANNOUNCEMENT, log):
                self._require_loopback()
                self._ports = [int(port) for port in announced[1].split()]
            elif self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} is not up:\n{log[-4000:]}")
            else:
                time.sleep(0.1)
        return self._ports

    def _require_loopback(self) -> None:
        for socket in psutil.Process(self._process.pid).net_connections():
            address = ipaddress.ip_address(socket.laddr.ip.removeprefix("::ffff:"))
            if socket.status == psutil.CONN_LISTEN and not address.is_loopback:
                self._process.kill()
                raise RuntimeError(f"{type(self).__name__} listened on {socket.laddr}")


class JavaService(Service):
    """Runs the source file of its own name. PySpark's jars supply what `JARS` depend on."""

    JARS: tuple[str, ...] = ()

    @classmethod
    def lack(cls) -> str | None:
        return None if shutil.which("javac") and shutil.which("mvn") else "a JDK and Maven"

    def command(self) -> list[str]:
        jars = [*fetch_jars(self.JARS), SPARK_HOME / "jars" / "*"]
        source = Path(__file__).with_name(f"{type(self).__name__}.java")
        options = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        options += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={self.folder}"]
        path = os.pathsep.join(map(str, jars))
        return ["java", *options, "-cp", path, str(source), str(self.folder)]


class Metastore(JavaService):
    JARS = ("org.apache.hive:hive-metastore:2.3.10", "org.apache.derby:derby:10.16.1.1")


class MiniCluster(JavaService):
    JARS = ("org.apache.hadoop:hadoop-client-minicluster:3.5.0", "junit:junit:4.13.2")


class Moto(Service):
    ANNOUNCEMENT = r"Running on http://127\.0\.0\.1:(\d+)\s"

    def command(self) -> list[str]:
        return [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", "0"]
