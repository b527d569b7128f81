"""Replays for sums that are too many to replay all, as those of a matrix product."""

import math
from functools import cached_property

import numpy as np

from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Listing, replayed
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.types.dtypes import Array, Shape

_SAMPLED_TERMS = 1 << 21


class SampledReplays:
    """The sums that missed by the most are replayed, and others spread over the output, or all if they are few.

    Each of those is held to its own losses. The rest get the worst that was seen, in proportion to their size: they
    missed by less than sums of this very case that honest rounding explains.
    """

    def __init__(self, precision: Precision, listing: Listing, shape: Shape, count: int, may_be_scaled: bool) -> None:
        assert precision.node.second_look is not None
        self._precision, self._listing, self._may_be_scaled = precision, listing, may_be_scaled
        self._shape, self._count = shape or (1,), count
        self._suspects = np.array(
            [np.ravel_multi_index(index or (0,), self._shape) for index in precision.node.second_look.suspects], int
        )

    def over(self, chunk: Chunk, total: Array, norm: Array) -> Losses:
        """Of the sums in a chunk, which have these totals and norms."""
        chunk = chunk or (slice(0, 1),)
        is_one_suspect = total.size == 1 and self._inside(self._suspects, chunk)[0].any()
        positions, own, worst_shares = self._replay(self._suspects) if is_one_suspect else self._sample
        size = np.broadcast_to(np.abs(total) + norm, chunk_shape(chunk))
        losses = np.multiply.outer(worst_shares, size)
        is_inside, places = self._inside(positions, chunk)
        losses[:, *places] = own[:, is_inside]
        return Losses(*losses.reshape(3, *total.shape))

    def _inside(self, positions: Array, chunk: Chunk) -> tuple[Array, list[Array]]:
        """Which of the flat `positions` lie in the chunk, and where in it."""
        axes = list(zip(np.unravel_index(positions, self._shape), chunk, strict=True))
        is_inside = np.all([(cut.start <= index) & (index < cut.stop) for index, cut in axes], axis=0)
        return is_inside, [index[is_inside] - cut.start for index, cut in axes]

    @cached_property
    def _sample(self) -> tuple[Array, Array, Array]:
        sums = math.prod(self._shape)
        spread_out = np.linspace(0, sums - 1, min(sums, _SAMPLED_TERMS // self._count)).round().astype(int)
        return self._replay(np.union1d(self._suspects, spread_out))

    def _replay(self, positions: Array) -> tuple[Array, Array, Array]:
        """The positions, their losses, and the largest share that each kind of loss is of a sum's size."""
        sizes = np.empty(positions.size)

        def listing(numbers: Array) -> Array:
            terms = self._listing(positions[numbers])
            flat = terms.reshape(-1, numbers.size)
            sizes[numbers] = np.abs(flat.sum(0)) + np.linalg.norm(flat, axis=0)
            return terms

        # A lone product and its addend also count as a sum.
        counts = np.full(positions.size, max(self._count, 2))
        own = np.array(list(vars(replayed(self._precision, listing, counts, self._may_be_scaled)).values()))
        return positions, own, np.nan_to_num(own / sizes, posinf=0).max(1)
