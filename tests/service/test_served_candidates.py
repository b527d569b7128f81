"""What a request can name as its candidate, and what it cannot."""

import json
import os
import subprocess
import sys

import pytest
from pydantic import TypeAdapter

from opverify import Client, InvalidCase, ServerError
from opverify.service.api.examples import CASES
from opverify.service.candidates.local import LocalSpec, parse_spec
from opverify.service.candidates.starting_files import STARTERS
from opverify.types.run import RunRequest
from tests.conftest import serving
from tests.service.test_runs import PAD, RIGHT, WRONG, ended, submitted
from tests.support import f32, i64, node

ON_CPU = {"kind": "onnxruntime", "provider": "cpu"}


def result_of(server, submission):
    return server.get(f"/v1/runs/{submitted(server, submission)}/results/0").json()


@pytest.mark.parametrize("candidate", ["onnxruntime:cpu", ON_CPU], ids=["name", "description"])
def test_every_call_can_name_onnxruntime(server, candidate):
    verdict = server.post("/v1/verify", json=PAD | {"candidate": candidate}).json()
    assert (verdict["status"], verdict["device"].split()[0]) == ("pass", "onnxruntime")
    run = server.post("/v1/runs", json={"cases": list(CASES.values()), "candidate": candidate}).json()
    assert (ended(server, run["id"])["counts"], run["devices"]) == ({"pass": len(CASES)}, [verdict["device"]])
    replay = server.get(f"/v1/runs/{run['id']}/results/0/request").content
    assert server.post("/v1/verify", content=replay).json()["status"] == "pass"
    assert result_of(server, {"case": PAD, "candidate": candidate})["device"] == verdict["device"]


def test_the_client_can_name_onnxruntime(server):
    with Client(server.url) as client:
        assert client.verify("Abs", [f32([-1])], candidate="onnxruntime:cpu").device.startswith("onnxruntime")
        refused = client.verify(node("Resize", i64([1, 2]), None, f32([2])), candidate="onnxruntime:cpu")
        assert (refused.status, refused.code) == ("unsupported", "unsupported")
        request = RunRequest(id="onnxruntime-run", cases=[PAD], candidate="onnxruntime:cpu")
        assert client.start_run(request).id == client.start_run(request).id
        with pytest.raises(ServerError) as refusal:
            client.start_run(RunRequest(id="onnxruntime-run", cases=[PAD]))
        assert refusal.value.refusal_code == "conflict"
        with pytest.raises(InvalidCase, match="only on the command line"):
            client.verify("Abs", [f32([-1])], candidate="python:numpy:abs")


def test_a_server_without_onnxruntime_says_so(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError")
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with serving(tmp_path / "data", environment={"PYTHONPATH": search_path}) as bare:
        verdict = bare.post("/v1/verify", json=PAD | {"candidate": ON_CPU}).json()
        assert (verdict["status"], verdict["code"]) == ("unsupported", "runtime_unavailable")
        assert "not installed" in verdict["message"]
        refusal = bare.post("/v1/runs", json={"op": "Pad", "candidate": ON_CPU})
        assert (refusal.status_code, refusal.json()["code"]) == (409, "runtime_unavailable")
        assert bare.get("/v1/runs").json()["runs"] == []


@pytest.mark.parametrize("kind", ["command", "python", "folder"])
def test_no_request_runs_a_command_or_python_or_reads_a_folder(server, tmp_path, kind):
    script, trace = tmp_path / "kernel.py", tmp_path / "ran"
    script.write_text(f"open({str(trace)!r}, 'w').close()")
    text = {
        "command": f"command:{sys.executable} {script}",
        "python": f"python:{script}:run",
        "folder": str(STARTERS / "Pad"),
    }[kind]
    description = parse_spec(text).model_dump(mode="json")
    assert TypeAdapter(LocalSpec).validate_python(description).kind == kind
    run = server.post("/v1/runs", json={"total": 1}).json()["id"]
    for candidate in (text, description):
        for reply in (
            server.post("/v1/verify", json=PAD | {"candidate": candidate}),
            server.post("/v1/runs", json={"cases": [PAD], "candidate": candidate}),
            server.put(f"/v1/runs/{run}/results/0", json={"case": PAD, "candidate": candidate}),
        ):
            assert (reply.status_code, reply.json()["field"]) == (422, "candidate")
    assert not trace.exists()


def test_the_server_does_not_even_import_those_kinds():
    script = "import json, sys, opverify.service.api.app; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    kinds = {name.rpartition(".")[2] for name in modules if name.startswith("opverify.service.candidates.")}
    assert "onnxruntime" in kinds
    assert kinds.isdisjoint({"local", "folder", "kernel_folder", "python", "command"})


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("verify", PAD | {"candidate": ON_CPU, "outputs": WRONG}, "outputs"),
        ("verify", PAD | {"candidate": ON_CPU, "device": "gpu0"}, "device"),
        ("verify", PAD | {"candidate": {"provider": "cpu"}}, "candidate"),
        ("verify", PAD | {"candidate": {"kind": ["builtin"]}}, "candidate"),
        ("runs", {"candidate": ON_CPU, "devices": ["gpu0"]}, "devices"),
        ("runs", {"candidate": ON_CPU, "total": 1}, "candidate"),
        ("runs", {"candidate": {"kind": "outputs", "outputs": RIGHT}}, "candidate"),
    ],
)
def test_nothing_that_a_request_says_about_its_candidate_is_dropped(server, path, body, field):
    reply = server.post(f"/v1/{path}", json=body)
    assert (reply.status_code, reply.json()["code"], reply.json()["field"]) == (422, "invalid_case", field)


def test_the_short_form_of_a_submission_means_the_same_as_the_long_one(server):
    short = result_of(server, {"case": PAD, "candidate": "mine", "outputs": WRONG})
    long = result_of(server, {"case": PAD, "candidate": {"kind": "outputs", "name": "mine", "outputs": WRONG}})
    assert short["verdict"] == long["verdict"]
    assert (short["status"], short["device"]) == ("fail", "mine")
    mixed = result_of(server, {"case": PAD, "candidate": {"kind": "builtin"}, "outputs": WRONG})
    assert (mixed["status"], mixed["code"]) == ("error", "invalid_case")


def test_a_submission_can_ask_for_the_outputs_that_were_judged(server):
    run = server.post("/v1/runs", json={"total": 2}).json()["id"]
    built_in = server.put(f"/v1/runs/{run}/results/0?outputs=true", json={"case": PAD}).json()
    assert built_in["outputs"] == RIGHT
    for _ in range(2):
        wrong = server.put(f"/v1/runs/{run}/results/1?outputs=true", json={"case": PAD, "outputs": WRONG}).json()
        assert (wrong["status"], wrong["outputs"]) == ("fail", WRONG)
    assert "outputs" not in server.get(f"/v1/runs/{run}/results").json()["results"][0]


def test_the_events_of_an_unknown_run_are_a_404(server):
    reply = server.get("/v1/runs/no-such-run/events")
    assert (reply.status_code, reply.json()["code"]) == (404, "not_found")
