"""Notices when an elementwise kernel is wrong for certain input values, wherever these lie."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.operands import input_name
from opverify.oracle.judging.diagnosis.scanning import pieces
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, broad_suspects_of
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.types.dtypes import Array

_FEWEST_CHANGES = 12
"""From right to wrong or back, between neighbours. With fewer, sorted inputs would make a place look like a value."""
_FEWEST_RIGHT = 12
_WRONG_SHARE = 0.9
"""At least this share of the elements with the suspected values must be wrong."""
_EXCLUDED_SHARE = 0.8
"""At least this share of the right elements must have other values."""
_MOST_LISTED = 8
_FEWEST_REPEATS = 3
"""Values are listed only if each is wrong this often on average."""


@broad_suspects_of(Elementwise)
def value_suspects(op: Elementwise, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    mask = trial.mask()
    if sum(np.count_nonzero(part[1:] != part[:-1]) for (part,) in pieces(mask)) < _FEWEST_CHANGES:
        return
    # A result of 0 or NaN survives many a fault that has nothing to do with values.
    telling = (~wrong & np.isfinite(actual) & (actual != 0) for actual, wrong in pieces(trial.outputs[0], mask))
    if sum(map(np.count_nonzero, telling)) < _FEWEST_RIGHT:
        return
    for position, operand in enumerate(op.operands):
        if operand.size == mask.size and (words := _describe_wrong_values(operand.numpy(), mask)):
            detail = f"the errors follow the value of {input_name(op.node, position)}, not its position: {words}"
            yield Suspect("wrong_for_some_values", detail, lambda: True)


def _describe_wrong_values(x: Array, mask: Array) -> str | None:
    """The few values, or the range of them, that the wrong elements have and the right ones lack."""
    values = _telling_values(x, mask)
    has_nan = bool(np.isnan(values).any())
    is_listable = values.size <= min(_MOST_LISTED, int(np.count_nonzero(mask)) // _FEWEST_REPEATS)
    if is_listable and _marks_the_errors(x, mask, lambda part: np.isin(part, values) | (np.isnan(part) & has_nan)):
        return "it is wrong for " + ", ".join(f"{value:.9g}" for value in values)
    if has_nan:
        return None
    measures: dict[str, Callable[[Array], Array]] = {"values": np.asarray, "magnitudes": np.abs}
    for noun, measure in measures.items():
        low, high = measure(values).min(), measure(values).max()
        if _marks_the_errors(x, mask, partial(_is_within, measure, low, high)):
            return f"it is wrong for {noun} from {low:.7g} to {high:.7g}"
    return None


def _telling_values(x: Array, mask: Array) -> Array:
    """Enough of the wrong elements' values to give their range, and to show if they are too many to list."""
    seen = []
    for part, wrong in pieces(x, mask):
        values = np.unique(part[wrong].astype(np.float64))
        nearest_zero = values[np.argsort(np.abs(values))[:1]]
        # The last may be NaN, so the one before it is kept too.
        seen += [values[: _MOST_LISTED + 1], values[-2:], nearest_zero]
    return np.unique(np.concatenate(seen))


def _is_within(measure: Callable[[Array], Array], low: float, high: float, values: Array) -> Array:
    measured = measure(values)
    return (measured >= low) & (measured <= high)


def _marks_the_errors(x: Array, mask: Array, is_suspected: Callable[[Array], Array]) -> bool:
    """Whether nearly all suspected elements are wrong, and most right elements are not suspected."""
    wrong = int(np.count_nonzero(mask))
    suspected = sum(np.count_nonzero(is_suspected(part.astype(np.float64))) for (part,) in pieces(x))
    right = mask.size - wrong
    return bool(wrong >= _WRONG_SHARE * suspected and suspected - wrong <= (1 - _EXCLUDED_SHARE) * right)
