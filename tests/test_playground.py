"""The notebooks, their generator of events, and the Docker set-up."""

import csv
import gzip
import json
import os
import shutil
import subprocess

import nbformat
import pytest
from nbclient import NotebookClient

from playground.events import COLUMNS, generate_events
from tests.harness.paths import REPOSITORY

PLAYGROUND = REPOSITORY / "playground"
NOTEBOOKS = sorted(path.name for path in PLAYGROUND.glob("*.ipynb"))
# What shows that a notebook did not leave out an optional step.
PRINTS = {"05-streams.ipynb": "MERGE keeps"}


@pytest.fixture
def run_notebook(start_server, tmp_path):
    server = start_server()

    def run(name, **settings):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PLAYGROUND_")}
        environment |= settings | {
            "SPARK_REMOTE": server.url,
            "PLAYGROUND_DATA": str(tmp_path / "the shop's data"),
            "PYTHONPATH": str(REPOSITORY / "client-py" / "src"),
            "IPYTHONDIR": str(tmp_path / "ipython"),
        }
        notebook = nbformat.read(PLAYGROUND / name, as_version=4)
        NotebookClient(notebook, timeout=120).execute(cwd=str(PLAYGROUND), env=environment)
        return [output for cell in notebook.cells for output in cell.get("outputs", [])]

    return run


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_and_plots(run_notebook, name):
    outputs = run_notebook(name, PLAYGROUND_EVENTS="10000")
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert PRINTS.get(name, "") in "".join(output.get("text", "") for output in outputs)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_listed_and_stored_without_output(name):
    assert f"({name})" in (PLAYGROUND / "README.md").read_text()
    cells = nbformat.read(PLAYGROUND / name, as_version=4).cells
    assert not any(cell.get("outputs") for cell in cells)


def test_the_path_setting_takes_a_folder_of_monthly_files(run_notebook, tmp_path):
    folder = tmp_path / "download"
    folder.mkdir()
    header = ",".join(COLUMNS)
    row = "{},purchase,1004856,2053013555631882655,,loam,130.76,543272936,no-such-session"
    (folder / "2019-Nov.csv").write_text(f"{header}\n{row.format('2019-11-01 00:00:00 UTC')}\n")
    with gzip.open(folder / "2019-Dec.csv.gz", "wt") as file:
        file.write(f"{header}\n{row.format('2019-12-31 23:59:59 UTC')}\n")
    outputs = run_notebook("01-shop-job.ipynb", PLAYGROUND_CSV=str(folder))
    assert outputs[0].text == "2 events\n"


@pytest.mark.parametrize("count", [0, 1, 743, 5001])
def test_the_generator_makes_that_many_events_in_order_and_by_seed(tmp_path, count):
    def events(seed):
        generate_events(tmp_path / "events.csv", count, seed)
        with (tmp_path / "events.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    times = [event["event_time"] for event in events(1)]
    assert len(times) == count
    assert times == sorted(times)
    assert all(time.startswith("2019-10-") for time in times)
    assert events(1) == events(1)
    assert count == 0 or events(1) != events(2)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose or micromamba")
def test_compose_keeps_ports_on_loopback_and_data_in_a_shared_volume():
    command = ["docker-compose", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=REPOSITORY))["services"]
    assert set(services) == {"server", "playground"}
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert ("data", "/data") in [(one["source"], one["target"]) for one in service["volumes"]]
        assert "\nUSER deltawire\n" in (REPOSITORY / service["build"]["dockerfile"]).read_text()
