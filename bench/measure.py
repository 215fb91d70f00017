"""What a workload is made of, and how its cases are timed and checked."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Answer = TypeVar("Answer")

PEERS = ("sail", "spark", "duckdb", "deltalake")
# Spark takes tens of times as long as the others, so it has one warm run of at most so many calls.
MOST_SPARK_CALLS = 5


@dataclass(frozen=True)
class Options:
    scale: float = 1
    runs: int = 3
    only: Sequence[str] = ()
    peers: Sequence[str] = PEERS

    def wants(self, contender: str) -> bool:
        return contender in self.peers or contender not in PEERS

    def includes(self, case: str) -> bool:
        return case in self.only or not self.only


@dataclass
class Case(Generic[Answer]):
    """One job. `contenders` do it, ours first; `prepare` and `check` are not timed.

    A warm run calls each contender `repeat` times, which steadies jobs of a few milliseconds.
    """

    name: str
    contenders: Mapping[str, Callable[[], Answer]]
    check: Callable[[Answer], None]
    prepare: Callable[[str], None] = lambda contender: None
    repeat: int = 1


@dataclass
class Figure:
    """Each contender's value, ours first, in "s", "MB", "%" or "x" (a ratio). Less is better."""

    name: str
    values: Mapping[str, float]
    unit: str = "s"
    cold: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Ahead:
    """A target: the peer's warm value is at least `times` ours, in one case or in each."""

    peer: str
    times: float
    case: str | None = None


@dataclass(frozen=True)
class AtMost:
    """A target: our warm value in a case, in that case's unit."""

    case: str
    limit: float


@dataclass(frozen=True)
class Workload:
    title: str
    cases: Callable[[Options], Iterator[Case[Any] | Figure]]
    targets: Sequence[Ahead | AtMost] = ()
    # Whether the sum of the cases is what counts.
    summed: bool = False
    # Whether `--save` keeps its results for the table and the chart in the docs.
    charted: bool = True


def measure(case: Case[Answer], options: Options) -> Figure:
    """The first call is the cold one. Contenders take turns at going first, so noise hits all."""
    seconds: dict[str, list[float]] = {name: [] for name in case.contenders if options.wants(name)}
    ours = next(iter(seconds))
    for run in range(options.runs + 1):
        for name in list(seconds)[:: -1 if run % 2 else 1]:
            try:
                seconds[name] += [timed(case, name) for _ in range(calls(case, name, run))]
            except Exception as error:
                problem = f"{name} fails on {case.name}: {error!r:.300}"
                if name == ours:
                    raise SystemExit(problem) from error
                print(f"{problem}. That case is left out of its sum.", file=sys.stderr)
                del seconds[name]
    warm = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    return Figure(case.name, warm, cold={name: times[0] for name, times in seconds.items()})


def calls(case: Case[Answer], contender: str, run: int) -> int:
    if run == 0:
        return 1
    if contender == "spark":
        return min(case.repeat, MOST_SPARK_CALLS) if run == 1 else 0
    return case.repeat


def timed(case: Case[Answer], contender: str) -> float:
    case.prepare(contender)
    start = time.perf_counter()
    answer = case.contenders[contender]()
    seconds = time.perf_counter() - start
    case.check(answer)
    return seconds


def figures(workload: Workload, options: Options) -> Iterator[Figure]:
    for case in workload.cases(options):
        if options.includes(case.name):
            yield case if isinstance(case, Figure) else measure(case, options)
