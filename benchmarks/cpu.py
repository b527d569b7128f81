"""The oracle, the HTTP service and the command line on this machine's CPU: python -m benchmarks.cpu"""

import json
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
from onnx.reference import ReferenceEvaluator

from benchmarks.measure import header, mean, row, seconds
from benchmarks.operators import operator_rows
from benchmarks.rows import case, family_rows, fixed_rows, noise
from benchmarks.serving import Server, serving
from opverify import Client, load_cases
from opverify.formats import fixtures_folder
from opverify.formats.onnx_model import to_model
from opverify.oracle.core.operator import resolve
from opverify.oracle.generation.generator import int64s
from opverify.oracle.judging.judge import judge
from opverify.service.api.examples import CASES
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.types import wire
from opverify.types.case import Case, VerifyRequest
from opverify.types.dtypes import Array
from opverify.types.run import Submission
from opverify.types.tensor import Tensor

_PATIENCE = 10
"""Seconds for one call of the peer."""


def _oracle(given: Case) -> list[Array]:
    return [answer.rounded() for answer in resolve(given).answers()]


def _reference(given: Case) -> Callable[[], list[Array]]:
    operator = resolve(given)
    evaluator = ReferenceEvaluator(to_model(given, operator.node.attributes, operator.outputs))
    feeds = {f"input{n}": tensor.numpy() for n, tensor in enumerate(given.inputs) if tensor is not None}
    return partial(evaluator.run, None, feeds)  # type: ignore[return-value]


def _judging_body(given: Case) -> tuple[bytes, Array]:
    """With every tensor spelt out, as a user's would be."""
    (output,) = _oracle(given)
    inputs = [each and Tensor.from_numpy(each.numpy()) for each in given.inputs]
    request = VerifyRequest(**dict(given) | {"inputs": inputs, "outputs": [Tensor.from_numpy(output)]})
    return wire.to_safetensors(request, wire.REQUEST_KEY), output


def oracle_table(server: Server) -> None:
    header("row", "oracle, ms", "onnx.reference, ms", "judging over HTTP, ms", "reference + assert_allclose, ms")
    connection, over_oracle, over_http = server.connect(), [], []
    for each in fixed_rows(for_cpu=True):
        reference = _reference(each)
        ours, theirs = seconds(partial(_oracle, each), 9), seconds(reference, 3)
        body, output = _judging_body(each)

        def by_hand(reference: Callable[[], list[Array]] = reference, output: Array = output) -> None:
            np.testing.assert_allclose(output, reference()[0], rtol=1e-3, atol=1e-5)

        judged, asserted = seconds(partial(connection.verify, body, wire.SAFETENSORS), 7), seconds(by_hand, 3)
        row(each.name, ours * 1e3, theirs * 1e3, judged * 1e3, asserted * 1e3)
        if each.op == "Resize":
            over_oracle.append(theirs / ours)
            over_http.append(asserted / judged)
    print(f"\nResize: the oracle is {mean(over_oracle)}; judging is {mean(over_http)}")


def peer_table(rows: Iterable[Case]) -> None:
    """Both sides give row-major arrays, as a reply needs: a strided view of the peer's is laid out on its time."""
    header("row", "oracle, ms", "onnx.reference, ms", "times as fast", "judging, ms", "the peer's output")
    for each in rows:
        ours, theirs, ratio, verdict = _warm_seconds(partial(_oracle, each)), None, None, None
        try:
            theirs, outputs = _time_reference(each)
            ratio, verdict = f"{theirs / ours:.2f}", judge(resolve(each), outputs).status
        except TimeoutError:
            ratio = f"over {_PATIENCE / ours:.0f}"
        except (NotImplementedError, TypeError):
            ratio = "the peer refuses"
        received = [np.array(output) for output in (outputs if verdict == "pass" else _oracle(each))]
        judged = _warm_seconds(partial(_judge, each, received))
        row(each.name, f"{ours * 1e3:.2f}", theirs and f"{theirs * 1e3:.2f}", ratio, judged * 1e3, verdict)


def _warm_seconds(work: Callable[[], object]) -> float:
    """In a virtual machine the first several calls may get pages that the host has yet to provide."""
    work()
    warm = time.perf_counter() + 0.4
    while time.perf_counter() < warm:
        work()
    return seconds(work, 9)


def _judge(given: Case, outputs: list[Array]) -> None:
    assert judge(resolve(given), outputs).ok


def _time_reference(given: Case) -> tuple[float, list[Array]]:
    """As the oracle is timed, unless one call takes seconds. Some loop over elements in Python for hours."""
    reference = _reference(given)

    def laid_out() -> list[Array]:
        return [np.asarray(each, order="C") for each in reference()]

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_PATIENCE)
    try:
        started, outputs = time.perf_counter(), laid_out()
        first = time.perf_counter() - started
    finally:
        signal.alarm(0)
    return first if first > 1 else _warm_seconds(laid_out), outputs


def service_table(server: Server) -> None:
    header("what", "measured")
    small, connection = json.dumps(CASES["Bilinear Resize"]).encode(), server.connect()
    row("a small /v1/verify, median ms", f"{seconds(partial(connection.verify, small), 500) * 1e3:.2f}")
    with ThreadPoolExecutor(16) as clients:

        def hammer(_: int) -> None:
            own = server.connect()
            for _ in range(100):
                own.verify(small)

        row("the same from 16 clients, a second", 1600 / seconds(lambda: list(clients.map(hammer, range(16))), 3))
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
            engine.verify(each, Submission())
        return int(engine.gpus.trusted.call("compiles"))


def memory_table(_: Server) -> None:
    header("judging a 1 GB output", "inputs and outputs, MB", "the server's peak, MB", "ratio", "s")
    large = [
        case("Resize", "Resize", [noise([1, 16, 2048, 2048]), None, None, int64s([1, 16, 4096, 4096])], mode="linear"),
        case("Pad", "Pad", [noise([1, 16, 4090, 4090]), int64s([0, 0, 3, 3] * 2)], mode="reflect"),
    ]
    for each in large:
        body, _output = _judging_body(each)
        with serving() as fresh:
            started = time.perf_counter()
            fresh.connect().verify(body, wire.SAFETENSORS)
            elapsed, peak = time.perf_counter() - started, fresh.peak_bytes()
        row(each.name, len(body) / 1e6, peak / 1e6, peak / len(body), elapsed)


def main() -> None:
    served = {"oracle": oracle_table, "service": service_table, "memory": memory_table}
    rows = {"families": (each for _, each in family_rows()), "operators": operator_rows()}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=[*served, *rows], default=[*served, *rows])
    parser.add_argument("--rows", nargs="+", default=[""], help="of families and operators, those whose name holds one")
    arguments = parser.parse_args()
    for name in arguments.tables:
        if name in rows:
            peer_table(each for each in rows[name] if any(part in (each.name or "") for part in arguments.rows))
        else:
            with serving() as server:
                served[name](server)


if __name__ == "__main__":
    main()
