"""The allowed error beside the errors that honest sums really make: python -m benchmarks.bounds"""

import numpy as np

from benchmarks.adding import DATA, add
from benchmarks.measure import header, row
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.judge import judge
from opverify.types.case import Case
from opverify.types.dtypes import Array

_LENGTHS = (64, 768, 4096, 11_008, 50_000, 150_000)
_SIDE = 12


def _product(data: str, dtype: str, length: int) -> tuple[Case, Array]:
    """A MatMul, and the output that one running total of `dtype` gives for it."""
    random = np.random.default_rng(length)
    a = DATA[data](random, (_SIDE, length)).astype(dtype)
    # Scaled by a power of two, so that positive float16 sums stay in range.
    b = (DATA["positive" if data == "positive" else "normal"](random, (_SIDE, length)) / 16).astype(dtype)
    output = add(a[:, None].astype(np.float64) * b, "in order", "nearest", dtype)
    return Case.model_validate({"op": "MatMul", "inputs": [a, b.T]}), output


def _cell(data: str, dtype: str, length: int) -> str:
    case, output = _product(data, dtype, length)
    verdict = judge(resolve(case), [output])
    if not verdict.ok:
        return f"fail, {verdict.relative_error:.0%} off" if verdict.relative_error else "fail"
    diff = verdict.outputs[0].diff
    assert diff is not None
    ratio = f"{1 / diff.allowed_used:.1f}x"
    return ratio if verdict.relative_error is None else f"{ratio}, {verdict.relative_error:.1%} off"


def main() -> None:
    """Each cell is the allowed error over the real one, at the element that comes closest to its bound."""
    header("running total", "data", *(f"{length:,} terms" for length in _LENGTHS))
    for dtype in ("float32", "float16"):
        for data in ("normal", "a few large channels", "positive"):
            row(dtype, data, *(_cell(data, dtype, length) for length in _LENGTHS))


if __name__ == "__main__":
    main()
