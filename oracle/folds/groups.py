"""Ways to say which elements are combined into each result."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from opverify.dtypes import Array, Shape
from oracle.boxes import Box, each_box, fits_a_box, within
from oracle.folds.sums import paired_sums, running_sums

Term = Callable[[Array], Array]


def widened(x: Array) -> Array:
    return x.astype(np.float64)


def spread_over(array: Array, box: Box) -> Array:
    """The part of `array` that broadcasts to `box`."""
    return within(array, tuple(part if n != 1 else slice(None) for part, n in zip(box, array.shape, strict=True)))


def kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


class Groups(ABC):
    dtype: str
    count: Any
    """The number of elements in each group: an int, or an array that broadcasts to the results."""

    @abstractmethod
    def fold(self, combine: np.ufunc, term: Term, start: Any) -> Array:
        """Combines `start` and `term` of each element. The results have the dtype that `term` gives."""

    def sums(self, term: Term | None = None) -> tuple[Array, Array]:
        """Of the elements, or of a `term` of them in float64; then of the magnitudes of the same."""
        term = term or widened
        return self.fold(np.add, term, 0), self.fold(np.add, lambda x: np.abs(term(x)), 0)


class AlongAxes(Groups):
    """The elements that differ only in `axes`. Results keep those axes, with length 1."""

    def __init__(self, x: Array, axes: Sequence[int]) -> None:
        self.x, self.axes, self.dtype = x, tuple(axes), x.dtype.name
        self.count = math.prod(x.shape[axis] for axis in axes)

    def fold(self, combine: np.ufunc, term: Callable[..., Array], start: Any, *given: Array) -> Array:
        """`term` also receives the results of earlier folds that are `given`."""

        def partial(box: Box) -> tuple[Box, Array]:
            terms = np.asarray(term(within(self.x, box), *(spread_over(each, box) for each in given)))
            return box, combine.reduce(terms, self.axes, terms.dtype, keepdims=True)

        dtype = term(np.empty(0, self.x.dtype), *(np.empty(0, each.dtype) for each in given)).dtype
        results = np.full(kept_shape(self.x.shape, self.axes), start, dtype)
        for box, part in each_box(self.x.shape, partial, coarse=term is np.asarray):
            so_far = spread_over(results, box)
            combine(so_far, part, out=so_far)
        return results

    def sums(self, term: Term | None = None) -> tuple[Array, Array]:
        # A small case is not worth a compile, and float64 needs the accuracy of numpy's pairwise sums.
        if fits_a_box(self.x.size) or self.dtype not in ("float32", "float16", "bfloat16"):
            return super().sums(term)

        def partial(box: Box) -> tuple[Box, Array]:
            return box, paired_sums(term(self.x[box]) if term else self.x[box], self.axes)

        sums, magnitudes = np.zeros((2, *kept_shape(self.x.shape, self.axes)))
        for box, parts in each_box(self.x.shape, partial, coarse=term is None and self.dtype == "float32"):
            for results, part in zip((sums, magnitudes), parts, strict=True):
                spread_over(results, box)[...] += part
        return sums, magnitudes


class Prefixes(Groups):
    """Each element with those before it on an axis."""

    def __init__(self, x: Array, axis: int, exclusive: bool, reverse: bool, is_large: bool) -> None:
        """`is_large`: x is, or is part of, a tensor that is worth a compile."""
        self._reverse, self._is_large = reverse, is_large
        self._x, self._axis, self._exclusive, self.dtype = x, axis, exclusive, x.dtype.name
        self._order = slice(None, None, -1 if reverse else 1)

    @cached_property
    def count(self) -> Array:
        counts = (np.arange(self._x.shape[self._axis]) + (not self._exclusive))[self._order]
        return counts.reshape(-1, *[1] * (self._x.ndim - 1 - self._axis))

    def fold(self, combine: np.ufunc, term: Term, start: Any) -> Array:
        terms = term(self._x)
        results = np.full(terms.shape, start, terms.dtype)
        source, target = (np.moveaxis(each, self._axis, -1)[..., self._order] for each in (terms, results))
        if self._exclusive:
            source, target = source[..., :-1], target[..., 1:]
        combine.accumulate(source, -1, terms.dtype, target)
        return results

    def sums(self, term: Term | None = None) -> tuple[Array, Array]:
        if term or not self._is_large:
            return super().sums(term)
        sums, magnitudes = running_sums(self._x, self._axis, self._exclusive, self._reverse)
        return sums, magnitudes


class Scattered(Groups):
    """Each element of the flat `data` with the updates that `targets` sends to it."""

    def __init__(self, data: Array, targets: Array, updates: Array) -> None:
        self._data, self._targets, self._updates, self.dtype = data, targets, updates, data.dtype.name
        self.count = np.bincount(targets, minlength=data.size) + 1

    def fold(self, combine: np.ufunc, term: Term, start: Any) -> Array:
        results = np.array(term(self._data))
        combine.at(results, self._targets, term(self._updates))
        return results
