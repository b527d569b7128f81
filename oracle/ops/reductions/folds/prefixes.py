"""The groups of a running sum."""

import math
from functools import cache
from typing import Any

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses, replay_prefixes
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.compute.shapes import with_axis
from opverify.oracle.ops.reductions.folds.compiled_sums import running_sums
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, Groups, Term, widened
from opverify.types.dtypes import Array

_SEGMENT = 1 << 18
"""On a very long axis, the sum of each run of this many elements is computed once and cached."""


class Prefixes(Groups):
    """Each element with those before it on an axis."""

    def __init__(self, x: Array, axis: int, exclusive: bool, reverse: bool, is_large: bool) -> None:
        """`is_large`: x is, or is part of, a tensor that is worth a compile."""
        self._reverse, self._is_large = reverse, is_large
        self._x, self._axis, self._exclusive, self.dtype = x, axis, exclusive, x.dtype.name
        self._order = slice(None, None, -1 if reverse else 1)

    @cached_property
    def count(self) -> Array:
        fewest = 0 if self._exclusive else 1
        counts = (np.arange(self._x.shape[self._axis]) + fewest)[self._order]
        return counts.reshape(-1, *[1] * (self._x.ndim - 1 - self._axis))

    def fold(self, combine: np.ufunc, term: Term, start: Any, *given: Array) -> Array:
        terms = term(self._x)
        results = np.full(terms.shape, start, terms.dtype)
        source, target = (np.moveaxis(each, self._axis, -1)[..., self._order] for each in (terms, results))
        if self._exclusive:
            source, target = source[..., :-1], target[..., 1:]
        combine.accumulate(source, -1, terms.dtype, target)
        return results

    def paired(self, term: Term, *given: Array) -> tuple[Array, Array]:
        if term is not widened or not self._is_large:
            return super().paired(term)
        sums, squares = running_sums(self._x, self._axis, self._exclusive, self._reverse)
        return sums, squares

    def losses(self, precision: Precision, may_be_scaled: bool, term: Term, *given: Array) -> Losses:
        shape = self._x.shape
        terms = term(self._x).reshape(math.prod(shape[: self._axis]), shape[self._axis], -1)[:, self._order]
        if self._exclusive:
            terms = np.pad(terms[:, :-1], [(0, 0), (1, 0), (0, 0)])
        losses = replay_prefixes(terms, precision)
        return Losses(*(each[:, self._order].reshape(shape) for each in vars(losses).values()))


class LongPrefixes:
    """Cuts the prefixes of a very long axis into chunks, each of which carries on from all that lies before it."""

    def __init__(self, x: Array, axis: int, exclusive: bool, reverse: bool) -> None:
        self.x, self.axis, self.exclusive, self.reverse = x, axis, exclusive, reverse
        self._segment_sums = cache(lambda start: self._sums(slice(start, start + _SEGMENT)))

    def before(self, chunk: Chunk) -> slice:
        """The range of the axis that the sum has passed when it reaches the chunk."""
        own = chunk[self.axis]
        return slice(own.stop, self.x.shape[self.axis]) if self.reverse else slice(0, own.start)

    def carried(self, chunk: Chunk) -> Array:
        """The sums of all that lies before the chunk, stacked on the sums of the squares."""
        passed = self.before(chunk)
        count = passed.stop - passed.start
        whole_segments = range(0, count - _SEGMENT + 1, _SEGMENT)
        rest = self._sums(slice(len(whole_segments) * _SEGMENT, count))
        sums = sum(map(self._segment_sums, whole_segments), rest)
        return np.array([spread_over(each, chunk) for each in sums])

    def _sums(self, cut: slice) -> Array:
        in_order = np.flip(self.x, self.axis) if self.reverse else self.x
        return np.array(AlongAxes(in_order[(slice(None),) * self.axis + (cut,)], [self.axis]).paired(widened))


class CarriedPrefixes(Groups):
    """One chunk of a LongPrefixes."""

    def __init__(self, whole: LongPrefixes, chunk: Chunk) -> None:
        self._whole, self._chunk, self.dtype = whole, chunk, whole.x.dtype.name
        self._own = self._prefixes(chunk)
        self._earlier = AlongAxes(whole.x[with_axis(chunk, whole.axis, whole.before(chunk))], [whole.axis])
        self.count = self._own.count + self._earlier.count

    def _prefixes(self, chunk: Chunk) -> Prefixes:
        whole = self._whole
        return Prefixes(whole.x[chunk], whole.axis, whole.exclusive, whole.reverse, is_large=True)

    def fold(self, combine: np.ufunc, term: Term, start: Any, *given: Array) -> Array:
        return np.asarray(combine(self._own.fold(combine, term, start), self._earlier.fold(combine, term, start)))

    def paired(self, term: Term, *given: Array) -> tuple[Array, Array]:
        if term is not widened:
            return super().paired(term)
        (sums, squares), carried = self._own.paired(term), self._whole.carried(self._chunk)
        return sums + carried[0], squares + carried[1]

    def losses(self, precision: Precision, may_be_scaled: bool, term: Term, *given: Array) -> Losses:
        """Replays the sum from the start of the axis, and keeps this chunk's part."""
        whole = self._whole
        own, before = self._chunk[whole.axis], whole.before(self._chunk)
        from_the_start = slice(min(own.start, before.start), max(own.stop, before.stop))
        replayed = self._prefixes(with_axis(self._chunk, whole.axis, from_the_start))
        losses = replayed.losses(precision, may_be_scaled, term)
        inside = range(own.start - from_the_start.start, own.stop - from_the_start.start)
        return Losses(*(each.take(inside, whole.axis) for each in vars(losses).values()))
