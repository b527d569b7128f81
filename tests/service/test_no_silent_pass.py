"""A case that fails, or was never checked, must not end in exit status 0, `pass` or `done`."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.numpy

from opverify import Case, Client, InvalidCase, load_cases
from opverify.service.cli import main
from opverify.service.reports.export import export_case
from opverify.types import wire
from opverify.types.request import VerifyRequest
from opverify.types.run import Result
from tests.conftest import serving
from tests.support import ROOT, f32

RELEASED = ROOT / "tests" / "released"


def floats(*values):
    return {"dtype": "float32", "shape": [len(values)], "values": list(values)}


def case(value, **fields):
    """The kernel of these tests fails it if `value` is negative."""
    return {"op": "Abs", "inputs": [floats(value)]} | fields


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


def check(*arguments):
    return main(["check", *map(str, arguments), "--with", "python:kernel.py:wrong_abs", "--no-store"])


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED / "kernel.py", tmp_path)
    save("cases/good.json", case(1, name="good"))


GOOD, BAD = json.dumps(case(1)), json.dumps(case(-1))
HUB_CASE = {"inputs": {"x": {"dtype": "float32", "shape": [1]}}, "outputs": {"y": {"dtype": "float32", "shape": [1]}}}
WEB_TENSOR = {"data": [1], "dims": [1], "type": "float32"}
WEB_GROUP = {"operator": "Elu", "cases": [{"inputs": [WEB_TENSOR], "outputs": [WEB_TENSOR]}]}
HIDING_PLACES = {
    "two lists": (f'{{"cases": [{BAD}], "cases": [{GOOD}]}}', "duplicate key 'cases'"),
    "another spelling": (f"{{cases /* : */ : [{BAD}], 'c\\u0061ses': []}}", "duplicate key 'cases'"),
    "a deep key": (GOOD.replace('"values"', '"values": [-1],\n"values"'), "line 2: duplicate key 'values'"),
    "a dropped wrapper": (f'{{"suite": [{BAD}], "suite": 1}}', "duplicate key 'suite'"),
    "a capital": ({"Cases": [case(-1)]}, "did you mean 'cases'"),
    "a typo": ({"csaes": [case(-1)]}, "did you mean 'cases'"),
    "a wrapper": ({"suite": {"tests": [case(-1)]}}, "unknown field 'suite'"),
    "capitals in a list": ([{"Op": "Abs", "Inputs": [floats(-1)]}], "did you mean 'op'"),
    "a second list in a test.json": ({"op": "Abs", "cases": [HUB_CASE], "more": [HUB_CASE]}, "unknown field 'more'"),
    "an input twice": (
        {"op": "Abs", "cases": [HUB_CASE | {"inputs": dict.fromkeys("xX", HUB_CASE["inputs"]["x"])}]},
        "a second time",
    ),
    "an attribute twice": ([WEB_GROUP | {"attributes": [{"name": "alpha", "data": n} for n in (1, 2)]}], "twice"),
}


@pytest.mark.parametrize(("content", "message"), HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_case_that_would_be_dropped_is_refused(content, message, capsys):
    save("cases/other.json", content)
    assert check("cases") == 2
    assert message in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "content", "status"), [("a.json5", BAD, 1), ("a.JSONC", BAD, 1), ("a.jsonl", f"{GOOD}\n{BAD}", 2)]
)
def test_every_kind_of_json_in_a_folder_is_read(name, content, status):
    save(f"cases/{name}", content)
    assert check("cases") == status


def test_other_files_are_named_and_raise_no_alarm(capsys):
    others = {
        "package.json": '{"scripts": 1, "scripts": 2}',
        "turbo.json": {"tasks": {"build": {"inputs": ["src"], "outputs": ["dist"]}}},
        "log.jsonl": "{}\n{}",
        "old.json.bak": BAD,
        "model.onnx": "",
    }
    for name, content in others.items():
        save(f"cases/{name}", content)
    save("cases/text.json", case(1, name="{'a': 1, 'a': \"op\": // }", note="\\"))
    assert check("cases") == 0
    notes = capsys.readouterr().err
    assert [name for name in others if name not in notes] == []


@pytest.mark.parametrize(
    ("content", "flags", "status"),
    [
        (case(-1, op="Abs "), ["--op", "Abs"], 2),
        (case(-1, op="onnx.Abs"), ["--op", "Abs"], 1),
        (case(-1, Name="good too"), ["--match", "good"], 2),
        (case(-1, op="Neg"), ["--op", "Abs"], 0),
        (case(-1, op="com.microsoft.Gelu"), ["--op", "Abs"], 0),
        (case(-1, name="another", atoll=1), ["--match", "good"], 0),
    ],
)
def test_a_filter_drops_only_what_is_plainly_not_asked_for(content, flags, status):
    save("cases/other.json", content)
    assert check("cases", *flags) == status


def test_loading_a_misspelt_operator_is_not_an_empty_list():
    with pytest.raises(InvalidCase, match="did you mean 'Abs'"):
        load_cases("cases", op="Abss")


def test_nothing_hides_in_an_onnx_test_folder():
    export_case(Path("found"), Case(op="Abs", inputs=[f32([1])]), Result(position=0, name="n", op="Abs"), None)
    folder = Path(shutil.move("found/onnx", "cases"))
    assert check("cases") == 0
    save(folder / "beside.json", BAD)
    assert check("cases") == 1
    (folder / "beside.json").unlink()
    surplus = Path(shutil.copy(folder / "test_data_set_0/output_0.pb", folder / "test_data_set_0/output_1.pb"))
    assert check("cases") == 2
    surplus.unlink()
    (folder / "model.onnx").unlink()
    assert check("cases") == 2


def listed(*values, **fields):
    return {"cases": [case(value, **fields) for value in values]}


BASELINES = {
    "one stem in two folders": ({"a/case.json": case(-1)}, {"b/case.json": case(-2)}, 1),
    "a new file that sorts first": ({"b/case.json": case(-1)}, {"a/case.json": case(-2), "b/case.json": case(1)}, 1),
    "one name in two files": ({"a.json": case(-1, name="n")}, {"b.json": case(-2, name="n")}, 1),
    "a new case in an old position": ({"a.json": listed(-1)}, {"a.json": listed(-2, 1)}, 1),
    "namesakes": ({"a.json": listed(-1, 1, name="n")}, {"a.json": listed(-2, 1, name="n")}, 1),
    "a known failure moves down": ({"a.json": listed(-1)}, {"a.json": listed(1, -1)}, 0),
    "namesakes swap": ({"a.json": listed(-1, 1, name="n")}, {"a.json": listed(1, -1, name="n")}, 0),
    "a file moves": ({"a/case.json": case(-1)}, {"b/case.json": case(-1)}, 0),
    "a named case is edited": ({"a.json": case(-1, name="n")}, {"a.json": case(-2, name="n")}, 0),
}


@pytest.mark.parametrize(("before", "after", "status"), BASELINES.values(), ids=BASELINES)
def test_a_baseline_excuses_only_the_case_that_it_knows(before, after, status):
    def check_only(files, *flags):
        shutil.rmtree("cases")
        for name, content in files.items():
            save(f"cases/{name}", content)
        return check("cases", *flags)

    assert check_only(before, "--json", "baseline.json") == 1
    assert check_only(after, "--baseline", "baseline.json") == status


def test_a_baseline_does_not_turn_an_unreadable_case_green_in_the_reports():
    save("cases/other.json", "{")
    assert check("cases", "--json", "baseline.json") == 2
    assert check("cases", "--baseline", "baseline.json", "--markdown", "out.md", "--junit", "out.xml") == 2
    assert "opverify: failed" in Path("out.md").read_text()
    assert 'errors="1"' in Path("out.xml").read_text()


def test_a_report_never_overwrites_the_baseline_a_case_or_another_report():
    assert check("cases", "--json", "baseline.json") == 0
    written = Path("baseline.json").read_text()
    Path("soft.json").symlink_to("baseline.json")
    Path("hard.json").hardlink_to("baseline.json")
    for spelling in ("baseline.json", "cases/../baseline.json", "new/../baseline.json", "soft.json", "hard.json"):
        assert check("cases", "--baseline", "baseline.json", "--json", spelling) == 2
    assert Path("baseline.json").read_text() == written
    assert check("cases", "--json", "cases/good.json") == 2
    assert check("cases", "--junit", "out", "--markdown", "./out") == 2


def test_a_baseline_of_the_first_release_still_works():
    shutil.rmtree("cases")
    shutil.copytree(RELEASED / "cases", "cases")
    flags = "--baseline", RELEASED / "baseline.json"
    assert check(Path("cases").absolute(), *flags) == 0
    shutil.rmtree("cases/a")
    save("cases/b/case.json", BAD)
    assert check("cases", *flags) == 1


def test_a_store_of_the_first_release_opens_whole(tmp_path):
    with closing(sqlite3.connect("runs.sqlite3")) as connection:
        connection.executescript((RELEASED / "store.sql").read_text())
    with serving(tmp_path) as server:
        (run,) = server.get("/v1/runs").json()["runs"]
        assert (run["state"], run["counts"]) == ("done", {"fail": 3, "pass": 2})
        path = f"/v1/runs/{run['id']}"
        for result in server.get(f"{path}/results").json()["results"]:
            replay = server.get(f"{path}/results/{result['position']}/request").content
            detail = server.get(f"{path}/results/{result['position']}").json()
            assert server.post("/v1/verify", content=replay).json()["status"] == detail["status"] == result["status"]
        assert len(server.get(f"{path}/compare/{run['id']}").json()["still_failing"]) == 3


RIGHT, WRONG = ({"case": case(-1), "outputs": [floats(value)]} for value in (1, -1))


def start(server, **request):
    return "/v1/runs/" + server.post("/v1/runs", json=request).json()["id"]


def test_a_body_with_a_duplicate_key_is_refused(server):
    body = json.dumps(case(-1, outputs=[floats(-1)]))[:-1] + ', "outputs": null}'
    binary = safetensors.numpy.save({}, metadata={"case": body})
    for content, kind in ((body, wire.JSON), (binary, wire.SAFETENSORS)):
        response = server.post("/v1/verify", content=content, headers={"Content-Type": kind})
        assert response.status_code == 422
        assert "duplicate key" in response.json()["detail"]


def test_only_the_same_submission_gets_a_stored_result_again(server):
    path = start(server, total=1) + "/results/0"
    first = server.put(path, json=RIGHT).json()
    assert first["status"] == "pass"
    assert server.put(path, json=RIGHT).json() == first
    assert server.put(path, json=WRONG).status_code == 409
    assert server.put(path, json=RIGHT | {"case": case(-2)}).status_code == 409


def test_a_submission_is_not_judged_as_something_else(server):
    external = start(server, cases=[case(1)], external={"id": "mine", "name": "mine"})
    assert server.put(f"{external}/results/0", json=RIGHT | {"case": case(-2)}).status_code == 409
    assert server.put(f"{start(server, cases=[case(-1)])}/results/0", json=RIGHT).status_code == 409
    faulty = {"case": case(1), "faults": [{"cause": "overrun", "detail": "seen by the caller"}]}
    assert server.put(f"{start(server, total=1)}/results/0", json=faulty).json()["status"] == "error"


def test_an_id_gives_back_only_the_run_that_was_asked_for(server):
    request = {"id": "asked-for-twice", "cases": [case(1)]}
    assert [server.post("/v1/runs", json=request).status_code for _ in range(2)] == [201, 201]
    assert server.post("/v1/runs", json=request | {"cases": [case(2)]}).status_code == 409


@pytest.mark.parametrize(("total", "position"), [(100, 0), (1, 1)])
def test_a_run_that_lacks_results_is_not_done(server, total, position):
    path = start(server, total=total)
    assert server.put(f"{path}/results/{position}", json=RIGHT).is_success
    run = server.post(f"{path}/finish").json()
    assert (run["state"], run["total"]) == ("interrupted", max(total, 2))


def test_a_runs_filter_keeps_a_misspelt_operator(server):
    assert server.post("/v1/runs", json={"op": "Abs", "cases": [case(1), case(1, op="Abs ")]}).json()["total"] == 2


def test_the_client_judges_what_it_was_given(server):
    with Client(server.url) as client:
        assert client.verify(VerifyRequest(**case(-1, outputs=[floats(-1)]))).status == "fail"
        with pytest.raises(InvalidCase, match="inputs already"):
            client.verify(Case(**case(1)), [f32([-1])], outputs=[f32([1])])
