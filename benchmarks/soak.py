"""Mixed load on a server of its own, on loopback, beside one huge case: python -m benchmarks.soak"""

import json
import math
import random
import statistics
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import header, row, seconds
from benchmarks.rows import noise
from benchmarks.serving import Connection, Server, memory_of, serving
from opverify.service.api.examples import CASES

_CLIENTS = 32
_ROUNDS = 10


def _listed(dtype: str, values: list[int]) -> dict[str, Any]:
    return {"dtype": dtype, "shape": [len(values)], "values": values}


def _one_request(connection: Connection, source: random.Random) -> bool:
    """Whether the reply is right. Each request has values of its own, so a reply that belongs to another shows."""
    x = [source.randrange(1, 1 << 20) for _ in range(source.randint(1, 40))]
    before = source.randint(0, 5)
    case = {"op": "Pad", "inputs": [_listed("int32", x), _listed("int64", [before, 0])]}
    padded = [0] * before + x

    def post(path: str, **changes: Any) -> tuple[int, Any]:
        return connection.call("POST", path, json.dumps(case | changes).encode())

    def verifies_as(status: str, **changes: Any) -> bool:
        _, reply = post("/v1/verify", **changes)
        (output,) = reply["outputs"]
        has_own_values = output["oracle"]["values"] == padded and output["actual"]["values"][:-1] == padded[:-1]
        return bool(reply["status"] == status and has_own_values)

    match source.choice(["kernels", "kernels", "oracle", "right", "wrong", "invalid", "health"]):
        case "kernels":
            return verifies_as("pass")
        case "right":
            return verifies_as("pass", outputs=[_listed("int32", padded)])
        case "wrong":
            return verifies_as("fail", outputs=[_listed("int32", [*padded[:-1], -1])])
        case "oracle":
            _, reply = post("/v1/oracle")
            return bool(reply["outputs"][0]["values"] == padded)
        case "invalid":
            opset = 1000 + x[0]
            status, reply = post("/v1/verify", opset=opset)
            return status == 422 and str(opset) in reply["detail"]
        case _:
            return connection.call("GET", "/healthz")[0] == 200


def _wrong_replies(server: Server, requests: int, seed: int) -> int:
    connection, source = server.connect(), random.Random(seed)
    return sum(not _one_request(connection, source) for _ in range(requests))


def _workers(server: Server) -> list[int]:
    return [
        int(pid) for file in Path(f"/proc/{server.pid}/task").glob("*/children") for pid in file.read_text().split()
    ]


def load_table(server: Server, requests: int) -> None:
    header("requests", "wrong", "a second", "server, MB", "workers, MB")
    per_client = math.ceil(requests / (_ROUNDS * _CLIENTS))
    per_round, wrong = per_client * _CLIENTS, 0
    with ThreadPoolExecutor(_CLIENTS) as clients:
        for turn in range(_ROUNDS):
            seeds = range(turn * _CLIENTS, (turn + 1) * _CLIENTS)
            started = time.perf_counter()
            wrong += sum(clients.map(partial(_wrong_replies, server, per_client), seeds))
            rate = per_round / (time.perf_counter() - started)
            worker_bytes = sum(map(memory_of, _workers(server)))
            row(f"{(turn + 1) * per_round:,}", wrong, rate, memory_of(server.pid) / 1e6, worker_bytes / 1e6)
    if wrong:
        raise SystemExit("some replies were wrong")


def beside_huge_table(server: Server) -> None:
    header("beside a 1 GB Resize", "median, ms", "slowest, ms")
    huge: dict[str, Any] = {"op": "Resize", "attributes": {"mode": "linear"}}
    huge["inputs"] = [noise([1, 16, 2048, 2048]), None, _listed("float32", [1, 1, 2, 2])]
    connection = server.connect()
    small = partial(connection.verify, json.dumps(CASES["Bilinear Resize"]).encode())
    calls: dict[str, Callable[[], object]] = {
        "/healthz": partial(connection.call, "GET", "/healthz"),
        "a small /v1/verify": small,
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(server.connect().verify, json.dumps(huge).encode())
        while not running.done():
            for name, call in calls.items():
                started = time.perf_counter()
                call()
                times[name].append((time.perf_counter() - started) * 1e3)
            time.sleep(0.02)
        running.result()
    for name, taken in times.items():
        row(name, statistics.median(taken), max(taken))


def growth_table(server: Server) -> None:
    header("job", "1x, ms", "10x, ms", "ratio")
    connection, pad = server.connect(), CASES["Reflecting Pad"]

    def resize(planes: int) -> None:
        inputs = [noise([planes, 512, 512]), None, _listed("float32", [1, 2, 2])]
        connection.verify(json.dumps({"op": "Resize", "attributes": {"mode": "linear"}, "inputs": inputs}).encode())

    def run(cases: int) -> None:
        started = connection.call("POST", "/v1/runs", json.dumps({"cases": [pad] * cases}).encode())[1]["id"]
        while connection.call("GET", f"/v1/runs/{started}")[1]["state"] == "running":
            time.sleep(0.02)

    def overview(runs: int) -> float:
        while len(connection.call("GET", "/v1/runs?limit=1000")[1]["runs"]) < runs:
            for _ in range(10):
                connection.call("POST", "/v1/runs", json.dumps({"cases": [pad]}).encode())
        return seconds(lambda: [connection.call("GET", path) for path in ("/v1/runs?limit=6", "/v1/matrix")])

    for name, small, large in (
        ("verifying 4 and 40 planes of 1024x1024", seconds(partial(resize, 4), 3), seconds(partial(resize, 40), 3)),
        ("the overview with 100 and 1,000 runs stored", overview(100), overview(1000)),
        ("a run of 300 and 3,000 cases", seconds(partial(run, 300), 1), seconds(partial(run, 3000), 1)),
    ):
        row(name, small * 1e3, large * 1e3, large / small)


def refusal_table(server: Server) -> None:
    header("a tiny request for", "status", "ms")
    blur = {"mode": "linear", "antialias": 1}
    bodies = {
        "a generator of 10^15 elements": {"op": "GlobalMaxPool", "inputs": [noise([10**5] * 3)]},
        "a scale of 10^9": {"op": "Resize", "inputs": [noise([9000, 9000]), None, _listed("float32", [10**9] * 2)]},
        "pads of 2^62": {"op": "Pad", "inputs": [noise([10**8]), _listed("int64", [2**62] * 2)]},
        "an antialias ratio of 10^6": {
            "op": "Resize",
            "attributes": blur,
            "inputs": [noise([10**8]), None, None, _listed("int64", [100])],
        },
    }
    for name, body in bodies.items():
        call = partial(server.connect().call, "POST", "/v1/verify", json.dumps(body).encode())
        row(name, call()[0], seconds(call) * 1e3)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    requests = parser.parse_args().requests
    with serving() as server:
        load_table(server, requests)
        for table in (beside_huge_table, growth_table, refusal_table):
            table(server)


if __name__ == "__main__":
    main()
