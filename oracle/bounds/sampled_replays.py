"""Replays a sample of the sums, where there are too many to replay all, as in a matrix product."""

import math
from typing import NamedTuple

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Listing, replayed
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.types.dtypes import Array, Shape

_SAMPLED_TERMS = 1 << 21
"""The terms of all the sampled sums together."""


class _Replayed(NamedTuple):
    positions: Array
    """The flat positions of the sums in the output."""
    losses: Array
    """A row for each field of Losses, and a column for each sum."""
    worst_shares: Array
    """For each field of Losses, the largest share that it is of a sum's size."""


class SampledReplays:
    """Replays the sums that missed by the most, and a sample spread over the output; all sums if they are few.

    A replayed sum is held to its own losses. Any other gets the worst losses seen, in proportion to its size. That
    is fair because it missed by less than sums of the same case which honest rounding explains.
    """

    def __init__(self, precision: Precision, listing: Listing, shape: Shape, count: int, may_be_scaled: bool) -> None:
        assert precision.node.second_look is not None
        self._precision = precision
        self._listing = listing
        self._shape = shape or (1,)
        self._count = count
        self._may_be_scaled = may_be_scaled
        suspects = precision.node.second_look.suspects
        self._suspects = np.array([np.ravel_multi_index(index or (0,), self._shape) for index in suspects], int)

    def over(self, chunk: Chunk, total: Array, norm: Array) -> Losses:
        """The losses of the sums in a chunk, which have these totals and norms."""
        chunk = chunk or (slice(0, 1),)
        # A quick look at a single suspect should not pay for the whole sample.
        is_one_suspect = total.size == 1 and self._inside(self._suspects, chunk)[0].any()
        sample = self._replay(self._suspects) if is_one_suspect else self._sample
        size = np.broadcast_to(np.abs(total) + norm, chunk_shape(chunk))
        losses = np.multiply.outer(sample.worst_shares, size)
        is_inside, places = self._inside(sample.positions, chunk)
        losses[:, *places] = sample.losses[:, is_inside]
        return Losses(*losses.reshape(3, *total.shape))

    def _inside(self, positions: Array, chunk: Chunk) -> tuple[Array, list[Array]]:
        """Which of the flat `positions` lie in the chunk, and where in it."""
        axes = list(zip(np.unravel_index(positions, self._shape), chunk, strict=True))
        is_inside = np.all([(cut.start <= index) & (index < cut.stop) for index, cut in axes], axis=0)
        return is_inside, [index[is_inside] - cut.start for index, cut in axes]

    @cached_property
    def _sample(self) -> _Replayed:
        sums = math.prod(self._shape)
        spread_out = np.linspace(0, sums - 1, min(sums, _SAMPLED_TERMS // self._count)).round().astype(int)
        return self._replay(np.union1d(self._suspects, spread_out))

    def _replay(self, positions: Array) -> _Replayed:
        sizes = np.empty(positions.size)

        def listing(numbers: Array) -> Array:
            terms = self._listing(positions[numbers])
            flat = terms.reshape(-1, numbers.size)
            sizes[numbers] = np.abs(flat.sum(0)) + np.linalg.norm(flat, axis=0)
            return terms

        # A lone product and its addend also count as a sum.
        counts = np.full(positions.size, max(self._count, 2))
        losses = np.array(replayed(self._precision, listing, counts, self._may_be_scaled).arrays)
        return _Replayed(positions, losses, np.nan_to_num(losses / sizes, posinf=0).max(1))
