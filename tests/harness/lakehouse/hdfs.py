"""A fresh folder on the mini cluster. Tests look at it through WebHDFS, not through the server."""

import getpass
import json
import uuid
from typing import Self
from urllib.parse import quote, urlsplit

from tests.harness.cloud.exchange import LOOPBACK, Request, Response, send
from tests.harness.cloud.folders import Folder
from tests.harness.lakehouse.services import MiniCluster


class Hdfs(Folder):
    """It has no proxy."""

    def __init__(self, cluster: MiniCluster):
        port, self._web_port = cluster.ports()
        self.name_node, self.name = f"{LOOPBACK}:{port}", uuid.uuid4().hex[:12]
        self.ORIGIN = f"hdfs://{self.name_node}"
        self.url = f"{self.ORIGIN}/{self.name}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ask("DELETE", "", "DELETE&recursive=true")

    def environment(self) -> dict[str, str]:
        return {"HDFS_NAME_NODES": self.name_node, "HADOOP_USER_NAME": getpass.getuser()}

    def write(self, key: str, content: bytes) -> None:
        assert self.ask("PUT", key, "CREATE&overwrite=true", content).status == 201

    def read(self, key: str) -> bytes:
        response = self.ask("GET", key, "OPEN")
        if response.status == 404:
            raise FileNotFoundError(key)
        assert response.status == 200, response
        return response.body

    def children(self, key: str) -> dict[str, bool]:
        """Whether each is a folder."""
        response = self.ask("GET", key, "LISTSTATUS")
        if response.status == 404:
            return {}
        listed = json.loads(response.body)["FileStatuses"]["FileStatus"]
        return {it["pathSuffix"]: it["type"] == "DIRECTORY" for it in listed}

    def keys(self, below: str) -> list[str]:
        keys = []
        for name, is_folder in self.children(below).items():
            inside = self.keys(f"{below}/{name}") if is_folder else []
            keys += [f"{name}/{key}" for key in inside] if is_folder else [name]
        return keys

    def ask(self, method: str, key: str, operation: str, body: bytes = b"") -> Response:
        path = quote(f"/webhdfs/v1/{self.name}/{key}")
        target = f"{path}?user.name={getpass.getuser()}&op={operation}"
        response = send(self._web_port, Request(method, target))
        if response.status != 307:
            return response
        data_node = urlsplit(response.headers["location"])
        request = Request(method, f"{data_node.path}?{data_node.query}", body=body)
        return send(data_node.port or 0, request)
