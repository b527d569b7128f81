"""Faults in which the right values end up elsewhere, or all changed alike."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from opverify.oracle.judging.diagnosis.operands import stored_as
from opverify.oracle.judging.diagnosis.scanning import float_pieces, pieces, same, some_below
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial
from opverify.types.dtypes import Array, float_info, is_float, round_floats

# Fewer elements than this can agree with almost any story.
_EVIDENCE = 4
_SAMPLE = 4096
_PLAUSIBLE_SHARE = 0.5
# Undoing a fault rounds twice more than the oracle allows for. A long sum has lost more, but little beside the fault.
_FEWEST_ULPS, _MOST_ULPS, _SHARE_OF_FAULT = 4, 256, 0.01


def arrangement_suspects(trial: Trial) -> Iterator[Suspect]:
    actual, described = trial.outputs[0], trial.operator.outputs[0]
    is_comparable = actual.dtype.name == described.dtype and actual.size == described.size
    if len(trial.outputs) == 1 and is_comparable and actual.size:
        yield from _Arrangement(trial).suspects()


class _Arrangement:
    """A large output is rearranged as a whole only for a suspect that a sample of it bears out."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.actual, self.operator = trial, trial.outputs[0], trial.variant()
        self.right = self.operator.answers()[0].rounded()
        self.exact, self.got = _sample(self.right), _sample(self.actual)

    def fits(self, restored: Array) -> bool:
        return self.trial.fits(self.operator, [np.asarray(restored, order="C")])

    def is_plausible(self, moved: Array, right: Array) -> bool:
        if self.actual.size <= _SAMPLE:
            return True
        before, after = _typical_gap(self.got, self.exact), _typical_gap(_sample(moved), _sample(right))
        return after <= _PLAUSIBLE_SHARE * before

    def suspects(self) -> Iterator[Suspect]:
        actual, right = self.actual, self.right
        if actual.shape == right.shape and not actual.any():
            yield Suspect("all_zeros", "every element is 0", lambda: bool(right.any()))
            return
        for order in _orders(right.ndim):
            if self.is_plausible(stored := stored_as(actual.reshape(right.shape), order), right):
                detail = f"the output is stored with its axes in the order {order}"
                yield Suspect("transposed", detail, partial(self.fits, stored))
        if actual.shape == right.shape:
            yield from self._shifts()
            if is_float(self.trial.dtype):
                yield from self._value_suspects()

    def _shifts(self) -> Iterator[Suspect]:
        """The positions that nothing moves into are left open; the rest must be more than half."""
        for axis in [*reversed(range(self.right.ndim)), None]:
            for by in (1, -1, 2, -2):
                moved = _kept(self.actual, axis, by)
                if len(moved) <= abs(by) or np.unique(_sample(moved)).size < _EVIDENCE - 1:
                    continue
                if self.is_plausible(moved, _kept(self.right, axis, -by)):
                    where = "in flat order" if axis is None else f"along axis {axis}"
                    detail = f"the output is shifted by {by} {where}"
                    yield Suspect("shifted", detail, partial(self._is_shifted, axis, by))

    def _is_shifted(self, axis: int | None, by: int) -> bool:
        restored = self.right.copy()
        _kept(restored, axis, -by)[...] = _kept(self.actual, axis, by)
        return self.fits(restored)

    def _value_suspects(self) -> Iterator[Suspect]:
        exact, got = self.exact, self.got
        if _typical_gap(-got, exact) <= _typical_gap(got, exact):
            yield Suspect("sign_flipped", "every element has the wrong sign", lambda: self.fits(-self.actual))
        for narrow in ("float16", "bfloat16") if self.right.itemsize > 2 else ():
            detail = f"the values have passed through {narrow}"
            yield Suspect("precision_lost", detail, partial(self._has_precision_of, narrow))
        if not all(np.isfinite(part).all() for (part,) in pieces(self.right)):
            detail = "the output is right except that it holds finite values where NaN or an infinity belongs"
            yield Suspect("non_finite_lost", detail, self._lost_non_finite)
        usable = np.isfinite(exact) & np.isfinite(got) & (exact != 0)
        if np.unique(exact[usable]).size >= _EVIDENCE:
            factor, offset = np.median(got[usable] / exact[usable]), np.median(got[usable] - exact[usable])
            detail = f"every element is {factor:.7g} times the right one"
            yield Suspect("scaled", detail, partial(self._is_linear, exact[usable], factor, 0))
            detail = f"every element is off by {offset:.7g}"
            yield Suspect("offset", detail, partial(self._is_linear, exact[usable], 1, offset))

    def _has_precision_of(self, narrow: str) -> bool:
        def holds(exact: Array, got: Array) -> bool:
            neighbours = np.abs(got - exact) <= 0.5001 * float(float_info(narrow).eps) * np.abs(exact) + 2.0**-25
            nearest = same(round_floats(exact, narrow).astype(float), got)
            return bool(same(round_floats(got, narrow).astype(float), got).all() and (nearest | neighbours).all())

        return all(holds(*parts) for parts in float_pieces(self.right, self.actual))

    def _lost_non_finite(self) -> bool:
        restored = self.actual.copy()
        for exact, got in pieces(self.right, restored):
            np.copyto(got, exact, where=~np.isfinite(exact) & np.isfinite(got))
        return self.fits(restored)

    def _is_linear(self, sample: Array, factor: float, offset: float) -> bool:
        ulp = float(float_info(self.trial.dtype).eps) * np.abs(sample * factor + offset).max()
        fault = np.abs(sample * (factor - 1) + offset).max()
        room = np.clip(_SHARE_OF_FAULT * fault, _FEWEST_ULPS * ulp, _MOST_ULPS * ulp)
        pairs = ((exact * factor + offset, got) for exact, got in float_pieces(self.right, self.actual))
        return bool(fault > 8 * room) and all((same(a, b) | (np.abs(a - b) <= room)).all() for a, b in pairs)


def _sample(array: Array) -> Array:
    return np.asarray(array.flat[some_below(array.size, _SAMPLE)], np.float64)


def _typical_gap(first: Array, second: Array) -> float:
    """The mean difference, where both are finite."""
    gaps = np.abs(first - second)
    return float(gaps.sum(where=np.isfinite(gaps)) / gaps.size)


def _kept(array: Array, axis: int | None, by: int) -> Array:
    """A view with `axis` first that lacks the first `by` positions, or the last if that is negative."""
    lined_up = array.reshape(-1) if axis is None else np.moveaxis(array, axis, 0)
    return lined_up[by:] if by > 0 else lined_up[:by]


def _orders(rank: int) -> list[list[int]]:
    axes = list(range(rank))
    orders = [[b if axis == a else a if axis == b else axis for axis in axes] for a, b in combinations(axes[-4:], 2)]
    return orders + ([[0, *axes[2:], 1], [0, rank - 1, *axes[1:-1]]] if rank > 3 else [])
