"""Times deltawire beside its peers, on the same data in the same run, and checks each answer."""

import argparse
from pathlib import Path

from bench import (
    append,
    client,
    cluster,
    clustering,
    fetch,
    footprint,
    growth,
    ingest,
    large_log,
    long_stream,
    lookup,
    merge,
    python_functions,
    round_trip,
    streaming,
    tables,
    tpcds,
    tpch,
    uniform,
    variant,
)
from bench.measure import PEERS, Figure, Options, Workload, figures
from bench.render import render
from bench.results import RESULTS, Result, machine, results_of, save
from tests.harness.paths import REPOSITORY
from tests.harness.workspace import set_up_client

PAGE = REPOSITORY / "docs" / "performance.md"
WORKLOADS: dict[str, Workload] = {
    "tpch": tpch.WORKLOAD,
    "tpcds": tpcds.WORKLOAD,
    "growth": growth.WORKLOAD,
    "fetch": fetch.WORKLOAD,
    "ingest": ingest.WORKLOAD,
    "merge": merge.WORKLOAD,
    "lookup": lookup.WORKLOAD,
    "append": append.WORKLOAD,
    "log": large_log.WORKLOAD,
    "uniform": uniform.WORKLOAD,
    "select": round_trip.WORKLOAD,
    "memory": footprint.WORKLOAD,
    "python": python_functions.WORKLOAD,
    "stream": streaming.WORKLOAD,
    "long-stream": long_stream.WORKLOAD,
    "client": client.WORKLOAD,
    "variant": variant.WORKLOAD,
    "clustering": clustering.WORKLOAD,
    "cluster": cluster.WORKLOAD,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"default: {' '.join(WORKLOADS)}")
    add("--scale", type=float, default=1, help="the size of the data (default: 1)")
    add("--runs", type=int, default=3, help="warm runs of each case (default: 3)")
    add("--only", nargs="+", default=(), metavar="CASE", help="cases to run, such as q1 q9")
    add("--peers", nargs="*", default=PEERS, choices=PEERS, help="default: all")
    add("--save", action="store_true", help="merge the results into the results file")
    add("--results", type=Path, default=RESULTS, metavar="FILE", help="default: bench/results.json")
    add("--render", action="store_true", help="only write saved results into docs/performance.md")
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be above zero")
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}: choose from {', '.join(WORKLOADS)}")
    return arguments


def print_figure(figure: Figure) -> None:
    def cell(name: str) -> str:
        cold = f" (cold {tables.quantity(figure.cold[name], figure.unit)})" if figure.cold else ""
        return f"{name} {tables.quantity(figure.values[name], figure.unit)}{cold}"

    print(f"  {figure.name:<10}", *(f"{cell(name):<36}" for name in figure.values), flush=True)


def main() -> None:
    arguments = parse_arguments()
    if arguments.render:
        render(WORKLOADS, arguments.results, PAGE)
        return
    set_up_client()
    options = Options(arguments.scale, arguments.runs, arguments.only, arguments.peers)
    print(f"Scale {options.scale:g}, medians of {options.runs} warm runs, on {machine()}")
    results: list[Result] = []
    for name in arguments.workloads or WORKLOADS:
        print(f"\n{name}", flush=True)
        own: list[Result] = []
        for figure in figures(WORKLOADS[name], options):
            print_figure(figure)
            own += results_of(name, figure, options)
        if arguments.save and WORKLOADS[name].charted:
            save(arguments.results, own)
        results += own
    if not results:
        raise SystemExit("no case has that name")
    print(f"\n{tables.summary(WORKLOADS, results)}")


if __name__ == "__main__":
    main()
