"""`SELECT 1` in an open session: what any query costs."""

import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pyspark.sql import SparkSession

from bench.measure import Ahead, AtMost, Case, Figure, Options, Workload
from bench.servers import deltawire_server, sessions
from tests.harness.paths import TARGET

CALLS = 100
PROGRAM = Path(os.environ.get("DELTAWIRE_ROUND_TRIPS") or TARGET / "release/examples/round_trips")


def select_one(spark: SparkSession) -> object:
    return spark.sql("SELECT 1").collect()


def check(answer: object) -> None:
    if answer != [(1,)]:
        raise AssertionError(f"the answer is {answer}")


def from_rust(calls: int) -> Figure:
    """The program checks each answer, and prints the seconds that each call took."""
    with deltawire_server() as server:
        environment = os.environ | {"SPARK_REMOTE": server.url}
        printed = subprocess.check_output([PROGRAM, str(calls + 1)], env=environment, text=True)
    cold, *warm = map(float, printed.split())
    return Figure("client-rs", {"deltawire": statistics.median(warm)}, cold={"deltawire": cold})


def cases(options: Options) -> Iterator[Case[object] | Figure]:
    with sessions(options, "sail", "spark") as sparks:
        contenders = {name: partial(select_one, spark) for name, spark in sparks.items()}
        yield Case("PySpark", contenders, check, repeat=CALLS)
    if PROGRAM.exists():
        yield from_rust(10 * CALLS * options.runs)
    else:
        print(f"client-rs is not timed, as there is no program at {PROGRAM}", file=sys.stderr)


WORKLOAD = Workload("SELECT 1", cases, [Ahead("sail", 1), AtMost("client-rs", 0.001)])
