"""Has an emulated S3 fail at each request of each kind of statement, and then at random."""

import argparse
import tempfile
from pathlib import Path

from tests.harness.cloud.emulators import SeaweedFS
from tests.harness.cloud.folders import S3
from tests.harness.durability import outages, storm
from tests.harness.workspace import set_up_client

STATEMENTS_PER_STORM = 120


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    kinds = list(outages.STATEMENTS)
    parser.add_argument("--outages", nargs="*", choices=kinds, default=kinds, help="default: all")
    parser.add_argument("--seeds", type=int, default=5, help="of random faults; default: 5")
    arguments = parser.parse_args()
    set_up_client()
    with SeaweedFS() as emulator:
        with S3(emulator) as cloud:
            tally = outages.run(cloud, arguments.outages)
        for seed in range(arguments.seeds):
            print(f"seed {seed}", flush=True)
            with S3(emulator) as cloud, tempfile.TemporaryDirectory() as scratch:
                tally += storm.run(cloud, Path(scratch), STATEMENTS_PER_STORM, seed)
    print("Nothing was lost, doubled or left in part:")
    for what, count in sorted(tally.items()):
        print(f"{count:>7,} {what}")


if __name__ == "__main__":
    main()
