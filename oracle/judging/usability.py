"""Whether a result that lost precision is still of any use. Only then does a reading about precision excuse it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opverify.oracle.compute.chunks import Chunk, within
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Concern, Reading, parse_readings
from opverify.oracle.judging.compare import Comparison, Tolerance
from opverify.types.dtypes import Array, float_info, is_float

USABLE_ERROR = 0.04
"""The most that a usable result is off: the root mean square of the errors, as shares of the natural sizes."""
_STRAY_SHARE = 0.25
"""A single element may be off by this share of its natural size besides, as the worst of millions will be."""


@dataclass(frozen=True)
class Usability:
    relative_error: float
    """Measured as USABLE_ERROR is. It is infinite if a finite result has become NaN or an infinity."""
    objection: str | None
    """Why the result is unusable; None if it is not."""


def limited_readings(operator: Operator) -> frozenset[Reading]:
    """The readings in force that excuse only a usable result. Those that the case lists in `excused` have no limit."""
    node = operator.node
    least = Concern.RANGE if "float16" in operator.dtypes else Concern.PRECISION
    limited = frozenset(each for each in node.readings if each.concern >= least)
    return limited - parse_readings(node.case.excused, "excused")


def usability(operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None) -> Usability:
    """Of outputs that match `operator`. Only elements that need a limited reading can raise an objection."""
    limited = limited_readings(operator)
    answers = operator.answers()
    strict: Sequence[Comparison | None] = [None] * len(answers)
    if limited:
        unexcused = operator.redone(operator.node.without(limited))
        strict = [
            Comparison(unexcused.node, *pair, tolerance or Tolerance.of_output(operator.node.case, position))
            for position, pair in enumerate(zip(unexcused.answers(), outputs, strict=True))
        ]
    results = [
        _of_output(answer, comparison, actual)
        for answer, comparison, actual in zip(answers, strict, outputs, strict=True)
        if is_float(answer.type.dtype) and actual.size
    ]
    objection = next((each.objection for each in results if each.objection), None)
    return Usability(max((each.relative_error for each in results), default=0.0), objection)


def _of_output(answer: Answer, strict: Comparison | None, actual: Array) -> Usability:
    """`strict` compares without the limited readings, which shows the elements that need them."""
    info = float_info(answer.type.dtype)
    largest, finest_step = float(info.max), float(info.smallest_subnormal)
    typical = _typical_size(answer, largest)

    def measure(chunk: Chunk) -> Array:
        """The four totals that are unpacked below."""
        block = answer.block(chunk, True)
        magnitude = np.abs(block.values.astype(np.float64))
        size = typical if block.size is None else np.nan_to_num(block.size, posinf=0)
        error = np.abs(within(actual, chunk).astype(np.float64) - block.values)
        # The dtype's finest step is no loss, however large it is beside a subnormal result.
        error = np.maximum(error - finest_step, 0)
        # Nothing is asked where the exact result is not finite, or does not fit the dtype.
        error = np.where(magnitude <= largest, np.nan_to_num(error, nan=np.inf, posinf=np.inf), 0)
        shares = np.where(error > 0, error / np.maximum(magnitude, size), 0)
        needs_excuse = strict.used(chunk) > 1 if strict else False
        strays = needs_excuse & (error > USABLE_ERROR * magnitude + _STRAY_SHARE * size)
        squares = np.square(shares)
        return np.array(
            [
                squares.sum(),
                np.sum(squares, where=needs_excuse),
                np.count_nonzero(needs_excuse & np.isinf(error)),
                np.count_nonzero(strays),
            ]
        )

    squares, excused_squares, non_finite, strays = sum(answer.each_chunk(measure, True), np.zeros(4))
    relative_error = math.sqrt(squares / actual.size)
    objection = None
    if non_finite:
        objection = f"{non_finite:,.0f} of its elements are NaN or infinite where the exact result is finite"
    elif (excused_error := math.sqrt(excused_squares / actual.size)) > USABLE_ERROR:
        objection = f"it is off by {excused_error:.1%} (root mean square), and {USABLE_ERROR:.0%} is the most"
    elif strays:
        objection = f"{strays:,.0f} of its elements are off by far more than {USABLE_ERROR:.0%} of their natural size"
    return Usability(relative_error, objection)


def _typical_size(answer: Answer, largest: float) -> float:
    """The root mean square of the exact elements that fit the dtype."""

    def norm(chunk: Chunk) -> float:
        values = np.abs(answer.block(chunk, False).values.astype(np.float64))
        values = values[values <= largest]
        peak = float(values.max(initial=0))
        return peak * float(np.linalg.norm(values / peak)) if peak else 0.0

    return math.hypot(*answer.each_chunk(norm, False)) / math.sqrt(answer.type.size)
