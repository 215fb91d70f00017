"""The console's JSON and metrics, as a program asks for them."""

import json
import ssl
import urllib.request
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.server import Server
from tests.harness.waiting import eventually


class Console:
    def __init__(self, server: Server, token: str = "", tls: ssl.SSLContext | None = None):
        self.url = server.console
        self.headers = {"authorization": f"Bearer {token}"} if token else {}
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        self.opener = urllib.request.build_opener(*handlers)

    def text(self, path: str, method: str = "GET", headers: dict[str, str] | None = None) -> str:
        sent = self.headers | (headers or {})
        request = urllib.request.Request(self.url + path, headers=sent, method=method)
        with self.opener.open(request, timeout=60) as response:
            return str(response.read().decode())

    def get(self, path: str) -> Any:
        return json.loads(self.text(f"/api/{path}"))

    def cancel(self, number: int) -> Any:
        return self.post(f"operations/{number}/cancel")

    def post(self, path: str) -> Any:
        return json.loads(self.text(f"/api/{path}", "POST", {"x-deltawire-console": "1"}))

    def metrics(self) -> dict[str, float]:
        """By name, and the values of any labels after spaces."""
        families = text_string_to_metric_families(self.text("/metrics"))
        samples = [sample for family in families for sample in family.samples]
        return {" ".join([one.name, *one.labels.values()]): one.value for one in samples}

    def await_load(self, running: int, queued: int = 0) -> None:
        def is_reached() -> bool:
            overview = self.get("overview")
            return (overview["running"], overview["queued"]) == (running, queued)

        eventually(is_reached)
