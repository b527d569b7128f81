"""Mixed load on a server of its own, on loopback, beside one huge case: python -m benchmarks.soak"""

import json
import math
import random
import statistics
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import header, row, seconds
from benchmarks.rows import noise
from benchmarks.serving import Connection, Server, memory_of, serving
from opverify import Tensor, load_cases
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.judge import judge
from opverify.service.api.examples import CASES
from opverify.types import wire
from opverify.types.request import VerifyRequest
from opverify.types.verdict import Status

_CLIENTS = 32
_ROUNDS = 10
_MOST_FIXTURE_ELEMENTS = 20_000


def _listed(dtype: str, values: list[int]) -> dict[str, Any]:
    return {"dtype": dtype, "shape": [len(values)], "values": values}


def _pad_request(connection: Connection, source: random.Random) -> bool:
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


class _Exchange(NamedTuple):
    request: VerifyRequest
    statuses: list[Status]
    """Those that the reply may have."""


@cache
def _exchanges() -> list[_Exchange]:
    """For each small bundled case, of every operator: the built-in kernels, right outputs, and shifted ones."""
    exchanges = []
    for case in load_cases():
        operator = resolve(case)
        if sum(tensor.size for tensor in [*case.inputs, *operator.outputs] if tensor) > _MOST_FIXTURE_ELEMENTS:
            continue
        exchanges.append(_Exchange(VerifyRequest(**dict(case)), ["pass", "ambiguous"]))
        right = [answer.rounded() for answer in operator.answers()]
        for outputs in (right, [np.roll(each, 1) for each in right]):
            request = VerifyRequest(**dict(case), outputs=[Tensor.from_numpy(each) for each in outputs])
            exchanges.append(_Exchange(request, [judge(operator, outputs).status]))
    return exchanges


def _fixture_request(connection: Connection, source: random.Random) -> bool:
    """Whether the verdict is right. The request goes as JSON or as safetensors."""
    request, statuses = source.choice(_exchanges())
    if source.random() < 0.5:
        _, verdict = connection.call("POST", "/v1/verify", request.model_dump_json(exclude_defaults=True).encode())
    else:
        _, verdict = connection.call("POST", "/v1/verify", wire.to_safetensors(request, "case"), wire.SAFETENSORS)
    is_right = verdict.get("status") in statuses
    if not is_right:
        print(f"{request.op} {request.name}: {verdict.get('message') or verdict}", file=sys.stderr)
    return is_right


def _conversion_request(connection: Connection, source: random.Random) -> bool:
    """Whether a test.json of Hugging Face's comes back with its own values."""
    x = [source.randrange(1 << 10) for _ in range(source.randint(1, 40))]
    tensor = {"dtype": "float32", "shape": [len(x)]}
    inputs = {"xT": tensor | {"data": {"kind": "values", "values": x}}}
    file = {"op": "com.microsoft.FastGelu", "cases": [{"name": "one", "inputs": inputs, "outputs": {"yT": tensor}}]}
    body = json.dumps({"name": "test.json", "text": json.dumps(file)}).encode()
    (converted,) = connection.call("POST", "/v1/convert", body)[1]["cases"]
    return bool(json.loads(converted)["inputs"][0]["values"] == x)


def _wrong_replies(server: Server, requests: int, seed: int) -> int:
    connection, source = server.connect(), random.Random(seed)
    kinds = source.choices([_pad_request, _fixture_request, _conversion_request], weights=[5, 4, 1], k=requests)
    return sum(not request(connection, source) for request in kinds)


def _workers(server: Server) -> list[int]:
    return [
        int(pid) for file in Path(f"/proc/{server.pid}/task").glob("*/children") for pid in file.read_text().split()
    ]


def load_table(server: Server, requests: int) -> None:
    header("requests", "wrong", "a second", "server, MB", "workers, MB")
    per_client = math.ceil(requests / (_ROUNDS * _CLIENTS))
    per_round, wrong = per_client * _CLIENTS, 0
    # Made before the clock starts, and once.
    _exchanges()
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
    # Its shader is compiled here, and not while it is timed.
    small()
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
        "attention over 10^7 tokens": {"op": "Attention", "inputs": [noise([1, 1, 10**7, 8])] * 3},
        "an LSTM of 10^8 steps": {
            "op": "LSTM",
            "attributes": {"hidden_size": 1024},
            "inputs": [noise([10**8, 1, 1]), noise([1, 4096, 1]), noise([1, 4096, 1024])],
        },
        "MatMulNBits with 10^12 weights": {
            "op": "com.microsoft.MatMulNBits",
            "attributes": {"K": 10**6, "N": 10**6, "block_size": 32},
            "inputs": [noise([1, 10**6]), noise([10**6, 31250, 16], "uint8"), noise([10**6, 31250])],
        },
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
