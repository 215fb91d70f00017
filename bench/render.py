"""Writes the saved results into `docs/performance.md`, and draws their chart."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import tables
from bench.measure import Ahead, Workload
from bench.results import Result, load

COLOURS = {"sail": "#2a78c6", "spark": "#e07b39", "duckdb": "#c9a500", "deltalake": "#3f9b6d"}
OTHER_COLOUR = "#888888"


def render(workloads: Mapping[str, Workload], saved: Path, page: Path) -> None:
    machine, results = load(saved)
    chart = page.with_suffix(".svg")
    draw(workloads, results, chart)
    parts = {
        "summary": f"On {machine}, beside {tables.versions(results)}.\n\n"
        f"![Speed-ups over each peer]({chart.name})\n\n{tables.summary(workloads, results)}",
        "tpch": tables.by_case([result for result in results if result.workload == "tpch"]),
    }
    text = page.read_text()
    for name, part in parts.items():
        before, _, after = re.split(rf"(?s)(?<=<!-- {name} -->\n)(.*)(?=<!-- /{name} -->)", text)
        text = f"{before}{part}\n{after}"
    page.write_text(text)


def draw(workloads: Mapping[str, Workload], results: Sequence[Result], file: Path) -> None:
    """A bar for each pair, on a scale of ratios: wins go right of 1, and losses left."""
    # It takes seconds to load, and only this command needs it.
    import matplotlib
    from matplotlib.figure import Figure

    bars = [bar for bar in tables.headlines(workloads, results) if bar[2].peer in COLOURS]
    figure = Figure(figsize=(10, 1.2 + 0.27 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for place, (_, workload, result) in enumerate(bars):
        ratio = result.warm[1] / result.warm[0]
        colour = COLOURS.get(result.peer or "", OTHER_COLOUR)
        axes.barh(place, ratio - 1, left=1, color=colour)
        text = f" {tables.speed_up(result.warm)} {tables.peer_name(result.peer)}"
        goals = [
            target.times
            for target in workload.targets
            if isinstance(target, Ahead)
            and target.peer == result.peer
            and target.case in (None, result.case)
        ]
        axes.plot(goals, [place] * len(goals), "k|", markersize=14)
        axes.text(max(ratio, 1, *goals), place, text, va="center", fontsize=9)
    axes.set_yticks(range(len(bars)), [label for label, _, _ in bars], fontsize=9)
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.5), high * 5)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("The peer's value divided by ours. A mark is a target.")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "deltawire"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
