"""Who may use a cluster: secrets, mutual TLS, addresses and versions."""

import re
import ssl
import subprocess
import urllib.error

import grpc
import pytest
from pyspark.errors import PySparkException

from tests.harness.cluster import Node
from tests.harness.paths import REPOSITORY, server_binary
from tests.harness.server import failure_to_start
from tests.harness.waiting import eventually

SECRET = "a secret of this test's cluster"
# An address for documentation, which no machine has: a bind to it could only fail.
FOREIGN = "192.0.2.1:50050"


def secret_flags(file, secret=SECRET):
    file.write_text(f"{secret}\n")
    return [f"--cluster-secret={file}"]


def tls_flags(folder):
    """Runs the commands of docs/cluster.md."""
    folder.mkdir()
    page = (REPOSITORY / "docs" / "cluster.md").read_text()
    commands = re.search(r"```sh\n(openssl .*?)```", page, re.DOTALL)[1]
    subprocess.run(["sh", "-ec", commands], cwd=folder, check=True, capture_output=True)
    return [f"--cluster-{name}={folder}/{name}.pem" for name in ("certificate", "key", "authority")]


def refusal(*arguments, binary=None):
    command = [binary or server_binary(), *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert ended.returncode in (1, 2), ended
    return ended.stderr


def count_groups(server):
    spark = server.connect()
    spark.range(0, 3000, 1, 3).write.format("delta").mode("overwrite").saveAsTable("numbers")
    return len(spark.sql("SELECT id % 100, count(*) FROM numbers GROUP BY 1").collect())


def assert_unavailable(server, cause):
    with pytest.raises(PySparkException, match=f"CLUSTER_UNAVAILABLE.*{cause}"):
        count_groups(server)


def call_as_stranger(node):
    method = {
        "scheduler": "/deltawire.cluster.Scheduler/Run",
        "worker": "/arrow.flight.protocol.FlightService/ListActions",
    }
    channel = grpc.insecure_channel(node.address, [("grpc.enable_http_proxy", 0)])
    with channel, pytest.raises(grpc.RpcError) as raised:
        list(channel.unary_stream(method[node.role])(b"", timeout=30))
    return raised.value.code()


@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_an_address_beyond_loopback_needs_a_secret_or_tls(start_cluster, role):
    flags = ["--scheduler", start_cluster(0).url] if role == "worker" else []
    said = refusal(role, *flags, "--listen", FOREIGN)
    assert re.search("not a loopback.*--cluster-secret", said)


def test_a_secret_guards_every_port(start_cluster, start_server, tmp_path):
    cluster = start_cluster(2, keys=secret_flags(tmp_path / "secret"))
    server = start_server(*cluster.flags)
    assert count_groups(server) == 100
    assert sum(worker.metrics(SECRET)["tasks"] for worker in cluster.workers) > 0
    for node in [cluster.scheduler, *cluster.workers]:
        assert call_as_stranger(node) == grpc.StatusCode.UNAUTHENTICATED
        for secret in ["", SECRET[:-1]]:
            with pytest.raises(urllib.error.HTTPError, match="401"):
                node.metrics(secret)

    for flags in [[], secret_flags(tmp_path / "other", SECRET.upper())]:
        assert "--cluster-secret" in refusal("worker", "--scheduler", cluster.url, *flags)
        outsider = start_server("--cluster", cluster.url, "--cluster-min-bytes=0", *flags)
        assert_unavailable(outsider, "--cluster-secret is missing or wrong")
    assert SECRET not in cluster.log() + server.log()


def test_no_statement_reads_the_secret(start_server, team, tmp_path):
    flags = secret_flags(tmp_path / "secret")
    spark = team.connect(start_server(*team.flags, *flags), "root")
    with pytest.raises(PySparkException, match="INSUFFICIENT_PERMISSIONS"):
        spark.read.text(str(tmp_path / "secret")).collect()


def test_mutual_tls_guards_every_port(start_cluster, start_server, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    cluster = start_cluster(2, keys=tls_flags(ours))
    assert cluster.url.startswith("https://")
    assert count_groups(start_server(*cluster.flags)) == 100

    def client(identity):
        context = ssl.create_default_context(cafile=ours / "authority.pem")
        context.check_hostname = False
        if identity:
            context.load_cert_chain(identity / "certificate.pem", identity / "key.pem")
        return context

    foreign = [*tls_flags(theirs)[:2], f"--cluster-authority={ours}/authority.pem"]
    assert sum(worker.metrics(tls=client(ours))["tasks"] for worker in cluster.workers) > 0
    for node in [cluster.scheduler, *cluster.workers]:
        assert call_as_stranger(node) == grpc.StatusCode.UNAVAILABLE
        for identity in [None, theirs]:
            with pytest.raises(OSError):
                node.metrics(tls=client(identity))

    spill = f"--spill-folder={tmp_path}"
    with Node("worker", "--scheduler", cluster.url, spill, *foreign) as outsider:
        eventually(lambda: "waiting for the scheduler" in outsider.log())
        assert cluster.scheduler.metrics(tls=client(ours))["workers"] == 2
    outsider = start_server("--cluster", cluster.url, "--cluster-min-bytes=0", *foreign)
    assert_unavailable(outsider, "cannot be reached")


def test_a_worker_of_another_version_is_refused(start_cluster, tmp_path):
    cluster = start_cluster(0)
    version = re.search(r"this is version (\S+)", cluster.log())[1]
    other = version[:-16] + "0" * 16
    binary = tmp_path / "deltawire"
    binary.write_bytes(server_binary().read_bytes().replace(version.encode(), other.encode()))
    binary.chmod(0o700)
    said = refusal("worker", "--scheduler", cluster.url, binary=binary)
    assert f"runs version {version}, and refuses version {other}" in said
    assert cluster.scheduler.metrics()["workers"] == 0


def test_bad_settings_are_refused_at_the_start(start_cluster, tmp_path):
    address = start_cluster(0).scheduler.address
    short, tls = secret_flags(tmp_path / "short", "short"), tls_flags(tmp_path / "tls")
    unkeyed = [*tls, f"--cluster-key={tmp_path}/short"]
    for flags, cause in [
        (short, "under 16 characters"),
        ([f"--cluster-secret={tmp_path}/missing"], "cannot read"),
        (tls[:2], "go together"),
        (unkeyed, "cannot use the cluster's certificate"),
    ]:
        assert cause in refusal("scheduler", "--listen=127.0.0.1:0", *flags)
    for flags, cause in [
        ([f"--cluster={address}"], "no scheduler's URL"),
        ([f"--cluster=https://{address}"], "needs --cluster-certificate"),
        ([f"--cluster=http://{address}", *tls], "must start with https://"),
        (["--cluster-min-bytes=lots"], "expected a size"),
    ]:
        assert cause in failure_to_start(tmp_path / "warehouse", *flags)
