"""The metastores as another program sees and changes them, and how a server is told of them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from hive_metastore import ThriftHiveMetastore, ttypes
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport

from tests.harness.cloud.exchange import LOOPBACK, Request, Response, send
from tests.harness.cloud.proxy import Proxy

Settings = Mapping[str, str | int | bool]
PARQUET = (
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
)


@dataclass
class Record:
    location: str
    # The type of each.
    columns: dict[str, str]
    keys: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, str] = field(default_factory=dict)
    # The input format and the serde.
    classes: tuple[str, str] = PARQUET
    options: dict[str, str] = field(default_factory=dict)
    kind: str = "EXTERNAL_TABLE"
    # The location of each, by its one value.
    partitions: dict[str, str] = field(default_factory=dict)


def write_config(file: Path, **catalogs: Settings) -> list[str]:
    """Gives the server's flags."""
    lines = []
    for name, settings in catalogs.items():
        lines += [f"[catalogs.{name}]", *(f"{k} = {json.dumps(v)}" for k, v in settings.items())]
    file.write_text("\n".join(lines))
    return ["--config", str(file)]


class Hive:
    def __init__(self, port: int):
        self.uri = f"thrift://{LOOPBACK}:{port}"
        self.settings: Settings = {"type": "hive", "uri": self.uri}
        self._transport = TBufferedTransport(TSocket(LOOPBACK, port))
        self.client: Any = ThriftHiveMetastore.Client(TBinaryProtocol(self._transport))

    def __enter__(self) -> Self:
        self._transport.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._transport.close()

    def iceberg(self) -> Catalog:
        return HiveCatalog("hive", uri=self.uri)

    def add(self, database: str, name: str, record: Record) -> None:
        def columns(types: dict[str, str]) -> list[Any]:
            return [ttypes.FieldSchema(*column) for column in types.items()]

        def files(location: str) -> Any:
            serde = ttypes.SerDeInfo(None, record.classes[1], record.options)
            return ttypes.StorageDescriptor(
                columns(record.columns), location, record.classes[0], serdeInfo=serde
            )

        external = {"EXTERNAL": "TRUE"} if record.kind == "EXTERNAL_TABLE" else {}
        table = ttypes.Table(name, database, sd=files(record.location), tableType=record.kind)
        table.partitionKeys, table.parameters = columns(record.keys), record.parameters | external
        self.client.create_table(table)
        for value, location in record.partitions.items():
            self.client.add_partition(ttypes.Partition([value], database, name, sd=files(location)))

    def drop(self, database: str, name: str) -> None:
        self.client.drop_table(database, name, False)

    def record(self, database: str, name: str) -> Record:
        table = self.client.get_table_req(ttypes.GetTableRequest(database, name)).table
        partitions = self.client.get_partitions(database, name, -1) if table.partitionKeys else []
        return Record(
            table.sd.location,
            {column.name: column.type for column in table.sd.cols},
            {column.name: column.type for column in table.partitionKeys},
            table.parameters,
            (table.sd.inputFormat, table.sd.serdeInfo.serializationLib),
            table.sd.serdeInfo.parameters,
            table.tableType,
            {partition.values[0]: partition.sd.location for partition in partitions},
        )


