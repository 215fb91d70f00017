"""A scheduler and its workers, as real processes on loopback."""

import random
import ssl
import tempfile
import urllib.request
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import deltalake
import numpy
import pyarrow
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.paths import server_binary
from tests.harness.server import HOST_TIME_ZONE, Process
from tests.harness.waiting import eventually


def write_numbers(folder: Path, rows: int) -> Path:
    """A Delta table of six files. Each `id` has 128 bytes of `padding`, as a task scans 1 MiB."""
    noise = random.Random(0)
    for ids in numpy.array_split(numpy.arange(rows), 6):
        part = pyarrow.table({"id": ids, "padding": [noise.randbytes(128) for _ in ids]})
        deltalake.write_deltalake(folder, part, mode="append")
    return folder


class Node(Process):
    """A scheduler or a worker. Its first start picks a free port, and later ones keep it."""

    def __init__(
        self,
        role: str,
        *flags: str,
        environment: Mapping[str, str] | None = None,
        launcher: Sequence[str] = (),
    ):
        command = [*launcher, str(server_binary()), role, *flags, "--listen", "127.0.0.1:0"]
        super().__init__(command, {"TZ": HOST_TIME_ZONE, **(environment or {})})
        self.role = role

    @property
    def address(self) -> str:
        return self.url.partition("://")[2]

    def start(self) -> Self:
        super().start()
        self.command[-1] = self.address
        return self

    def metrics(self, secret: str = "", tls: ssl.SSLContext | None = None) -> dict[str, int]:
        """By their short names: `deltawire_worker_tasks_total` is `tasks`."""
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        headers = {"authorization": f"Bearer {secret}"} if secret else {}
        request = urllib.request.Request(f"{self.url}/metrics", headers=headers)
        with urllib.request.build_opener(*handlers).open(request, timeout=60) as response:
            families = text_string_to_metric_families(response.read().decode())
        prefix = f"deltawire_{self.role}_"
        return {it.name.removeprefix(prefix): int(it.samples[0].value) for it in families}


class Cluster:
    """`keys` are flags for every process, such as a secret. `environment` is for the workers."""

    def __init__(
        self,
        workers: int = 3,
        cores: int = 1,
        environment: Mapping[str, str] | None = None,
        worker_flags: Sequence[str] = (),
        keys: Sequence[str] = (),
    ):
        self.scheduler = Node("scheduler", *keys)
        self.workers: list[Node] = []
        self._size, self._environment, self._keys = workers, environment, keys
        self._worker_flags = [f"--cores={cores}", *keys, *worker_flags]
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as self._cleanup:
            self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
            self._cleanup.enter_context(self.scheduler)
            for _ in range(self._size):
                self.add_worker()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def url(self) -> str:
        return self.scheduler.url

    @property
    def flags(self) -> list[str]:
        """For a server that ships all that it can."""
        return ["--cluster", self.url, "--cluster-min-bytes", "0", *self._keys]

    def add_worker(self, *flags: str, launcher: Sequence[str] = ()) -> Node:
        """Returns when it has joined. `launcher` is a command to run it with, such as `taskset`."""
        own = ["--scheduler", self.url, "--spill-folder", str(self.folder), *self._worker_flags]
        worker = Node("worker", *own, *flags, environment=self._environment, launcher=launcher)
        self.workers.append(self._cleanup.enter_context(worker))
        eventually(lambda: "joined the scheduler" in worker.log() or not worker.running)
        assert worker.running, worker.log()
        return worker

    def metrics(self) -> Counter[str]:
        """The sums over the workers that run."""
        sums = Counter[str]()
        for worker in self.workers:
            if worker.running:
                sums.update(worker.metrics())
        return sums

    def shuffle_files(self) -> list[Path]:
        """The folders of the jobs that have any."""
        return list(self.folder.glob("deltawire-shuffle-*/*"))

    def log(self) -> str:
        return "".join(node.log() for node in [self.scheduler, *self.workers])
