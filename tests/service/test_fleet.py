"""A server with real workers, over mutual TLS: a and b are alike, and odd has a driver of its own, with a fault."""

import json
import socket
import ssl
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from opverify.service.cli import main
from opverify.service.fleet.security import make_credentials
from tests.gpu.test_user_programs import CASE, COPY, program
from tests.service.fleets import Hosts, fleet_server, wait_for_hosts
from tests.service.test_runs import PAD, ended
from tests.support import eventually, f32, node, opverify, write_cases

SLOW = PAD | {"name": "slow"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    make_credentials(folder / "credentials")
    flags = "--credentials", str(folder / "credentials")
    with (
        fleet_server(folder, "127.0.0.1:0", *flags, host_silence=600) as server,
        closing(Hosts(folder, server.fleet, *flags)) as server.hosts,
    ):
        server.hosts.start("a")
        server.hosts.start("b")
        server.hosts.start("odd", ODD_DRIVER="1")
        wait_for_hosts(server, "a", "b", "odd")
        yield server


def results_of(server, **request):
    run = server.post("/v1/runs", json=request).json()["id"]
    assert ended(server, run)["state"] == "done"
    return run, server.get(f"/v1/runs/{run}/results").json()["results"]


def test_hosts_devices_are_listed_with_their_drivers_and_runtimes(fleet):
    devices = {device["id"]: device for device in fleet.get("/v1/devices").json()["devices"]}
    assert {"gpu0", "a/gpu0", "b/gpu0", "odd/gpu0"} <= devices.keys()
    assert (devices["a/gpu0"]["driver"], devices["odd/gpu0"]["driver"]) == (devices["gpu0"]["driver"], "odd")
    assert {"wgpu", "onnxruntime"} <= devices["a/gpu0"]["runtimes"].keys()


@pytest.mark.parametrize(("wanted", "used"), [("b", "b/gpu0"), ("A/gpu0:baseline", "a/gpu0:baseline")])
def test_one_case_runs_on_the_host_that_it_names(fleet, wanted, used):
    verdict = fleet.post("/v1/verify", json=PAD | {"device": wanted}).json()
    assert (verdict["status"], verdict["device"]) == ("pass", used)
    assert verdict["outputs"][0]["actual"]["values"] == [3, 2, 1, 2, 3]


def test_a_timed_run_on_a_host(fleet):
    _, results = results_of(fleet, cases=[PAD] * 2, devices=["a"], time=True)
    assert [each["timing"]["kernel_us"] > 0 for each in results] == [True, True]


def test_a_users_program_and_onnx_runtime_run_on_a_host(fleet):
    own = json.loads(CASE.model_dump_json()) | {"program": program(COPY).model_dump(mode="json"), "device": "a"}
    assert fleet.post("/v1/verify", json=own).json()["status"] == "pass"
    _, results = results_of(fleet, cases=[PAD], candidate="onnxruntime:cpu", devices=["a"])
    assert [(each["status"], each["device"]) for each in results] == [("pass", "a/onnxruntime:cpu")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"device": "c/gpu0"}, "unknown device"), ({"device": "all"}, "every kind"), ({"op": "Padd"}, "Padd")],
)
def test_bad_requests_are_refused_as_on_one_machine(fleet, change, cause):
    reply = fleet.post("/v1/verify", json=PAD | {"device": "a"} | change)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)


def test_all_runs_each_case_once_on_each_kind_and_shows_where_they_disagree(fleet):
    agreed = {"op": "Neg", "inputs": [{"dtype": "float32", "shape": [2], "values": [1, 2]}]}
    run, results = results_of(fleet, cases=[PAD] + [agreed] * 59, devices=["all"])
    assert {each["device"] for each in results[:60]} == {"a/gpu0", "b/gpu0"}
    assert [each["device"] for each in results[60:120]] == ["odd/gpu0"] * 60
    (found,) = fleet.get(f"/v1/runs/{run}/disagreements").json()["disagreements"]
    assert (found["name"], [each["status"] for each in found["results"][:2]]) == ("pad", ["pass", "fail"])
    assert {"a/gpu0", "b/gpu0", "odd/gpu0"} <= {cell["device"] for cell in fleet.get("/v1/matrix").json()["cells"]}
    failure = f"/v1/runs/{run}/results/60"
    assert fleet.get(f"{failure}/heatmaps/actual0").json()["values"] == [0] * 5
    assert fleet.post("/v1/verify", content=fleet.get(f"{failure}/request").content).json()["status"] == "fail"


