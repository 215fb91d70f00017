"""A bare gRPC client, for requests that PySpark would not send."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import grpc
import pyarrow as pa
import pyspark.sql.connect.proto as pb
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status
from pyspark.sql.connect.proto.base_pb2_grpc import SparkConnectServiceStub

EXECUTE_PLAN = "/spark.connect.SparkConnectService/ExecutePlan"


class Client:
    """One session. It names the server-side session only once `observed` is set."""

    def __init__(
        self, address: str, user: str = "ann", session_id: str | None = None, token: str = ""
    ):
        # A window that does not grow, so that a stalled reader stops the server early.
        options = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(address, options)
        self.stub: Any = SparkConnectServiceStub(self.channel)
        self.user = user
        self.session_id = session_id or str(uuid.uuid4())
        self.observed: str | None = None
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()

    def request(self, method: str, **fields: Any) -> Any:
        if self.observed:
            fields["client_observed_server_side_session_id"] = self.observed
        kind = getattr(pb, f"{method}Request")
        return kind(session_id=self.session_id, user_context={"user_id": self.user}, **fields)

    def call(self, method: str, **fields: Any) -> Any:
        request = self.request(method, **fields)
        return getattr(self.stub, method)(request, wait_for_ready=True, metadata=self.metadata)

    def observe(self) -> None:
        self.observed = self.call("Config", operation={"get_all": {}}).server_side_session_id

    def execute(self, plan: Any, operation_id: str | None = None, **fields: Any) -> Any:
        return self.call(
            "ExecutePlan",
            plan=plan,
            operation_id=operation_id or str(uuid.uuid4()),
            request_options=[{"reattach_options": {"reattachable": True}}],
            **fields,
        )

    def execute_encoded(self, plan: bytes) -> Any:
        """For plans that the protobuf library would not build."""
        send = self.channel.unary_stream(
            EXECUTE_PLAN, response_deserializer=pb.ExecutePlanResponse.FromString
        )
        head = self.request("ExecutePlan").SerializeToString()
        return send(head + field(pb.ExecutePlanRequest, "plan", plan))


def query(text: str) -> dict[str, Any]:
    return {"root": {"sql": {"query": text}}}


def statement(text: str) -> dict[str, Any]:
    return {"command": {"sql_command": {"input": {"sql": {"query": text}}}}}


def field(message: Any, name: str, value: bytes) -> bytes:
    """The encoding of one length-delimited field."""
    return _varint(message.DESCRIPTOR.fields_by_name[name].number << 3 | 2) + (
        _varint(len(value)) + value
    )


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def first_column(responses: Iterable[Any]) -> list[Any]:
    batches = [r.arrow_batch.data for r in responses if r.HasField("arrow_batch")]
    tables = [pa.ipc.open_stream(batch).read_all() for batch in batches]
    return [value for table in tables for value in table.column(0).to_pylist()]


@contextmanager
def refused(condition: str, mentions: str = "") -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        status = rpc_status.from_call(error)
        assert status, error
        info = ErrorInfo.FromString(status.details[0].value)
        assert info.metadata["errorClass"] == condition, status.message
        assert mentions in status.message, status.message
    else:
        raise AssertionError(f"expected {condition}")
