"""Replays scripts with `$TMP` on a cloud store."""

import re
from pathlib import Path

from pyspark.sql import SparkSession

from tests.harness.replay import Runner, replay
from tests.harness.script import SCRIPT_FOLDER, find_scripts, read_script
from tests.harness.workspace import fresh_database


def portable_scripts() -> list[str]:
    """The others open their files themselves."""
    paths = (path for path in find_scripts() if not re.search(r"\btmp\b", path.read_text()))
    return [str(path.relative_to(SCRIPT_FOLDER).with_suffix("")) for path in paths]


def check_script(spark: SparkSession, name: str, folder: str) -> None:
    script = read_script(SCRIPT_FOLDER / Path(name).with_suffix(".txt"))
    for step in script.steps:
        step.expected = [re.sub(r"file:/*\$TMP", "$TMP", line) for line in step.expected]
    with fresh_database(spark) as database:
        spark.sql(f"USE {database}")
        reports = replay(script, Runner(spark, folder, database))
    assert not reports, "\n\n".join(reports)
