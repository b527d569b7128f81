"""The service as curl sees it."""

import json
import socket

import numpy as np
import pytest
import safetensors.numpy

from opverify.service.api.examples import CASES
from opverify.types import wire
from tests.conftest import serving
from tests.support import NO_DRIVER, eventually

RESIZE, PAD = CASES["Bilinear Resize"], CASES["Reflecting Pad"]
BINARY = {"Content-Type": wire.SAFETENSORS}


def listed(dtype, values):
    return {"dtype": dtype, "shape": [len(values)], "values": values}


def huge(*shape):
    return {"dtype": "float32", "shape": shape, "generate": {"kind": "random"}}


def test_a_verdict_has_both_tensors_and_their_diff(server):
    verdict = server.post("/v1/verify", json=RESIZE).json()
    (output,) = verdict["outputs"]
    assert verdict["status"] == "pass"
    assert verdict["device"] == server.get("/v1/devices").json()["devices"][0]["name"]
    assert output["oracle"]["values"][:4] == output["actual"]["values"][:4] == [1, 1.25, 1.75, 2]
    assert output["diff"]["mismatches"] == 0
    assert server.post("/v1/verify?outputs=false", json=RESIZE).json()["outputs"][0].keys() == {"diff"}


def test_the_oracle_rounds_once_or_not_at_all(server):
    case = {"op": "Resize", "attributes": {"mode": "linear", "coordinate_transformation_mode": "align_corners"}}
    case["inputs"] = [listed("float16", [0, 1]), None, None, listed("int64", [4])]
    assert server.post("/v1/oracle", json=case).json()["outputs"][0]["values"][1] == np.float16(1 / 3)
    assert server.post("/v1/oracle?dtype=float64", json=case).json()["outputs"][0]["values"][1] == pytest.approx(
        1 / 3, 1e-15
    )


def test_a_failing_verdict_is_200_and_strict_json(server):
    outputs = [listed("float32", ["NaN", 2, 1, 2, "-Infinity"])]
    response = server.post("/v1/verify", json=PAD | {"outputs": outputs})
    verdict = json.loads(response.text, parse_constant=pytest.fail)
    assert (response.status_code, verdict["status"]) == (200, "fail")
    assert verdict["outputs"][0]["diff"]["max_abs"] == "Infinity"
    assert verdict["outputs"][0]["actual"]["values"] == outputs[0]["values"]


def test_a_safetensors_body_written_by_the_library(server):
    refs = [{"dtype": "float32", "shape": [n], "ref": name} for name, n in (("x", 3), ("y", 5))]
    case = PAD | {"inputs": [refs[0], PAD["inputs"][1]], "outputs": refs[1:]}
    arrays = {"x": np.float32([1, 2, 3]), "y": np.float32([3, 2, 1, 2, 3])}
    body = safetensors.numpy.save(arrays, {"case": json.dumps(case)})
    assert server.post("/v1/verify", content=body, headers=BINARY).json()["status"] == "pass"
    for broken, cause in ((body[:-3], "not a safetensors file"), (safetensors.numpy.save(arrays), "no key 'case'")):
        response = server.post("/v1/verify", content=broken, headers=BINARY)
        assert response.status_code == 422
        assert cause in response.json()["detail"]


