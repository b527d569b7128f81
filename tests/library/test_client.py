"""opverify.Client and the pytest assertion."""

import httpx
import ml_dtypes
import numpy as np
import pytest

from opverify import Client, InvalidCase, LimitExceeded, ServerError
from opverify.testing import assert_correct
from tests.support import f32, i64, node, noise


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # A user's own packages of these names must not get in the way.
    folder = tmp_path_factory.mktemp("project")
    for name in ("gpu", "service", "oracle"):
        (folder / f"{name}.py").write_text("raise ImportError")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        made = Client()
    with made:
        yield made


def test_arrays_in_and_out(client):
    x = noise(1, 2, 90, 90).astype(ml_dtypes.bfloat16)
    (y,) = client.oracle("Pad", [x, i64([0, 0, 1, 1] * 2)], attributes={"mode": "edge"})
    np.testing.assert_array_equal(y, np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge"), strict=True)
    verdict = client.verify("Pad", [x, i64([0, 0, 1, 1] * 2)], attributes={"mode": "edge"})
    assert verdict.ok
    np.testing.assert_array_equal(verdict.outputs[0].actual.numpy(), y, strict=True)


def test_supplied_outputs_and_numpy_attributes(client):
    case = node("Resize", f32([1, 2]), None, f32([2]), axes=np.array([0]))
    assert client.verify(case, outputs=[f32([1, 1, 2, 2])]).status == "pass"
    verdict = client.verify(case, outputs=[f32([1, np.nan, 2, 2])], tensors=False)
    assert (verdict.status, verdict.outputs[0].actual) == ("fail", None)
    assert np.isnan(verdict.outputs[0].diff.worst[0].actual)


def test_refusals_are_exceptions_with_the_field(client):
    with pytest.raises(InvalidCase, match="does not fit") as refusal:
        client.oracle("Reshape", [noise(4), i64([3])])
    assert refusal.value.field == "inputs[1]"
    with pytest.raises(LimitExceeded):
        client.oracle("Pad", [noise(1), i64([2**40, 0])])
    with pytest.raises(InvalidCase, match="did you mean 'attributes'"):
        client.verify("Pad", [noise(1)], attribute={})


def test_the_private_server_is_private_and_ends_with_its_client():
    with Client() as own:
        url = own.url
        assert httpx.get(f"{url}/v1/ops", trust_env=False).status_code == 401
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"{url}/healthz", trust_env=False)


def test_passing_trouble_is_retried_after_the_time_asked_for(monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    answers = iter(
        [
            httpx.ConnectError("down"),
            httpx.Response(503, headers={"Retry-After": "7"}),
            httpx.Response(200, json={"ops": []}),
        ]
    )

    def answer(request):
        if isinstance(each := next(answers), Exception):
            raise each
        return each

    assert Client("http://127.0.0.1", transport=httpx.MockTransport(answer)).ops() == []
    assert pauses == [0.2, 7]


def test_a_wrong_token_is_not_retried():
    calls = []
    transport = httpx.MockTransport(
        lambda request: calls.append(request) or httpx.Response(401, json={"detail": "token"})
    )
    with pytest.raises(ServerError, match="401: token"):
        Client("http://127.0.0.1", transport=transport).ops()
    assert len(calls) == 1


def test_the_assertion(client):
    case = node("GlobalMaxPool", -np.abs(noise(1, 2, 3)))
    assert assert_correct(lambda x: x.max(2, keepdims=True), case, client=client).status == "pass"
    with pytest.raises(AssertionError, match="finite_start_value"):
        assert_correct(lambda x: x.max(2, keepdims=True, initial=0), case, client=client)
