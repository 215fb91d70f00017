"""Gathers first inputs for `cargo fuzz` from what the test scripts send and write."""

import hashlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tests.harness.readers import find_tables
from tests.harness.replay import Runner, replay
from tests.harness.script import find_scripts, read_script
from tests.harness.server import Server
from tests.harness.workspace import set_up_client

LONGEST_INPUT = 8192
# The scripts of these areas send the same few plans, and write no table.
SKIPPED_AREAS = {"functions", "grammar", "queries"}


def entries(table: Path) -> list[bytes]:
    return [
        path.read_bytes() for path in sorted(table.glob("_delta_log/" + "[0-9]" * 20 + ".json"))
    ]


def vectors(table: Path) -> Iterator[bytes]:
    """The first of each file, after its row count."""
    for file in table.rglob("deletion_vector_*.bin"):
        content = file.read_bytes()
        bitmap = content[5 : 5 + int.from_bytes(content[1:5])]
        yield from (bytes([rows]) + bitmap for rows in range(1, 4))


def gather(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Each input, after the name of its target."""
    plans: list[bytes] = []
    with Server(folder / "warehouse") as server:
        for number, path in enumerate(find_scripts()):
            script = read_script(path)
            yield from (("sql", it.code.encode()) for it in script.steps if it.language == "sql")
            if path.parent.name in SKIPPED_AREAS:
                continue
            spark, database = server.connect(), f"d{number}"
            spark.sql(f"CREATE DATABASE {database}")
            spark.sql(f"USE {database}")
            (folder / database).mkdir()
            execute = spark.client._execute_and_fetch_as_iterator

            def note(request: Any, *more: Any, execute: Any = execute, **named: Any) -> Any:
                plans.append(request.plan.SerializeToString())
                return execute(request, *more, **named)

            with patch.object(spark.client, "_execute_and_fetch_as_iterator", note):
                replay(script, Runner(spark, folder / database, database))
    yield from (("plan", plan) for plan in plans)
    for table in find_tables(folder):
        log = entries(table)
        yield from (
            ("log", b"\0".join([log[0], *log[at : at + 2]])) for at in range(1, len(log), 2)
        )
        yield from (("vector", vector) for vector in vectors(table))


def main() -> None:
    set_up_client()
    with tempfile.TemporaryDirectory() as folder:
        for target, content in gather(Path(folder)):
            if len(content) <= LONGEST_INPUT:
                file = Path(sys.argv[1], target, hashlib.sha1(content).hexdigest())
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)


if __name__ == "__main__":
    main()
