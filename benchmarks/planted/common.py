"""Mistakes that any kernel can make: in the loop over a sum, in its accumulator, and in storing its results."""

from collections.abc import Callable

import numpy as np

from benchmarks.planted.numpy_kernel import Mistake, Step, mistake
from opverify.types.dtypes import Array

MOST_WORKGROUPS = 65535
LONG = 768
"""The length from which many of these kernels take their path for long rows: a small transformer's width."""


def through_float16(x: Array) -> Array:
    return x.astype(np.float16).astype(np.float32)


def add_pairwise(terms: Array) -> Array:
    return np.asarray(np.ascontiguousarray(terms).sum(-1, keepdims=True))


def add_in_float16(lanes: int) -> Step:
    """Each lane keeps a float16 running total of every `lanes`-th term."""

    def add(terms: Array) -> Array:
        padded = np.pad(terms.astype(np.float16), [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % lanes)])
        totals = np.cumsum(padded.reshape(*terms.shape[:-1], -1, lanes), -2)[..., -1, :]
        return add_pairwise(totals.astype(np.float32))

    return add


def counted(terms: Array, counts: Array) -> Array:
    """A term that the loop never visits adds nothing, even if it is NaN."""
    return np.where(counts > 0, terms * counts, 0)


def rounded_up(length: int, width: int) -> int:
    return length + -length % width


def _loop(name: str, cause: str, visits: Callable[[Array, int], Array], from_length: int = 2) -> Mistake:
    """A mistake in the loop over a sum: `visits(k, n)` says how often it visits term k of n.

    Sums shorter than `from_length` take another path, as they do in kernels that are tuned for long ones.
    """

    def counts(length: int) -> Array:
        return np.asarray(visits(np.arange(length), length) if length >= from_length else np.ones(length), np.float32)

    return mistake(name, cause, counts=counts)


def _twice_where(is_repeated: Array) -> Array:
    return np.where(is_repeated, 2, 1)


_DROPPED, _DOUBLED = "terms_dropped", "terms_doubled"
VEC4_TAIL = _loop("the tail after whole vec4s is dropped", _DROPPED, lambda k, n: k < n - n % 4, from_length=5)
LAST_TERM = _loop("the loop for 768 terms and more ends one early", _DROPPED, lambda k, n: k < n - 1, from_length=LONG)
TILE_TAIL = _loop(
    "the tail after whole tiles of 256 is dropped", _DROPPED, lambda k, n: k < n - n % 256, from_length=LONG
)
STOPS_AT_8192 = _loop("shared memory holds only 8,192 terms", _DROPPED, lambda k, n: k < 8192)
STOPS_AT_65536 = _loop("the loop ends after 65,536 terms", _DROPPED, lambda k, n: k < 65536)
SPLIT_REMAINDER = _loop(
    "a split into 8 parts loses the remainder", _DROPPED, lambda k, n: k < n - n % 8, from_length=2048
)
LAST_SUBGROUP = _loop("the last subgroup of 256 lanes is not merged", _DROPPED, lambda k, n: k % 256 < 224)
LAST_LANE = _loop("the last of 1,024 lanes is not merged", _DROPPED, lambda k, n: k % 1024 < 1023)
LAST_TILE = _loop(
    "the last prefetched tile of 32 is never used", _DROPPED, lambda k, n: k < (n - 1) // 32 * 32, from_length=1024
)
SECOND_PART = _loop("the second part of 4,096 is overwritten", _DROPPED, lambda k, n: k // 4096 != 1, from_length=8193)
FIRST_TWICE = _loop("the total starts from the first term", _DOUBLED, lambda k, n: _twice_where(k == 0))
PARTS_OVERLAP = _loop("parts of 2,048 overlap by one", _DOUBLED, lambda k, n: _twice_where((k % 2048 == 0) & (k > 0)))
TILE_STEPS_BACK = _loop(
    "the last tile of 128 steps back to fit",
    _DOUBLED,
    lambda k, n: _twice_where((k >= n - 128) & (k < n - n % 128)),
    from_length=1024,
)
CLAMPED_TAIL = _loop(
    "reads past the end are clamped, not masked",
    _DOUBLED,
    lambda k, n: np.where(k == n - 1, 1 + -n % 64, 1),
    from_length=LONG,
)


def _partial_tile_unwritten(axis: int, tile: int) -> Step:
    def store(y: Array) -> Array:
        if y.ndim >= -axis and y.shape[axis] > tile:
            np.moveaxis(y, axis, 0)[y.shape[axis] // tile * tile :] = 0
        return y

    return store


def _one_dispatch_dimension(y: Array) -> Array:
    y.reshape(-1)[MOST_WORKGROUPS * 64 :] = 0
    return y


ROW_TILES = mistake("the count of row tiles is rounded down", "partial_tile", store=_partial_tile_unwritten(-2, 32))
COLUMN_TILES = mistake(
    "the count of column tiles is rounded down", "partial_tile", store=_partial_tile_unwritten(-1, 64)
)
ONE_DIMENSION = mistake("the dispatch is capped at 65,535 workgroups", "dispatch_limit", store=_one_dispatch_dimension)
STORED_IN_FLOAT16 = mistake("the result passes through float16", "precision_lost", store=through_float16)
