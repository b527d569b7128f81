"""Describes where the errors lie, when no known fault reproduces them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Trial
from opverify.types.dtypes import Array
from opverify.types.verdict import Finding

PREFIX = "errors_"
"""Marks a finding that describes and does not explain."""
_MOST = 0.75
_WIDEST_BORDER = 4


def describe_errors(trial: Trial) -> list[Finding]:
    for position, (actual, right) in enumerate(zip(trial.outputs, trial.operator.outputs, strict=True)):
        if (actual.dtype.name, actual.shape) != (right.dtype, right.shape):
            return [Finding(cause=f"{PREFIX}in_type", detail=f"output {position} should be {right}")]
        wrong = trial.wrong(trial.operator, actual, position) if position else trial.mask()
        if wrong.any():
            name, detail = next(_descriptions(np.atleast_1d(wrong)))
            return [Finding(cause=PREFIX + name, detail=detail)]
    return []


def _descriptions(wrong: Array) -> Iterator[tuple[str, str]]:
    """Each is true of the mask; the most telling come first."""
    flat, width = wrong.ravel(), wrong.shape[-1]
    count, first = int(np.count_nonzero(flat)), int(flat.argmax())
    by_axis: list[Any] = [
        wrong.any(tuple(other for other in range(wrong.ndim) if other != axis)) for axis in range(wrong.ndim)
    ]
    if count == flat.size:
        yield "everywhere", "every element is wrong"
    if width > 4 and width % 4 and not by_axis[-1][: width - width % 4].any() and by_axis[-1][-(width % 4) :].all():
        yield "in_row_tail", f"only the last {width % 4} of each row of {width} are wrong: its length mod 4"
    if first and count >= _MOST * (flat.size - first) and (count > 1 or flat.size % 4 == 1):
        yield "past_index", f"all is right before flat index {first:,} of {flat.size:,}, and little from there on"
    if count == 1:
        yield "in_one_element", f"only the element at flat index {first:,} is wrong"
    long_axes = [axis for axis, length in enumerate(wrong.shape) if length > 2]
    for border in range(1, _WIDEST_BORDER + 1):
        inside = wrong[tuple(slice(border, -border) if n > 2 * border else slice(None) for n in wrong.shape)]
        if long_axes and inside.size < wrong.size and not inside.any():
            yield "at_borders", f"only elements within {border} of an end of an axis are wrong"
    for axis, marks in enumerate(by_axis):
        start = int(marks.argmax())
        if start and marks[start:].all() and marks.size - start > 1:
            yield "past_index", f"all is right before index {start:,} of axis {axis}, and every later index has errors"
    for period in (2, 4):
        lanes = [lane for lane in range(period) if by_axis[-1][lane::period].any()]
        if width >= 4 * period and len(lanes) == 1 and by_axis[-1][lanes[0] :: period].all():
            yield "in_one_lane", f"only columns equal to {lanes[0]} mod {period} are wrong"
    yield "scattered", f"{count / flat.size:.1%} of the elements are wrong, from flat index {first:,} on"
