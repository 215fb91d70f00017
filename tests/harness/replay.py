"""Runs the steps of a test script in one session, and describes what each one gave."""

import ast
import datetime
import difflib
import io
import json
import re
from contextlib import redirect_stdout
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from delta.connect.tables import DeltaTable
from pyspark.errors import PySparkException
from pyspark.sql import Row, SparkSession, Window, functions, types
from pyspark.sql.connect import plan
from pyspark.sql.connect.dataframe import DataFrame

from tests.harness.rows import natural_order, row_text, schema_text, value_text
from tests.harness.script import Script, Step

QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`""")
KEEP_ORDER = (plan.Limit, plan.Offset, plan.Project, plan.WithColumns, plan.Drop, plan.Filter)


@dataclass
class Outcome:
    lines: list[str]
    error: PySparkException | None = None


def sql_is_ordered(sql: str) -> bool:
    outermost, nested = QUOTED.sub("", sql), 1
    while nested:
        outermost, nested = re.subn(r"\([^()]*\)", " ", outermost)
    return re.search(r"\border\s+by\b", outermost, re.IGNORECASE) is not None


def frame_is_ordered(frame: DataFrame) -> bool:
    node: plan.LogicalPlan | None = frame._plan
    while isinstance(node, KEEP_ORDER):
        node = node._child
    return isinstance(node, plan.Sort) and node.is_global


def error_text(error: PySparkException) -> str:
    """The class, condition and SQLSTATE; the class alone where Spark has not named the error."""
    condition = error.getCondition()
    if not condition or condition.startswith("_LEGACY"):
        return type(error).__name__
    return f"{type(error).__name__} {condition} {error.getSqlState() or ''}".rstrip()


class Runner:
    def __init__(self, spark: SparkSession, folder: Path | str, database: str):
        self.spark = spark
        self.placeholders = {"$TMP": str(folder), "$DB": database}
        self.names: dict[str, object] = {
            "spark": spark,
            "tmp": folder,
            "F": functions,
            "T": types,
            "Row": Row,
            "Window": Window,
            "DeltaTable": DeltaTable,
            "Decimal": Decimal,
            "datetime": datetime,
            "json": json,
        }

    def run(self, step: Step) -> Outcome:
        printed, error = io.StringIO(), None
        try:
            with redirect_stdout(printed):
                lines = self._describe(self._evaluate(step), step)
        except PySparkException as raised:
            lines, error = [f"! {error_text(raised)}"], raised
        lines = [f"> {line}" for line in printed.getvalue().splitlines()] + lines
        for placeholder, text in self.placeholders.items():
            lines = [line.replace(text, placeholder) for line in lines]
        return Outcome([line.replace("\n", "\\n").rstrip() for line in lines], error)

    def fill(self, text: str) -> str:
        for placeholder, value in self.placeholders.items():
            text = text.replace(placeholder, value)
        return text

    def _evaluate(self, step: Step) -> object:
        code = self.fill(step.code)
        if step.language == "sql":
            return self.spark.sql(code)
        module, name = ast.parse(code), f"<step at line {step.line}>"
        last = module.body[-1]
        if isinstance(last, ast.Expr):
            module.body.pop()
        exec(compile(module, name, "exec"), self.names)
        if isinstance(last, ast.Expr):
            return eval(compile(ast.Expression(last.value), name, "eval"), self.names)
        return None

    def _describe(self, value: object, step: Step) -> list[str]:
        if value is None or isinstance(value, DeltaTable):
            return []
        if not isinstance(value, DataFrame):
            return [f"| {value_text(value)}"]
        rows = [f"| {row_text(row)}" for row in value.collect()]
        ordered = sql_is_ordered(step.code) if step.language == "sql" else frame_is_ordered(value)
        if step.marked("unordered") or not (ordered or step.marked("ordered")):
            rows.sort(key=natural_order)
        header = schema_text(value.schema, step.marked("nullability"))
        return [f"= {header}", *rows] if header or rows else []


def errors_agree(sparks: str, ours: str) -> bool:
    """Compares two of `error_text`'s results, on what Spark's says."""
    (sparks_class, *sparks_condition), (our_class, *our_condition) = sparks.split(), ours.split()
    if not sparks_condition:
        return sparks_class == our_class and "INTERNAL_ERROR" not in our_condition
    # PySpark has no class for some of the JVM's, so no program can depend on which it gets.
    return sparks_class in (our_class, "UnknownException") and sparks_condition == our_condition


def agrees(expected: list[str], outcome: Outcome) -> bool:
    if outcome.error and expected and expected[-1].startswith("! "):
        same_error = errors_agree(expected[-1][2:], outcome.lines[-1][2:])
        return same_error and expected[:-1] == outcome.lines[:-1]
    return expected == outcome.lines


def replay(script: Script, runner: Runner) -> list[str]:
    """Runs every step, and returns a report on each that went otherwise than written."""
    reports = []
    for step in script.steps:
        try:
            outcome = runner.run(step)
        except Exception as error:
            outcome = Outcome([f"Python raised {error!r}"])
        message = str(outcome.error or "")
        problems = [
            f"the error does not mention: {text}"
            for mark, text in step.marks
            if mark == "mentions" and runner.fill(text) not in message
        ]
        if not agrees(step.expected, outcome):
            problems += list(difflib.unified_diff(step.expected, outcome.lines, n=1))[3:33]
        if problems:
            heading = f"{script.path.name}:{step.line}: {step.language}> {step.code}"
            reports.append("\n".join([heading, *problems, message[:600]]).rstrip())
    return reports