def test_large_tensors_stay_on_the_host(fleet):
    x = {"dtype": "float32", "shape": [1 << 20], "generate": {"kind": "random"}}
    run, (result,) = results_of(fleet, cases=[{"op": "Exp", "inputs": [x]}], devices=["a"])
    detail = fleet.get(f"/v1/runs/{run}/results/0").json()
    assert (result["status"], detail["has_outputs"], detail["actual_types"][0]["shape"]) == ("pass", False, [1 << 20])


def test_small_requests_go_past_a_long_run_and_cancelling_stops_it(fleet):
    fleet.hosts.hold.touch()
    try:
        long_run = fleet.post("/v1/runs", json={"cases": [SLOW] * 500, "devices": ["b"]}).json()["id"]
        eventually(lambda: fleet.hosts.judged("b").count("slow") == 2)
        assert fleet.post("/v1/verify", json=PAD | {"device": "b"}).json()["status"] == "pass"
        assert len(results_of(fleet, cases=[PAD] * 3, devices=["b"])[1]) == 3
        assert fleet.post(f"/v1/runs/{long_run}/cancel").json()["counts"] == {}
    finally:
        fleet.hosts.hold.unlink()


def test_check_on_all_reports_the_disagreement_and_a_baseline_ignores_which_host_ran(fleet, tmp_path, capsys):
    cases = [node("Neg", f32(range(1, length))) for length in range(2, 22)]
    flags = [str(write_cases(tmp_path / "cases.json", *cases)), "--server", fleet.url, "--device", "all"]
    report, page = tmp_path / "report.json", tmp_path / "report.md"
    assert main(["check", *flags, "--json", str(report), "--markdown", str(page)]) == 1
    assert "the devices disagree on 1 of the cases" in capsys.readouterr().out
    assert "fail on odd/gpu0" in page.read_text().partition("Where the devices disagree")[2]
    assert len(json.loads(report.read_text())["disagreements"]) == 1
    report.write_text(report.read_text().replace('"a/gpu0"', '"gone/gpu0"'))
    assert main(["check", *flags, "--baseline", str(report)]) == 0


def test_a_hunt_is_spread_and_finds_the_fault_of_one_kind(fleet, tmp_path, capsys):
    before = {name: len(fleet.hosts.judged(name)) for name in ("a", "b")}
    only = ["--only", "size=small", "--only", "dtype=float32", "--only", "rank=1", "--only", "values=ramp"]
    flags = ["--server", fleet.url, "--device", "all", "--cases", "60", "--seconds", "600", "--out", str(tmp_path)]
    assert main(["hunt", "Neg", *flags, *only]) == 1
    assert "fail on odd/gpu0" in capsys.readouterr().out
    assert all(len(fleet.hosts.judged(name)) > count + 1 for name, count in before.items())


def test_a_candidate_that_cannot_go_to_a_host_does_not_seem_to(fleet, capsys):
    assert main(["check", "--with", "python:math:sqrt", "--server", fleet.url, "--device", "a"]) == 2
    assert "hosts run only WGSL" in capsys.readouterr().err


def test_only_the_two_named_ports_are_open_and_a_host_listens_to_no_network(fleet):
    def listening(process):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        return [each.laddr for member in family for each in member.net_connections() if each.status == "LISTEN"]

    scheduler_port = int(fleet.fleet.rpartition(":")[2])
    assert sorted(each.port for each in listening(fleet.process)) == sorted([fleet.base_url.port, scheduler_port])
    assert [each.ip for each in listening(fleet.hosts.processes["a"])] == ["127.0.0.1"]


def test_the_scheduler_says_nothing_to_a_peer_without_a_certificate(fleet):
    context = ssl.create_default_context(cafile=fleet.hosts.folder / "credentials" / "ca.pem")
    context.check_hostname = False
    with (
        socket.create_connection(("127.0.0.1", int(fleet.fleet.rpartition(":")[2])), timeout=120) as plain,
        pytest.raises((ssl.SSLError, ConnectionError)),
        context.wrap_socket(plain, suppress_ragged_eofs=False) as secured,
    ):
        secured.recv(1)


def test_a_host_with_other_credentials_is_told_so(fleet, tmp_path):
    assert main(["credentials", str(tmp_path)]) == 0
    refused = opverify("worker", fleet.fleet, "--credentials", tmp_path)
    assert (refused.returncode, "do not fit" in refused.stderr) == (2, True)


def test_a_host_with_another_version_is_refused_with_the_reason(fleet):
    script = "import opverify.version as v; v.__version__ = '0.0.1'; import opverify.service.cli as c; exit(c.main())"
    command = [sys.executable, "-P", "-c", script, "worker", fleet.fleet, *fleet.hosts.flags]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert refused.returncode == 2
    assert "refuses this host: the host has opverify 0.0.1" in refused.stderr
