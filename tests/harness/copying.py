"""Copies a table while its server may still be writing a checksum or a checkpoint."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from tests.harness.waiting import eventually


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def copy_at_rest(
    keys: Callable[[], Iterable[str]], fetch: Callable[[str, Path], object], to: Path
) -> Path:
    """Starts again if a file came or went meanwhile, as `_last_checkpoint` may then name one that
    the copy lacks. `fetch` raises FileNotFoundError for a file that is gone."""

    def finished() -> set[str]:
        return {key for key in keys() if not Path(key).name.startswith(".")}

    def attempt() -> bool:
        shutil.rmtree(to, ignore_errors=True)
        listed = finished()
        try:
            for key in listed:
                (to / key).parent.mkdir(parents=True, exist_ok=True)
                fetch(key, to / key)
        except FileNotFoundError:
            return False
        return finished() == listed

    eventually(attempt, seconds=120)
    return to


def link_at_rest(table: Path, to: Path) -> Path:
    def keys() -> list[str]:
        return [
            os.path.relpath(f"{at}/{it}", table) for at, _, files in os.walk(table) for it in files
        ]

    return copy_at_rest(keys, lambda key, file: link_or_copy(table / key, file), to)