def test_json_is_read_whatever_curl_calls_it(server):
    body, form = b"\xef\xbb\xbf" + json.dumps(PAD).encode(), {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.post("/v1/verify", content=body, headers=form).json()["status"] == "pass"


def test_time_is_reported_for_verified_outputs_only(server):
    timing = server.post("/v1/verify", json=RESIZE | {"time": True}).json()["timing"]
    assert timing.keys() == {"kernel_us", "gb_per_s", "copy_share"}
    assert min(timing.values()) > 0
    assert "timing" not in server.post("/v1/verify", json=RESIZE).json()


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        (PAD | {"op": "Padd"}, "op", "did you mean 'Pad'"),
        (PAD | {"inputs": [listed("float32", [1, "secret"] * 50), None]}, "inputs[0]", "value 1"),
        (PAD | {"device": "tpu"}, "device", "unknown device"),
        (PAD | {"atol": -1}, "atol", "greater than or equal to 0"),
        (PAD | {"readings": ["round_integer"]}, "readings", "did you mean 'round_integers'"),
        ([PAD], "", "object"),
    ],
)
def test_an_invalid_case_is_a_4xx_that_does_not_echo_the_body(server, body, field, cause):
    response = server.post("/v1/verify", json=body)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert cause in response.json()["cause"]
    assert len(response.content) < 500


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ({"op": "GlobalMaxPool", "inputs": [huge(10**5, 10**5, 10**5)]}, "max_elements"),
        ({"op": "Resize", "inputs": [huge(2, 2), None, listed("float32", [1e9, 1e9])]}, "max_elements"),
        ({"op": "Pad", "inputs": [huge(2), listed("int64", [2**62, 2**62])]}, "max_elements"),
        ({"op": "Reshape", "inputs": [huge(2**30), listed("int64", [-1])]}, "max_case_bytes"),
        (RESIZE | {"outputs": [huge(2**20, 2**20)]}, "max_case_bytes"),
        (
            {
                "op": "Resize",
                "attributes": {"mode": "linear", "antialias": 1},
                "inputs": [huge(10**8), None, listed("float32", [1e-6])],
            },
            "taps",
        ),
    ],
)
def test_a_tiny_request_for_a_huge_result_is_refused(server, body, limit):
    response = server.post("/v1/verify", json=body)
    assert response.status_code == 413
    assert limit in response.json()["detail"]


def test_a_huge_expected_tensor_is_not_generated(server):
    verdict = server.post("/v1/verify", json=RESIZE | {"expected": [huge(2**25, 2**25)]}).json()
    assert verdict["status"] == "error"


def test_deep_nesting_is_refused(server):
    assert server.post("/v1/verify", content=b'{"attributes": ' + b"[" * 100_000).status_code == 422


def test_every_example_in_the_openapi_document_works(server):
    run = server.post("/v1/runs", json={"total": 1}).json()["id"]
    posted = 0
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for method, call in methods.items():
            for example in (
                call.get("requestBody", {}).get("content", {}).get(wire.JSON, {}).get("examples", {}).values()
            ):
                response = server.request(method, path.format(run=run, position=0), json=example["value"])
                assert response.is_success, response.text
                assert response.json().get("status", "pass") == "pass"
                posted += 1
    assert posted >= 10


def test_the_reference_page_needs_no_other_server(server):
    page = server.get("/docs").text
    assert "swagger" in page
    assert "https://" not in page


def test_the_catalogue(server):
    resize = next(op for op in server.get("/v1/ops").json()["ops"] if op["name"] == "Resize")
    assert resize["opsets"] == [10, 11, 13, 18, 19]
    first = server.get("/v1/fixtures?op=Pad").json()["fixtures"][0]
    case = server.get(f"/v1/fixtures/Pad/{first['name']}").json()
    assert server.post("/v1/verify", json=case).json()["status"] == "pass"
    assert server.get("/healthz").json()["status"] == "ok"


def test_without_an_adapter_the_oracle_and_supplied_outputs_work(tmp_path):
    with serving(tmp_path, environment=NO_DRIVER, max_body=2000) as bare:
        outputs = bare.post("/v1/oracle", json=PAD).json()["outputs"]
        assert bare.post("/v1/verify", json=PAD | {"outputs": outputs}).json()["status"] == "pass"
        verdict = bare.post("/v1/verify", json=PAD).json()
        assert verdict["status"] == "unsupported"
        assert "mesa-vulkan-drivers" in verdict["message"]
        assert "mesa-vulkan-drivers" in bare.get("/v1/devices").json()["hint"]
        # A body past the limit is refused whether or not it announces its length.
        for content in (b" " * 3000, iter([b" " * 1500] * 2)):
            assert "max_body" in bare.post("/v1/verify", content=content).json()["detail"]


def test_a_full_queue_says_when_to_come_back(tmp_path):
    with serving(tmp_path, max_queue=1) as small, socket.create_connection(("127.0.0.1", small.base_url.port)) as slow:
        slow.sendall(b"POST /v1/verify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        busy = eventually(lambda: (response := small.post("/v1/oracle", json=PAD)).status_code == 503 and response)
        assert busy.headers["Retry-After"] == "1"
        assert small.get("/healthz").is_success
        slow.close()
        eventually(lambda: small.post("/v1/oracle", json=PAD).is_success)
