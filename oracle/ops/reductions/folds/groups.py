"""Ways to say which elements are combined into each result."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import LANES, Losses
from opverify.oracle.bounds.sums import Sums, norm_from, replayed
from opverify.oracle.compute.chunks import (
    Chunk,
    each_chunk,
    fits_a_chunk,
    is_shared,
    split,
    spread_over,
    whole_chunk,
    within,
)
from opverify.oracle.ops.reductions.folds.compiled_sums import paired_sums
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape

Term = Callable[..., Array]
"""Maps elements, one by one, to what is combined. It also receives the parts of any arrays that are `given`."""


def widened(x: Array) -> Array:
    return x.astype(np.float64)


def kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


class Groups(ABC):
    dtype: str
    count: Any
    """The number of elements in each group: an int, or an array that broadcasts to the results."""

    @abstractmethod
    def fold(self, combine: np.ufunc, term: Term, start: Any, *given: Array) -> Array:
        """Combines `start` and `term` of each element. The results have the dtype that `term` gives."""

    @abstractmethod
    def losses(self, precision: Precision, may_be_scaled: bool, term: Term, *given: Array) -> Losses:
        """What adding up each group's terms loses when it is replayed."""

    def largest_partial_sum(self, term: Term) -> Array:
        """The largest sum that an implementation can meet while it adds a group's terms: by default in any order."""
        return self.fold(np.add, lambda x: np.maximum(term(x), 0), 0)

    def paired(self, term: Term, *given: Array) -> tuple[Array, Array]:
        """The sums of the terms, and of their squares."""
        return self.fold(np.add, term, 0, *given), self.fold(np.add, lambda *parts: term(*parts) ** 2, 0, *given)

    def sums(self, precision: Precision, term: Term, *given: Array, roundings: int = 0) -> Sums:
        """`term` gives float64. `roundings`: how often an implementation has rounded a term before it adds it."""
        total, squares = self.paired(term, *given)

        def magnitudes() -> Array:
            return self.fold(np.add, lambda *parts: np.abs(term(*parts)), 0, *given)

        norm = norm_from(squares, magnitudes if self.dtype == "float64" else None)
        losses = partial(self.losses, precision, roundings > 0, term, *given)
        return Sums(total, norm, self.count, losses, roundings, magnitudes)


