"""The peak memory of judging and diagnosing each operator, over its case's bytes: python -m benchmarks.memory

A case of about a megabyte stands for a large one, because all that the oracle takes at a time or keeps is shrunk
with it. `--full` takes the large rows of benchmarks/operators.py as they are instead.
"""

import random
import tracemalloc
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pkgutil import resolve_name
from unittest.mock import patch

import numpy as np

from benchmarks.measure import header, row
from benchmarks.operators import operator_rows
from opverify.errors import InvalidCase
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.generation.generator import CaseGenerator, Excluded
from opverify.service.candidates.base import Computed
from opverify.service.verification.verify import evaluate_run
from opverify.types.case import Case
from opverify.types.dtypes import Array, is_float

ALLOWED = 4
"""Times the case's bytes, which count toward it."""
_SMALL_CASE = 1 << 20
_DRAWS = 40
_FURTHEST = 3
"""In doublings. Beside a much smaller case, what judging takes at any size would show."""
_PIECES = {
    "compute.chunks": ["_SMALLEST_CHUNK", "_LARGEST_CHUNK"],
    "core.answer": ["_MANY_ELEMENTS"],
    "judging.diagnosis.formula": ["PIECE"],
    "judging.diagnosis.scanning": ["PIECE"],
    "ops.attention.answers": ["_CHUNK_ELEMENTS"],
    "ops.attention.evaluation": ["_TILE_SCORES"],
    "ops.attention.faults.attention": ["PIECE"],
    "ops.attention.head": ["_STRETCH_ELEMENTS"],
    "ops.attention.operands": ["_PROJECTED_ELEMENTS"],
    "ops.block_quantised.product": ["_CACHED_WEIGHTS", "_MOST_WEIGHTS"],
    "ops.experts.layer": ["_MOST_WEIGHTS"],
    "ops.normalisations.faults.normalization": ["PIECE"],
    "ops.products.conv": ["_SMALLEST_PIECE", "_TAP_ELEMENTS"],
    "ops.recurrences.linear.base": ["_STRETCH_ELEMENTS"],
    "ops.recurrences.recurrent": ["_STRETCH_ELEMENTS"],
    "ops.reductions.folds.prefixes": ["_SEGMENT"],
    "ops.resampling.filters.interpolate": ["_THICKEST_SLICE"],
}
"""By module of the oracle, the constants that say how much is worked on at a time."""
_BUDGETS = {
    "bounds.sampled_replays": ["_SAMPLED_TERMS"],
    "bounds.sums": ["_TERMS_PER_BATCH", "_LONGEST_REPLAYED"],
    "compute.shelf": ["_MOST_BYTES"],
    "judging.diagnosis": ["_BUDGET"],
    "judging.diagnosis.formula": ["_LONGEST_ROW", "_SAMPLE_ELEMENTS", "_MOST_CHECKED_ELEMENTS"],
    "ops.attention.evaluation": ["_MOST_SCORES"],
    "ops.experts.mixture": ["_MOST_RESULTS", "_MOST_CONTESTED_RESULTS"],
    "ops.experts.ties": ["_MOST_NUMBERS"],
    "ops.products.contraction.float_products": ["_LEAST_WORK"],
    "ops.products.contraction.sum_of_products": ["_LARGEST_KEPT_OUTPUT"],
    "ops.products.conv": ["_LARGEST_PIECE"],
    "ops.products.faults.contraction": ["_SMALL_BYTES"],
    "ops.recurrences.cells.matrix": ["_STRIP_ELEMENTS"],
    "ops.recurrences.cells.outputs": ["_SEGMENT_ELEMENTS"],
    "ops.recurrences.linear.strips": ["_STRIP_ELEMENTS"],
    "ops.windows.faults.geometry": ["_SMALL_INPUT"],
}
"""Those that say how much is kept, sampled or tried."""
_BYTES_FOR_PIECES, _BYTES_FOR_BUDGETS = 48 << 20, 128 << 20
"""The cases that a small one stands for. Finer pieces would lower the peaks a little, and take much longer."""