class Glue:
    """moto behind a proxy, which adds what Glue documents and moto lacks.

    That is pages of 100, the limits of a batch, and checks of signatures and table versions.
    """

    KEY_ID, SECRET, REGION = "made-up-key-id", "made-up-secret-of-the-tests", "eu-west-1"
    PAGE = 100

    def __init__(self, port: int):
        self._port, self.proxy = port, Proxy(self._answer)
        self.settings: Settings = {
            "type": "glue",
            "endpoint": self.proxy.url,
            "allow_http": True,
            "aws_region": self.REGION,
            "aws_access_key_id": self.KEY_ID,
            "aws_secret_access_key": self.SECRET,
        }
        session = boto3.Session(self.KEY_ID, self.SECRET, region_name=self.REGION)
        direct = Config(proxies={}, defaults_mode="legacy")
        self.client: Any = session.client(
            "glue", endpoint_url=f"http://{LOOPBACK}:{port}", config=direct
        )

    def __enter__(self) -> Self:
        self.proxy.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.proxy.__exit__()

    def iceberg(self) -> Catalog:
        return GlueCatalog("glue", client=self.client)

    def add(self, database: str, name: str, record: Record) -> None:
        def columns(types: dict[str, str]) -> list[dict[str, str]]:
            return [{"Name": name, "Type": type} for name, type in types.items()]

        files = {
            "Columns": columns(record.columns),
            "InputFormat": record.classes[0],
            "SerdeInfo": {"SerializationLibrary": record.classes[1], "Parameters": record.options},
        }
        table = {
            "Name": name,
            "TableType": record.kind,
            "StorageDescriptor": files | {"Location": record.location},
            "PartitionKeys": columns(record.keys),
            "Parameters": record.parameters,
        }
        self.client.create_table(DatabaseName=database, TableInput=table)
        for value, location in record.partitions.items():
            new = {"Values": [value], "StorageDescriptor": files | {"Location": location}}
            self.client.create_partition(DatabaseName=database, TableName=name, PartitionInput=new)

    def drop(self, database: str, name: str) -> None:
        self.client.delete_table(DatabaseName=database, Name=name)

    def record(self, database: str, name: str) -> Record:
        table = self.client.get_table(DatabaseName=database, Name=name)["Table"]
        pages = self.client.get_paginator("get_partitions")
        listed = pages.paginate(DatabaseName=database, TableName=name).search("Partitions[]")
        files = table["StorageDescriptor"]
        return Record(
            files["Location"],
            {column["Name"]: column["Type"] for column in files["Columns"]},
            {column["Name"]: column["Type"] for column in table["PartitionKeys"]},
            table["Parameters"],
            (files["InputFormat"], files["SerdeInfo"]["SerializationLibrary"]),
            files["SerdeInfo"]["Parameters"],
            table["TableType"],
            {it["Values"][0]: it["StorageDescriptor"]["Location"] for it in listed},
        )

    def _answer(self, request: Request) -> Response:
        name, given = action(request), json.loads(request.body)
        if not self._is_signed(request):
            return glue_error("InvalidSignatureException", 403)
        batches = {"PartitionInputList": 100, "PartitionsToDelete": 25}
        if any(len(given.get(key, ())) > most for key, most in batches.items()):
            return glue_error("ValidationException")
        if name == "UpdateTable" and "VersionId" in given:
            key = {"DatabaseName": given["DatabaseName"], "Name": given["TableInput"]["Name"]}
            if self.client.get_table(**key)["Table"]["VersionId"] != given["VersionId"]:
                return glue_error("ConcurrentModificationException")
        lists = {"GetDatabases": "DatabaseList", "GetTables": "TableList"}
        listed = (lists | {"GetPartitions": "Partitions"}).get(name)
        if not listed:
            return send(self._port, request)
        start = int(given.pop("NextToken", 0))
        headers = {key: to for key, to in request.headers.items() if key != "content-length"}
        response = send(self._port, Request("POST", "/", headers, json.dumps(given).encode()))
        if response.status != 200:
            return response
        items, end = json.loads(response.body)[listed], start + self.PAGE
        more = {"NextToken": str(end)} if end < len(items) else {}
        return Response(200, body=json.dumps({listed: items[start:end]} | more).encode())

    def _is_signed(self, request: Request) -> bool:
        pattern = r"SignedHeaders=(\S+), Signature=(\w+)"
        [(names, signature)] = re.findall(pattern, request.headers["authorization"])
        headers = {name: request.headers[name] for name in names.split(";")}
        same = AWSRequest("POST", self.proxy.url + request.target, headers, request.body)
        same.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials(self.KEY_ID, self.SECRET), "glue", self.REGION)
        text = signer.string_to_sign(same, signer.canonical_request(same))
        return bool(signer.signature(text, same) == signature)


def action(request: Request) -> str:
    return request.headers["x-amz-target"].removeprefix("AWSGlue.")


def glue_error(name: str, status: int = 400) -> Response:
    return Response(status, body=json.dumps({"__type": name, "Message": "A test's."}).encode())