class AlongAxes(Groups):
    """The elements that differ only in `axes`. Results keep those axes, with length 1."""

    def __init__(self, x: Array, axes: Sequence[int]) -> None:
        self.x, self.axes, self.dtype = x, tuple(axes), x.dtype.name
        self.count = math.prod(x.shape[axis] for axis in axes)
        self.shape = kept_shape(x.shape, axes)

    def elements(self, chunk: Chunk) -> Array:
        return within(self.x, chunk)

    def _terms(self, chunk: Chunk, term: Term, given: Sequence[Array]) -> Array:
        return np.asarray(term(self.elements(chunk), *(spread_over(each, chunk) for each in given)))

    def fold(self, combine: np.ufunc, term: Term, start: Any, *given: Array) -> Array:
        def fold_chunk(chunk: Chunk) -> tuple[Chunk, Array]:
            terms = self._terms(chunk, term, given)
            return chunk, combine.reduce(terms, self.axes, terms.dtype, keepdims=True)

        dtype = term(np.empty(0, NUMPY_DTYPES[self.dtype]), *(np.empty(0, each.dtype) for each in given)).dtype
        results = np.full(self.shape, start, dtype)
        for chunk, part in each_chunk(self.x.shape, fold_chunk, coarse=term is np.asarray):
            so_far = spread_over(results, chunk)
            combine(so_far, part, out=so_far)
        return results

    def paired(self, term: Term, *given: Array) -> tuple[Array, Array]:
        # A small case is not worth a compile, and float64 needs the accuracy of numpy's pairwise sums.
        is_compiled = is_shared(self.x.shape) and self.dtype in ("float32", "float16", "bfloat16")
        # The compiled loops widen as they read, so plain elements need no float64 copy.
        is_plain = is_compiled and term is widened

        def sum_chunk(chunk: Chunk) -> tuple[Chunk, Sequence[Array] | Array]:
            terms = self.x[chunk] if is_plain else self._terms(chunk, term, given)
            if is_compiled:
                return chunk, paired_sums(terms, self.axes)
            return chunk, [each.sum(self.axes, keepdims=True) for each in (terms, np.asarray(terms * terms))]

        sums, squares = np.zeros(self.shape), np.zeros(self.shape)
        for chunk, parts in each_chunk(self.x.shape, sum_chunk, coarse=is_plain and self.dtype == "float32"):
            for results, part in zip((sums, squares), parts, strict=True):
                spread_over(results, chunk)[...] += part
        return sums, squares

    def _grouped(self, x: Array) -> Array:
        """With the summed axes last. A new first axis gives the groups an index even if no axis is kept."""
        return np.moveaxis(x, sorted(self.axes), range(-len(self.axes), 0))[None]

    def _listed(self, x: Array, positions: Array) -> Array:
        """The groups at these flat positions, with the summed axes first."""
        grouped = self._grouped(x)
        return np.moveaxis(grouped[np.unravel_index(positions, grouped.shape[: grouped.ndim - len(self.axes)])], 0, -1)

    def _elements_at(self, positions: Array) -> Array:
        return self._listed(self.x, positions)

    def largest_partial_sum(self, term: Term) -> Array:
        """Only counts runs of neighbouring terms, and runs of every n-th term, as a lane takes them."""
        rows = self._grouped(self.elements(whole_chunk(self.x.shape))).reshape(math.prod(self.shape), self.count)
        largest = np.zeros(len(rows))
        # By the number of lanes: for each row and lane, the largest sum of a run that ends with the latest term.
        ending = {lanes: np.zeros(()) for lanes in (1, *LANES) if lanes == 1 or lanes < self.count}
        step = math.lcm(*ending)
        for some, steps, _ in split((len(rows), math.ceil(self.count / step), step), uncut=[2]):
            terms = term(rows[some, steps.start * step : steps.stop * step])
            for lanes, earlier in ending.items():
                running = np.pad(terms, [(0, 0), (0, -terms.shape[1] % lanes)]).reshape(len(terms), -1, lanes).cumsum(1)
                if steps.start:
                    running += earlier
                running -= np.minimum(np.minimum.accumulate(running, 1), 0)
                largest[some], ending[lanes] = np.maximum(largest[some], running.max((1, 2))), running[:, -1:].copy()
        return largest.reshape(self.shape)

    def losses(self, precision: Precision, may_be_scaled: bool, term: Term, *given: Array) -> Losses:
        results = [np.broadcast_to(each, self.shape).ravel() for each in given]

        def listing(positions: Array) -> Array:
            return term(self._elements_at(positions), *(each[positions] for each in results))

        return replayed(precision, listing, np.full(self.shape, self.count), may_be_scaled)


class _Combined(AlongAxes):
    """Its elements are worked out again for each chunk, since they would take four times a float16 operand."""

    def __init__(self, combine: np.ufunc, operands: Sequence[Array], axes: Sequence[int]) -> None:
        super().__init__(operands[0], axes)
        self.dtype, self._combine, self._operands = "float64", combine, operands

    def elements(self, chunk: Chunk) -> Array:
        return _in_float64(self._combine, (spread_over(each, chunk) for each in self._operands))

    def _elements_at(self, positions: Array) -> Array:
        operands = (np.broadcast_to(each, self.x.shape) for each in self._operands)
        return _in_float64(self._combine, (self._listed(each, positions) for each in operands))


def combined(combine: np.ufunc, operands: Sequence[Array], axes: Sequence[int]) -> AlongAxes:
    """Groups of the sums or products of some arrays, in float64. All have one rank, and broadcast to the first."""
    if len(operands) == 1:
        return AlongAxes(operands[0], axes)
    if fits_a_chunk(operands[0].size):
        return AlongAxes(_in_float64(combine, operands), axes)
    return _Combined(combine, operands, axes)


def _in_float64(combine: np.ufunc, operands: Iterable[Array]) -> Array:
    first, *others = operands
    result = widened(first)
    for each in others:
        combine(result, widened(each), out=result)
    return result