@contextmanager
def as_if_large(case: Case) -> Iterator[None]:
    """Within it, `case` is cut into as many pieces as a large one is. They take turns, so that peaks repeat."""
    nbytes = resolve(case).nbytes
    with ExitStack() as stack:
        for constants, large in ((_PIECES, _BYTES_FOR_PIECES), (_BUDGETS, _BYTES_FOR_BUDGETS)):
            targets = [f"opverify.oracle.{module}.{name}" for module, names in constants.items() for name in names]
            sizes = {target: resolve_name(target) * nbytes // large + 1 for target in targets}
            for target, size in sizes.items():
                stack.enter_context(patch(target, size))
        stack.enter_context(patch("opverify.oracle.compute.chunks._is_nested", lambda: True))
        yield


def small_case(op: str, seed: int = 0) -> Case:
    """Of some drawn cases, the one nearest to _SMALL_CASE. Float16 comes first, whose copies in float64 cost most."""
    source, drawn = random.Random(f"{op} {seed}"), []
    for only in ({"dtype": ["float16"]}, {}):
        for _ in range(_DRAWS):
            generator = CaseGenerator(op, source.randint, only, "model")
            generator.prefers_noise = True
            with suppress(Excluded, InvalidCase):
                case = operators()[op].draw(generator)
                drawn.append((abs(np.log2((resolve(case).nbytes + 1) / _SMALL_CASE)), case))
                if drawn[-1][0] < 1:
                    return case
        if any(distance < _FURTHEST for distance, _ in drawn):
            break
    return min(drawn, key=lambda each: each[0])[1]


def _garbage(right: Array) -> Array:
    source = np.random.default_rng(0)
    if is_float(right.dtype.name):
        return source.standard_normal(right.shape, np.float32).astype(right.dtype)
    return source.integers(0, 2 if right.dtype == bool else 8, right.shape, np.uint8).astype(right.dtype)


def _slightly_wrong(right: Array) -> Array:
    """Floats are off by 2 to 4 ulps of float16, which brings on the second look and the readings. Else one is wrong."""
    wrong = right.copy()
    if is_float(right.dtype.name):
        wrong[...] = right * np.float32(1 + 2**-9)
    else:
        wrong.flat[-1:] = right.flat[-1:] == 0
    return wrong


OUTPUTS: dict[str, Callable[[Array], Array]] = {
    "right": np.copy,
    "slightly wrong": _slightly_wrong,
    "garbage": _garbage,
}


def peak_over_case(case: Case, outputs: list[Array]) -> float:
    """The case's own tensors are in memory before this starts, and count once."""
    tracemalloc.start()
    try:
        operator = resolve(case)
        evaluate_run(operator, Computed(outputs), with_tensors=False, timed=False, with_twins=False)
        return 1 + tracemalloc.get_traced_memory()[1] / operator.nbytes
    finally:
        tracemalloc.stop()


def peaks(case: Case, kinds: Iterable[str] = OUTPUTS) -> dict[str, float]:
    """For each of these OUTPUTS. A peak above ALLOWED is measured again, since the first time may import or compile."""
    found, case = {}, resolve(case).node.settled_case()
    with np.errstate(all="ignore"):
        right = [answer.rounded() for answer in resolve(case).answers()]
        for kind in kinds:
            outputs = [OUTPUTS[kind](each) for each in right]
            found[kind] = peak_over_case(case, outputs)
            if found[kind] > ALLOWED:
                found[kind] = peak_over_case(case, outputs)
    return found


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a comma-separated list of operators")
    parser.add_argument("--seed", type=int, default=0, help="draws other small cases")
    parser.add_argument("--full", action="store_true", help="takes the large rows, and shrinks nothing")
    options = parser.parse_args()
    names = [op for op in operators() if not options.only or op in options.only.split(",")]
    rows = operator_rows() if options.full else (small_case(op, options.seed) for op in names)
    header("operator", "first input", "MiB", *OUTPUTS)
    over = []
    for case in rows:
        if case.op in names:
            with nullcontext() if options.full else as_if_large(case):
                found = peaks(case)
            first = next((f"{each.dtype} {list(each.shape)}" for each in case.inputs if each), None)
            row(case.op, first, resolve(case).nbytes / 2**20, *found.values())
            over += [case.op] * (max(found.values()) > ALLOWED)
    print(f"\nAbove {ALLOWED} times: {', '.join(over) or 'none'}")


if __name__ == "__main__":
    main()
