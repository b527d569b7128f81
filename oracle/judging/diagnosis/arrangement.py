"""Faults in which the right values end up elsewhere, or all changed alike."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from opverify.oracle.bounds.precision import SHORT_FLOATS
from opverify.oracle.judging.diagnosis.operands import stored_as
from opverify.oracle.judging.diagnosis.scanning import float_pieces, pieces, same, some_below
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial
from opverify.types.dtypes import Array, float_info, is_float, round_floats

_FEWEST_FOR_A_SHIFT, _FEWEST_FOR_A_FIT = 3, 4
"""Distinct values. Fewer can agree with almost any explanation."""
_SAMPLE_SIZE = 4096
_CHEAP_BYTES = 1 << 20
"""A full test computes the case again, which above this size is costly however small the output is."""
_PLAUSIBLE_SHARE = 0.5
"""A rearrangement is worth a full test if it leaves no more than this share of the sample's error."""
_SHIFTS = (1, -1, 2, -2)
_SHARE_OF_FAULT, _FEWEST_ULPS, _MOST_ULPS = 0.01, 4, 256
"""How far a scaled or offset output may stray: this share of the fault, kept within these ulps.

Applying the fault rounds twice more than the oracle allows for, and a long sum has lost more still.
"""
_CLEAR_FAULT = 8
"""A factor or an offset is reported only if its effect is this many times what the output may stray."""
_HALF_ULP = 0.5001
"""A little over, since the value that the candidate rounded was not exact either."""
_FLOAT16_UNDERFLOW = 2.0**-25
"""Half of float16's smallest subnormal."""


def arrangement_suspects(trial: Trial) -> Iterator[Suspect]:
    actual, described = trial.outputs[0], trial.operator.outputs[0]
    is_comparable = actual.dtype.name == described.dtype and actual.size == described.size
    if len(trial.outputs) == 1 and is_comparable and actual.size:
        yield from _Arrangement(trial).suspects()


