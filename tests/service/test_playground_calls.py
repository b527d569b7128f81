"""/v1/playground, /v1/convert, and what /docs says about them."""

import json

import numpy as np
import pytest
from jinja2.exceptions import SecurityError

from opverify.errors import InvalidCase
from opverify.formats import json5
from opverify.service.candidates.sandbox import PlainValuesOnly
from tests.service.test_result_details import tensor
from tests.service.test_runs import PAD, RIGHT, WRONG


def added(length):
    return json.dumps({"op": "Add", "inputs": [tensor(range(length)), tensor([1])]})


def verified(server, **draft):
    reply = server.post("/v1/playground", json=draft)
    assert reply.status_code == 201, reply.text
    return server.get(f"/v1/runs/{reply.json()['id']}/results/0").json()


def files_of(server, source, case):
    return server.post(f"/v1/playground/{source}", json={"case": case}).json()["files"]


@pytest.mark.parametrize(("outputs", "status"), [(RIGHT, "pass"), (WRONG, "fail")])
def test_outputs_are_judged_however_they_are_pasted(server, outputs, status):
    assert verified(server, case=json.dumps(PAD | {"outputs": outputs}))["status"] == status
    for pasted in (outputs, outputs[0], {"outputs": outputs}):
        assert verified(server, case=json.dumps(PAD), outputs=json.dumps(pasted))["status"] == status


def test_two_candidates_are_refused(server):
    draft = {"case": json.dumps(PAD | {"outputs": WRONG}), "outputs": json.dumps(RIGHT)}
    assert "give one thing to judge" in server.post("/v1/playground", json=draft).json()["detail"]


def test_templates_follow_the_case_and_a_finished_program_refuses_another(server):
    assert verified(server, case=added(70), files=files_of(server, "template", added(2)))["status"] == "pass"
    finished = files_of(server, "built-in", added(2))
    assert verified(server, case=added(2).replace("[1.0]", "[5.0]"), files=finished)["status"] == "pass"
    refusal = server.post("/v1/playground", json={"case": added(70), "files": finished}).json()
    assert "input0 was float32[2], and is float32[70]" in refusal["detail"]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% include path %}", "TemplateNotFound"),
        ("{{ A.__class__.__init__ }}", "SecurityError"),
        ("{{ binding.func() }}", "SecurityError"),
        ("{{ 'a' * A.size * 2**30 }}", "MemoryError"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "2 s of processor time"),
    ],
)
def test_a_template_is_sandboxed_and_bounded(server, tmp_path, template, cause):
    (tmp_path / "private.wgsl").write_text("// private")
    template = template.replace("path", repr(str(tmp_path / "private.wgsl")))
    result = verified(server, case=added(2), files=files_of(server, "template", added(2)) | {"add.wgsl": template})
    assert (result["status"], result["has_program"]) == ("error", False)
    assert cause in result["message"]


def test_a_template_cannot_call_numpy(tmp_path):
    template = PlainValuesOnly().from_string("{{ number.tofile(path) }}")
    with pytest.raises(SecurityError):
        template.render(number=np.float32(1), path=str(tmp_path / "written"))


def test_a_request_cannot_name_a_folder(server, tmp_path):
    case = json.dumps(PAD | {"candidate": {"kind": "folder", "path": str(tmp_path)}})
    assert "only on the command line" in server.post("/v1/playground", json={"case": case}).json()["detail"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": [1,\n 3 4]}', "line 2, column 4: not valid JSON: expected a comma or ']', found '4'"),
        ('{"é" 1}', "line 1, column 6: not valid JSON: expected a colon, found '1'"),
        ('{"a":\n "x}', "line 2, column 2: not valid JSON: the string that starts here is never closed"),
        ("[1,,2]", "line 1, column 4: not valid JSON: one comma too many"),
        ("{} x", "line 1, column 4: not valid JSON: 'x' stands after the end"),
    ],
)
def test_a_json_error_has_its_place_and_plain_words(text, message):
    with pytest.raises(InvalidCase) as refusal:
        json5.parse(text.encode(), 8)
    assert str(refusal.value) == message


def test_every_body_has_examples_and_those_of_the_playground_work(server):
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for body in filter(None, (method.get("requestBody") for method in methods.values())):
            examples = body["content"]["application/json"]["examples"]
            assert examples, path
            if path.startswith(("/v1/convert", "/v1/playground")):
                for example in examples.values():
                    reply = server.post(path, json=example["value"])
                    assert reply.is_success and not reply.json().get("problems"), path
