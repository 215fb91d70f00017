"""The server's own tokens, and what they keep apart."""

import json
import stat
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from pyspark.errors import PySparkException

import deltawire
from deltawire.errors import AccessDeniedError
from tests.harness.server import failure_to_start
from tests.harness.wire import Client, first_column, query, refused

WHO = query("SELECT current_user()")
ENDLESS = query("SELECT id FROM range(1000000000000)")


@pytest.fixture
def secured(start_server, team):
    return start_server(*team.flags)


def who(server, token, claimed="someone"):
    with Client(server.address, claimed, token=token) as client:
        return first_column(client.execute(WHO))[0]


def test_the_token_names_the_user_whatever_the_request_claims(secured, team):
    spark = secured.connect(team.url(secured, "ann") + ";user_id=root")
    assert spark.sql("SELECT current_user()").first()[0] == "ann"
    assert who(secured, team.tokens["bob"], claimed="ann") == "bob"


def test_every_call_needs_a_token(secured, team):
    guess = team.tokens["ann"][:-1] + "x"
    with Client(secured.address) as client:
        for name in [name for name in vars(client.stub) if name != "AddArtifacts"]:
            call = client.channel.unary_unary(f"/spark.connect.SparkConnectService/{name}")
            with refused("NOT_AUTHENTICATED", "no token"):
                call(b"")
        with refused("NOT_AUTHENTICATED", "no token"):
            client.stub.AddArtifacts(iter([]))
    with refused("NOT_AUTHENTICATED", "unknown"):
        who(secured, guess)
    with pytest.raises(grpc.RpcError) as raised:
        who(secured, "")
    assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_our_python_client_tells_of_a_wrong_token(secured, team):
    good = deltawire.SparkSession.builder.remote(team.url(secured, "ann")).create()
    assert good.sql("SELECT current_user()").first()[0] == "ann"
    good.stop()
    with pytest.raises(AccessDeniedError):
        url = f"sc://localhost:{secured.port}/;token=dw_wrong"
        deltawire.SparkSession.builder.remote(url).create().sql("SELECT 1").collect()


def test_new_and_revoked_tokens_count_at_once(secured, team):
    first, second = team.add("cy"), team.add("cy")
    spark = team.connect(secured, "cy")
    assert team.command("revoke", second.split("_")[1]).endswith("of cy")
    with pytest.raises(PySparkException, match="revoked"):
        spark.range(1).count()
    assert who(secured, first) == "cy"
    team.command("revoke", "--user", "cy")
    with refused("NOT_AUTHENTICATED", "revoked"):
        who(secured, first)
    assert who(secured, team.tokens["ann"]) == "ann"


def test_an_expired_token_is_refused(secured, team):
    assert who(secured, team.command("create", "cy", "--days", "1")) == "cy"
    with refused("NOT_AUTHENTICATED", "expired"):
        who(secured, team.command("create", "cy", "--days", "0"))


def test_nobody_reaches_the_session_of_another(secured, team):
    operation = str(uuid.uuid4())
    with Client(secured.address, token=team.tokens["ann"]) as ann:
        ann.call("Config", operation={"set": {"pairs": [{"key": "mine", "value": "1"}]}})
        ann.observe()
        responses = ann.execute(ENDLESS, operation)
        next(responses)
        for user in ["bob", "root"]:
            with Client(secured.address, "ann", ann.session_id, team.tokens[user]) as other:
                with refused("INVALID_HANDLE.SESSION_NOT_FOUND"):
                    list(other.call("ReattachExecute", operation_id=operation))
                assert not other.call("Interrupt", interrupt_type=1).interrupted_ids
                assert not other.call("Config", operation={"get_all": {}}).pairs
                other.call("ReleaseExecute", operation_id=operation, release_all={})
                other.observed = ann.observed
                with refused("INVALID_HANDLE.SESSION_CHANGED"):
                    list(other.execute(WHO))
                other.observed = None
                other.call("ReleaseSession")
        assert ann.call("Interrupt", interrupt_type=1).interrupted_ids == [operation]


def test_the_file_is_private_and_holds_no_token(team):
    assert stat.S_IMODE(team.file.stat().st_mode) == 0o600
    listed = team.command("list")
    rows = [line.split("\t")[1:4] for line in listed.splitlines()[1:]]
    assert rows == [["ann", "analysts", "false"], ["bob", "", "false"], ["root", "", "true"]]
    for token in team.tokens.values():
        assert token[-64:] not in team.file.read_text() + listed


def test_tokens_made_at_once_are_all_kept(team):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(team.add, [f"user{n}" for n in range(16)]))
    assert len(json.loads(team.file.read_text())["tokens"]) == 19


def test_a_damaged_file_lets_nobody_in_and_is_not_overwritten(secured, team, tmp_path):
    sound = team.file.read_text()
    team.file.write_text('{"version": 2}')
    with refused("NOT_AUTHENTICATED", "cannot read its tokens"):
        who(secured, team.tokens["ann"])
    with pytest.raises(subprocess.CalledProcessError):
        team.add("cy")
    assert team.file.read_text() == '{"version": 2}'
    assert "only version 1" in failure_to_start(tmp_path / "other", *team.flags)
    team.file.write_text(sound)
    assert who(secured, team.tokens["ann"]) == "ann"


@pytest.mark.parametrize("flag", ["--listen", "--console"])
def test_an_open_server_stays_on_loopback(server, tmp_path, flag):
    # An address for documentation, which no machine has: even a broken guard could not bind it.
    assert "--allow-unauthenticated" in failure_to_start(tmp_path, flag, "192.0.2.1:0")