class _Arrangement:
    """The output of a large case is rearranged as a whole only for a suspect that a sample of it bears out."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.operator = trial.variant()
        self.actual = trial.outputs[0]
        self.right = self.operator.answers()[0].rounded()
        self.actual_sample = _sample(self.actual)
        self.right_sample = _sample(self.right)

    def fits(self, restored: Array) -> bool:
        """Whether the output is right once the fault has been undone, which gave `restored`."""
        return self.trial.fits(self.operator, [np.asarray(restored, order="C")])

    def is_plausible(self, moved: Array, right: Array) -> bool:
        if self.actual.size <= _SAMPLE_SIZE and self.operator.nbytes <= _CHEAP_BYTES:
            return True
        before = _typical_gap(self.actual_sample, self.right_sample)
        after = _typical_gap(_sample(moved), _sample(right))
        return after <= _PLAUSIBLE_SHARE * before

    def suspects(self) -> Iterator[Suspect]:
        actual, right = self.actual, self.right
        if actual.shape == right.shape and not actual.any():
            yield Suspect("all_zeros", "every element is 0", lambda: bool(right.any()))
            return
        for order in _axis_orders(right.ndim):
            stored = stored_as(actual.reshape(right.shape), order)
            if self.is_plausible(stored, right):
                detail = f"the output is stored with its axes in the order {order}"
                yield Suspect("transposed", detail, partial(self.fits, stored))
        if actual.shape == right.shape:
            yield from self._shifts()
            if is_float(self.trial.dtype):
                yield from self._value_suspects()

    def _shifts(self) -> Iterator[Suspect]:
        """The positions that nothing moves into may hold anything, but they must be fewer than half."""
        for axis in [*reversed(range(self.right.ndim)), None]:
            for by in _SHIFTS:
                moved = _trimmed(self.actual, axis, by)
                if len(moved) <= abs(by) or np.unique(_sample(moved)).size < _FEWEST_FOR_A_SHIFT:
                    continue
                if self.is_plausible(moved, _trimmed(self.right, axis, -by)):
                    where = "in flat order" if axis is None else f"along axis {axis}"
                    detail = f"the output is shifted by {by} {where}"
                    yield Suspect("shifted", detail, partial(self._is_shifted, axis, by))

    def _is_shifted(self, axis: int | None, by: int) -> bool:
        def fits_at(trim: int) -> bool:
            restored = self.right.copy()
            _trimmed(restored, axis, trim)[...] = _trimmed(self.actual, axis, by)
            return self.fits(restored)

        # Elements that are just as right where they are, as in equal channels, show no shift.
        return fits_at(-by) and not fits_at(by)

    def _value_suspects(self) -> Iterator[Suspect]:
        exact, got = self.right_sample, self.actual_sample
        if _typical_gap(-got, exact) <= _typical_gap(got, exact):
            yield Suspect("sign_flipped", "every element has the wrong sign", lambda: self.fits(-self.actual))
        if self.trial.dtype not in SHORT_FLOATS:
            for narrow in SHORT_FLOATS:
                detail = f"the values have passed through {narrow}"
                yield Suspect("precision_lost", detail, partial(self._has_precision_of, narrow))
        if not all(np.isfinite(part).all() for (part,) in pieces(self.right)):
            detail = "the output is right except that it holds finite values where NaN or an infinity belongs"
            yield Suspect("non_finite_lost", detail, self._lost_non_finite)
        usable = np.isfinite(exact) & np.isfinite(got) & (exact != 0)
        exact, got = exact[usable], got[usable]
        if np.unique(exact).size >= _FEWEST_FOR_A_FIT:
            factor, offset = np.median(got / exact), np.median(got - exact)
            detail = f"every element is {factor:.7g} times the right one"
            yield Suspect("scaled", detail, partial(self._is_linear, exact, factor, 0))
            detail = f"every element is off by {offset:.7g}"
            yield Suspect("offset", detail, partial(self._is_linear, exact, 1, offset))

    def _has_precision_of(self, narrow: str) -> bool:
        """Whether every element is a number of the type `narrow`, and as near to the right one as those get."""

        def holds(exact: Array, got: Array) -> bool:
            is_narrow = same(round_floats(got, narrow).astype(float), got)
            is_nearest = same(round_floats(exact, narrow).astype(float), got)
            half_ulp = _HALF_ULP * float(float_info(narrow).eps) * np.abs(exact) + _FLOAT16_UNDERFLOW
            return bool(is_narrow.all() and (is_nearest | (np.abs(got - exact) <= half_ulp)).all())

        return all(holds(*parts) for parts in float_pieces(self.right, self.actual))

    def _lost_non_finite(self) -> bool:
        restored = self.actual.copy()
        for exact, got in pieces(self.right, restored):
            np.copyto(got, exact, where=~np.isfinite(exact) & np.isfinite(got))
        return self.fits(restored)

    def _is_linear(self, sample: Array, factor: float, offset: float) -> bool:
        """Whether the output is the right one times `factor`, plus `offset`. `sample` holds some right values."""
        ulp = float(float_info(self.trial.dtype).eps) * np.abs(sample * factor + offset).max()
        fault = np.abs(sample * (factor - 1) + offset).max()
        room = np.clip(_SHARE_OF_FAULT * fault, _FEWEST_ULPS * ulp, _MOST_ULPS * ulp)

        def holds(exact: Array, got: Array) -> bool:
            predicted = exact * factor + offset
            return bool((same(predicted, got) | (np.abs(predicted - got) <= room)).all())

        is_clear = bool(fault > _CLEAR_FAULT * room)
        return is_clear and all(holds(*parts) for parts in float_pieces(self.right, self.actual))


def _sample(array: Array) -> Array:
    return np.asarray(array.flat[some_below(array.size, _SAMPLE_SIZE)], np.float64)


def _typical_gap(first: Array, second: Array) -> float:
    """The mean difference, where both are finite."""
    gaps = np.abs(first - second)
    return float(gaps.sum(where=np.isfinite(gaps)) / gaps.size)


def _trimmed(array: Array, axis: int | None, by: int) -> Array:
    """A view with `axis` first that lacks the first `by` positions, or the last if that is negative."""
    lined_up = array.reshape(-1) if axis is None else np.moveaxis(array, axis, 0)
    return lined_up[by:] if by > 0 else lined_up[:by]


def _axis_orders(rank: int) -> list[list[int]]:
    """The usual mistakes: any two of the last four axes swapped, and channels moved to the end or from it."""
    axes = list(range(rank))
    orders = []
    for first, second in combinations(axes[-4:], 2):
        order = axes.copy()
        order[first], order[second] = second, first
        orders.append(order)
    if rank > 3:
        orders += [[0, *axes[2:], 1], [0, rank - 1, *axes[1:-1]]]
    return orders
