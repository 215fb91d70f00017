"""The sinks of a stream: `foreachBatch` and `foreach`."""

import os
from functools import cache
from typing import Any

from pyspark.sql.types import Row

from deltawire_worker import objects
from deltawire_worker.task import Batches, Task


def foreach_batch(task: Task, _: Batches) -> Batches:
    """The first run has no DataFrame, and only prepares for the others."""
    session = connect(task.options["url"])
    function = task.code
    if "dataframe" in task.details:
        function(dataframe(session, task.details["dataframe"]), task.details["batch"])
    return iter(())


def foreach(task: Task, batches: Batches) -> Batches:
    named = Row(*task.input.names)
    rows = (named(*row) for batch in batches for row in objects.rows_of(task, batch))
    for _ in task.function(0, rows):
        pass
    return iter(())


@cache
def connect(url: str) -> Any:
    # This makes `pyspark.sql.functions` and `DeltaTable` build plans for Spark Connect.
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession(url)
    SparkSession._set_default_and_active_session(session)
    # The session is the stream's, and outlasts this process.
    session.release_session_on_close = False
    return session


def dataframe(session: Any, identifier: str) -> Any:
    from pyspark.sql.connect.dataframe import DataFrame
    from pyspark.sql.connect.plan import CachedRemoteRelation

    relation = CachedRemoteRelation(identifier, session)
    # With a session, it would send a request to free its rows, which the stream does itself.
    relation._spark_session = None  # type: ignore[assignment]
    return DataFrame(relation, session)
