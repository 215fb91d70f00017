"""Table functions: classes with `eval`, and perhaps `analyze`, `terminate` and `cleanup`."""

import inspect
import json
import pickle
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql.types import StructType
from pyspark.sql.udtf import AnalyzeArgument, AnalyzeResult, SkipRestOfInputTableException

from deltawire_worker import columns, objects
from deltawire_worker.relations import in_groups
from deltawire_worker.task import Batches, Task, WrongResult, batch_of, require

BATCH_ROWS = 4096


def table(task: Task, batches: Batches) -> Batches:
    """Each group, or else the partition, has an instance of its own."""
    run = with_batches if task.options["values"] == "Arrow" else with_rows
    for group in in_groups(batches) if task.options.get("grouped") else [batches]:
        instance = instantiate(task)
        try:
            yield from run(task, instance, group)
        finally:
            if hasattr(instance, "cleanup"):
                instance.cleanup()


def analyze(task: Task, batches: Batches) -> Batches:
    """Its one row has the value of each argument that is a constant."""
    (row,) = [row for batch in batches for row in objects.rows_of(task, batch)]
    fields = zip(task.input, row, task.options["constants"], strict=True)
    arguments = [
        AnalyzeArgument(field.dataType, value, position == task.options["table"], is_constant)
        for position, (field, value, is_constant) in enumerate(fields)
    ]
    result = require(
        task.by_position(task.code.analyze)(*arguments), AnalyzeResult, "AnalyzeResult"
    )
    require(result.schema, StructType, "a StructType as its schema")
    is_arranged = result.withSinglePartition or result.partitionBy
    if result.withSinglePartition and result.partitionBy:
        raise ValueError("withSinglePartition and partitionBy exclude each other")
    if result.orderBy and not is_arranged:
        raise ValueError("orderBy needs withSinglePartition or partitionBy")
    wishes = {
        "is_single_partition": bool(result.withSinglePartition),
        "partition_by": [column.name for column in result.partitionBy],
        "order_by": [
            (it.name, it.ascending, it.ascending if first is None else first)
            for it in result.orderBy
            for first in [it.overrideNullsFirst]
        ],
        "select": [(column.name, column.alias) for column in result.select],
    }
    function = cloudpickle.dumps((task.command, result))
    parts = result.schema.json().encode(), json.dumps(wishes).encode(), function
    yield batch_of([pa.array([part]) for part in parts], 1)


def instantiate(task: Task) -> Any:
    if not task.options["analyzed"]:
        return task.code()
    command, analysis = task.code
    handler = pickle.loads(command)
    takes_analysis = len(inspect.getfullargspec(handler.__init__).args) > 1
    return handler(analysis) if takes_analysis else handler()


def with_rows(task: Task, instance: Any, batches: Batches) -> Batches:
    evaluate, last_row = task.by_position(instance.eval), 0
    nothing = (None,) * own_columns(task)
    is_skipping = False

    def results(batch: pa.RecordBatch) -> Iterator[tuple[int, Any]]:
        nonlocal is_skipping
        try:
            for number, arguments in enumerate(objects.rows_of(task, batch)):
                is_empty = True
                for row in each(evaluate(*arguments)):
                    is_empty = False
                    yield number, row
                if is_empty and task.options.get("outer"):
                    yield number, nothing
        except SkipRestOfInputTableException:
            is_skipping = True

    for batch in batches:
        last_row = batch.num_rows - 1
        yield from in_batches(task, results(batch))
        if is_skipping:
            break
    if hasattr(instance, "terminate"):
        # As in Spark, these stand beside the last row of a lateral join.
        yield from in_batches(task, ((last_row, row) for row in each(instance.terminate())))


def with_batches(task: Task, instance: Any, batches: Batches) -> Batches:
    def conformed(results: Any) -> Batches:
        for result in each(results):
            require(result, (pa.Table, pa.RecordBatch), "a pyarrow.Table or RecordBatch")
            columns.check_columns(task, result.schema.names, by_name=True)
            arrays = [result[field.name].cast(field.type) for field in task.arrow_output]
            yield batch_of(arrays, result.num_rows)

    evaluate, position = task.by_position(instance.eval), task.options.get("table")
    try:
        for batch in task.in_slices(batches):
            arguments = batch.columns
            if position is not None:
                arguments[position] = pa.RecordBatch.from_struct_array(arguments[position])
            yield from conformed(evaluate(*arguments))
    except SkipRestOfInputTableException:
        pass
    if hasattr(instance, "terminate"):
        yield from conformed(instance.terminate())


def each(results: Any) -> Iterable[Any]:
    if results is not None and not isinstance(results, Iterable):
        problem = f"The function must yield rows, but gave {type(results).__name__}"
        raise WrongResult("UDTF_RETURN_NOT_ITERABLE", problem)
    return () if results is None else results


def own_columns(task: Task) -> int:
    """In a lateral join one more follows, with the number of the input row."""
    return len(task.output) - bool(task.options.get("lateral"))


def in_batches(task: Task, results: Iterator[tuple[int, Any]]) -> Batches:
    names = task.output.names[: own_columns(task)]
    # A function may go on to change the list that it has yielded.
    checked = ((*as_tuple(row, names), number) for number, row in results)
    while rows := list(islice(checked, BATCH_ROWS)):
        values = list(zip(*rows, strict=True))
        arrays = [objects.array_of(task, values[at], at) for at in range(len(task.output))]
        yield batch_of(arrays, len(rows))


def as_tuple(row: Any, names: list[str]) -> Iterable[Any]:
    if row is None:
        return [None] * len(names)
    if not isinstance(row, (tuple, list)):
        named = row if isinstance(row, dict) else getattr(row, "__dict__", None)
        if named is None:
            problem = f"A row is a tuple, list or dict, not {type(row).__name__}"
            raise WrongResult("UDTF_INVALID_OUTPUT_ROW_TYPE", problem)
        return [named.get(name) for name in names]
    if len(row) != len(names):
        problem = f"A row has {len(row)} values, but {len(names)} columns were declared"
        raise WrongResult("UDTF_RETURN_SCHEMA_MISMATCH", problem)
    return row
