"""The session, from which all else starts."""

from __future__ import annotations

import os
import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, ClassVar, Self

from deltawire._data.type_messages import type_from_message
from deltawire._sql import Arguments, is_surely_query, sql_relation
from deltawire._wire.messages import Encoded, Fields
from deltawire._wire.plan import Plan, identified, relation
from deltawire.catalog import Catalog
from deltawire.column import reference
from deltawire.conf import RuntimeConfig
from deltawire.dataframe import DataFrame
from deltawire.errors import DeltawireError, InvalidUrlError
from deltawire.progress import ProgressHandler, ProgressReporter
from deltawire.reader import DataFrameReader
from deltawire.streaming import DataStreamReader, StreamingQueryManager
from deltawire.types import DataType, StructType

if TYPE_CHECKING:
    from deltawire._data.result import Result

_Setting = str | int | float | bool
# These choose how a JVM starts, which is no matter of a session.
_LAUNCH_SETTINGS = ("spark.app.name", "spark.sql.extensions", "spark.sql.catalog.spark_catalog")


class Builder:
    def __init__(self) -> None:
        self._settings: dict[str, _Setting] = {}
        self._reconnect_seconds = 5.0

    def remote(self, url: str) -> Self:
        """Without this, the URL is that of `SPARK_REMOTE`."""
        return self.config("spark.remote", url)

    def appName(self, name: str) -> Self:
        return self.config("spark.app.name", name)

    def config(
        self,
        key: str | None = None,
        value: _Setting | None = None,
        *,
        map: Mapping[str, _Setting] | None = None,
    ) -> Self:
        if key is not None:
            if value is None:
                raise TypeError(f"The setting '{key}' needs a value.")
            self._settings[key] = value
        self._settings.update(map or {})
        return self

    def reconnectTimeout(self, seconds: float) -> Self:
        """How long to wait for a server after the connection to it is lost."""
        self._reconnect_seconds = seconds
        return self

    def create(self) -> SparkSession:
        """A new session. The server is asked at once, so that a wrong URL shows here."""
        url = self._url()
        if not url:
            message = "No server is named. Call .remote('sc://HOST:PORT'), or set SPARK_REMOTE."
            raise InvalidUrlError(message, "CONNECT_URL_NOT_SET")
        session = SparkSession(url, self._reconnect_seconds)
        try:
            self._configure(session)
        except BaseException:
            session.stop()
            raise
        SparkSession._open.append(session)
        return session

    def getOrCreate(self) -> SparkSession:
        """The newest open session, of the URL if one is named, or else a new one."""
        with SparkSession._creating:
            for session in reversed(SparkSession._open):
                if self._settings.get("spark.remote") in (None, session._url):
                    self._configure(session)
                    return session
            return self.create()

    def _url(self) -> str:
        return str(self._settings.get("spark.remote", os.environ.get("SPARK_REMOTE", "")))

    def _configure(self, session: SparkSession) -> None:
        for key, value in self._settings.items():
            if key != "spark.remote" and key not in _LAUNCH_SETTINGS:
                session.conf.set(key, value)


class _NewBuilder:
    def __get__(self, instance: object, owner: type) -> Builder:
        return Builder()


