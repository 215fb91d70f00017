"""The users of a server that authenticates."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from pyspark.sql import SparkSession

from tests.harness.paths import server_binary
from tests.harness.server import Server


class Team:
    """A token file in `folder`. Add a user before a server starts with `flags`."""

    def __init__(self, folder: Path):
        folder.mkdir(parents=True, exist_ok=True)
        self.file = folder / "tokens.json"
        self.flags = ["--tokens", str(self.file)]
        self.tokens: dict[str, str] = {}

    def command(self, *arguments: str) -> str:
        """What `deltawire token` prints."""
        command = [str(server_binary()), "token", *arguments, *self.flags]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def add(self, user: str, groups: Iterable[str] = (), administrator: bool = False) -> str:
        flags = [f"--group={group}" for group in groups] + ["--administrator"] * administrator
        self.tokens[user] = self.command("create", user, *flags)
        return self.tokens[user]

    def url(self, server: Server, user: str) -> str:
        return f"sc://localhost:{server.port}/;token={self.tokens[user]}"

    def connect(self, server: Server, user: str) -> SparkSession:
        return server.connect(self.url(server, user))
