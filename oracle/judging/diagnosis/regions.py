"""Describes where the errors lie, when no known fault reproduces them."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Trial, has_type
from opverify.types.dtypes import Array
from opverify.types.verdict import Finding

DESCRIPTION_PREFIX = "errors_"
"""Begins the cause of a finding that only describes the errors, and does not explain them."""
MOSTLY = 0.75
"""A region counts as wrong if this share of its elements is. The others may be right by chance."""
_WIDEST_BORDER = 4
_VECTOR = 4
"""The elements of a vec4."""
_FEWEST_REPEATS = 4
"""Of a wrong lane along a row, for it to be a pattern."""


def describe_errors(trial: Trial) -> list[Finding]:
    for position, (actual, right) in enumerate(zip(trial.outputs, trial.operator.outputs, strict=True)):
        if not has_type(actual, right):
            return [Finding(cause=f"{DESCRIPTION_PREFIX}in_type", detail=f"output {position} should be {right}")]
        wrong = trial.mask() if position == 0 else trial.wrong(trial.operator, actual, position)
        if wrong.any():
            name, detail = next(_descriptions(np.atleast_1d(wrong)))
            return [Finding(cause=DESCRIPTION_PREFIX + name, detail=detail)]
    return []


def _descriptions(wrong: Array) -> Iterator[tuple[str, str]]:
    """Names and sentences that are true of the mask `wrong`. The most telling come first."""
    flat = wrong.ravel()
    count, first = int(np.count_nonzero(flat)), int(flat.argmax())
    by_axis = [_indices_with_errors(wrong, axis) for axis in range(wrong.ndim)]
    if count == flat.size:
        yield "everywhere", "every element is wrong"
    yield from _row_tail(by_axis[-1])
    # A single wrong element counts as a tail only if it is all that is left after whole vectors.
    could_be_tail = count > 1 or flat.size % _VECTOR == 1
    if first > 0 and could_be_tail and count >= MOSTLY * (flat.size - first):
        yield "past_index", f"all is right before flat index {first:,} of {flat.size:,}, and little from there on"
    if count == 1:
        yield "in_one_element", f"only the element at flat index {first:,} is wrong"
    yield from _borders(wrong)
    for axis, has_errors in enumerate(by_axis):
        start = int(has_errors.argmax())
        if 0 < start < has_errors.size - 1 and has_errors[start:].all():
            yield "past_index", f"all is right before index {start:,} of axis {axis}, and every later index has errors"
    yield from _one_lane(by_axis[-1])
    yield "scattered", f"{count / flat.size:.1%} of the elements are wrong, from flat index {first:,} on"


def _indices_with_errors(wrong: Array, axis: int) -> Array:
    """For each index along `axis`, whether any element there is wrong."""
    return np.asarray(wrong.any(tuple(other for other in range(wrong.ndim) if other != axis)))


def _row_tail(wrong_columns: Array) -> Iterator[tuple[str, str]]:
    width = wrong_columns.size
    tail = width % _VECTOR
    if width > _VECTOR and tail and not wrong_columns[:-tail].any() and wrong_columns[-tail:].all():
        yield "in_row_tail", f"only the last {tail} of each row of {width} are wrong: its length mod {_VECTOR}"


def _borders(wrong: Array) -> Iterator[tuple[str, str]]:
    for border in range(1, _WIDEST_BORDER + 1):
        # An axis that is too short to have an inside is kept whole.
        inside = wrong[tuple(slice(border, -border) if length > 2 * border else slice(None) for length in wrong.shape)]
        if inside.size < wrong.size and not inside.any():
            yield "at_borders", f"only elements within {border} of an end of an axis are wrong"


def _one_lane(wrong_columns: Array) -> Iterator[tuple[str, str]]:
    for period in (2, _VECTOR):
        lanes = [lane for lane in range(period) if wrong_columns[lane::period].any()]
        is_long_enough = wrong_columns.size >= _FEWEST_REPEATS * period
        if is_long_enough and len(lanes) == 1 and wrong_columns[lanes[0] :: period].all():
            yield "in_one_lane", f"only columns equal to {lanes[0]} mod {period} are wrong"
