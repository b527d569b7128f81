"""The time to judge a right output of each operator: python -m benchmarks.judging [--against EARLIER.json]"""

import json
import statistics
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.measure import header, row
from benchmarks.operators import operator_rows
from benchmarks.rows import case, noise
from opverify.oracle.core.operator import resolve
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.types.candidate import OutputsSpec
from opverify.types.case import Case
from opverify.types.tensor import Tensor

_REPEATS = 3


def _rows() -> Iterator[Case]:
    """One large row for each operator, then shapes from models, then tiny cases that show the fixed costs."""
    yield from operator_rows()
    for dtype in ("float16", "float32"):
        x, scale = noise([512, 4096], dtype), noise([4096], dtype, 2)
        image, filters = noise([1, 512, 28, 28], dtype), noise([512, 512, 3, 3], dtype, 2)
        yield case(f"{dtype} prefill", "MatMul", [x, noise([4096, 4096], dtype, 2)])
        yield case(f"{dtype} decode", "MatMul", [noise([1, 4096], dtype), noise([4096, 11008], dtype, 2)])
        yield case(f"{dtype} deep convolution", "Conv", [image, filters], pads=[1] * 4)
        yield case(f"{dtype} vocabulary", "Softmax", [noise([32, 128256], dtype)])
        yield case(f"{dtype} layer normalisation", "LayerNormalization", [x, scale, scale])
    for op, inputs in (("MatMul", 2), ("Softmax", 1), ("LayerNormalization", 3), ("Gelu", 1)):
        yield case(f"small {op}", op, [noise([8, 8], seed=seed) for seed in range(inputs)], 20)


def right_outputs(given: Case) -> list[Tensor]:
    return [Tensor.from_numpy(answer.rounded()) for answer in resolve(given).answers()]


def _cpu_seconds(engine: Engine, given: Case) -> float:
    """The best processor time after a warm-up. Other work on the machine disturbs it less than it does the clock."""
    spec = OutputsSpec(outputs=right_outputs(given))
    times = []
    for _ in range(_REPEATS + 1):
        started = time.process_time()
        status = engine.verify(given, spec).verdict.status
        times.append(time.process_time() - started)
        assert status == "pass", given.name
    return min(times[1:])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a comma-separated list of texts, one of which a row's name holds")
    parser.add_argument("--json", type=Path, help="writes the times")
    parser.add_argument("--against", type=Path, help="the times of another version")
    options = parser.parse_args()
    earlier = json.loads(options.against.read_text()) if options.against else {}
    times = {}
    header("row", "judging, CPU ms", "times the earlier")
    with closing(Engine(Settings())) as engine:
        for each in _rows():
            name = each.name or each.op
            if any(text in name for text in options.only.split(",")):
                times[name] = _cpu_seconds(engine, each)
                row(name, times[name] * 1e3, f"{times[name] / earlier[name]:.2f}" if name in earlier else None)
    if ratios := [times[name] / earlier[name] for name in times if name in earlier]:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")
    if options.json:
        options.json.write_text(json.dumps(times))


if __name__ == "__main__":
    main()
