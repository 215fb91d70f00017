"""How much longer TPC-H takes on ten times the data, under a memory limit."""

from collections.abc import Iterator
from dataclasses import replace

from bench.data import converted_tpch_tables
from bench.measure import AtMost, Case, Figure, Options, Workload, measure
from bench.servers import deltawire_server, peak_megabytes
from bench.tables import print_row, quantity
from bench.tpch import askers, checker, create_views, queries

MEMORY_LIMIT = "4GB"
FACTOR = 10


def cases(options: Options) -> Iterator[Figure]:
    sizes = {"small": options.scale, "large": options.scale * FACTOR}
    tables = {size: converted_tpch_tables(scale) for size, scale in sizes.items()}
    warm, cold = dict.fromkeys(sizes, 0.0), dict.fromkeys(sizes, 0.0)
    with deltawire_server("--memory-limit", MEMORY_LIMIT) as server:
        sparks = {size: server.connect() for size in sizes}
        for size, spark in sparks.items():
            create_views(spark, tables[size])
        for name, sql in queries(replace(options, only=())).items():
            seconds = []
            for size, ask in askers(sparks, sql).items():
                figure = measure(Case(name, {size: ask}, checker(tables[size], sql)), options)
                seconds.append(figure.values[size])
                warm[size] += figure.values[size]
                cold[size] += (figure.cold or figure.values)[size]
            print_row(name, (quantity(it, "s") for it in seconds))
        for size, scale in sizes.items():
            times = {"deltawire": warm[size]}
            yield Figure(f"scale {scale:g}", times, cold={"deltawire": cold[size]})
        ratios = [{"deltawire": it["large"] / it["small"]} for it in (warm, cold)]
        yield Figure("ratio", ratios[0], "x", ratios[1])
        yield Figure("peak memory", {"deltawire": peak_megabytes(server.pid)}, "MB")


WORKLOAD = Workload(f"TPC-H in {MEMORY_LIMIT}", cases, [AtMost("ratio", 12)])
