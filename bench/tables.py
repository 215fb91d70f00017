"""Results as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version

from bench.measure import Ahead, AtMost, Workload
from bench.results import Result, totals

PACKAGES = {"sail": "pysail", "spark": "pyspark", "duckdb": "duckdb", "deltalake": "deltalake"}
NAMES = {"sail": "Sail", "spark": "Spark", "duckdb": "DuckDB"}
HEADINGS = ["Workload", "Peer", "deltawire", "The peer", "Speed-up", "Cold", "Target"]


def peer_name(peer: str | None) -> str:
    return NAMES.get(peer or "", peer or "")


def versions(results: Iterable[Result]) -> str:
    peers = {result.peer for result in results}
    return ", ".join(f"{peer_name(it)} {version(PACKAGES[it])}" for it in PACKAGES if it in peers)


def quantity(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    digits = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:.{digits}f}{unit if unit in ('x', '%') else f' {unit}'}"


def speed_up(pair: Sequence[float]) -> str:
    return quantity(pair[1] / pair[0], "x") if len(pair) == 2 else ""


def verdicts(workload: Workload, result: Result) -> str:
    found = []
    for target in workload.targets:
        if target.case not in (None, result.case):
            continue
        if isinstance(target, AtMost):
            found.append((quantity(target.limit, result.unit), result.warm[0] <= target.limit))
        elif isinstance(target, Ahead) and target.peer == result.peer:
            found.append((f"{target.times:g}x", result.warm[1] >= target.times * result.warm[0]))
    return "; ".join(f"{goal}: {'met' if met else '**missed**'}" for goal, met in found)


def headlines(
    workloads: Mapping[str, Workload], results: Sequence[Result]
) -> list[tuple[str, Workload, Result]]:
    """The results that count, each with its label."""
    found = []
    for name, workload in workloads.items():
        own = [result for result in results if result.workload == name]
        several = len({result.case for result in own}) > 1
        for result in totals(own) if workload.summed and own else own:
            label = f"{workload.title}: {result.case}" if several else workload.title
            scale = "" if result.scale == 1 else f", at scale {result.scale:g}"
            found.append((label + scale, workload, result))
    return found


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def summary(workloads: Mapping[str, Workload], results: Sequence[Result]) -> str:
    lines = [row(HEADINGS), "|---|---|--:|--:|--:|--:|---|"]
    previous = None
    for label, workload, result in headlines(workloads, results):
        ours, *theirs = (quantity(value, result.unit) for value in result.warm)
        cold = speed_up(result.cold) or "".join(quantity(it, result.unit) for it in result.cold)
        times = [ours, "".join(theirs), speed_up(result.warm), cold]
        named = [label if label != previous else "", peer_name(result.peer)]
        lines.append(row([*named, *times, verdicts(workload, result)]))
        previous = label
    return "\n".join(lines)


def by_case(results: Sequence[Result]) -> str:
    """Each case of one workload. Our time is from the run beside the first peer."""
    peers = list(dict.fromkeys(result.peer for result in results if result.peer))
    lines = [
        row(["Case", "deltawire", *map(peer_name, peers)]),
        "|---|" + "--:|" * (len(peers) + 1),
    ]
    for case in dict.fromkeys(result.case for result in results):
        own = [result for result in results if result.case == case]
        theirs = {it.peer: quantity(it.warm[-1], it.unit) for it in own}
        ours = quantity(own[0].warm[0], own[0].unit)
        lines.append(row([case, ours, *(theirs.get(peer, "") for peer in peers)]))
    return "\n".join(lines)


def print_row(label: str, cells: Iterable[str]) -> None:
    print(row([f"{label:<8}", *(f"{cell:>21}" for cell in cells)]), flush=True)
