"""The time and memory that judging takes on the nine rows of language models: python -m benchmarks.language

Each output is judged in a new process, as a user's command would. Its peak is that of the whole process.
"""

import multiprocessing
import resource
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from benchmarks.in_float16 import outputs_in_float16
from benchmarks.measure import header, row
from benchmarks.memory import ALLOWED, OUTPUTS
from benchmarks.rows import family_rows
from opverify.oracle.core.operator import resolve
from opverify.oracle.ops.block_quantised.weights import reversed_in_bytes
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.types.candidate import OutputsSpec
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor

_MOST_SECONDS = 20
_SPARE_BYTES = 500 * 10**6
"""Beside ALLOWED times the case's bytes."""
_Returned = TypeVar("_Returned")


def _right(case: Case) -> list[Array]:
    return [answer.rounded() for answer in resolve(case).answers()]


def _with_a_fault(case: Case) -> list[Array]:
    """A wrong scale, the wrong nibble first, the wrong layout of pairs, or a skip that is not added."""
    inputs, attributes = list(case.inputs), dict(case.attributes)
    second = resolve(case).node.input(1).numpy()
    if "Attention" in case.op:
        attributes["scale"] = resolve(case).node.input("query").shape[-1] ** -0.5
    elif "Rotary" in case.op:
        attributes["interleaved"] = 1
    else:
        inputs[1] = Tensor.from_numpy(reversed_in_bytes(second, 4) if "NBits" in case.op else np.zeros_like(second))
    return _right(case.model_copy(update={"inputs": inputs, "attributes": attributes}))


def _garbage(case: Case) -> list[Array]:
    """No suspect explains it, so all are tried."""
    return [OUTPUTS["garbage"](each) for each in _right(case)]


_KINDS: dict[str, tuple[Callable[[Case], list[Array]], list[str]]] = {
    "right": (_right, ["pass"]),
    # A fused normalisation may round to float16 between its steps anyway.
    "float16": (lambda case: outputs_in_float16(resolve(case)), ["ambiguous", "pass"]),
    "wrong": (_with_a_fault, ["fail"]),
    "garbage": (_garbage, ["fail"]),
}
"""How each kind of output is made, and the statuses that it may get."""


@dataclass(frozen=True)
class _Judged:
    status: str
    causes: list[str]
    seconds: float
    processor_seconds: float
    peak_bytes: int


def _write_outputs(case: Case, kinds: list[str], folder: Path) -> None:
    for kind in kinds:
        np.savez(folder / kind, *_KINDS[kind][0](case))


def _judge(case: Case, file: Path) -> _Judged:
    for tensor in filter(None, case.inputs):
        tensor.numpy()  # Generating the inputs is not timed.
    spec = OutputsSpec(outputs=[Tensor.from_numpy(each) for each in np.load(file).values()])
    with closing(Engine(Settings())) as engine:
        started, processor_started = time.perf_counter(), time.process_time()
        verdict = engine.verify(case, spec).verdict
        seconds = time.perf_counter() - started, time.process_time() - processor_started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _Judged(verdict.status, verdict.readings + [each.cause for each in verdict.diagnosis], *seconds, peak)


def _in_new_process(work: Callable[..., _Returned], *arguments: Any) -> _Returned:
    """A process inherits its parent's peak, so this one must never hold a tensor."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a comma-separated list of texts, one of which a row's name holds")
    parser.add_argument("--outputs", nargs="+", choices=_KINDS, default=["right", "float16", "wrong"])
    options = parser.parse_args()
    header("row", "output", "verdict", "s", "processor s", "peak, MB", "allowed, MB")
    misses = []
    for _, case in family_rows("language_rows"):
        if not any(text in str(case.name) for text in options.only.split(",")):
            continue
        allowed = ALLOWED * resolve(case).nbytes + _SPARE_BYTES
        with TemporaryDirectory() as folder:
            _in_new_process(_write_outputs, case, options.outputs, Path(folder))
            for kind in options.outputs:
                found = _in_new_process(_judge, case, Path(folder, f"{kind}.npz"))
                verdict = ", ".join([found.status, *found.causes])
                figures = found.seconds, found.processor_seconds, found.peak_bytes / 1e6, allowed / 1e6
                row(case.name, kind, verdict, *figures)
                if found.status not in _KINDS[kind][1] or found.seconds > _MOST_SECONDS or found.peak_bytes > allowed:
                    misses.append(f"{case.name} ({kind})")
    print(f"\nMisjudged, over {_MOST_SECONDS} s or over the memory allowed: {', '.join(misses) or 'none'}")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
