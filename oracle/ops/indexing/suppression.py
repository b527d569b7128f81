"""The greedy selection of NonMaxSuppression for one class, which follows a candidate wherever it has a choice."""

import numpy as np

from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF
from opverify.oracle.compute.jit import compiled
from opverify.types.dtypes import Array, float_info

SIDE = np.dtype([("low", np.float64), ("high", np.float64), ("error", np.float32)])
"""The edges of a box along one axis, and the error of their distance."""
# What the boxes selected so far do to another. Of several effects, the highest holds.
_FREE, _BARELY_FREE, _BARELY_SUPPRESSED, _SUPPRESSED = range(4)
_OVERLAP_ERROR = 2 * FLOAT32_ROUNDOFF * 18
"""Relative to the overlap. In ulps: 3 for the intersection, 12 for the union, and 2.5 for the division."""
_SMALLEST_AREA = float(float_info("float32").smallest_normal)
_LARGEST_AREA = float(float_info("float32").max) / 4
"""Outside these, float32 cannot be relied on to hold an area or to divide by it."""


@compiled
def _areas(first: Array, second: Array, widening: float) -> tuple[float, float]:
    """What two boxes share, and the sum of their own areas, with each side longer by `widening` times its error.

    A box has a SIDE for each axis.
    """
    shared, own_first, own_second = 1.0, 1.0, 1.0
    for axis in range(2):
        one, other = first[axis], second[axis]
        side = min(one["high"], other["high"]) - max(one["low"], other["low"])
        shared *= max(side + widening * max(one["error"], other["error"]), 0.0)
        own_first *= max(one["high"] - one["low"] + widening * one["error"], 0.0)
        own_second *= max(other["high"] - other["low"] + widening * other["error"], 0.0)
    return shared, own_first + own_second


@compiled
def _effect(first: Array, second: Array, threshold: float) -> int:
    most_shared, most_own = _areas(first, second, 1.0)
    is_known = np.isfinite(most_own)
    if is_known and most_shared == 0:
        return _FREE
    shared, own = _areas(first, second, 0.0)
    suppresses = shared > 0 and shared > threshold * (own - shared)
    if is_known and most_own < _LARGEST_AREA:
        least_shared, least_own = _areas(first, second, -1.0)
        least_shared, most_shared = least_shared - _SMALLEST_AREA, most_shared + _SMALLEST_AREA
        least_overlap = least_shared / (most_own - least_shared + 2 * _SMALLEST_AREA) * (1 - _OVERLAP_ERROR)
        if least_overlap > max(threshold, _SMALLEST_AREA):
            return _SUPPRESSED
        if most_shared * (1 + _OVERLAP_ERROR) < threshold * (least_own - most_shared - 2 * _SMALLEST_AREA):
            return _FREE
    return _BARELY_SUPPRESSED if suppresses else _BARELY_FREE


@compiled
def selected(boxes: Array, scores: Array, threshold: float, most: int, guide: Array) -> Array:
    """The places of the boxes that are selected. `scores` descend, and NaN comes last.

    `guide` holds the places that a candidate has selected, with -1 for a box that has no place. The selection
    follows it for as long as it can. An empty guide is a candidate's too; one of just -1 guides nothing.
    """
    count = scores.size
    # A score of NaN has no rank, so its box may be selected at any time or never.
    effects = np.where(np.isnan(scores), np.int8(_BARELY_SUPPRESSED), np.int8(_FREE))
    picks = np.empty(min(most, count), np.int64)
    follows = True
    for turn in range(picks.size):
        certain = _first_at_most(effects, _FREE)
        if follows and turn == guide.size and certain == count:
            return picks[:turn]
        pick = guide[turn] if follows and turn < guide.size else -1
        follows = pick >= 0 and effects[pick] != _SUPPRESSED
        if follows and certain < count and scores[certain] > scores[pick]:
            follows = False
        if not follows:
            pick = _first_at_most(effects, _BARELY_FREE)
            if pick == count:
                return picks[:turn]
        picks[turn] = pick
        effects[pick] = _SUPPRESSED
        for other in range(count):
            if scores[other] > scores[pick]:
                # It has been passed over, so its doubt is settled.
                effects[other] = _SUPPRESSED
            elif effects[other] != _SUPPRESSED:
                effects[other] = max(effects[other], _effect(boxes[pick], boxes[other], threshold))
    return picks


@compiled
def _first_at_most(effects: Array, highest: int) -> int:
    for place in range(effects.size):
        if effects[place] <= highest:
            return place
    return effects.size


@compiled
def unsuppressed_by_any(boxes: Array, threshold: float) -> Array:
    """Marks the boxes that overlap no earlier one too much, whether that one is selected or not."""
    marks = np.ones(len(boxes), np.bool_)
    for place in range(len(boxes)):
        for earlier in range(place):
            if _effect(boxes[earlier], boxes[place], threshold) >= _BARELY_SUPPRESSED:
                marks[place] = False
                break
    return marks