class SparkSession:
    """Made by `SparkSession.builder`. Threads may share one."""

    builder = _NewBuilder()
    _open: ClassVar[list[SparkSession]] = []
    _creating = threading.Lock()

    def __init__(self, url: str, reconnect_seconds: float) -> None:
        # gRPC, protobuf and pyarrow load when they are first needed, so that importing is quick.
        from deltawire._wire.connection import Connection
        from deltawire._wire.url import parse_url

        self._url = url
        self._connection = Connection(parse_url(url), reconnect_seconds)
        self._progress_handlers: list[ProgressHandler] = []
        self._thread = threading.local()
        self.conf = RuntimeConfig(self._connection)
        self.catalog = Catalog(self)
        self.streams = StreamingQueryManager(self)

    @classmethod
    def getActiveSession(cls) -> SparkSession | None:
        return next(reversed(cls._open), None)

    @classmethod
    def active(cls) -> SparkSession:
        if session := cls.getActiveSession():
            return session
        raise DeltawireError("No session is open.", "NO_ACTIVE_SESSION")

    def newSession(self) -> SparkSession:
        if self._connection.endpoint.session_id:
            raise ValueError("The URL names one session, so it cannot open another.")
        return SparkSession(self._url, self._connection.reconnect_seconds)

    @property
    def session_id(self) -> str:
        return self._connection.session_id

    @property
    def is_stopped(self) -> bool:
        return self._connection.closed

    @property
    def version(self) -> str:
        return str(self._analyze("spark_version", {}).version)

    @property
    def read(self) -> DataFrameReader:
        return DataFrameReader(self)

    @property
    def readStream(self) -> DataStreamReader:
        return DataStreamReader(self)

    def table(self, tableName: str) -> DataFrame:
        return self.read.table(tableName)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numPartitions: int | None = None
    ) -> DataFrame:
        start, end = (0, start) if end is None else (start, end)
        bounds = {"start": int(start), "end": int(end), "step": int(step)}
        return DataFrame(self, relation("range", {**bounds, "num_partitions": numPartitions}))

    def sql(self, sqlQuery: str, args: Arguments = None, **kwargs: Any) -> DataFrame:
        """Runs a statement now, or checks a query.

        `args` binds `:name` or `?`. Keywords put DataFrames, columns and values at `{name}`.
        """
        plan = sql_relation(self, sqlQuery, args, kwargs)
        if is_surely_query(sqlQuery):
            self._analyze("schema", {"plan": {"root": plan.message}})
            return DataFrame(self, plan)
        for response in self._command("sql_command", {"input": plan.message}):
            if response.HasField("sql_command_result"):
                answer = response.sql_command_result.relation.SerializeToString()
                plan = identified(Encoded.of(answer))
        return DataFrame(self, plan)

    def createDataFrame(
        self, data: Any, schema: DataType | str | Sequence[str] | None = None
    ) -> DataFrame:
        """Takes rows, a pandas DataFrame, or anything with `__arrow_c_stream__`, of any size."""
        from deltawire._data.local import local_relation
        from deltawire._data.sources import exact_schema, local_rows

        if isinstance(schema, str):
            schema = self._parse_type(schema)
        elif schema is None and isinstance(data, DataFrame):
            data = data.toArrowReader()
            schema = exact_schema(data.schema)
        rows = local_rows(data, schema if isinstance(schema, DataType | None) else list(schema))
        frame = DataFrame(self, local_relation(self._connection, rows.schema, rows.batches))
        if rows.wanted == rows.schema:
            return frame
        places = [f"_{index}" for index, _ in enumerate(rows.wanted)]
        return frame.toDF(*places).select(
            [
                reference(place).cast(field.dataType).alias(field.name, metadata=field.metadata)
                for place, field in zip(places, rows.wanted, strict=True)
            ]
        )

    def addTag(self, tag: str) -> None:
        """Marks the operations that this thread starts from now on, for `interruptTag`."""
        if not tag or "," in tag:
            raise ValueError("A tag must not be empty or hold a comma.")
        self._thread.tags = self.getTags() | {tag}

    def removeTag(self, tag: str) -> None:
        self._thread.tags = self.getTags() - {tag}

    def getTags(self) -> set[str]:
        return set(getattr(self._thread, "tags", ()))

    def clearTags(self) -> None:
        self._thread.tags = set()

    def interruptAll(self) -> list[str]:
        return self._interrupt("ALL")

    def interruptTag(self, tag: str) -> list[str]:
        return self._interrupt("TAG", operation_tag=tag)

    def interruptOperation(self, op_id: str) -> list[str]:
        return self._interrupt("OPERATION_ID", operation_id=op_id)

    def registerProgressHandler(self, handler: ProgressHandler) -> None:
        if handler not in self._progress_handlers:
            self._progress_handlers.append(handler)

    def removeProgressHandler(self, handler: ProgressHandler) -> None:
        self._progress_handlers.remove(handler)

    def clearProgressHandlers(self) -> None:
        self._progress_handlers.clear()

    def stop(self) -> None:
        """Ends the session on the server, with its queries, streams, views and uploads."""
        if self in self._open:
            self._open.remove(self)
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkSession at sc://{self._connection.endpoint.address}>"

    def _interrupt(self, kind: str, **which: str) -> list[str]:
        fields = {"interrupt_type": f"INTERRUPT_TYPE_{kind}", **which}
        return list(self._connection.call("Interrupt", fields).interrupted_ids)

    def _analyze(self, question: str, fields: Fields) -> Any:
        return getattr(self._connection.call("AnalyzePlan", {question: fields}), question)

    def _parse_type(self, ddl: str) -> DataType:
        return type_from_message(self._analyze("ddl_parse", {"ddl_string": ddl}).parsed)

    def _parse_schema(self, schema: StructType | str) -> StructType:
        parsed = self._parse_type(schema) if isinstance(schema, str) else schema
        if not isinstance(parsed, StructType):
            raise TypeError(f"Expected a schema with named columns, not {schema!r}.")
        return parsed

    def _query(self, plan: Plan) -> Result:
        from deltawire._data.result import Result

        return Result(self._execute({"root": plan.message}))

    def _run_once(self, plan: Plan) -> DataFrame:
        """Runs a relation that writes. Actions on what it returns do not run it again."""
        from deltawire._data.sources import exact_schema

        table = self._query(plan).table()
        return self.createDataFrame(table, exact_schema(table.schema))

    def _command(self, kind: str, fields: Fields) -> list[Any]:
        return list(self._execute({"command": {kind: fields}}))

    def _answer(self, kind: str, fields: Fields) -> Any:
        """Runs a command whose result is named after it."""
        for response in self._command(kind, fields):
            if response.HasField(f"{kind}_result"):
                return getattr(response, f"{kind}_result")
        raise DeltawireError(f"The server sent no result for {kind}.")

    def _execute(self, plan: Fields) -> Generator[Any, None, None]:
        from deltawire._wire.execution import Execution

        execution = Execution(self._connection, plan, sorted(self.getTags()))
        progress = ProgressReporter(execution.id, list(self._progress_handlers))
        try:
            with closing(execution.responses()) as responses:
                for response in responses:
                    if response.HasField("execution_progress"):
                        progress.update(response.execution_progress)
                    else:
                        yield response
        finally:
            progress.finish()
