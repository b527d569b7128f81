"""Real servers and workers on loopback, for the tests of fleets."""

import os
import subprocess
import sys
from contextlib import contextmanager

from tests.conftest import serving
from tests.support import eventually

# A host on which things go wrong on demand, by the name of the case. Each case that it judges leaves a line in a file.
_TEST_HOST = """
import os, sys, time
from opverify.service.cli import main
from opverify.service.verification.engine import Engine
from opverify.service.workers.gpu_host import GpuHost

verify, devices, run = Engine.verify, GpuHost.devices, GpuHost.run
is_odd = "ODD_DRIVER" in os.environ

def verify_or_misbehave(self, case, *arguments, **options):
    with open(os.environ["JUDGED"], "a") as file:
        print(case.name, file=file)
    if case.name == "deadly":
        os._exit(1)
    while case.name == "slow" and os.path.exists(os.environ["HOLD"]):
        time.sleep(0.02)
    return verify(self, case, *arguments, **options)

def run_wrongly(self, device, job):
    if job.inputs[0].size == 12:
        job.inputs[0] = job.inputs[0] * 0
    return run(self, device, job)

Engine.verify = verify_or_misbehave
if is_odd:
    GpuHost.devices = lambda self: [each.model_copy(update={"driver": "odd"}) for each in devices(self)]
    GpuHost.run = run_wrongly
sys.exit(main(sys.argv[1:]))
"""


class Hosts:
    """Starts workers, and kills those that are left at the end."""

    def __init__(self, folder, address, *flags):
        self.folder, self.address, self.flags, self.processes = folder, address, flags, {}
        self.hold = folder / "hold"
        """While this file exists, cases called "slow" do not end."""

    def start(self, name, **environment):
        files = {"JUDGED": str(self.folder / f"{name}.judged"), "HOLD": str(self.hold)}
        command = [sys.executable, "-P", "-c", _TEST_HOST, "worker", self.address, "--name", name, *self.flags]
        self.processes[name] = subprocess.Popen(command, env=os.environ | files | environment)

    def judged(self, name):
        file = self.folder / f"{name}.judged"
        return file.read_text().splitlines() if file.exists() else []

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()


def hosts_of(server):
    return sorted({device["host"] for device in server.get("/v1/devices").json()["devices"]} - {None})


def wait_for_hosts(server, *names):
    eventually(lambda: hosts_of(server) == sorted(names), patience=300)


@contextmanager
def fleet_server(folder, address="127.0.0.1:0", *flags, **settings):
    """The client that it yields has `fleet`, the scheduler's address."""
    with serving(folder / "data", "--fleet", address, *flags, **settings) as server:
        server.fleet = next(line for line in server.banner if line.startswith("the fleet is at ")).split()[-1]
        yield server
