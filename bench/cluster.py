"""TPC-H on one and two workers of one core each, beside one process with as many cores."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from pyspark.sql import SparkSession

from bench.data import tpch_tables
from bench.measure import Case, Figure, Options, Workload, measure
from bench.tables import print_row, quantity, row
from bench.tpch import askers, checker, create_views, queries
from tests.harness.cluster import Cluster
from tests.harness.server import Server
from tests.harness.usage import cpu_seconds

# Each cluster, its number of cores, and the process that has as many.
PAIRS = [("2 workers", 2, "2 cores"), ("1 worker", 1, "1 core")]
SMALL_QUERY = "SELECT n_regionkey, count(*) FROM nation GROUP BY n_regionkey"

# The deployment that docs/cluster.md estimates.
WORKERS, CORES_EACH, TABLE_BYTES = 100, 16, 100e12
NETWORK_BYTES_PER_SECOND, DISK_BYTES_PER_SECOND = 1.25e9, 1e9


def on_cores(cores: Sequence[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]


def session(stack: ExitStack, *flags: str, launcher: Sequence[str] = ()) -> SparkSession:
    server = Server(Path(stack.enter_context(tempfile.TemporaryDirectory())), *flags)
    server.command[:0] = launcher
    return stack.enter_context(server).connect()


def usage(cluster: Cluster) -> Counter[str]:
    """Its counters, and processor time in microseconds."""
    workers = sum(cpu_seconds(worker.pid) for worker in cluster.workers)
    times = {"workers": workers, "scheduler": cpu_seconds(cluster.scheduler.pid)}
    return cluster.metrics() + Counter({name: int(it * 1e6) for name, it in times.items()})


def print_estimate(mean: Mapping[str, float], table_bytes: int) -> None:
    """`mean` is the usage of a mean query, and everything is taken to grow with the tables."""
    growth, cores = TABLE_BYTES / table_bytes, WORKERS * CORES_EACH
    scanned, shuffled = mean["scanned_bytes"] * growth, mean["shuffled_bytes"] * growth
    seconds = {
        "Processors": mean["workers"] / 1e6 * growth / cores,
        "Network": (scanned + shuffled) / WORKERS / NETWORK_BYTES_PER_SECOND,
        "Disks": 2 * shuffled / WORKERS / DISK_BYTES_PER_SECOND,
    }
    print(f"\nThe tables have {table_bytes / 1e6:.0f} MB. A mean query on 2 workers:")
    print(f"  {mean['workers'] / 1e6:.3f} s of the workers' processor time")
    print(f"  {mean['scanned_bytes'] / 1e6:.1f} MB of files scanned")
    print(f"  {mean['shuffled_bytes'] / 1e6:.1f} MB shuffled")
    print(
        f"  {mean['tasks']:.1f} tasks, {mean['scheduler'] / mean['tasks']:.0f} us each to schedule"
    )
    print(
        f"Estimated for {WORKERS} workers and {TABLE_BYTES / 1e12:g} TB, {growth:.0f} times that:"
    )
    for resource, needed in seconds.items():
        print(row([resource, quantity(needed, "s")]))
    print(row(["Shuffle files on each worker", f"{shuffled / WORKERS / 1e9:.0f} GB"]), end="\n\n")


def cases(options: Options) -> Iterator[Case[object] | Figure]:
    tables, cores = tpch_tables(options.scale), sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise SystemExit("the cluster workload needs two cores")
    with ExitStack() as stack:
        sparks, clusters = {}, {}
        for name, count, single in PAIRS:
            clusters[name] = stack.enter_context(Cluster(workers=0))
            for core in cores[:count]:
                clusters[name].add_worker(launcher=on_cores([core]))
            sparks[name] = session(stack, *clusters[name].flags)
            sparks[single] = session(stack, launcher=on_cores(cores[:count]))
        for spark in sparks.values():
            create_views(spark, tables)

        chosen, totals = queries(options), dict.fromkeys(sparks, 0.0)
        used = {name: Counter[str]() for name in clusters}
        print_row("", [*sparks, "shuffled by 2"])
        for query, sql in chosen.items():
            before = {name: usage(cluster) for name, cluster in clusters.items()}
            figure = measure(Case(query, askers(sparks, sql), checker(tables, sql)), options)
            done = {name: usage(cluster) - before[name] for name, cluster in clusters.items()}
            if not all(it["tasks"] for it in done.values()):
                raise SystemExit(f"{query} did not run on the cluster")
            used = {name: used[name] + done[name] for name in used}
            totals = {name: totals[name] + figure.values[name] for name in totals}
            shuffled = done["2 workers"]["shuffled_bytes"] / (options.runs + 1) / 1e6
            times = (quantity(it, "s") for it in figure.values.values())
            print_row(query, [*times, quantity(shuffled, "MB")])

        calls = max(len(chosen), 1) * (options.runs + 1)
        if chosen:
            size = sum(file.stat().st_size for file in tables.glob("*/*.parquet"))
            print_estimate(
                Counter({key: it / calls for key, it in used["2 workers"].items()}), size
            )
        for name, _, single in PAIRS if chosen else []:
            yield Figure(name, {name: totals[name], single: totals[single]})
            yield Figure(f"overhead of {name}", {name: totals[name] / totals[single]}, "x")
            megabytes = used[name]["shuffled_bytes"] / (options.runs + 1) / 1e6
            yield Figure(f"shuffled by {name}", {name: megabytes}, "MB")
        small = askers({name: sparks[name] for name in ("2 workers", "2 cores")}, SMALL_QUERY)
        yield Case("small", small, checker(tables, SMALL_QUERY), repeat=20)


WORKLOAD = Workload("TPC-H on a cluster", cases, charted=False)
