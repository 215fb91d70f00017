"""The console: who sees what, and the page itself in headless Chromium."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness.console import Console
from tests.harness.wire import Client, query, refused

BUSY = "SELECT max(hash(id)) FROM range(1000000000000)"
MARKUP = "<img src=x onerror=document.title=1><b>bold"
SCRIPT = "</code><script>document.title = 'run'</script>"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Chromium looks up its maker's hosts whatever else it is told.
NO_LOOK_UPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, NO_LOOK_UPS])


@pytest.fixture
def page(browser):
    """Fails its test if a script raises, or if the page asks another host for anything."""
    faults = []
    page = browser.new_page(viewport={"width": 1280, "height": 490})
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda one: one.url.startswith("http://127.0.0.1:") or faults.append(one))
    expect.set_options(timeout=30_000)
    yield page
    page.close()
    assert not faults


def photograph(page, name):
    if folder := os.environ.get("DELTAWIRE_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def fact(page, name):
    return page.locator(f"dt:text('{name}') + dd")


def status_of(ask):
    with pytest.raises(HTTPError) as raised:
        ask()
    return raised.value.code


def test_users_see_and_cancel_their_own_work_and_administrators_all(start_server, team):
    server = start_server(*team.flags)
    ann, bob, root = (Console(server, team.tokens[user]) for user in ["ann", "bob", "root"])
    with Client(server.address, token=team.tokens["ann"]) as client:
        responses = client.execute(query(BUSY))
        root.await_load(running=1)
        assert (bob.get("operations"), bob.get("sessions")) == ([], [])
        for viewer in ann, root:
            [operation] = viewer.get("operations")
            assert (operation["user"], operation["statement"]) == ("ann", BUSY)
            assert [one["session"] for one in viewer.get("sessions")] == [client.session_id]
        number = operation["number"]
        assert status_of(lambda: bob.get(f"operations/{number}")) == 404
        assert status_of(lambda: bob.cancel(number)) == 404
        assert root.cancel(number) == {"cancelled": True}
        with refused("OPERATION_CANCELED"):
            list(responses)
    for path in ["/metrics", "/api/overview", "/api/sessions", "/api/operations", "/api/tables"]:
        assert status_of(lambda path=path: Console(server).text(path)) == 401


def test_the_page_of_another_site_gets_nothing_from_an_open_server(server):
    console = Console(server)
    assert status_of(lambda: console.text("/api/sessions", headers={"Host": "a.example"})) == 403
    assert status_of(lambda: console.text("/api/operations/1/cancel", "POST")) == 403


def test_signing_in_watching_and_cancelling(start_server, team, page):
    server = start_server(*team.flags)
    root, ann, bob = (team.connect(server, user) for user in ["root", "ann", "bob"])
    root.sql("""CREATE TABLE events USING DELTA PARTITIONED BY (day)
        AS SELECT id, id % 31 + 1 AS day, id % 7 AS brand FROM range(100000)""")
    root.sql("GRANT SELECT ON TABLE events TO GROUP analysts")
    ann.sql("SELECT brand, count(*) FROM events WHERE day = 6 GROUP BY brand").collect()
    with pytest.raises(Exception, match="events"):
        bob.sql("DELETE FROM events")
    root.sql("UPDATE events SET brand = 0 WHERE day > 29 AND brand = 3")
    ann.table("events").where("day <= 7").toArrow()

    page.goto(server.console)
    photograph(page, "sign-in")
    sign_in(page, "dw_wröng")
    expect(page.get_by_role("alert")).to_contain_text("unknown or was revoked")
    sign_in(page, team.tokens["root"])
    expect(page.locator("#viewer")).to_contain_text("root (administrator)")
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(bob.sql(BUSY).collect)
        try:
            row = page.get_by_role("row").filter(has_text=BUSY)
            expect(row).to_contain_text("running")
            expect(page.locator("#load")).to_contain_text("1 running")
            photograph(page, "operations")
            row.get_by_role("button", name="Cancel").click()
            expect(row).to_contain_text("cancelled")
        finally:
            bob.interruptAll()
        assert "OPERATION_CANCELED" in str(outcome.exception())

    page.get_by_label("Filter").fill("group by")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").click()
    for name, value in {"User": "ann", "Rows": "7", "Files skipped": "30"}.items():
        expect(fact(page, name)).to_have_text(value)
    expect(page.locator(".plan")).to_contain_text("AggregateExec")
    photograph(page, "operation")

    page.get_by_role("link", name="Sessions").click()
    expect(page.locator("tbody tr")).to_have_count(3)
    photograph(page, "sessions")
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, team.tokens["bob"])
    expect(page.locator("tbody td:first-child")).to_have_text(["bob"])


def test_users_watch_and_stop_their_own_streams(start_server, team, page):
    def open_streams_as(user):
        sign_in(page, team.tokens[user])
        expect(page.locator("#viewer")).to_contain_text(user)
        page.get_by_role("link", name="Streams").click()

    def shows_as_text(text):
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main").locator("img, b, script").count() == 0

    server = start_server(*team.flags)
    root, ann, bob = (team.connect(server, user) for user in ["root", "ann", "bob"])
    root.sql("""CREATE TABLE events USING DELTA
        AS SELECT id, timestamp'2024-05-15 12:00:00' AS time FROM range(7)""")
    root.sql("GRANT SELECT ON TABLE events TO ann")
    root.sql("GRANT SELECT ON TABLE events TO bob")
    events = ann.readStream.table("events").withWatermark("time", "1 hour")
    running = events.dropDuplicates().writeStream.start(format="console", queryName=MARKUP)
    running.processAllAvailable()
    numbers = bob.readStream.table("events").selectExpr(f'int("{SCRIPT}" || id)')
    failing = numbers.writeStream.start(format="console")
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
        failing.awaitTermination()

    stop = f"streams/{running.runId}/stop"
    assert status_of(lambda: Console(server, team.tokens["bob"]).post(stop)) == 404
    assert status_of(lambda: Console(server).get("streams")) == 401
    assert len(Console(server, team.tokens["root"]).get("streams")) == 2
    assert running.isActive

    page.goto(server.console)
    open_streams_as("bob")
    expect(page.get_by_role("link", name=failing.id)).to_be_visible()
    expect(page.locator("tbody td:first-child")).to_have_text(["bob"])
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    page.get_by_role("link", name=failing.id).click()
    expect(fact(page, "State")).to_have_text("failed")
    shows_as_text(SCRIPT)
    page.goto(f"{server.console}/#stream?run={running.runId}")
    shows_as_text("No such stream.")

    page.get_by_role("button", name="Sign out").click()
    open_streams_as("ann")
    expect(page.locator("tbody td:first-child")).to_have_text(["ann"])
    shows_as_text(MARKUP)
    photograph(page, "streams")
    page.get_by_role("link", name=MARKUP).click()
    expect(fact(page, "Rows")).to_have_text("7")
    expect(fact(page, "Watermark")).to_contain_text("2024-05-1")
    shows_as_text(MARKUP)
    photograph(page, "stream")
    page.get_by_role("link", name="Streams").click()
    expect(page.locator("tbody tr")).to_contain_text("running")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("tbody tr")).to_contain_text("succeeded")
    assert running.awaitTermination(30) and running.exception() is None


def test_tables_are_shown_to_those_who_may_read_them(start_server, team):
    server = start_server(*team.flags)
    root = team.connect(server, "root")
    root.sql("CREATE TABLE pets USING DELTA AS SELECT 1 AS id")
    root.sql("GRANT SELECT ON TABLE pets TO ann")
    ann, bob = Console(server, team.tokens["ann"]), Console(server, team.tokens["bob"])
    assert "pets" in str(ann.get("tables")) and "pets" not in str(bob.get("tables"))
    for path in ["table", "table/health"]:
        asked = f"{path}?database=default&table=pets"
        assert ann.get(asked)
        assert status_of(lambda asked=asked: bob.get(asked)) in (403, 404)


def test_a_table_has_its_schema_history_and_health(start_server, page):
    server = start_server()
    spark = server.connect()
    spark.sql("""CREATE TABLE pets (id BIGINT COMMENT 'The chip') USING DELTA TBLPROPERTIES (
        delta.enableDeletionVectors = true, delta.deletedFileRetentionDuration = '0 hours')""")
    for start in 0, 100, 200:
        spark.range(start, start + 100, 1, 1).write.insertInto("pets", overwrite=start == 100)
    spark.sql("DELETE FROM pets WHERE id < 110")
    page.goto(server.console + "/#tables")
    page.get_by_role("link", name="pets").click()
    expect(page.get_by_role("row", name="id bigint The chip")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="DELETE").first).to_contain_text("110")
    expect(fact(page, "Small files")).to_have_text("2")
    expect(fact(page, "Deleted rows")).to_have_text("10")
    expect(fact(page, "VACUUM")).to_contain_text("1 file,")
    photograph(page, "table")


def test_markup_in_names_and_statements_stays_text(start_server, page, tmp_path):
    def shows(text):
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main").locator("img, b, script").count() == 0
        assert page.title() == "deltawire"

    server = start_server()
    spark = server.connect(f"{server.url}/;user_id=<b>ann")
    # Only a path can give a table such a name.
    path = f"{tmp_path}/{MARKUP}"
    spark.sql(f'CREATE TABLE delta.`{path}` (`<b>` INT COMMENT "{SCRIPT}") USING DELTA')
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
        spark.sql(f'SELECT int("{SCRIPT}" || id) FROM range(1)').collect()
    page.goto(server.console)
    shows(MARKUP)
    shows("<b>ann")
    page.get_by_role("link", name="SELECT int").click()
    shows("[CAST_INVALID_INPUT]")
    shows(SCRIPT)
    page.get_by_role("link", name="Tables").click()
    page.get_by_label("Path").fill(path)
    page.keyboard.press("Enter")
    shows("Small files")
    shows(f"delta.{path}")
    shows(SCRIPT)
    photograph(page, "markup")
