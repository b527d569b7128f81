"""Hosts, schedulers and servers that go down, and a cluster that opverify did not start."""

import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing

import psutil

from tests.conftest import serving
from tests.service.fleets import Hosts, fleet_server, hosts_of, wait_for_hosts
from tests.service.test_runs import PAD, ended
from tests.support import eventually

SLOW = PAD | {"name": "slow"}


def start_run(server, cases, device):
    return server.post("/v1/runs", json={"cases": cases, "devices": [device]}).json()["id"]


def results_of(server, run):
    assert ended(server, run)["state"] == "done"
    return server.get(f"/v1/runs/{run}/results").json()["results"]


def test_a_deadly_case_takes_two_hosts_at_most_and_only_its_own_result(tmp_path):
    with (
        fleet_server(tmp_path, host_silence=600, host_wait=0) as server,
        closing(Hosts(tmp_path, server.fleet)) as hosts,
    ):
        for name in "abc":
            hosts.start(name)
        wait_for_hosts(server, *"abc")
        results = results_of(server, start_run(server, [PAD] * 5 + [PAD | {"name": "deadly"}] + [PAD] * 94, "all"))
        assert Counter(each.get("code") or each["status"] for each in results) == {"pass": 99, "host_lost": 1}
        assert "went down while it held this case" in results[5]["message"]
        (survivor,) = hosts_of(server)
        assert {cell["device"] for cell in server.get("/v1/matrix").json()["cells"]} <= {f"{survivor}/gpu0"}

        # With the last host gone, every case of a run says why it did not run.
        hosts.hold.touch()
        run = start_run(server, [SLOW] * 100, survivor)
        eventually(lambda: "slow" in hosts.judged(survivor))
        hosts.processes[survivor].kill()
        results = results_of(server, run)
        assert [(each["status"], each["code"]) for each in results] == [("error", "no_host")] * 100
        assert "no device like it has joined within 0 s" in results[0]["message"]
        assert server.get(f"/v1/runs/{run}/results/0/case").json()["name"] == "slow"


def test_a_run_survives_a_hung_host_a_killed_scheduler_and_a_killed_server(tmp_path):
    with ExitStack() as stack:
        first = stack.enter_context(fleet_server(tmp_path, host_silence=5, host_wait=600))
        hosts = stack.enter_context(closing(Hosts(tmp_path, first.fleet)))
        hosts.start("a")
        hosts.start("b")
        wait_for_hosts(first, "a", "b")

        # The cases are for a alone, until it hangs.
        hosts.hold.touch()
        run = start_run(first, [PAD] * 20 + [SLOW] * 80, "a/gpu0")
        eventually(lambda: "slow" in hosts.judged("a"))
        hosts.processes["a"].send_signal(signal.SIGSTOP)
        eventually(lambda: "slow" in hosts.judged("b"))
        assert "a" not in hosts_of(first)

        (scheduler,) = (
            each for each in psutil.Process(first.process.pid).children() if "fleet" in str(each.cmdline()[-1])
        )
        seen = hosts.judged("b").count("slow")
        scheduler.kill()
        eventually(lambda: hosts.judged("b").count("slow") > seen)

        first.process.kill()
        first.process.wait()
        eventually(lambda: not _is_listened_to(first.fleet))
        hosts.hold.unlink()
        second = stack.enter_context(fleet_server(tmp_path, first.fleet, host_silence=600, host_wait=600))
        results = results_of(second, run)
        assert [(each["position"], each["status"]) for each in results] == [(n, "pass") for n in range(100)]
        assert results[-1]["device"] == "b/gpu0"

        hosts.processes["a"].send_signal(signal.SIGCONT)
        wait_for_hosts(second, "a", "b")


def _is_listened_to(address):
    port = int(address.rpartition(":")[2])
    return any(each.status == "LISTEN" and each.laddr.port == port for each in psutil.net_connections("tcp"))


def test_a_cluster_that_exists_already(tmp_path):
    script = (
        "import sys; from distributed import LocalCluster\n"
        "cluster = LocalCluster(n_workers=1, processes=False, protocol='tcp', host='127.0.0.1', scheduler_port=0,"
        " dashboard_address=None, memory_limit=0)\n"
        "print(cluster.scheduler_address, flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cluster:
        try:
            with serving(tmp_path, "--cluster", cluster.stdout.readline().decode().strip()) as server:
                wait_for_hosts(server, "0")
                results = results_of(server, start_run(server, [PAD] * 40, "0/gpu0"))
                assert {(each["status"], each["device"]) for each in results} == {("pass", "0/gpu0")}
        finally:
            cluster.kill()
