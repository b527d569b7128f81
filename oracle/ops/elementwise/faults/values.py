"""Notices when an elementwise kernel is wrong for certain input values, wherever these lie."""

from collections.abc import Callable, Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.operands import input_name
from opverify.oracle.judging.diagnosis.scanning import pieces
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, broad_suspects_of
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.types.dtypes import Array

_FEWEST_CHANGES = 12
"""Between right and wrong neighbours. With fewer, sorted inputs would make a position look like a value."""
_FEWEST_RIGHT = 12
_WRONG_SHARE = 0.9
_EXCLUDED_SHARE = 0.8
_MOST_LISTED = 8
_FEWEST_REPEATS = 3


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
        if operand.size == mask.size and (words := _wrong_values(operand.numpy(), mask)):
            detail = f"the errors follow the value of {input_name(op.node, position)}, not its position: {words}"
            yield Suspect("wrong_for_some_values", detail, lambda: True)


def _wrong_values(x: Array, mask: Array) -> str | None:
    count = int(np.count_nonzero(mask))

    def marks_the_errors(is_among: Callable[[Array], Array]) -> bool:
        """Nearly all such elements are wrong, and most right elements are not such."""
        among = sum(np.count_nonzero(is_among(part.astype(np.float64))) for (part,) in pieces(x))
        return bool(count >= _WRONG_SHARE * among and among - count <= (1 - _EXCLUDED_SHARE) * (mask.size - count))

    # The ends of each piece's values are enough for a range, and more than can be listed rule a list out.
    seen = []
    for part, wrong in pieces(x, mask):
        values = np.unique(part[wrong].astype(np.float64))
        nearest_zero = values[np.argsort(np.abs(values))[:1]]
        seen += [values[: _MOST_LISTED + 1], values[-2:], nearest_zero]
    values = np.unique(np.concatenate(seen))
    has_nan = bool(np.isnan(values).any())
    is_listable = values.size <= min(_MOST_LISTED, count // _FEWEST_REPEATS)
    if is_listable and marks_the_errors(lambda part: np.isin(part, values) | (np.isnan(part) & has_nan)):
        return "it is wrong for " + ", ".join(f"{value:.9g}" for value in values)
    if has_nan:
        return None
    measures: dict[str, Callable[[Array], Array]] = {"values": np.asarray, "magnitudes": np.abs}
    for noun, measure in measures.items():
        low, high = measure(values).min(), measure(values).max()
        if marks_the_errors(lambda part: (measure(part) >= low) & (measure(part) <= high)):  # noqa: B023
            return f"it is wrong for {noun} from {low:.7g} to {high:.7g}"
    return None
