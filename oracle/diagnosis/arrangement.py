"""Faults in which the right values end up elsewhere, or all changed alike."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np

from opverify.dtypes import Array, float_info, is_float, round_floats
from oracle.diagnosis.trial import Suspect, Trial, same

# Fewer elements than this can agree with almost any story.
_EVIDENCE = 4


def arrangement_suspects(trial: Trial) -> Iterator[Suspect]:
    if len(trial.outputs) != 1:
        return
    actual, described = trial.outputs[0], trial.operator.outputs[0]
    if actual.dtype.name != described.dtype or actual.size != described.size or not actual.size:
        return
    operator = trial.variant()
    right = operator.answers()[0].rounded()

    def fits(restored: Array) -> bool:
        return trial.fits(operator, [np.asarray(restored, order="C")])

    for order in _orders(right.ndim):
        stored = actual.reshape([right.shape[axis] for axis in order]).transpose(np.argsort(order))
        yield Suspect("transposed", f"the output is stored with its axes in the order {order}", partial(fits, stored))
    if actual.shape != right.shape:
        return
    yield Suspect("all_zeros", "every element is 0", lambda: not actual.any())

    def is_shifted(axis: int | None, by: int) -> bool:
        """The positions that nothing moves into are left open; the rest must be more than half."""
        restored, got = (right.flatten(), actual.ravel()) if axis is None else (right.copy(), actual)
        target, source = (np.moveaxis(array, axis or 0, 0) for array in (restored, got))
        kept = len(target) - abs(by)
        moved = source[max(by, 0) :][:kept]
        if kept <= abs(by) or np.unique(moved.ravel()[:4096]).size < _EVIDENCE - 1:
            return False
        target[max(-by, 0) :][:kept] = moved
        return fits(restored.reshape(right.shape))

    for axis in [*reversed(range(right.ndim)), None]:
        for by in (1, -1, 2, -2):
            where = "in flat order" if axis is None else f"along axis {axis}"
            yield Suspect("shifted", f"the output is shifted by {by} {where}", partial(is_shifted, axis, by))
    if is_float(described.dtype):
        yield from _value_suspects(right, actual, fits)


def _orders(rank: int) -> list[list[int]]:
    axes = list(range(rank))
    orders = [[b if axis == a else a if axis == b else axis for axis in axes] for a, b in combinations(axes[-4:], 2)]
    return orders + ([[0, *axes[2:], 1], [0, rank - 1, *axes[1:-1]]] if rank > 3 else [])


def _value_suspects(right: Array, actual: Array, fits: Callable[[Array], bool]) -> Iterator[Suspect]:
    dtype = right.dtype.name
    exact, got = right.astype(np.float64), actual.astype(np.float64)
    yield Suspect("sign_flipped", "every element has the wrong sign", lambda: fits(-actual))

    def has_precision_of(narrow: str) -> bool:
        neighbours = np.abs(got - exact) <= 0.5001 * float(float_info(narrow).eps) * np.abs(exact) + 2.0**-25
        nearest = same(round_floats(exact, narrow).astype(float), got)
        return bool(same(round_floats(got, narrow).astype(float), got).all() and (nearest | neighbours).all())

    if right.itemsize > 2:
        for narrow in ("float16", "bfloat16"):
            yield Suspect(
                "precision_lost", f"the values have passed through {narrow}", partial(has_precision_of, narrow)
            )
    if not (finite := np.isfinite(exact)).all():
        detail = "the output is right except that it holds finite values where NaN or an infinity belongs"
        yield Suspect("non_finite_lost", detail, lambda: fits(np.where(~finite & np.isfinite(got), right, actual)))
    usable = finite & np.isfinite(got) & (exact != 0)
    if np.unique(exact[usable][:4096]).size >= _EVIDENCE:
        factor, offset = np.median(got[usable] / exact[usable]), np.median(got[usable] - exact[usable])
        # Undoing the fault rounds twice more than the oracle allows for.
        slack = 4 * float(float_info(dtype).eps)
        for cause, detail, expected in (
            ("scaled", f"every element is {factor:.7g} times the right one", exact * factor),
            ("offset", f"every element is off by {offset:.7g}", exact + offset),
        ):
            room = slack * np.abs(expected[usable]).max()
            is_distinct = np.abs(expected - exact)[usable].max() > 8 * room
            yield Suspect(cause, detail, partial(_close, got, expected, room if is_distinct else -1))


def _close(got: Array, expected: Array, room: float) -> bool:
    return room >= 0 and bool((same(got, expected) | (np.abs(got - expected) <= room)).all())
