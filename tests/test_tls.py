"""TLS, with stock PySpark, our clients and the console."""

import os
import re
import socket
import ssl
import subprocess
import sys

import pytest

from tests.harness.console import Console
from tests.harness.paths import REPOSITORY, server_binary
from tests.harness.server import Server, failure_to_start

PROGRAM = """
import sys
from {} import SparkSession
spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
print(spark.sql("SELECT current_user()").first()[0])
"""


def certify(folder):
    """The command of docs/operating.md. Gives the server's flags."""
    folder.mkdir(exist_ok=True)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 90"
    command += " -subj /CN=lake -addext subjectAltName=IP:127.0.0.1"
    command += " -addext basicConstraints=CA:FALSE -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return [f"--tls-certificate={folder}/certificate.pem", f"--tls-key={folder}/key.pem"]


def trusting(folder):
    return ssl.create_default_context(cafile=folder / "certificate.pem")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "tls"


@pytest.fixture
def secured(start_server, team, folder):
    return start_server(*team.flags, *certify(folder))


def run_client(client, url, trusted):
    """In a process of its own, as gRPC reads its trusted certificates only once."""
    command = [sys.executable, "-c", PROGRAM.format(client), url]
    if client == "shell":
        command = [server_binary(), "sql", "--remote", url, "-e", "SELECT current_user()"]
    trust = dict.fromkeys(["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "SSL_CERT_FILE"], str(trusted))
    environment = os.environ | trust | {"PYTHONPATH": str(REPOSITORY / "client-py/src")}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("client", ["pyspark.sql", "deltawire", "shell"])
def test_a_client_connects_with_a_token(secured, team, folder, client):
    url = f"{secured.url}/;token={team.tokens['ann']}"
    ended = run_client(client, url, folder / "certificate.pem")
    assert ended.returncode == 0 and "ann" in ended.stdout, ended.stderr


def test_the_shell_refuses_a_certificate_that_it_does_not_trust(secured, team, tmp_path):
    certify(tmp_path / "other")
    url = f"{secured.url}/;token={team.tokens['ann']}"
    ended = run_client("shell", url, tmp_path / "other/certificate.pem")
    assert ended.returncode != 0 and "certificate" in ended.stderr
    assert team.tokens["ann"] not in ended.stderr


def test_a_renewed_certificate_needs_no_restart(secured, team, folder):
    before = Console(secured, team.tokens["ann"], trusting(folder))
    assert before.url.startswith("https://") and before.get("overview")["user"] == "ann"
    certify(folder)
    assert Console(secured, team.tokens["bob"], trusting(folder)).get("overview")["user"] == "bob"
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        before.get("overview")


def test_silent_and_plain_connections_hold_nobody_up(secured, folder):
    def dial():
        return socket.create_connection(("127.0.0.1", secured.port), timeout=8)

    with dial(), dial() as plain:
        plain.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        alert = 21
        assert plain.recv(1)[0] == alert
        with trusting(folder).wrap_socket(dial(), server_hostname="127.0.0.1") as secure:
            assert secure.version() == "TLSv1.3"


def test_a_key_must_fit_its_certificate(server, folder, tmp_path):
    (certificate, _), (_, other_key) = certify(folder), certify(tmp_path / "other")
    assert "go together" in failure_to_start(tmp_path, certificate)
    assert "cannot use" in failure_to_start(tmp_path, certificate, other_key)


def test_the_operators_guide_gives_a_secured_server_on_s3(cloud, team, tmp_path):
    def block(language):
        return re.search(f"```{language}\n(.*?)```", guide, re.DOTALL)[1]

    def sql(user, text):
        url = f"{server.url}/;token={team.tokens[user]}"
        command = [server_binary(), "sql", "--remote", url, "-e", text]
        trust = os.environ | {"SSL_CERT_FILE": str(folder / "certificate.pem")}
        return subprocess.run(command, env=trust, capture_output=True, text=True, timeout=120)

    guide, folder = (REPOSITORY / "docs/operating.md").read_text(), team.file.parent
    certify(folder)
    text = re.sub(r"/(etc|var/\w+)/deltawire", str(folder), block("toml"))
    text = text.partition("aws_region")[0].replace("0.0.0.0", "127.0.0.1")
    text += "".join(f'{key.lower()} = "{value}"\n' for key, value in cloud.environment().items())
    (tmp_path / "deltawire.toml").write_text(text)
    with Server(f"{cloud.url}/warehouse", f"--config={tmp_path}/deltawire.toml") as server:
        assert sql("root", block("sql")).returncode == 0
        assert "30" in sql("ann", "SELECT sum(amount) FROM sales.orders").stdout
        assert "INSUFFICIENT_PERMISSIONS" in sql("ann", "DELETE FROM sales.orders").stderr
    assert (
        cloud.keys("warehouse/sales.db/orders") and "DELETE" in (folder / "audit.jsonl").read_text()
    )
