"""Results as pairs of values from one run, and the file that keeps them."""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import psutil

from bench.measure import Figure, Options

RESULTS = Path(__file__).with_name("results.json")
TOTAL = "total"


@dataclass(frozen=True)
class Result:
    """Our value beside one peer's. Each of `warm` and `cold` has ours, and then the peer's."""

    workload: str
    case: str
    peer: str | None
    unit: str
    warm: Sequence[float]
    cold: Sequence[float]
    scale: float
    runs: int


def results_of(workload: str, figure: Figure, options: Options) -> list[Result]:
    ours, *peers = filter(options.wants, figure.values)
    found = []
    for pair in [[ours, peer] for peer in peers] or [[ours]]:
        warm = [round(figure.values[name], 6) for name in pair]
        cold = [round(figure.cold[name], 6) for name in pair] if figure.cold else []
        peer = pair[1] if peers else None
        found.append(
            Result(
                workload, figure.name, peer, figure.unit, warm, cold, options.scale, options.runs
            )
        )
    return found


def totals(results: Sequence[Result]) -> list[Result]:
    """For each peer, the sums over the cases that it answered."""
    found = []
    peers: list[str | None] = list(dict.fromkeys(it.peer for it in results if it.peer))
    for peer in peers or [None]:
        own = [result for result in results if result.peer == peer]
        warm = [sum(side) for side in zip(*(result.warm for result in own), strict=True)]
        cold = [sum(side) for side in zip(*(result.cold for result in own), strict=True)]
        found.append(replace(own[0], case=f"{TOTAL} of {len(own)}", warm=warm, cold=cold))
    return found


def machine() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    processor = model[1] if model else platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{os.cpu_count()} cores of {processor} with {memory:.0f} GiB of memory"


def load(file: Path) -> tuple[str, list[Result]]:
    """The machine, and its results."""
    saved = json.loads(file.read_text())
    return saved["machine"], [Result(**result) for result in saved["results"]]


def save(file: Path, new: Iterable[Result]) -> None:
    """Replaces earlier results for the same case and peer, and all those of another machine."""
    measured_on, old = load(file) if file.exists() else (machine(), [])
    results = [*(old if measured_on == machine() else []), *new]
    latest = {(it.workload, it.case, it.peer): it for it in results}
    compared = {(workload, case) for workload, case, peer in latest if peer}
    kept = [it for it in latest.values() if it.peer or (it.workload, it.case) not in compared]
    lines = ",\n".join(json.dumps(asdict(result)) for result in kept)
    file.write_text(f'{{"machine": {json.dumps(machine())}, "results": [\n{lines}\n]}}\n')
