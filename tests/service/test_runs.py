"""Stored runs."""

import json
import sqlite3
from contextlib import closing

import pytest

from opverify.service.api.examples import CASES
from opverify.service.runs.database import SCHEMA_VERSION, StoreError
from opverify.service.runs.difference import difference
from opverify.service.runs.store import Store
from opverify.types.run import Result
from opverify.types.verdict import Timing
from tests.conftest import serving
from tests.support import eventually

PAD = CASES["Reflecting Pad"] | {"name": "pad"}
RIGHT, WRONG = ([{"dtype": "float32", "shape": [5], "values": values}] for values in ([3, 2, 1, 2, 3], [1, 1, 1, 2, 3]))


def ended(server, run):
    return eventually(lambda: (state := server.get(f"/v1/runs/{run}").json())["state"] != "running" and state)


def submitted(server, *submissions, title=""):
    run = server.post("/v1/runs", json={"total": len(submissions), "title": title}).json()["id"]
    for position, submission in enumerate(submissions):
        assert server.put(f"/v1/runs/{run}/results/{position}", json=submission).is_success
    server.post(f"/v1/runs/{run}/finish")
    return run


def test_a_run_on_two_devices_streams_every_result(server):
    run = server.post("/v1/runs", json={"op": "Reshape", "match": "ort_", "devices": ["gpu0", "gpu0:baseline"]}).json()
    with server.stream("GET", f"/v1/runs/{run['id']}/events") as stream:
        events = [json.loads(line.removeprefix("data: ")) for line in stream.iter_lines() if line.startswith("data: ")]
    streamed = [result["position"] for event in events if isinstance(event, list) for result in event]
    assert sorted(streamed) == list(range(run["total"]))
    assert (events[-1]["state"], events[-1]["counts"], len(events[-1]["devices"])) == (
        "done",
        {"pass": run["total"]},
        2,
    )
    cells = [cell for cell in server.get("/v1/matrix").json()["cells"] if cell["run"] == run["id"]]
    assert [cell["counts"]["pass"] for cell in cells] == [run["total"] / 2] * 2


@pytest.mark.parametrize("submission", [{}, {"outputs": RIGHT}, {"outputs": WRONG}, {"device": "baseline"}])
def test_a_result_can_be_replayed(server, submission):
    path = f"/v1/runs/{submitted(server, {'case': PAD} | submission)}/results/0"
    detail = server.get(path).json()
    replayed = server.post("/v1/verify?outputs=false", content=server.get(f"{path}/request").content).json()
    assert replayed == detail["verdict"]
    assert detail["version"]
    if "outputs" not in submission:
        assert detail["adapter"]["driver"]
        assert "@compute" in server.get(f"{path}/program").json()["passes"][0]["wgsl"]


def test_an_invalid_case_is_one_result_of_its_run(server):
    run = server.post("/v1/runs", json={"cases": [PAD | {"op": "Padd"}, PAD | {"op": "TfIdfVectorizer"}, PAD]}).json()[
        "id"
    ]
    assert ended(server, run)["counts"] == {"error": 1, "unsupported": 1, "pass": 1}


def test_repeating_a_call_changes_nothing(server):
    first, second = (server.post("/v1/runs", json={"id": "chosen-by-me", "total": 1}).json() for _ in range(2))
    assert first == second
    path, submission = "/v1/runs/chosen-by-me/results/0", {"case": PAD, "outputs": WRONG}
    assert [server.put(path, json=submission).json()["status"] for _ in range(2)] == ["fail", "fail"]


def test_cancelling_keeps_the_results_so_far_and_deleting_removes_them(server):
    run = server.post("/v1/runs", json={"cases": [PAD] * 3000}).json()["id"]
    eventually(lambda: server.get(f"/v1/runs/{run}").json()["counts"])
    cancelled = server.post(f"/v1/runs/{run}/cancel").json()
    assert cancelled["state"] == "cancelled"
    assert 0 < cancelled["counts"]["pass"] < 3000
    assert server.put(f"/v1/runs/{run}/results/2999", json={}).status_code == 409
    assert server.delete(f"/v1/runs/{run}").status_code == 204
    assert server.get(f"/v1/runs/{run}").status_code == 404


