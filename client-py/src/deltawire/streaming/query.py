"""Watching and stopping streams."""

from __future__ import annotations

import json
import math
import re
from typing import TYPE_CHECKING, Any

from deltawire._wire.messages import Fields
from deltawire.errors import StreamingQueryException

if TYPE_CHECKING:
    from deltawire.session import SparkSession

# The protocol puts this before the message of a stream's error.
_JAVA_CLASS = re.compile(r"^[\w.$]+Exception: ")


class _Report(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The report has no '{name}'.")
        return self[name]


class StreamingQueryProgress(_Report):
    """What one batch did. Its keys, and those of its parts, are also attributes."""

    @property
    def json(self) -> str:
        return json.dumps(self)

    @property
    def prettyJson(self) -> str:
        return json.dumps(self, indent=4)


class StreamingQuery:
    """One run of a stream. `id` lasts as long as its checkpoint, and `runId` is this run's."""

    def __init__(self, session: SparkSession, ids: Any, name: str) -> None:
        self._session = session
        self.id: str = ids.id
        self.runId: str = ids.run_id
        self.name = name or None

    @property
    def isActive(self) -> bool:
        return bool(self._ask(status=True).status.is_active)

    @property
    def status(self) -> dict[str, Any]:
        status = self._ask(status=True).status
        return {
            "message": status.status_message,
            "isDataAvailable": status.is_data_available,
            "isTriggerActive": status.is_trigger_active,
        }

    @property
    def recentProgress(self) -> list[StreamingQueryProgress]:
        return self._progress(recent_progress=True)

    @property
    def lastProgress(self) -> StreamingQueryProgress | None:
        return next(reversed(self._progress(last_progress=True)), None)

    def awaitTermination(self, timeout: float | None = None) -> bool | None:
        """Raises the stream's error. With `timeout` seconds, says whether it ended within them."""
        answer = self._ask(await_termination=_wait(timeout)).await_termination
        return None if timeout is None else bool(answer.terminated)

    def processAllAvailable(self) -> None:
        """Waits until all that the sources hold is written. Raises the stream's error."""
        self._ask(process_all_available=True)

    def stop(self) -> None:
        self._ask(stop=True)

    def exception(self) -> StreamingQueryException | None:
        found = self._ask(exception=True).exception
        if not found.HasField("exception_message"):
            return None
        message = _JAVA_CLASS.sub("", found.exception_message)
        return StreamingQueryException(message, found.error_class or None)

    def explain(self, extended: bool = False) -> None:
        print(self._ask(explain={"extended": extended}).explain.result)

    def __repr__(self) -> str:
        return f"<StreamingQuery {self.name or self.id}>"

    def _progress(self, **which: bool) -> list[StreamingQueryProgress]:
        return list(map(_parse_progress, self._ask(**which).recent_progress.recent_progress_json))

    def _ask(self, **command: object) -> Any:
        ids = {"id": self.id, "run_id": self.runId}
        return self._session._answer("streaming_query_command", {"query_id": ids, **command})


class StreamingQueryManager:
    """`spark.streams`: those that the session has started."""

    def __init__(self, session: SparkSession) -> None:
        self._session = session

    @property
    def active(self) -> list[StreamingQuery]:
        found = self._ask(active=True).active.active_queries
        return [StreamingQuery(self._session, query.id, query.name) for query in found]

    def get(self, id: str) -> StreamingQuery | None:
        answer = self._ask(get_query=id)
        if not answer.HasField("query"):
            return None
        return StreamingQuery(self._session, answer.query.id, answer.query.name)

    def awaitAnyTermination(self, timeout: float | None = None) -> bool | None:
        """Like `awaitTermination`, for any stream that has ended since `resetTerminated`."""
        answer = self._ask(await_any_termination=_wait(timeout)).await_any_termination
        return None if timeout is None else bool(answer.terminated)

    def resetTerminated(self) -> None:
        self._ask(reset_terminated=True)

    def _ask(self, **command: object) -> Any:
        return self._session._answer("streaming_query_manager_command", command)


def _wait(seconds: float | None) -> Fields:
    if seconds is None:
        return {}
    if not 0 < seconds < math.inf:
        raise ValueError(f"A timeout is a number of seconds above zero, not {seconds}.")
    return {"timeout_ms": math.ceil(seconds * 1000)}


def _parse_progress(text: str) -> StreamingQueryProgress:
    progress = StreamingQueryProgress(json.loads(text, object_hook=_Report))
    # Spark leaves the totals to its clients.
    for total in ("numInputRows", "inputRowsPerSecond", "processedRowsPerSecond"):
        parts = (source.get(total, 0) for source in progress.sources)
        progress.setdefault(total, sum(float(n) if isinstance(n, str) else n for n in parts))
    return progress
