"""How a fleet scales, and what its server and scheduler spend on a case. Every process is on this machine.

python -m benchmarks.fleet --workers 8,1 --cases 10000
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.serving import Connection
from opverify.oracle.generation.generator import Excluded
from opverify.service.fleet.security import make_credentials
from opverify.service.hunt.draft import Draft, draw
from opverify.types import wire
from opverify.types.case import Case
from opverify.types.run import RunRequest

_OPS = "Add,Relu,Sigmoid,Softmax,ReduceSum,Transpose,Concat,Slice,MatMul,MaxPool"
_POLL_SECONDS = 0.1
_JOIN_SECONDS = 300
_REQUESTS_PER_WORKER = 4


@dataclass
class Fleet:
    url: str
    server: psutil.Process
    workers: list[psutil.Process]

    def processor_seconds(self) -> dict[str, float]:
        (scheduler,) = (each for each in self.server.children() if each.cmdline()[-1].endswith("SchedulerProcess"))
        hosts = [process for worker in self.workers for process in (worker, *worker.children(recursive=True))]
        groups = {"server": [self.server], "scheduler": [scheduler], "hosts": hosts}
        return {name: sum(sum(each.cpu_times()[:2]) for each in group) for name, group in groups.items()}


def generated(ops: list[str], count: int, seed: int, dtype: str | None) -> list[Case]:
    """A hunt's small cases, of each operator in turn."""
    source, only = random.Random(seed), {"dtype": [dtype]} if dtype else {}
    cases: list[Case] = []
    while len(cases) < count:
        turn, op = divmod(len(cases), len(ops))
        with suppress(Excluded):
            cases.append(draw(ops[op], only, Draft("small", turn), source.randint).case)
    return cases


@contextmanager
def fleet_of(count: int, gpu_processes: int) -> Iterator[Fleet]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        make_credentials(folder / "credentials")
        environment = os.environ | {
            "OPVERIFY_DATA_DIR": str(folder),
            "OPVERIFY_CREDENTIALS": str(folder / "credentials"),
            "OPVERIFY_WORKERS": str(gpu_processes),
            # Real hosts do not share compiled shaders, and the second fleet must not find the first one's.
            "__GL_SHADER_DISK_CACHE": "0",
            "MESA_SHADER_CACHE_DISABLE": "true",
        }

        def start(*arguments: str) -> "subprocess.Popen[str]":
            command = [sys.executable, "-m", "opverify", *arguments]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment))
            stack.callback(process.kill)
            return process

        server = start("serve", "--port", "0", "--fleet", "127.0.0.1:0")
        assert server.stdout
        address, url = server.stdout.readline().split()[-1], server.stdout.readline().split()[3]
        workers = [start("worker", address, "--name", f"host{number}") for number in range(count)]
        fleet = Fleet(url, psutil.Process(server.pid), [psutil.Process(worker.pid) for worker in workers])
        _wait_for_hosts(fleet)
        yield fleet


def _wait_for_hosts(fleet: Fleet) -> None:
    connection, deadline = Connection(fleet.url), time.monotonic() + _JOIN_SECONDS
    while time.monotonic() < deadline:
        devices = connection.call("GET", "/v1/devices")[1]["devices"]
        if len({device["host"] for device in devices} - {None}) == len(fleet.workers):
            return
        time.sleep(_POLL_SECONDS)
    raise SystemExit("the workers did not join")


def run(fleet: Fleet, cases: list[Case], patience: float) -> dict[str, object]:
    """One run, timed from when the server has stored its cases. It is cancelled after `patience` seconds."""
    connection = Connection(fleet.url)
    body = wire.to_safetensors(RunRequest(cases=cases, devices=["host"]), wire.REQUEST_KEY)
    posted = time.monotonic()
    path = "/v1/runs/" + connection.call("POST", "/v1/runs", body, wire.SAFETENSORS)[1]["id"]
    started, before = time.monotonic(), fleet.processor_seconds()
    while (state := connection.call("GET", path)[1])["state"] == "running" and time.monotonic() < started + patience:
        time.sleep(_POLL_SECONDS)
    seconds, done = time.monotonic() - started, sum(state["counts"].values())
    costs = _costs(fleet, before, done)
    connection.call("POST", f"{path}/cancel")
    times = {"upload_seconds": round(started - posted, 2), "seconds": round(seconds, 2)}
    return {"counts": state["counts"], **times, "cases_per_second": round(done / seconds, 1), **costs}


def one_by_one(fleet: Fleet, cases: list[Case]) -> dict[str, object]:
    """A request for each case, as `check --server` and `hunt --server` send them."""
    bodies = [json.dumps(case.model_dump(mode="json") | {"device": "host"}).encode() for case in cases]
    threads = _REQUESTS_PER_WORKER * len(fleet.workers)

    def send(first: int) -> None:
        connection = Connection(fleet.url)
        for body in bodies[first::threads]:
            status, reply = connection.call("POST", "/v1/verify?outputs=false", body)
            if status != 200:
                raise SystemExit(f"a case was refused: {reply}")

    started, before = time.monotonic(), fleet.processor_seconds()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(send, range(threads)))
    rate = len(cases) / (time.monotonic() - started)
    return {"cases_per_second": round(rate, 1), **_costs(fleet, before, len(cases))}


def _costs(fleet: Fleet, before: dict[str, float], cases: int) -> dict[str, float]:
    """Milliseconds of processor time for each case."""
    after = fleet.processor_seconds()
    return {f"{name}_ms": round(1000 * (after[name] - before[name]) / max(cases, 1), 3) for name in after}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", default="8,1", help="the sizes of the fleets")
    parser.add_argument("--gpu-processes", type=int, default=2, help="of each worker")
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--ops", default=_OPS)
    parser.add_argument("--dtype", help="confines the cases to one dtype")
    parser.add_argument("--warm-up", type=int, default=0, help="other cases for each worker, before the timing")
    parser.add_argument("--requests", type=int, default=0, help="cases for each worker that are then sent one by one")
    parser.add_argument("--patience", type=float, default=3600, help="seconds after which a run is cut short")
    options = parser.parse_args()
    ops = options.ops.split(",")
    sizes = [int(size) for size in options.workers.split(",")]
    with ExitStack() as stack, ThreadPoolExecutor() as pool:

        def prepare(size: int) -> Fleet:
            fleet = stack.enter_context(fleet_of(size, options.gpu_processes))
            if options.warm_up:
                warmed = run(fleet, other_cases.result()[: options.warm_up * size], options.patience)
                print(f"{size} workers, warming up: {warmed}", flush=True)
            return fleet

        other_cases = pool.submit(generated, ops, options.warm_up * max(sizes), 1, options.dtype)
        cases = pool.submit(generated, ops, options.cases, 0, options.dtype)
        # The fleets start side by side, and are then timed one after another.
        for size, fleet in zip(sizes, list(pool.map(prepare, sizes)), strict=True):
            print(f"{size} workers: {run(fleet, cases.result(), options.patience)}", flush=True)
            if options.requests:
                sent = one_by_one(fleet, cases.result()[: options.requests * size])
                print(f"{size} workers, one request for each case: {sent}", flush=True)


if __name__ == "__main__":
    main()