def test_two_runs_compared(server):
    def run(**outputs):
        return submitted(server, *({"case": PAD | {"name": name}, "outputs": each} for name, each in outputs.items()))

    changes = server.get(
        f"/v1/runs/{run(a=RIGHT, b=WRONG, c=WRONG, d=RIGHT)}/compare/{run(a=WRONG, b=RIGHT, c=WRONG, e=WRONG)}"
    )
    names = {
        key: [(each.get("after") or each["before"])["name"] for each in found] for key, found in changes.json().items()
    }
    assert names == {
        "newly_failing": ["a", "e"],
        "fixed": ["b"],
        "slower": [],
        "still_failing": ["c"],
        "missing": ["d"],
    }


def test_slower_means_clearly_slower_and_a_wrong_answer_is_worse_than_none():
    def result(status, microseconds=1.0):
        return [
            Result(
                position=0,
                name="n",
                op="Pad",
                status=status,
                timing=Timing(kernel_us=microseconds, gb_per_s=1, copy_share=1),
            )
        ]

    assert difference(result("pass", 100), result("pass", 200)).slower
    assert not difference(result("pass", 100), result("pass", 110)).slower
    assert not difference(result("pass", 2), result("pass", 6)).slower
    assert difference(result("unsupported"), result("fail")).newly_failing


def test_one_wrong_element_among_millions_shows_in_the_heat_map(server):
    x = {"dtype": "uint8", "shape": [2, 2048, 4096], "generate": {"kind": "constant", "value": 1}}
    wrong = x | {"generate": {"kind": "cycle", "values": [1] * 4098 + [2]}}
    case = {"op": "Pad", "inputs": [x, {"dtype": "int64", "shape": [6], "values": [0] * 6}]}
    path = f"/v1/runs/{submitted(server, {'case': case, 'outputs': [wrong]})}/results/0/heatmaps"
    whole = server.get(f"{path}/error0").json()
    assert (whole["rows"], whole["columns"], whole["step"], whole["values"][0]) == (128, 128, [16, 32], "Infinity")
    close = server.get(f"{path}/actual0", params={"axes": [2, 1], "index": [0, 0, 0], "window": [1, 1, 2, 2]}).json()
    assert close["values"] == [1, 1, 2, 1]
    assert server.get(f"{path}/actual0", params={"index": [9, 0, 0]}).status_code == 422


def test_a_full_store_refuses_more_loses_nothing_and_recovers_after_a_delete(tmp_path):
    def bulky(seed):
        x = {"dtype": "float32", "shape": [20_000], "generate": {"kind": "random", "seed": seed}}
        return {
            "case": {"op": "Reshape", "inputs": [x, {"dtype": "int64", "shape": [1], "values": [-1]}]},
            "outputs": [x | {"shape": [20_001]}],
        }

    with serving(tmp_path, max_disk="1MiB") as small:
        run = small.post("/v1/runs", json={"total": 20}).json()["id"]
        statuses = [small.put(f"/v1/runs/{run}/results/{n}", json=bulky(n)).status_code for n in range(20)]
        assert set(statuses) == {200, 507}
        assert "max_disk" in small.put(f"/v1/runs/{run}/results/19", json=bulky(19)).json()["detail"]
        assert small.post(f"/v1/runs/{run}/finish").json()["counts"] == {"fail": statuses.count(200)}
        assert small.post("/v1/verify", json=PAD).json()["status"] == "pass"
        assert small.delete(f"/v1/runs/{run}").is_success
        assert (tmp_path / "runs.sqlite3").stat().st_size < 100_000
        submitted(small, bulky(0))


def test_a_store_from_a_newer_version_is_left_alone(tmp_path):
    Store(tmp_path, 1 << 20).close()
    with closing(sqlite3.connect(tmp_path / "runs.sqlite3")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,)
        connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    with pytest.raises(StoreError, match="newer opverify"):
        Store(tmp_path, 1 << 20)
