"""What a normalisation works on: a tensor, or the sum of a few, which then carries an error of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.arrays import filled
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, widened
from opverify.types.dtypes import Array, Shape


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

    @cached_property
    def values(self) -> Array:
        """Exact: a sum is in float64."""

        def write(chunk: Chunk, part: Array) -> None:
            part[...] = reduce(np.add, (widened(spread_over(each, chunk)) for each in self.addends))

        return filled(self.addends[0].shape, np.dtype(np.float64), write) if self.is_sum else self.addends[0]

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

    def errors_by_group(self, precision: Precision, view: Shape, axes: Sequence[int]) -> GroupErrors:
        """A group is the elements that differ only in `axes` of `view`, which is a reshaping."""
        shape = self.addends[0].shape
        overflows = np.zeros(shape, bool)

        def write(chunk: Chunk, part: Array) -> None:
            elements = self.read(precision, chunk)
            part[...] = finite_or_zero(np.asarray(elements.error))
            if elements.overflows is not False:
                overflows[chunk] = elements.overflows

        # float32 holds an error well enough, in half the memory.
        errors = AlongAxes(filled(shape, np.dtype(np.float32), write).reshape(view), axes)
        sums, squares = errors.paired(widened)
        count = max(errors.count, 1)
        marks = bool(overflows.any()) and np.asarray(overflows.reshape(view).any(tuple(axes), keepdims=True))
        return GroupErrors(sums / count, np.sqrt(squares / count), marks)
