"""Functions that turn a partition, a group or a pair of groups into any rows."""

import inspect
from collections.abc import Iterator
from itertools import chain, groupby, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from deltawire_worker import columns
from deltawire_worker.task import Batches, Task, iterate


def map_partition(task: Task, batches: Batches) -> Batches:
    inputs = (columns.frame(task, batch, task.input.fields) for batch in task.in_slices(batches))
    for result in iterate(task.function(inputs)):
        yield from columns.result_rows(task, result, pa.RecordBatch, columns.is_pandas(task))


def groups(task: Task, batches: Batches) -> Batches:
    widths, is_iterator = task.options["widths"], task.kind == "GroupsIterator"
    takes_key = len(inspect.getfullargspec(task.function).args) > len(widths)
    for group in in_groups(batches):
        first = next(group)
        key = [key_of(task, first)] if takes_key else []
        parts = chain([first], group)
        if is_iterator:
            inputs = (side(task, part, 0, widths[0]) for part in task.in_slices(parts))
            for result in iterate(task.function(*key, inputs)):
                yield from columns.result_rows(task, result, pa.RecordBatch)
        else:
            result = task.function(*key, *sides(task, pa.Table.from_batches(parts)))
            yield from columns.result_rows(task, result, pa.Table)


def in_groups(batches: Batches) -> Iterator[Batches]:
    """The last column of `batches` marks the rows that begin a group, and is left out."""

    def pieces() -> Iterator[tuple[int, pa.RecordBatch]]:
        number = 0
        for batch in batches:
            last = batch.num_columns - 1
            rows, starts = batch.select(range(last)), pc.indices_nonzero(batch[last]).to_pylist()
            for position, (start, end) in enumerate(pairwise([0, *starts, batch.num_rows])):
                if end > start:
                    yield number + position, rows.slice(start, end - start)
            number += len(starts)

    for _, group in groupby(pieces(), lambda piece: piece[0]):
        yield (rows for _, rows in group)


def key_of(task: Task, rows: pa.RecordBatch) -> tuple[Any, ...]:
    start = sum(task.options["widths"])
    positions = range(start, start + task.options["keys"])
    return tuple(columns.argument(task, rows[at][:1], task.input.fields[at])[0] for at in positions)


def sides(task: Task, rows: pa.Table) -> list[Any]:
    """In a cogroup, the last column is true for the rows of the second side."""
    left, *right = task.options["widths"]
    if not right:
        return [side(task, rows, 0, left)]
    is_right = rows[rows.num_columns - 1]
    return [
        side(task, rows.filter(pc.invert(is_right)), 0, left),
        side(task, rows.filter(is_right), left, left + right[0]),
    ]


def side(task: Task, rows: pa.RecordBatch | pa.Table, start: int, end: int) -> Any:
    return columns.frame(task, rows.select(range(start, end)), task.input.fields[start:end])
