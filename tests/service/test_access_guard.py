"""Who may call the server."""

import pytest

from opverify.service.settings import Settings
from tests.conftest import serving


def test_the_default_address_is_loopback():
    assert Settings().host == "127.0.0.1"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "localhost.example"}, 400),
        ({"Host": "[oops"}, 400),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(server, headers, status):
    assert server.get("/v1/runs", headers=headers).status_code == status


def test_the_servers_own_pages_may_call(server):
    assert server.get("/v1/runs", headers={"Origin": server.url}).is_success


def test_off_loopback_a_token_is_made_kept_and_required(tmp_path):
    with serving(tmp_path, "--host", "0.0.0.0") as exposed:
        token = (tmp_path / "token").read_text()
        assert len(token) >= 32
        assert (tmp_path / "token").stat().st_mode & 0o077 == 0
        for path in ("/", "/static/main.js", "/v1/runs", "/v1/ops", "/docs", "/openapi.json"):
            assert exposed.get(path).status_code == 401
            assert exposed.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
            assert exposed.get(path, headers={"Authorization": f"Bearer {token}", "Host": "gpu-box:8000"}).is_success
        assert exposed.get("/healthz").is_success
        assert exposed.post("/login", data={"token": "wröng"}).status_code == 401
        cookie = exposed.post("/login", data={"token": token}).headers["Set-Cookie"]
        assert token not in cookie
        assert "HttpOnly" in cookie
        assert exposed.get("/v1/runs").is_success
        assert exposed.post("/v1/runs", json={}, headers={"Origin": "https://elsewhere.example"}).status_code == 403
    with serving(tmp_path, "--host", "0.0.0.0", allowed_hosts="gpu.example") as again:
        again.headers["Authorization"] = f"Bearer {token}"
        assert again.get("/v1/ops", headers={"Host": "gpu.example", "Origin": "https://gpu.example"}).is_success
        assert again.get("/v1/ops", headers={"Host": "other.example"}).status_code == 400


def test_static_files_stay_in_their_folder(server):
    assert server.get("/static/%2e%2e/settings.py").status_code == 404


def test_behind_a_proxy_a_token_is_made_and_required(tmp_path):
    with serving(tmp_path, allowed_hosts="localhost, gpu.example") as proxied:
        for host in ("gpu.example", "localhost"):
            assert proxied.get("/v1/runs", headers={"Host": host}).status_code == 401
        token = (tmp_path / "token").read_text()
        assert proxied.get("/v1/runs", headers={"Host": "gpu.example", "Authorization": f"Bearer {token}"}).is_success
