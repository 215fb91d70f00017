"""A fresh folder in an emulated store, behind a proxy of its own, and how a server reaches it."""

import json
import uuid
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from tests.harness.cloud.emulators import Azurite, Emulator, SeaweedFS
from tests.harness.cloud.exchange import Request, Response, send
from tests.harness.cloud.proxy import Proxy
from tests.harness.copying import copy_at_rest
from tests.harness.server import Server


class Folder:
    EMULATOR: type[Emulator] = SeaweedFS
    # The bucket's URL, and its path on the emulator.
    ORIGIN, BUCKET = "s3://lake", "/lake"

    def __init__(self, emulator: Emulator):
        self.emulator, self.name = emulator, uuid.uuid4().hex[:12]
        self.url = f"{self.ORIGIN}/{self.name}"
        self.proxy = Proxy(self.forward)

    def __enter__(self) -> Self:
        self.emulator.wait()
        self.proxy.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.proxy.__exit__()

    def environment(self) -> dict[str, str]:
        raise NotImplementedError

    def server(self, *flags: str, **environment: str) -> Server:
        """A server, not yet started, with its warehouse in this folder."""
        return Server(f"{self.url}/warehouse", *flags, environment=self.environment() | environment)

    def forward(self, request: Request) -> Response:
        return send(self.emulator.port, request)

    def write(self, key: str, content: bytes) -> None:
        self._ask("PUT", f"/{self.name}/{quote(key)}", content)

    def read(self, key: str) -> bytes:
        return self._ask("GET", f"/{self.name}/{quote(key)}")

    def keys(self, below: str) -> list[str]:
        """Of the files below a folder, from there on."""
        prefix, keys = f"{self.name}/{below}/", list[str]()
        query = {"prefix": prefix}
        while True:
            page, more = self._page(query)
            keys += page
            if not more:
                return [key.removeprefix(prefix) for key in keys if not key.endswith("/")]
            query |= more

    def download(self, below: str, to: Path) -> Path:
        def fetch(key: str, file: Path) -> None:
            file.write_bytes(self.read(f"{below}/{key}"))

        return copy_at_rest(lambda: self.keys(below), fetch, to)

    def _page(self, query: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        """Some keys, and what to add to the query for the next, if there are any."""
        page = ElementTree.fromstring(self._ask("GET", f"?list-type=2&{urlencode(query)}"))
        token = page.findtext("{*}NextContinuationToken")
        keys = [key.text or "" for key in page.iterfind("{*}Contents/{*}Key")]
        return keys, {"continuation-token": token} if token else {}

    def _ask(self, method: str, target: str, body: bytes = b"") -> bytes:
        response = self.emulator.ask(Request(method, self.BUCKET + target, body=body))
        if response.status == 404:
            raise FileNotFoundError(target)
        assert response.status < 300, response
        return response.body


class S3(Folder):
    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.proxy.url,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": SeaweedFS.REGION,
            "AWS_ACCESS_KEY_ID": SeaweedFS.KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SeaweedFS.SECRET,
        }


class Azure(Folder):
    EMULATOR = Azurite
    ORIGIN = f"abfss://{Azurite.CONTAINER}@{Azurite.ACCOUNT}.dfs.core.windows.net"
    BUCKET = f"/{Azurite.ACCOUNT}/{Azurite.CONTAINER}"

    def environment(self) -> dict[str, str]:
        return {
            "AZURE_STORAGE_ENDPOINT": f"{self.proxy.url}/{Azurite.ACCOUNT}",
            "AZURE_ALLOW_HTTP": "true",
            "AZURE_STORAGE_ACCOUNT_NAME": Azurite.ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": Azurite.KEY,
        }

    def _page(self, query: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        listing = self._ask("GET", f"?restype=container&comp=list&{urlencode(query)}")
        page = ElementTree.fromstring(listing)
        marker = page.findtext("NextMarker")
        keys = [name.text or "" for name in page.iterfind("Blobs/Blob/Name")]
        return keys, {"marker": marker} if marker else {}


class Google(Folder):
    """The server speaks Google's XML API, which is S3's but for its conditions and credentials.

    fake-gcs-server, the usual emulator, lacks that API's conditional and multipart uploads. So the
    proxy translates for SeaweedFS.
    """

    ORIGIN = "gs://lake"

    def environment(self) -> dict[str, str]:
        key = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
        return {
            "GOOGLE_BASE_URL": self.proxy.url,
            "GOOGLE_ALLOW_HTTP": "true",
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps({**key, "disable_oauth": True}),
        }

    def forward(self, request: Request) -> Response:
        headers = {key: to for key, to in request.headers.items() if key in ("range", "if-match")}
        if request.headers.get("x-goog-if-generation-match") == "0":
            headers["if-none-match"] = "*"
        return self.emulator.ask(Request(request.method, request.target, headers, request.body))


FOLDERS: dict[str, type[Folder]] = {"s3": S3, "azure": Azure, "google": Google}
