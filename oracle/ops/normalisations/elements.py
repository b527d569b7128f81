"""What a normalisation works on: a tensor, or the sum of a few, which then carries an error of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, chunk_shape, each_chunk, spread_over
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, combined, kept_shape, widened
from opverify.types.dtypes import Array


@dataclass(frozen=True)
class GroupErrors:
    """Of the elements of each group."""

    mean: Array
    root_mean_square: Array
    overflows: Array | bool


@dataclass(frozen=True)
class Elements:
    """A sum is a tensor of its addends' dtype in the graph that was fused, so each addition may round to that dtype."""

    addends: Sequence[Array]
    """At most three. The others have the rank of the first, and broadcast to it."""

    @property
    def is_sum(self) -> bool:
        return len(self.addends) > 1

    @property
    def dtype(self) -> str:
        return self.addends[0].dtype.name

    def groups(self, axes: Sequence[int]) -> AlongAxes:
        """Exact: a sum is in float64."""
        return combined(np.add, self.addends, axes)

    def total(self, precision: Precision, chunk: Chunk) -> Estimate:
        """The sum in any order, before its last rounding to the dtype."""
        terms = [Estimate.read(precision, spread_over(each, chunk)) for each in self.addends]
        if len(terms) < 3:
            return reduce(Estimate.__add__, terms)
        orders = [(terms[last - 2] + terms[last - 1]).stored_as(self.dtype) + terms[last] for last in range(3)]
        if not precision.tracks_errors:
            return orders[0]
        error = reduce(np.maximum, (np.asarray(each.error) for each in orders))
        return replace(orders[0], error=error, overflows=reduce(or_, (each.overflows for each in orders)))

    def read(self, precision: Precision, chunk: Chunk) -> Estimate:
        total = self.total(precision, chunk)
        return total.stored_as(self.dtype) if self.is_sum else total

    def errors_by_group(self, precision: Precision, axes: Sequence[int]) -> GroupErrors:
        """A group is the elements that differ only in `axes`."""
        shape = self.addends[0].shape

        def of_chunk(chunk: Chunk) -> tuple[Chunk, tuple[Array, Array], Array | bool]:
            elements = self.read(precision, chunk)
            # float32 holds an error well enough, and is added up more quickly.
            errors = finite_or_zero(np.asarray(elements.error)).astype(np.float32)
            marks = elements.overflows is not False and np.any(elements.overflows, tuple(axes), keepdims=True)
            return chunk, AlongAxes(np.broadcast_to(errors, chunk_shape(chunk)), axes).paired(widened), marks

        sums, squares = np.zeros((2, *kept_shape(shape, axes)))
        overflows = np.zeros(sums.shape, bool)
        for chunk, paired, marks in each_chunk(shape, of_chunk):
            for results, part in zip((sums, squares, overflows), (*paired, marks), strict=True):
                spread_over(results, chunk)[...] += part
        count = max(math.prod(shape[axis] for axis in axes), 1)
        return GroupErrors(sums / count, np.sqrt(squares / count), bool(overflows.any()) and overflows)
