"""The worker's loop: load a task, run it, and say how that ended."""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from typing import BinaryIO, NoReturn

from pyspark.taskcontext import BarrierTaskContext, TaskContext

from deltawire_worker import artifacts, relations, scalars, sinks, tables
from deltawire_worker.channel import DONE, LOAD, RAISED, READY, Cancelled, Channel
from deltawire_worker.task import Batches, Task

KINDS: dict[str, Callable[[Task, Batches], Batches]] = {
    "Scalar": scalars.scalar,
    "ScalarIterator": scalars.scalar_iterator,
    "Aggregate": scalars.aggregate,
    "AggregateIterator": scalars.aggregate,
    "Map": relations.map_partition,
    "Groups": relations.groups,
    "GroupsIterator": relations.groups,
    "Cogroups": relations.groups,
    "Table": tables.table,
    "Analyze": tables.analyze,
    "ForeachBatch": sinks.foreach_batch,
    "Foreach": sinks.foreach,
}
MAX_SUMMARY_CHARACTERS = 500
MAX_TRACEBACK_CHARACTERS = 16_000


def serve(reader: BinaryIO, writer: BinaryIO) -> None:
    channel, tasks = Channel(reader, writer), dict[int, Task]()
    BarrierTaskContext.get = refuse_barriers  # type: ignore[method-assign]
    artifacts.install(artifacts.receive(channel))
    channel.write(READY, f"{sys.version_info.major}.{sys.version_info.minor}".encode())
    while True:
        tag, body = channel.read()
        request = json.loads(body)
        if tag == LOAD:
            tasks.pop(request["forget"], None)
            tasks[request["id"]] = Task(request["task"], channel.read()[1])
        else:
            tasks[request["id"]].details = request["details"]
            channel.write(*run(tasks[request["id"]], channel))


def run(task: Task, channel: Channel) -> tuple[bytes, bytes]:
    """Gives the frame that ends the run."""
    try:
        enter(task)
        with channel.input() as batches:
            for batch in KINDS[task.kind](task, batches):
                channel.send(batch)
    except Cancelled:
        pass
    except BaseException as error:
        return RAISED, report(task, error).encode(errors="backslashreplace")
    return DONE, b""


def refuse_barriers() -> NoReturn:
    raise NotImplementedError("deltawire does not support BarrierTaskContext")


def enter(task: Task) -> None:
    # A TIMESTAMP is a naive datetime in the local zone, which is thus the session's.
    zone = task.time_zone
    if zone[0] in "+-":
        zone = f"<{zone.replace(':', '')}>{'-' if zone[0] == '+' else '+'}{zone[1:]}"
    if os.environ.get("TZ") != zone:
        os.environ["TZ"] = zone
        time.tzset()
    context = TaskContext._getOrCreate()
    context._partitionId = context._taskAttemptId = task.details.get("partition", 0)
    context._stageId, context._attemptNumber, context._cpus, context._resources = 0, 0, 1, {}
    batch = task.details.get("batch")
    context._localProperties = {} if batch is None else {"streaming.sql.batchId": str(batch)}


def report(task: Task, error: BaseException) -> str:
    """The exception comes first, as a client may be shown only the beginning."""
    own, frames = os.path.dirname(__file__), error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(own):
        frames = frames.tb_next
    summary = traceback.format_exception_only(error)[-1].strip()[:MAX_SUMMARY_CHARACTERS]
    lines = "".join(traceback.format_exception(type(error), error, frames))
    if len(lines) > MAX_TRACEBACK_CHARACTERS:
        half = MAX_TRACEBACK_CHARACTERS // 2
        lines = f"{lines[:half]}\n...\n{lines[-half:]}"
    has_more = frames or error.__cause__ or error.__context__
    return f"{task.name} raised {summary}" + (f"\n{lines}" if has_more else "")
