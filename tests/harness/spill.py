"""Sorts, groups, joins, rewrites and merges a table that is several times the memory limit."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tests.harness.console import Console
from tests.harness.server import Server
from tests.harness.usage import forget_peak, peak_resident_bytes
from tests.harness.workspace import set_up_client

DIGITS, COPIES = 16, 12
ROW_BYTES = 8 + 8 + DIGITS * COPIES
# A prime, so that multiplying by it shuffles the ids.
STRIDE = 1_000_000_007
PARTITIONS = 100
STEPS = ("sort", "group", "join", "partition", "merge")


def text_of(number: str) -> str:
    return f"repeat(lpad({number}, {DIGITS}, '0'), {COPIES})"


class Workload:
    """Each row has an id, a key that is a shuffle of the ids, and a text that spells the id."""

    def __init__(self, server: Server, data_bytes: int):
        self.server, self.spark = server, server.connect()
        self.rows = data_bytes // ROW_BYTES // PARTITIONS * PARTITIONS
        self.spark.sql(f"""
            CREATE TABLE large USING DELTA AS
            SELECT id, id * {STRIDE} % {self.rows} AS key, {text_of("id")} AS text
            FROM range({self.rows})""")

    def spilled_bytes(self) -> int:
        return int(Console(self.server).metrics()["deltawire_spilled_bytes_total"])

    def sort(self) -> None:
        seen = 0
        for rows in self._stream("SELECT id, key, text FROM large ORDER BY key"):
            ids, keys, texts = rows.columns
            assert keys.combine_chunks().equals(pa.arange(seen, seen + len(rows)))
            assert (ids.to_numpy() * STRIDE % self.rows == keys.to_numpy()).all()
            digits = pc.ascii_lpad(ids.cast(pa.string()), DIGITS, "0")
            assert pc.binary_repeat(digits, COPIES).equals(texts)
            seen += len(rows)
        assert seen == self.rows

    def group(self) -> None:
        self._expect(
            f"""SELECT count(*), count_if(copies = 1 AND text = {text_of("id")})
            FROM (SELECT text, count(*) AS copies, max(id) AS id FROM large GROUP BY text)""",
            (self.rows, self.rows),
        )

    def join(self) -> None:
        self._expect(
            f"""SELECT count(*), sum(b.id),
                count_if(a.text = {text_of("a.id")} AND b.text = {text_of("a.key")})
            FROM large a JOIN large b ON a.key = b.id""",
            (self.rows, sum_below(self.rows), self.rows),
        )

    def partition(self) -> None:
        self.spark.sql(f"""
            CREATE TABLE parts USING DELTA PARTITIONED BY (part) AS
            SELECT *, key % {PARTITIONS} AS part FROM large""")
        self._expect(
            f"""SELECT count(*), sum(id),
                count_if(text = {text_of("id")} AND part = key % {PARTITIONS}) FROM parts""",
            (self.rows, sum_below(self.rows), self.rows),
        )

    def merge(self) -> None:
        """The source is as large as the table. Half of it updates rows, and half is new."""
        half, after = self.rows // 2, self.rows * 3 // 2
        self._expect(
            f"""MERGE INTO large USING (
                SELECT key + {half} AS id, -1L AS key, {text_of(f"key + {half + 1}")} AS text
                FROM large) source ON large.id = source.id
            WHEN MATCHED AND large.text <> source.text THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT *""",
            (self.rows, half, 0, half),
        )
        self._expect(
            f"""SELECT count(*), sum(id), count_if(key = -1),
                count_if(text = {text_of(f"id + int(id >= {half})")}) FROM large""",
            (after, sum_below(after), self.rows, after),
        )

    def _expect(self, sql: str, row: tuple[int, ...]) -> None:
        found = [tuple(found) for found in self.spark.sql(sql).collect()]
        assert found == [row], f"{found} is not {row}"

    def _stream(self, sql: str) -> Iterator[pa.Table]:
        client: Any = self.spark.client
        frame: Any = self.spark.sql(sql)
        parts = client.to_table_as_iterator(frame._plan.to_proto(client), {})
        return (part for part in parts if isinstance(part, pa.Table))


def sum_below(end: int) -> int:
    return end * (end - 1) // 2


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/spill", description=__doc__)
    parser.add_argument("--data", type=float, default=5, help="in GB (default: %(default)s)")
    parser.add_argument("--limit", type=float, default=1, help="in GB (default: %(default)s)")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=STEPS)
    arguments = parser.parse_args()
    set_up_client()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), "--memory-limit", f"{arguments.limit}GB") as server,
    ):
        workload, peaks = Workload(server, int(arguments.data * 1e9)), []
        for step in (step for step in STEPS if step in arguments.only):
            forget_peak(server.pid)
            start, before = time.time(), workload.spilled_bytes()
            getattr(workload, step)()
            peaks.append(peak_resident_bytes(server.pid) / 1e9)
            spilled = (workload.spilled_bytes() - before) / 1e9
            print(
                f"{step:<10}{time.time() - start:5.0f} s, {peaks[-1]:.2f} GB resident at most,"
                f" {spilled:.1f} GB spilled",
                flush=True,
            )
        assert max(peaks) < 2 * arguments.limit, "the server took twice its limit"


if __name__ == "__main__":
    main()
