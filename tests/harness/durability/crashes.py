"""Kills a server at random moments of its writing, and audits the table after each."""

import argparse
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.durability.ledger import Ledger
from tests.harness.readers import check_table, read_with_deltalake
from tests.harness.server import Server, connect, disconnect
from tests.harness.workspace import set_up_client

# So that reading the log does not come to take all the time.
KILLS_PER_TABLE = 10
# Each is one session's, which draws its statements from it.
JOBS = (("append", "merge"), ("append", "merge", "optimize", "optimize", "vacuum", "vacuum"))
LONGEST_LIFE_SECONDS = 0.6
# Enough that VACUUM refuses few of the statements beside it.
RETENTION_SECONDS = 2.5


def crash_once(server: Server, ledger: Ledger, chance: random.Random) -> None:
    killed = threading.Event()
    ledger.was_killed = killed.is_set
    sessions = [connect(server.url) for _ in JOBS]
    running = [""] * len(JOBS)

    def work(number: int, own_chance: random.Random) -> None:
        spark = sessions[number]
        spark.client.set_retry_policies([])
        while not killed.is_set():
            running[number] = kind = own_chance.choice(JOBS[number])
            getattr(ledger, kind)(spark, *[RETENTION_SECONDS] * (kind == "vacuum"))

    with ThreadPoolExecutor(len(JOBS)) as pool:
        workers = [pool.submit(work, n, random.Random(chance.random())) for n in range(len(JOBS))]
        time.sleep(chance.uniform(0.02, LONGEST_LIFE_SECONDS))
        ledger.tally.update(f"kills during {kind}" for kind in set(running) if kind)
        killed.set()
        server.kill()
        for worker in workers:
            worker.result()
    for spark in sessions:
        disconnect(spark, server_is_up=False)


def checkpoint_was_due(table: Path) -> bool:
    log = table / "_delta_log"
    version = max(int(path.name[:20]) for path in log.glob("[0-9]" * 20 + ".json"))
    return version > 0 and version % 3 == 0 and not any(log.glob(f"{version:020}.checkpoint*"))


def run(server: Server, folder: Path, kills: int, seed: int) -> Counter[str]:
    chance, tally = random.Random(seed), Counter[str]()
    for number, first in enumerate(range(0, kills, KILLS_PER_TABLE)):
        table, spark = folder / f"ledger{number}", connect(server.url)
        ledger = Ledger(spark, str(table), vectors=(number + seed) % 2 == 1)
        for _ in range(first, min(kills, first + KILLS_PER_TABLE)):
            disconnect(spark)
            crash_once(server, ledger, chance)
            tally["kills"] += 1
            tally["kills with a checkpoint under way"] += checkpoint_was_due(table)
            seen = read_with_deltalake(table)
            assert seen is not None
            ledger.audit(seen.to_pylist())
            spark = connect(server.start().url)
            ledger.audit_through(spark)
        ledger.was_killed = bool
        ledger.vacuum(spark)
        ledger.audit_through(spark)
        check_table(table, spark)
        disconnect(spark)
        tally += ledger.tally
    assert "panicked at" not in server.log(), server.log()[-4000:]
    return tally


def command(
    name: str,
    description: str | None,
    run: Callable[[Server, Path, int, int], Counter[str]],
    kills: int,
    verdict: str,
) -> None:
    parser = argparse.ArgumentParser(prog=f"scripts/{name}", description=description)
    parser.add_argument("--kills", type=int, default=kills, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    arguments = parser.parse_args()
    set_up_client()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "warehouse")) as server:
        tally = run(server, Path(folder), arguments.kills, arguments.seed)
    print(f"{verdict}:")
    for what, count in sorted(tally.items()):
        print(f"{count:>7,} {what}")


if __name__ == "__main__":
    command("crashes", __doc__, run, 200, "Nothing was lost, doubled or left in part")
