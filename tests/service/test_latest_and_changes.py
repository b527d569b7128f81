"""The matrix counts each case's latest result, and a comparison calls each change by its name."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from opverify.service.api.app import create_app
from opverify.service.api.context import Context
from opverify.service.cli import main
from opverify.service.runs.changes import changes
from opverify.service.runs.difference import difference
from opverify.service.runs.records import Record
from opverify.service.runs.store import Store
from opverify.service.settings import Settings
from opverify.types.run import Result, RunRequest
from opverify.types.verdict import Timing
from tests.service.test_resuming import RELEASED_STORE
from tests.service.test_runs import PAD, RIGHT, WRONG, submitted
from tests.support import ROOT


def result(name, status="pass", **fields):
    return Result(
        **{"position": 0, "op": "Pad", "device": "gpu", "case_digest": name} | fields, name=name, status=status
    )


def stored(store, *results, state="done", **request):
    """Those without a status wait, and the run ends in `state` unless that is "running"."""
    records = [Record(each.model_copy(update={"position": position})) for position, each in enumerate(results)]
    waiting = [record for record in records if not record.result.status]
    run = store.create(RunRequest(**request), len(records), owned=False, planned=waiting).id
    if finished := [record for record in records if record.result.status]:
        store.put_all(run, finished)
    if state != "running":
        store.end(run, state)
    return run


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path, 1 << 30)) as opened:
        yield opened


def counts(store):
    return sum((Counter(cell.counts) for cell in store.matrix()), Counter())


def test_a_narrower_or_cancelled_run_replaces_only_its_own_cases(store):
    stored(store, result("a", "fail"), result("b", "fail"), result("c"))
    stored(store, result("c"))
    stored(store, result("a", None), result("b", None), result("c"), state="cancelled")
    assert counts(store) == {"fail": 2, "pass": 1}
    mended = stored(store, result("a"))
    assert [(cell.run, cell.counts) for cell in store.matrix()] == [(mended, {"fail": 1, "pass": 2})]
    store.delete(mended)
    assert counts(store) == {"fail": 2, "pass": 1}


def test_a_cell_outlives_any_number_of_runs(store):
    stored(store, result("a", "fail", op="Resize"))
    for _ in range(120):
        stored(store, result("a"))
    assert counts(store) == {"fail": 1, "pass": 1}


@pytest.mark.parametrize("seed", range(5))
def test_the_matrix_agrees_with_a_replay_of_the_runs_that_are_left(store, seed):
    draw, runs = random.Random(seed), {}
    cases = [(name, device) for name in "abcdef" for device in "xy"]
    for _ in range(25):
        statuses = {case: draw.choice(["pass", "fail", "error", None]) for case in draw.sample(cases, 4)}
        results = [result(name, status, device=device) for (name, device), status in statuses.items()]
        runs[stored(store, *results, state="cancelled")] = statuses
        if draw.random() < 0.4:
            store.delete(gone := draw.choice(list(runs)))
            del runs[gone]
        expected = {case: (run, status) for run, own in runs.items() for case, status in own.items() if status}
        listed = [each for device in "xy" for each in store.latest_results(device)]
        assert {(each.name, each.device): (each.run, each.status) for each in listed} == expected
        assert counts(store) == Counter(status for _, status in expected.values())


@pytest.mark.parametrize(
    ("earlier", "later", "is_replaced"),
    [
        pytest.param([result("a", "fail")], result("a", case_digest="edited"), True, id="edited"),
        pytest.param([result("a", "fail", file="x")], result("a", file="y"), True, id="moved"),
        pytest.param([result("case 1", "fail")], result("case 2", case_digest="case 1"), True, id="renumbered"),
        pytest.param([result("a", "fail", case_digest=None)], result("a"), True, id="from before digests"),
        pytest.param([result("case 1", "fail")], result("case 1", case_digest="other"), False, id="same number"),
        pytest.param([result("a", "fail", file="x")], result("a", file="y", case_digest="b"), False, id="other file"),
        pytest.param([result("a", "fail", case_digest="b"), result("a")], result("a"), False, id="namesake"),
        pytest.param([result("a", "fail")], result("a", device="other"), False, id="other device"),
        pytest.param([result("a", "fail")], result("a", "error", code="no_host"), False, id="no host ran it"),
    ],
)
def test_only_the_same_case_replaces_a_failure(store, earlier, later, is_replaced):
    stored(store, *earlier)
    stored(store, later)
    assert counts(store)["fail"] == (0 if is_replaced else 1)


def test_a_case_that_fails_once_in_its_run_shows_and_the_playground_does_not_count(store):
    stored(store, result("a", "fail"), result("a"))
    stored(store, result("a"), kind="playground")
    assert counts(store) == {"fail": 1, "pass": 1}


def test_like_hosts_share_a_column_but_candidates_do_not(store):
    def on(host, heading, status):
        return result("a", status, host=host, device=heading, device_kind="H100")

    stored(store, on("a", "a/gpu0", "fail"), on("a", "mine on a/gpu0", "fail"), on("a", "a/onnxruntime:cpu", "error"))
    stored(store, on("b", "b/gpu1", "pass"))
    assert {cell.column: (cell.device, cell.counts) for cell in store.matrix()} == {
        "H100": ("b/gpu1", {"pass": 1}),
        "mine on H100": ("mine on a/gpu0", {"fail": 1}),
        "onnxruntime:cpu on H100": ("a/onnxruntime:cpu", {"error": 1}),
    }


def test_a_hosts_failure_stays_in_its_column_until_the_last_of_its_kind_leaves(store, tmp_path):
    hosts = [("left", "H100", "fail"), ("here", "H100", "pass"), ("alone", "M3", "fail")]
    stored(
        store,
        *(result(host, status, host=host, device=f"{host}/gpu0", device_kind=kind) for host, kind, status in hosts),
    )
    context = Context(Settings(data_dir=tmp_path))
    context.dispatcher.has_left = lambda heading: heading != "here/gpu0"
    with TestClient(create_app(context.settings, context), base_url="http://localhost") as client:
        for query, expected in (("", {"here/gpu0"}), ("?whole_kinds=true", {"here/gpu0", "left/gpu0"})):
            assert {cell["device"] for cell in client.get(f"/v1/matrix{query}").json()["cells"]} == expected


@pytest.mark.parametrize(
    ("dump", "expected"),
    [(RELEASED_STORE, {"pass": 1, "fail": 1}), (ROOT / "tests" / "released" / "store.sql", {"fail": 3, "pass": 2})],
)
def test_a_released_store_fills_the_matrix(tmp_path, dump, expected):
    with closing(sqlite3.connect(tmp_path / "runs.sqlite3")) as connection:
        connection.executescript(dump.read_text())
    with closing(Store(tmp_path, 1 << 30)) as store:
        assert counts(store) == counts(store) == expected


def kinds(before, after, *columns):
    found = changes(before, after, *(columns or (None, None)))
    return {kind: len(own) for kind, own in found.changes.items()}


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("pass", "fail", "newly_failing"),
        ("ambiguous", "error", "newly_failing"),
        ("unsupported", "fail", "newly_failing"),
        (None, "fail", "failing_without_earlier"),
        (None, "unsupported", "added"),
        ("pass", None, "missing"),
        ("pass", "unsupported", "newly_unsupported"),
        ("fail", "unsupported", "newly_unsupported"),
        ("pass", "ambiguous", "newly_ambiguous"),
        ("ambiguous", "pass", "no_longer_ambiguous"),
        ("error", "pass", "fixed"),
        ("unsupported", "pass", "newly_supported"),
        ("fail", "fail", "still_failing"),
        ("unsupported", "unsupported", None),
        ("pass", "pass", None),
    ],
)
def test_each_change_has_its_kind(old, new, kind):
    assert kinds([result("a", old)], [result("a", new)]) == ({kind: 1} if kind else {})


def test_another_reading_is_a_change_and_a_missing_host_is_no_failure():
    one, other = ([result("a", "ambiguous", readings=[reading])] for reading in "xy")
    assert kinds(one, other) == {"other_reading": 1}
    assert kinds([result("a")], [result("a", "error", code="no_host")]) == {"missing": 1}


def test_one_device_is_compared_with_each_of_two():
    one, two = [result("a")], [result("a", device="x"), result("a", "fail", device="y")]
    assert kinds(one, two) == {"newly_failing": 1}
    assert kinds(two, one) == {"fixed": 1}
    assert kinds(two[:1], two) == {"failing_without_earlier": 1}
    assert kinds(two, two, "x", "y") == {"newly_failing": 1}
    # A failure that only one of a baseline's devices knows does not excuse a third.
    assert difference(two, [result("a", "fail")]).newly_failing


@pytest.mark.parametrize("software", [False, True])
def test_a_software_device_is_never_called_slower(software):
    quick, slow = (
        [result("a", software=software, timing=Timing(kernel_us=time, gb_per_s=1, copy_share=1))] for time in (100, 900)
    )
    assert kinds(quick, slow) == ({} if software else {"slower": 1})
    assert bool(difference(quick, slow).slower) != software


def test_a_released_store_knows_its_software_device(tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.sqlite3")) as connection:
        connection.executescript(RELEASED_STORE.read_text())
    with closing(Store(tmp_path, 1 << 30)) as store:
        found = {run.title: store.results(run.id)[0].software for run in store.runs(10, 0) if run.counts}
    assert found == {"check": True, "wrong": False}


def test_over_http(server):
    def check(*outputs):
        cases = [PAD | {"name": name} for name in "ab"]
        bodies = [
            {"case": case, "outputs": each, "candidate": "latest"} for case, each in zip(cases, outputs, strict=False)
        ]
        return submitted(server, *bodies)

    wide, narrow = check(RIGHT, WRONG), check(RIGHT)
    (cell,) = [cell for cell in server.get("/v1/matrix").json()["cells"] if cell["column"] == "latest"]
    assert cell["counts"] == {"pass": 1, "fail": 1}
    results = server.get("/v1/matrix/results", params={"column": "latest"}).json()["results"]
    assert [(each["name"], each["run"]) for each in results] == [("a", narrow), ("b", wide)]
    found = server.get(f"/v1/runs/{narrow}/changes/{wide}").json()
    assert (list(found["changes"]), found["unchanged"]) == (["failing_without_earlier"], 1)


def test_a_filtered_runs_title_says_what_it_kept(server, store, tmp_path):
    body = {"cases": [PAD], "op": "Pad", "match": "pa", "id": "filtered", "external": {"id": "x", "name": "idle"}}
    assert [server.post("/v1/runs", json=body).json()["title"] for _ in range(2)] == ["Pad cases named *pa*"] * 2
    server.delete("/v1/runs/filtered")
    main(["check", "--op", "Pad", "--match", "v19", "--with", "python:numpy:pad", "--data-dir", str(tmp_path)])
    assert [run.title for run in store.runs(10, 0)] == ["check fixtures --op Pad --match v19"]
