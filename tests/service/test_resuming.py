"""Runs that outlive their server, and runs beside each other."""

import sqlite3
from contextlib import closing

import pytest

from opverify.service.runs.database import SCHEMA_VERSION
from opverify.service.runs.manager import RunManager
from opverify.service.runs.store import Store
from opverify.service.verification.dispatch import Dispatcher
from opverify.types.run import RunRequest
from tests.conftest import serving
from tests.service.test_runs import PAD, ended
from tests.support import ROOT, eventually

RELEASED_STORE = ROOT / "tests" / "service" / "store_1.sql"


def test_after_kill_9_the_next_server_finishes_the_run_and_keeps_every_result(tmp_path):
    with serving(tmp_path) as first:
        body = {"cases": [PAD] * 300, "devices": ["gpu0", "baseline"]}
        run = first.post("/v1/runs", json=body).json()["id"]
        eventually(lambda: first.get(f"/v1/runs/{run}").json()["counts"])
        seen = [each for each in first.get(f"/v1/runs/{run}/results").json()["results"] if "status" in each]
        first.process.kill()
    with closing(Store(tmp_path, 1 << 30)) as store:
        eventually(lambda: store.run(run).state == "interrupted")
    with serving(tmp_path) as second:
        state = ended(second, run)
        assert (state["state"], state["counts"], len(state["devices"])) == ("done", {"pass": 600}, 2)
        results = second.get(f"/v1/runs/{run}/results").json()["results"]
        assert [results[each["position"]] for each in seen] == seen
        assert second.get(f"/v1/runs/{run}/results/599/case").json()["name"] == "pad"


@pytest.fixture
def manager_in(engine, tmp_path):
    opened = []

    def open_manager():
        opened.append(RunManager(Dispatcher(engine), Store(tmp_path, 1 << 30)))
        return opened[-1]

    yield open_manager
    for manager in opened:
        manager.close()
        manager.store.close()


@pytest.fixture
def unfinished(manager_in, monkeypatch):
    """The id of a run whose server stopped before its first result."""
    manager = manager_in()
    monkeypatch.setattr(manager._runner, "start", lambda *_: None)
    run = manager.start(RunRequest(cases=[PAD] * 3)).id
    assert manager_in().store.adopt_unfinished() == {}, "its server is still there"
    manager.store.close()
    return run


def change_runs(folder, assignment):
    with closing(sqlite3.connect(folder / "runs.sqlite3")) as connection, connection:
        connection.execute(f"UPDATE runs SET {assignment}")


def after_resuming(manager, run):
    manager.resume()
    return eventually(lambda: (state := manager.store.run(run)).state != "running" and state)


def test_a_run_waits_for_a_server_that_has_its_device(unfinished, manager_in, tmp_path):
    change_runs(tmp_path, """plan = replace(plan, '"heading":"', '"heading":"another ')""")
    for _ in range(5):
        state = after_resuming(manager_in(), unfinished)
        assert (state.state, state.counts) == ("interrupted", {})
        assert "it began on another" in state.message
    change_runs(tmp_path, "plan = replace(plan, 'another ', '')")
    state = after_resuming(manager_in(), unfinished)
    assert (state.state, state.counts, state.message) == ("done", {"pass": 3}, "")


def test_another_version_does_not_add_to_a_run(unfinished, manager_in, tmp_path):
    change_runs(tmp_path, "version = '0.0.1'")
    state = after_resuming(manager_in(), unfinished)
    assert (state.state, state.counts) == ("interrupted", {})
    assert "opverify 0.0.1 began it" in state.message


def test_a_run_that_brings_every_server_down_is_given_up(unfinished, manager_in, tmp_path):
    for _ in range(3):
        with closing(Store(tmp_path, 1 << 30)) as store:
            assert list(store.adopt_unfinished()) == [unfinished]
    assert "3 servers in a row" in after_resuming(manager_in(), unfinished).message


def test_a_short_run_does_not_wait_for_long_ones(manager_in):
    manager = manager_in()
    long_runs = [manager.start(RunRequest(cases=[PAD] * 500)).id for _ in range(6)]
    short = manager.start(RunRequest(cases=[PAD] * 3)).id
    eventually(lambda: manager.store.run(short).state == "done")
    assert all(manager.store.is_running(run) for run in long_runs)


def test_a_released_store_opens_whole(tmp_path):
    """store_1.sql is a dump of a store that version 0.1.0 wrote: a check, a wrong output, and a killed run."""
    with closing(sqlite3.connect(tmp_path / "runs.sqlite3")) as connection:
        connection.executescript(RELEASED_STORE.read_text())
        before = connection.execute("SELECT * FROM results ORDER BY run, position").fetchall()
    with serving(tmp_path) as server:
        runs = {run["title"]: run for run in server.get("/v1/runs").json()["runs"]}
        assert {title: (run["state"], run["counts"]) for title, run in runs.items()} == {
            "check": ("done", {"pass": 1}),
            "wrong": ("done", {"fail": 1}),
            "killed": ("interrupted", {}),
        }
        for title, status in (("check", "pass"), ("wrong", "fail")):
            path = f"/v1/runs/{runs[title]['id']}/results/0"
            assert server.get(path).json()["verdict"]["status"] == status
            assert server.post("/v1/verify", content=server.get(f"{path}/request").content).json()["status"] == status
    with closing(sqlite3.connect(tmp_path / "runs.sqlite3")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,)
        after = connection.execute("SELECT * FROM results ORDER BY run, position").fetchall()
    assert [row[: len(before[0])] for row in after] == before
