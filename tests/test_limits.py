"""What one user may take of a server, and how it stops."""

import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from pyspark.errors import PySparkException

from tests.harness.console import Console
from tests.harness.waiting import eventually
from tests.harness.wire import Client, first_column, query, refused

BUSY = query("SELECT max(hash(id)) FROM range(1000000000000)")
ENDLESS = query("SELECT id FROM range(1000000000000)")
ONE = query("SELECT 1")


@pytest.fixture
def client_of():
    with ExitStack() as cleanup:
        yield lambda server, user: cleanup.enter_context(Client(server.address, user))


def stop_all(client):
    return client.call("Interrupt", interrupt_type="INTERRUPT_TYPE_ALL").interrupted_ids


def test_sessions_are_counted_for_each_user(start_server, client_of):
    server = start_server("--max-sessions-per-user", "2")
    first, second, third = (client_of(server, "ann") for _ in range(3))
    first.observe()
    second.observe()
    with refused("USER_LIMIT_EXCEEDED", "--max-sessions-per-user"):
        third.observe()
    with refused("USER_LIMIT_EXCEEDED"):
        first.call("CloneSession")
    client_of(server, "bob").observe()
    first.observed = None
    first.call("ReleaseSession")
    assert first_column(third.execute(ONE)) == [1]


def test_a_user_waits_at_one_limit_and_is_refused_at_the_next(start_server, client_of):
    server = start_server("--max-running-per-user", "1", "--max-statements-per-user", "2")
    ann, console, busy = client_of(server, "ann"), Console(server), str(uuid.uuid4())
    running = ann.execute(BUSY, busy)
    console.await_load(running=1)
    waiting = ann.execute(ONE)
    console.await_load(running=1, queued=1)
    with refused("USER_LIMIT_EXCEEDED", "--max-statements-per-user"):
        list(ann.execute(ONE))
    assert first_column(client_of(server, "bob").execute(ONE)) == [1]
    ann.call("Interrupt", interrupt_type="INTERRUPT_TYPE_OPERATION_ID", operation_id=busy)
    with refused("OPERATION_CANCELED"):
        list(running)
    assert first_column(waiting) == [1]


def test_a_newcomer_goes_before_the_backlog_of_another(start_server, client_of):
    server = start_server("--max-running", "1")
    ann, bob, console = client_of(server, "ann"), client_of(server, "bob"), Console(server)
    held = [ann.execute(BUSY, tags=["first"])]
    console.await_load(running=1)
    held += [ann.execute(BUSY) for _ in range(3)]
    console.await_load(running=1, queued=3)
    late = bob.execute(ONE)
    console.await_load(running=1, queued=4)
    ann.call("Interrupt", interrupt_type="INTERRUPT_TYPE_TAG", operation_tag="first")
    assert first_column(late) == [1]
    assert len(stop_all(ann)) == 3
    console.await_load(running=0)


def test_a_result_that_nobody_reads_gives_up_its_turn(start_server, client_of):
    ann = client_of(start_server("--max-running", "1"), "ann")
    unread = ann.execute(ENDLESS)
    next(unread)
    assert first_column(ann.execute(ONE)) == [1]


def test_a_statement_times_out_and_its_session_goes_on(start_server):
    server = start_server("--statement-timeout", "2")
    spark = server.connect()
    with pytest.raises(PySparkException, match=r"STATEMENT_TIMED_OUT.*after 2 seconds"):
        spark.sql(BUSY["root"]["sql"]["query"]).collect()
    Console(server).await_load(running=0)
    assert spark.range(3).count() == 3


def test_what_a_vanished_client_left_is_freed(start_server, client_of):
    server = start_server("--result-timeout", "1", "--session-timeout", "2")
    ann, console = client_of(server, "ann"), Console(server)
    responses = ann.execute(BUSY)
    console.await_load(running=1)
    responses.cancel()
    console.await_load(running=0)
    assert [one["state"] for one in console.get("operations")] == ["cancelled"]
    eventually(lambda: console.get("sessions") == [])


def test_settings_and_tags_are_bounded(server, client_of):
    def give(pairs):
        ann.call("Config", operation={"set": {"pairs": pairs}})

    ann = client_of(server, "ann")
    for _ in range(2):
        give([{"key": "large", "value": "x" * 10_000_000}])
    with refused("USER_LIMIT_EXCEEDED", "16 MiB"):
        give([{"key": "another", "value": "x" * 10_000_000}])
    with refused("USER_LIMIT_EXCEEDED", "tags"):
        list(ann.execute(ONE, tags=["x" * 1000] * 2000))
    assert first_column(ann.execute(ONE, tags=["x" * 100] * 1000)) == [1]


def test_the_waiting_requests_of_a_user_are_bounded_in_bytes(start_server, team):
    server = start_server(*team.flags, "--max-running-per-user", "1")
    console = Console(server, team.tokens["root"])
    large = {"root": {"local_relation": {"data": bytes(220 << 20)}}}
    with Client(server.address, token=team.tokens["ann"]) as ann:
        held = [ann.execute(BUSY)]
        console.await_load(running=1)
        for queued in range(1, 5):
            held.append(ann.execute(large))
            console.await_load(running=1, queued=queued)
        with refused("USER_LIMIT_EXCEEDED", "1 GiB"):
            list(ann.execute(large))
        with Client(server.address, token=team.tokens["bob"]) as bob:
            assert first_column(bob.execute(query("SELECT 1" + " " * 1_000_000))) == [1]
        assert len(stop_all(ann)) == 5
        console.await_load(running=0)
        assert first_column(ann.execute(query("SELECT 1" + " " * 1_000_000))) == [1]


def test_sigterm_lets_a_result_be_read_to_its_end_and_starts_nothing(start_server, client_of):
    server, rows = start_server("--shutdown-grace", "200"), 4_000_000
    ann = client_of(server, "ann")
    responses = ann.execute(query(f"SELECT id FROM range({rows})"))
    read = [next(responses)]
    os.kill(server.pid, signal.SIGTERM)
    eventually(lambda: "shutting down" in server.log())
    with refused("OPERATION_CANCELED", "shutting down"):
        list(ann.execute(ONE))
    assert sum(one.arrow_batch.row_count for one in [*read, *responses]) == rows
    eventually(lambda: not server.running)
    assert "cancelling" not in server.log()


def test_a_write_that_outlasts_the_grace_leaves_the_table_as_it_was(start_server, tmp_path):
    server = start_server("--shutdown-grace", "1")
    spark, table = server.connect(), f"delta.`{tmp_path}/table`"
    spark.sql(f"CREATE TABLE {table} USING DELTA AS SELECT 7 AS n")
    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(spark.sql, f"INSERT INTO {table} {BUSY['root']['sql']['query']}")
        eventually(lambda: Console(server).get("operations")[0]["state"] == "running")
        server.stop()
        assert "write was cancelled" in str(write.exception())
    assert server.start().connect().table(table).collect() == [(7,)]
