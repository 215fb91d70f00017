"""The process, sessions, operations and retries."""

import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from pyspark.errors import AnalysisException, ParseException, PySparkException
from pyspark.sql import functions as F

from tests.harness.paths import server_binary
from tests.harness.server import connect, resident_megabytes
from tests.harness.wire import Client, first_column, query, refused, statement

ENDLESS = query("SELECT id FROM range(1000000000000)")
SEVERAL_BATCHES = 1_000_000


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.fixture
def operation():
    return str(uuid.uuid4())


@pytest.fixture
def table(spark, tmp_path):
    name = f"delta.`{tmp_path}/table`"
    spark.sql(f"CREATE TABLE {name} (n INT) USING DELTA")
    return name


def serve_command(warehouse, address):
    return [server_binary(), "serve", "--warehouse", warehouse, "--listen", address]


def test_a_port_in_use_is_a_clear_error(server, tmp_path):
    command = serve_command(tmp_path, server.address)
    second = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (second.returncode, second.stdout) == (1, "")
    assert f"cannot listen on {server.address}" in second.stderr
    assert "in use" in second.stderr


@pytest.mark.parametrize(("stop", "grace"), [(signal.SIGINT, "300"), (signal.SIGTERM, "1")])
def test_a_signal_ends_it_cleanly_although_a_query_runs(tmp_path, stop, grace):
    command = [*serve_command(tmp_path, "localhost:0"), "--shutdown-grace", grace]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            port = process.stdout.readline().decode().strip().rpartition(":")[2]
            with Client(f"localhost:{port}") as client:
                responses = client.execute(ENDLESS)
                next(responses)
                process.send_signal(stop)
                assert process.wait(20) == 0
            assert process.stdout.read() == b""
        finally:
            process.kill()


def test_sessions_share_neither_settings_nor_views(spark, url):
    spark.conf.set("shop.name", "corner")
    spark.range(3).createTempView("mine")
    other = connect(url)
    assert other.conf.get("shop.name", None) is None
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
        other.table("mine").count()
    other.stop()
    assert (spark.conf.get("shop.name"), spark.table("mine").count()) == ("corner", 3)


def test_two_users_with_one_session_id_have_two_sessions(server, client):
    with Client(server.address, "bob", client.session_id) as other:
        client.observe()
        other.observe()
        assert client.observed != other.observed


