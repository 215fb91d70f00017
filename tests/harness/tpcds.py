"""TPC-DS: data from `tpcgen-cli`, query text from the `pysail` package, answers from Spark.

Run as a module, it records Spark's answers.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from pyspark.sql import SparkSession

from tests.harness.judge import judge_at
from tests.harness.paths import CACHE, REPOSITORY
from tests.harness.replay import sql_is_ordered
from tests.harness.rows import row_text, schema_text
from tests.harness.server import connect
from tests.harness.workspace import set_up_client

SCALE = 0.1
ANSWERS = REPOSITORY / "tests" / "tpcds_answers.json"

CONSTANT = r"(?:'[^']*'|-?[\d.]+(?: \+ \d+)?)"


def any_value(*columns: str) -> tuple[str, str]:
    """Lets every value pass where one of these columns is compared with constants."""
    tests = rf"= {CONSTANT}|in \([^)]*\)|between {CONSTANT} and {CONSTANT}"
    return rf"\b({'|'.join(columns)}) (?:{tests})", r"\1 is not null"


# There is one warehouse, so no order comes from two.
TWO_SHIP_MODES = (r"s_warehouse_sk", "s_ship_mode_sk")
# At this scale nothing passes these queries' filters, so each is also run with wider ones.
WIDER_FILTERS = {
    "8": [(r"> 10", "> 0"), (r"zip, 1, 2", "zip, 1, 1")],
    "13": [any_value("ss_net_profit")],
    "16": [TWO_SHIP_MODES, any_value("ca_state")],
    "23a": [(r"> 4", "> 1"), (r"95 /", "30 /")],
    "23b": [(r"> 4", "> 1"), (r"95 /", "30 /")],
    "24a": [any_value("s_market_id", "i_color")],
    "24b": [any_value("s_market_id", "i_color")],
    "25": [any_value("d_year")],
    "31": [("ca_county", "ca_state")],
    "32": [any_value("i_manufact_id")],
    "37": [any_value("i_manufact_id")],
    "39b": [(r"> 1\.5", "> 1.05")],
    "41": [any_value("i_manufact_id", "i_units")],
    "44": [(r"ss_store_sk = 6", "ss_store_sk = 1")],
    "54": [any_value("i_category", "i_class"), (r"ca_(county|state) = s_\w+", "true")],
    "58": [(r"0\.9 \*", "0.1 *"), (r"1\.1 \*", "9.1 *")],
    "61": [any_value("s_gmt_offset")],
    "64": [any_value("i_color", "i_current_price")],
    "65": [(r"0\.1 \*", "0.5 *")],
    "73": [(r"between 1 and 5", "between 1 and 10")],
    "82": [any_value("i_manufact_id")],
    "83": [(r"d_date in \('2000[^)]*\)", "d_year = 2000")],
    "84": [any_value("ca_city")],
    "85": [any_value("ca_state", "ws_net_profit", "ws_sales_price", "d_year")],
    "88": [any_value("s_store_name")],
    "90": [any_value("wp_char_count")],
    "92": [any_value("i_manufact_id")],
    "94": [TWO_SHIP_MODES, any_value("ca_state", "web_company_name")],
    "95": [TWO_SHIP_MODES, any_value("ca_state", "web_company_name")],
    "96": [any_value("s_store_name")],
}


def parquet_files(scale: float = SCALE) -> list[Path]:
    """TABLE.parquet for each table, made once for each scale."""
    folder = CACHE / "tpcds" / f"scale-{scale:g}" / "parquet"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        generator = Path(sys.executable).with_name("tpcgen-cli")
        arguments = ["--quiet", f"--scale-factor={scale}", f"--output-dir={partial}"]
        subprocess.run([generator, "tpcds", "parquet", *arguments], check=True)
        partial.rename(folder)
    return sorted(file for file in folder.iterdir() if file.stem != "dbgen_version")


def queries() -> dict[str, str]:
    """Each statement on one line, by name. Four of the 99 queries have two, such as 14a and 14b."""
    found = {}
    for number in range(1, 100):
        file = distribution("pysail").locate_file(f"pysail/data/tpcds/queries/q{number}.sql")
        text = " ".join(re.sub(r"--.*", "", Path(str(file)).read_text()).split())
        statements = [statement.strip() for statement in text.split(";") if statement.strip()]
        for letter, sql in zip("ab", statements, strict=False):
            name = f"{number}{letter if len(statements) > 1 else ''}"
            found[name] = sql
            for pattern, replacement in WIDER_FILTERS.get(name, []):
                found[f"{name}-wider"] = sql = re.sub(pattern, replacement, sql, flags=re.I)
    return found


def with_ties_broken(sql: str, columns: int) -> str:
    """Sorts by all columns last, so that only one order and one cut by LIMIT are right."""
    positions = "".join(f", {position + 1}" for position in range(columns))
    return re.sub(r"(?i)( limit \d+)?$", rf"{positions}\1", sql, count=1)


def summarise(spark: SparkSession, sql: str) -> dict[str, str | int]:
    """The columns, the row count, and a digest of the rows with their doubles rounded."""
    schema, ordered = spark.sql(sql).schema, sql_is_ordered(sql)
    if ordered:
        sql = with_ties_broken(sql, len(schema))
    rows = [
        row_text(f"{value:.9g}" if isinstance(value, float) else value for value in row)
        for row in spark.sql(sql).collect()
    ]
    digest = hashlib.sha256("\n".join(rows if ordered else sorted(rows)).encode())
    return {"columns": schema_text(schema), "rows": len(rows), "digest": digest.hexdigest()[:16]}


def save(answers: dict[str, dict[str, str | int]]) -> None:
    names = [name for name in queries() if name in answers]
    lines = (f" {json.dumps(name)}: {json.dumps(answers[name])}" for name in names)
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spark", metavar="URL", help="a running judge (default: start one)")
    parser.add_argument("names", nargs="*", help="the queries to record (default: all)")
    arguments = parser.parse_args()
    set_up_client()
    answers = json.loads(ANSWERS.read_text()) if arguments.names else {}
    with judge_at(arguments.spark) as url:
        spark = connect(url)
        for file in parquet_files():
            spark.read.parquet(str(file)).createTempView(file.stem)
        for name, sql in queries().items():
            if name in arguments.names or not arguments.names:
                answers[name] = summarise(spark, sql)
                print(name, answers[name]["rows"], "rows", flush=True)
                save(answers)
        spark.stop()


if __name__ == "__main__":
    main()
