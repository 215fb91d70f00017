"""The configuration file, the logs and the metrics."""

import json
import socket
from contextlib import suppress

import grpc
import pytest
from pyspark.errors import PySparkException

from tests.harness.console import Console
from tests.harness.server import failure_to_start
from tests.harness.wire import Client, query, refused

SECRET = "hunter2hunter2"


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def audit(tmp_path):
    return tmp_path / "audit.jsonl"


def test_a_file_gives_flags_and_the_command_line_wins(start_server, team, tmp_path):
    file = tmp_path / "deltawire.toml"
    file.write_text(f'tokens = "{team.file}"\nmax-sessions-per-user = 1\nlog-format = "json"\n')
    server = start_server("--config", str(file), "--max-sessions-per-user", "2")
    team.connect(server, "ann")
    team.connect(server, "ann")
    with Client(server.address, token=team.tokens["ann"]) as third, refused("USER_LIMIT_EXCEEDED"):
        third.observe()
    assert {"timestamp", "level", "message"} <= set(lines(server.log())[0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("token = 'file'", "`token` is not a setting"),
        ("version = 2", "only version 1"),
        ("memory-limit = 'lots'", "--memory-limit"),
        ("allow-unauthenticated = 'no'", "must be true or false"),
        (f"[storage]\naws_secret_access_key = {SECRET}", "line 2"),
    ],
)
def test_a_wrong_file_does_not_start(server, tmp_path, text, cause):
    (tmp_path / "wrong.toml").write_text(text)
    printed = failure_to_start(tmp_path, "--config", str(tmp_path / "wrong.toml"))
    assert cause in printed and "wrong.toml" in printed and SECRET not in printed


def test_the_port_of_the_console_stops_no_server(start_server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        server = start_server("--console", f"127.0.0.1:{port}")
        assert not server.console.endswith(f":{port}")
        assert Console(server).get("sessions") == []
    assert "console" not in start_server("--console", "off").log()


def test_the_audit_log_tells_who_ran_what_and_how_it_ended(start_server, team, audit):
    server = start_server(*team.flags, "--audit-log", str(audit))
    root, ann = team.connect(server, "root"), team.connect(server, "ann")
    root.sql("CREATE TABLE pets (id BIGINT) USING DELTA")
    root.range(3).write.format("delta").mode("append").saveAsTable("pets")
    with pytest.raises(PySparkException):
        ann.sql("SELECT nothing\n-- {}")
    with Client(server.address, token="dw_wrong") as stranger, refused("NOT_AUTHENTICATED"):
        stranger.observe()
    *events, refusal = lines(audit.read_text())
    told = [(e["event"], e["user"], e["state"], e["condition"]) for e in events]
    assert told == [
        *[("started", "root", "running", None), ("ended", "root", "succeeded", None)] * 2,
        ("ended", "ann", "failed", "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION"),
    ]
    assert events[0]["statement"] == "CREATE TABLE pets (id BIGINT) USING DELTA"
    assert "pets" in events[2]["statement"] and "range" in events[2]["statement"]
    assert events[4]["statement"] == "SELECT nothing\n-- {}"
    assert (refusal["event"], refusal["peer"].partition(":")[0]) == ("refused", "127.0.0.1")


def test_strangers_cannot_fill_the_audit_log(start_server, team, audit):
    server = start_server(*team.flags, "--audit-log", str(audit))
    with Client(server.address) as stranger:
        for _ in range(150):
            with refused("NOT_AUTHENTICATED"):
                stranger.observe()
    assert len(lines(audit.read_text())) == 100
    assert Console(server, team.tokens["ann"]).metrics()["deltawire_unauthenticated_total"] == 150


def test_a_write_that_cannot_be_audited_does_not_run(start_server, audit):
    spark = start_server("--audit-log", str(audit)).connect()
    audit.unlink()
    audit.mkdir()
    with pytest.raises(PySparkException, match="audit log"):
        spark.sql("CREATE TABLE pets (id INT) USING DELTA")
    audit.rmdir()
    assert not spark.catalog.tableExists("pets")
    assert len(lines(audit.read_text())) == 1


def test_no_secret_reaches_a_log_or_the_console(start_server, team, audit):
    flags = *team.flags, "--audit-log", str(audit)
    server = start_server(*flags, environment={"DELTAWIRE_LOG": "deltawire=trace"})
    spark = team.connect(server, "root")
    spark.conf.set("my.password", SECRET)
    shown = [str(spark.sql(text).collect()) for text in [f"SET my.api.token={SECRET}", "SET"]]
    with Client(server.address, token=team.tokens["root"]) as client:
        for text in [
            f"CREATE TABLE a (n INT) USING DELTA OPTIONS ('fs.s3a.secret.key' '{SECRET}')",
            f"CREATE TABLE b (n INT) USING DELTA TBLPROPERTIES (password = '{SECRET}') nonsense",
            f"SELECT * FROM delta.`nowhere://ann:{SECRET}@host/table`",
            f"SELECT 'nowhere://host/file?sig={SECRET}'",
            f"SELECT aes_encrypt(string(id),\n'{SECRET}16') FROM range(1)",
        ]:
            with suppress(grpc.RpcError):
                list(client.execute(query(text)))
    console = Console(server, team.tokens["root"])
    shown += [console.text(f"/api/operations/{one['number']}") for one in console.get("operations")]
    everything = "\n".join([*shown, server.log(), audit.read_text(), console.text("/metrics")])
    assert "fs.s3a.secret.key" in everything and "aes_encrypt" in everything
    assert SECRET not in everything and team.tokens["root"][-64:] not in everything


def test_metrics_count_statements_rows_and_files(start_server):
    server = start_server("--memory-limit", "1GB")
    spark, console = server.connect(), Console(server)
    spark.sql("CREATE TABLE t USING DELTA PARTITIONED BY (p) AS SELECT id, id p FROM range(5)")
    before = console.metrics()
    assert len(spark.table("t").where("p < 2").collect()) == 2
    with pytest.raises(PySparkException):
        spark.table("absent").collect()
    after = console.metrics()
    grown = {name.removeprefix("deltawire_"): after[name] - before[name] for name in after}
    assert (grown["statements_total succeeded"], grown["statements_total failed"]) == (1, 1)
    assert (grown["statement_seconds_count"], grown["rows_returned_total"]) == (2, 2)
    assert (grown["files_read_total"], grown["files_skipped_total"]) == (2, 3)
    assert (after["deltawire_sessions"], after["deltawire_memory_limit_bytes"]) == (1, 1e9)
