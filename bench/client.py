"""Our Python client beside PySpark, on the same server."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench.measure import Case, Options, Workload
from tests.harness.paths import REPOSITORY
from tests.harness.server import Server

CLIENT = REPOSITORY / "client-py" / "src"
QUERIES = 200
IMPORTS = {
    "deltawire": "from deltawire import DeltaTable, SparkSession, functions",
    "pyspark": "from pyspark.sql import SparkSession, functions; from delta import DeltaTable",
}
FIRST_ROW = "print(SparkSession.builder.getOrCreate().sql('SELECT 1').collect()[0][0])"


def cases(options: Options) -> Iterator[Case[Any]]:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "warehouse")) as server:
        print(server.log(), end="", file=sys.stderr)
        yield from all_cases(server, Path(folder))


def all_cases(server: Server, folder: Path) -> Iterator[Case[Any]]:
    # The run that warms up leaves both clients compiled, as installing them does.
    environment = os.environ | {
        "PYTHONPATH": str(CLIENT),
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
        "SPARK_REMOTE": server.url,
    }

    def in_new_process(code: str) -> dict[str, Any]:
        run = partial(subprocess.check_output, env=environment, text=True)
        return {
            name: partial(run, [sys.executable, "-c", f"{imports}; {code}"])
            for name, imports in IMPORTS.items()
        }

    imported = in_new_process("print(SparkSession.__name__, DeltaTable.__name__)")
    yield Case("import", imported, partial(check, "SparkSession DeltaTable\n"))
    yield Case("start", in_new_process(FIRST_ROW), partial(check, "1\n"))

    sys.path.insert(0, str(CLIENT))
    from deltawire import SparkSession

    with SparkSession.builder.remote(server.url).create() as ours:
        sessions = {"deltawire": ours, "pyspark": server.connect()}
        selects = {name: partial(select_ones, session) for name, session in sessions.items()}
        yield Case("select", selects, partial(check, [[(1,)]] * QUERIES))


def select_ones(session: Any) -> list[object]:
    return [session.sql("SELECT 1").collect() for _ in range(QUERIES)]


def check(expected: object, answer: object) -> None:
    assert answer == expected, f"got {answer!r:.200}"


WORKLOAD = Workload("The Python client", cases, charted=False)
