"""The time to a verdict through the HTTP service and the command line: python -m benchmarks.cpu"""

import json
import subprocess
import sys
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from benchmarks.judging import right_outputs
from benchmarks.measure import header, row, seconds
from benchmarks.rows import case, fixed_rows, noise
from benchmarks.serving import Server, serving
from opverify import Client, load_cases
from opverify.formats import fixtures_folder
from opverify.oracle.generation.generator import int64s
from opverify.service.api.examples import CASES
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.types import wire
from opverify.types.candidate import BuiltInSpec
from opverify.types.case import Case
from opverify.types.request import VerifyRequest
from opverify.types.tensor import Tensor

_CLIENTS, _REQUESTS_PER_CLIENT = 16, 100


def _judging_body(given: Case) -> bytes:
    """A request to judge the right outputs, with every tensor spelt out as a user's would be."""
    inputs = [each and Tensor.from_numpy(each.numpy()) for each in given.inputs]
    request = VerifyRequest(**dict(given) | {"inputs": inputs, "outputs": right_outputs(given)})
    return wire.to_safetensors(request, wire.REQUEST_KEY)


def verdict_table(server: Server) -> None:
    header("row", "request, MB", "verdict over HTTP, ms")
    connection = server.connect()
    for each in fixed_rows(for_cpu=True):
        body = _judging_body(each)
        row(each.name, len(body) / 1e6, seconds(partial(connection.verify, body, wire.SAFETENSORS), 7) * 1e3)


def service_table(server: Server) -> None:
    header("what", "measured")
    small, connection = json.dumps(CASES["Bilinear Resize"]).encode(), server.connect()
    row("a small /v1/verify, median ms", f"{seconds(partial(connection.verify, small), 500) * 1e3:.2f}")

    def send_many(_client: int) -> None:
        own = server.connect()
        for _ in range(_REQUESTS_PER_CLIENT):
            own.verify(small)

    with ThreadPoolExecutor(_CLIENTS) as clients:
        elapsed = seconds(lambda: list(clients.map(send_many, range(_CLIENTS))), 3)
    row(f"the same from {_CLIENTS} clients, a second", _CLIENTS * _REQUESTS_PER_CLIENT / elapsed)
    with Client(server.url) as client:
        given = Case.model_validate(CASES["Bilinear Resize"])
        row("the same through opverify.Client, median ms", seconds(partial(client.verify, given), 200) * 1e3)

    seeds = str(fixtures_folder() / "seeds")
    for title, arguments in (
        ("opverify --help, s", ["--help"]),
        ("opverify check, 332 seed cases, s", ["check", seeds]),
        ("the same with --server, s", ["check", seeds, "--server", server.url]),
        ("opverify check, all fixtures, s", ["check"]),
    ):
        command = [sys.executable, "-m", "opverify", *arguments]
        run = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL, env=server.environment)
        row(title, f"{seconds(run, 1):.2f}")
    row("pipelines compiled for the 332 seed cases", _count_compiles(seeds))


def _count_compiles(path: str) -> int:
    with closing(Engine(Settings(workers=1))) as engine:
        for each in load_cases(path):
            engine.verify(each, BuiltInSpec())
        return int(engine.gpus.trusted.call("compiles"))


def memory_table(_: Server) -> None:
    header("judging a 1 GB output", "inputs and outputs, MB", "the server's peak, MB", "ratio", "s")
    large = [
        case("Resize", "Resize", [noise([1, 16, 2048, 2048]), None, None, int64s([1, 16, 4096, 4096])], mode="linear"),
        case("Pad", "Pad", [noise([1, 16, 4090, 4090]), int64s([0, 0, 3, 3] * 2)], mode="reflect"),
    ]
    for each in large:
        body = _judging_body(each)
        with serving() as fresh:
            started = time.perf_counter()
            fresh.connect().verify(body, wire.SAFETENSORS)
            elapsed, peak = time.perf_counter() - started, fresh.peak_bytes()
        row(each.name, len(body) / 1e6, peak / 1e6, peak / len(body), elapsed)


def main() -> None:
    tables = {"verdicts": verdict_table, "service": service_table, "memory": memory_table}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=list(tables), default=list(tables))
    for name in parser.parse_args().tables:
        with serving() as server:
            tables[name](server)


if __name__ == "__main__":
    main()