def test_settings(spark):
    spark.conf.set("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    spark.conf.set("shop.name", "corner")
    assert spark.conf.getAll["shop.name"] == "corner"
    spark.conf.unset("shop.name")
    assert spark.conf.get("shop.name", "none") == "none"
    with pytest.raises(PySparkException, match="SQL_CONF_NOT_FOUND") as raised:
        spark.conf.get("shop.name")
    assert type(raised.value).__name__ == "SparkNoSuchElementException"


def test_a_released_session_stays_closed_and_its_query_ends(client):
    responses = client.execute(ENDLESS)
    next(responses)
    client.call("ReleaseSession")
    with refused("OPERATION_CANCELED"):
        list(responses)
    with refused("INVALID_HANDLE.SESSION_CLOSED"):
        client.observe()


def test_an_idle_session_expires_but_a_busy_one_does_not(start_server):
    server = start_server("--session-timeout", "1")
    with Client(server.address) as idle, Client(server.address) as busy:
        idle.observe()
        busy.observe()
        responses = busy.execute(ENDLESS)
        next(responses)
        wait_for_expiry(server, idle)
        time.sleep(1)
        with refused("INVALID_HANDLE.SESSION_CHANGED"):
            idle.observe()
        busy.observe()


def wait_for_expiry(server, client):
    while client.session_id not in server.log():
        time.sleep(0.1)


def test_pyspark_learns_of_a_restart(start_server):
    server = start_server()
    spark = server.connect()
    spark.range(1).collect()
    server.restart()
    with pytest.raises(PySparkException, match="SESSION_CHANGED"):
        spark.range(1).collect()
    assert spark.is_stopped


def test_an_empty_result_has_a_batch_and_an_end(client):
    batch, end = client.execute(query("SELECT id FROM range(0)"))
    assert (batch.schema.struct.fields[0].name, first_column([batch])) == ("id", [])
    assert batch.HasField("arrow_batch")
    assert end.HasField("result_complete")


def test_reattaching_resumes_after_the_last_response(client, operation):
    responses = client.execute(query(f"SELECT id FROM range({SEVERAL_BATCHES})"), operation)
    seen = [next(responses), next(responses)]
    responses.cancel()
    seen += client.call(
        "ReattachExecute", operation_id=operation, last_response_id=seen[-1].response_id
    )
    assert sorted(first_column(seen)) == list(range(SEVERAL_BATCHES))


def test_reattaching_disconnects_the_earlier_stream(client, operation):
    earlier = client.execute(ENDLESS, operation)
    first = next(earlier)
    later = client.call("ReattachExecute", operation_id=operation)
    assert next(later) == first
    with refused("INVALID_CURSOR.DISCONNECTED"):
        list(earlier)
    client.call("ReleaseSession")


def test_released_responses_are_gone(client, operation):
    first, *rest = client.execute(query(f"SELECT id FROM range({SEVERAL_BATCHES})"), operation)

    def after(response_id):
        return list(
            client.call("ReattachExecute", operation_id=operation, last_response_id=response_id)
        )

    client.call(
        "ReleaseExecute", operation_id=operation, release_until={"response_id": first.response_id}
    )
    assert after(first.response_id) == rest
    with refused("INVALID_CURSOR.POSITION_NOT_AVAILABLE"):
        after(None)
    with refused("INVALID_CURSOR.POSITION_NOT_FOUND"):
        after(str(uuid.uuid4()))
    client.call("ReleaseExecute", operation_id=operation, release_all={})
    with refused("INVALID_HANDLE.OPERATION_ABANDONED"):
        after(first.response_id)


def test_interrupting_by_id_by_tag_and_all(client):
    ids = [str(uuid.uuid4()) for _ in range(3)]
    streams = [client.execute(ENDLESS, one, tags=[f"tag{n}"]) for n, one in enumerate(ids)]
    for stream in streams:
        next(stream)
    interrupts = [
        {"interrupt_type": "INTERRUPT_TYPE_OPERATION_ID", "operation_id": ids[0]},
        {"interrupt_type": "INTERRUPT_TYPE_TAG", "operation_tag": "tag1"},
        {"interrupt_type": "INTERRUPT_TYPE_ALL"},
    ]
    for interrupt, one, stream in zip(interrupts, ids, streams, strict=True):
        assert client.call("Interrupt", **interrupt).interrupted_ids == [one]
        with refused("OPERATION_CANCELED"):
            list(stream)


def test_the_state_of_each_operation(client):
    done, failed, running, stopped, unknown = ids = [str(uuid.uuid4()) for _ in range(5)]
    list(client.execute(query("SELECT 1"), done))
    client.call("ReleaseExecute", operation_id=done, release_all={})
    with refused("TABLE_OR_VIEW_NOT_FOUND"):
        list(client.execute(query("TABLE missing"), failed))
    streams = [client.execute(ENDLESS, one) for one in (running, stopped)]
    for stream in streams:
        next(stream)
    client.call("Interrupt", interrupt_type="INTERRUPT_TYPE_OPERATION_ID", operation_id=stopped)

    def states(*asked):
        answer = client.call("GetStatus", operation_status={"operation_ids": asked})
        return {
            it.operation_id: it.OperationState.Name(it.state) for it in answer.operation_statuses
        }

    names = ["SUCCEEDED", "FAILED", "RUNNING", "CANCELLED", "UNKNOWN"]
    assert states(*ids) == {
        one: f"OPERATION_STATE_{it}" for one, it in zip(ids, names, strict=True)
    }
    assert set(states()) == set(ids) - {unknown}
    client.call("ReleaseSession")


def test_a_clone_starts_as_its_original_and_then_goes_its_own_way(spark, database):
    spark.conf.set("team", "a")
    spark.createDataFrame([("x" * 2_000_000,)], "text STRING").createTempView("uploaded")
    spark.range(3).localCheckpoint().createTempView("kept")
    clone = spark.cloneSession()
    clone.conf.set("team", clone.conf.get("team") + "b")
    clone.catalog.dropTempView("uploaded")
    spark.catalog.dropTempView("kept")

    assert (spark.conf.get("team"), clone.conf.get("team")) == ("a", "ab")
    assert clone.catalog.currentDatabase() == database
    assert (spark.table("uploaded").count(), clone.table("kept").count()) == (1, 3)
    clone.client.release_session()


def test_a_clone_needs_a_free_id(server, client):
    closed = client.call("CloneSession").new_session_id
    with Client(server.address, session_id=closed) as clone:
        clone.call("ReleaseSession")
    taken = {"ALREADY_EXISTS": client.session_id, "ALREADY_CLOSED": closed, "FORMAT": "first"}
    for fault, session_id in taken.items():
        with refused(f"INVALID_CLONE_SESSION_REQUEST.TARGET_SESSION_ID_{fault}"):
            client.call("CloneSession", new_session_id=session_id)


def test_a_client_that_stalls_or_never_releases_does_not_grow_the_server(start_server):
    server = start_server()
    with Client(server.address) as client:
        responses = client.execute(query(f"SELECT '{'x' * 1000}', id FROM range(1000000000000)"))

        def read_then_stall(megabytes):
            while megabytes > 0:
                megabytes -= len(next(responses).arrow_batch.data) / 2**20
            time.sleep(2)
            return resident_megabytes(server.pid)

        level = read_then_stall(100)
        assert read_then_stall(500) < level + 64


def test_a_resent_write_gets_the_first_answer_and_writes_once(spark, client, table, operation):
    client.observe()
    insert = statement(f"INSERT INTO {table} VALUES (1)")
    first = list(client.execute(insert, operation))
    assert list(client.execute(insert, operation)) == first
    client.call("ReleaseExecute", operation_id=operation, release_all={})
    with refused("INVALID_HANDLE.OPERATION_ALREADY_EXISTS"):
        list(client.execute(insert, operation))
    assert spark.table(table).count() == 1


@pytest.mark.parametrize("loss", ["restart", "expiry"])
@pytest.mark.parametrize("first_request", [True, False])
def test_a_write_resent_after_its_session_is_lost_writes_once(
    spark, start_server, table, operation, loss, first_request
):
    server = start_server("--session-timeout", "2")
    insert = statement(f"INSERT INTO {table} VALUES (1)")
    with Client(server.address) as client:
        if not first_request:
            client.observe()
        list(client.execute(insert, operation))
        records = list(Path(server.warehouse).glob("_started_writes/v1/*"))
        assert len(records) == first_request
        if loss == "restart":
            server.restart()
        else:
            wait_for_expiry(server, client)
    with Client(server.address, session_id=client.session_id) as again:
        again.observed = client.observed
        cause = "OPERATION_ALREADY_EXISTS" if first_request else "SESSION_CHANGED"
        with refused(f"INVALID_HANDLE.{cause}"):
            list(again.execute(insert, operation))
    assert spark.table(table).count() == 1


def test_a_statement_runs_once_however_often_its_result_is_read(spark, table):
    result = spark.sql(f"INSERT INTO {table} VALUES (1)")
    result.collect()
    result.collect()
    assert spark.table(table).count() == 1


def test_sql_is_checked_at_once_and_errors_keep_their_class(spark):
    with pytest.raises(ParseException, match="PARSE_SYNTAX_ERROR"):
        spark.sql("SELEC 1")
    with pytest.raises(AnalysisException) as raised:
        spark.sql("SELECT missing FROM range(1)")
    assert raised.value.getCondition().startswith("UNRESOLVED_COLUMN")
    assert raised.value.getSqlState() == "42703"
    assert raised.value.getMessageParameters()["objectName"] == "`missing`"


@pytest.mark.parametrize("name", ["é%41 " * 5000, "INVALID_HANDLE.SESSION_NOT_FOUND"], ids=len)
def test_an_error_carries_any_text_whole(spark, name):
    with pytest.raises(AnalysisException) as raised:
        spark.range(1).select(F.col(f"`{name}`")).collect()
    assert name in raised.value.getMessage()
