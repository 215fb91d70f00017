"""SeaweedFS and Azurite, on loopback, with made-up keys and without telemetry."""

import base64
import hashlib
import hmac
import json
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlencode

from tests.harness.cloud.exchange import LOOPBACK, Request, Response, send
from tests.harness.paths import CACHE

START_TIMEOUT_SECONDS = 90


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in sockets]


class Emulator:
    PROGRAM = ""
    # Where the scripts install it, in the cache.
    FOLDER = ""
    port = 0

    @classmethod
    def program(cls) -> str | None:
        return shutil.which(cls.PROGRAM, path=CACHE / cls.FOLDER) or shutil.which(cls.PROGRAM)

    def arguments(self, folder: Path, cleanup: ExitStack) -> list[str]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        raise NotImplementedError

    def ask(self, request: Request) -> Response:
        """Sends a request with the keys."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            self._log, self._is_up = folder / "log", False
            log = cleanup.enter_context(self._log.open("wb"))
            command = [self.program() or self.PROGRAM, *self.arguments(folder, cleanup)]
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            cleanup.callback(self._process.wait)
            cleanup.callback(self._process.kill)
            self._cleanup = cleanup.pop_all()
        return self

    def wait(self) -> None:
        """Until it takes writes, which for SeaweedFS is some 15 seconds after its start."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not self._is_up:
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.PROGRAM} is not up:\n{self._log.read_text()[-4000:]}")
            time.sleep(0.1)
            with suppress(OSError):
                self._is_up = self.is_ready()

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


class SeaweedFS(Emulator):
    PROGRAM, FOLDER = "weed", "seaweedfs/bin"
    KEY_ID, SECRET, REGION = "made-up-key-id", "made-up-secret-of-the-tests", "us-east-1"
    # Each bucket takes several volumes, so the tests share these.
    BUCKETS = ("lake", "pond")

    def arguments(self, folder: Path, cleanup: ExitStack) -> list[str]:
        keys = [{"accessKey": self.KEY_ID, "secretKey": self.SECRET}]
        user = {"name": "tests", "credentials": keys, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        parts = ("s3", "master", "volume", "filer")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port = ports["s3.port"]
        for part in parts:
            # It puts these sockets there whatever it is told.
            leftover = Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock")
            cleanup.callback(leftover.unlink, missing_ok=True)
        flags = {
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "dir": folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.electionTimeout": "100ms",
            "master.heartbeatInterval": "20ms",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
            **ports,
        }
        return ["server", *(f"-{name}={value}" for name, value in flags.items())]

    def is_ready(self) -> bool:
        for bucket in self.BUCKETS:
            self.ask(Request("PUT", f"/{bucket}"))
        trials = (Request("PUT", f"/{bucket}/ready", body=b"yes") for bucket in self.BUCKETS)
        return all(self.ask(trial).status == 200 for trial in trials)

    def ask(self, request: Request) -> Response:
        path, _, query = request.target.partition("?")
        path = quote(unquote(path))
        query = urlencode(sorted(parse_qsl(query, keep_blank_values=True)), quote_via=quote)
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(request.body).hexdigest()
        signed = {
            "host": f"{LOOPBACK}:{self.port}",
            "x-amz-content-sha256": digest,
            "x-amz-date": now,
        }
        names, lines = ";".join(signed), [f"{name}:{value}" for name, value in signed.items()]
        canonical = "\n".join([request.method, path, query, *lines, "", names, digest])
        scope = f"{now[:8]}/{self.REGION}/s3/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        key = f"AWS4{self.SECRET}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        signed["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.KEY_ID}/{scope}, "
            f"SignedHeaders={names}, Signature={key.hex()}"
        )
        target = f"{path}?{query}" if query else path
        return send(
            self.port, Request(request.method, target, request.headers | signed, request.body)
        )


class Azurite(Emulator):
    PROGRAM, FOLDER = "azurite-blob", "azurite/node_modules/.bin"
    # The account and key that Azurite's documentation gives.
    ACCOUNT = "devstoreaccount1"
    KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
    CONTAINER = "lake"

    def arguments(self, folder: Path, cleanup: ExitStack) -> list[str]:
        [self.port] = free_ports(1)
        place = ["--blobHost", LOOPBACK, "--blobPort", str(self.port)]
        return [*place, "--disableTelemetry", "--inMemoryPersistence", "--silent"]

    def is_ready(self) -> bool:
        creation = Request("PUT", f"/{self.ACCOUNT}/{self.CONTAINER}?restype=container")
        return self.ask(creation).status == 201

    def signature(self) -> str:
        """A shared access signature for the whole account."""
        terms = {"sp": "rwdlac", "ss": "b", "srt": "sco", "se": "2999-01-01T00:00:00Z"}
        version = "2019-12-12"
        fields = [self.ACCOUNT, terms["sp"], terms["ss"], terms["srt"], "", terms["se"], "", ""]
        text = "\n".join([*fields, version, ""]).encode()
        digest = hmac.digest(base64.b64decode(self.KEY), text, "sha256")
        return urlencode({**terms, "sv": version, "sig": base64.b64encode(digest)})

    def ask(self, request: Request) -> Response:
        target = request.target + ("&" if "?" in request.target else "?") + self.signature()
        headers = {"x-ms-blob-type": "BlockBlob", **request.headers}
        return send(self.port, Request(request.method, target, headers, request.body))
