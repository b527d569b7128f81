"""Tests faults inside an operator's formula, which no change to its inputs or attributes can stand for.

The operator is seen as rows that are worked out apart from each other: a sum's terms, a window, a normalised group.
An explanation is tried on one wrong row, then on a sample of them, and only then on the whole output.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import finite_or_zero
from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF
from opverify.oracle.judging.diagnosis.scanning import PIECE, rounding_error, same, some_below, some_marked
from opverify.oracle.judging.diagnosis.trial import UNEXPLAINED_SHARE, Suspect, Trial
from opverify.types.dtypes import Array, Shape, float_info, is_float, round_floats

_LONGEST_ROW = 1 << 20
_SAMPLE_ELEMENTS = 1 << 19
_FEWEST_ROWS, _MOST_ROWS = 4, 64
"""In the sample, which otherwise has as many rows as make up _SAMPLE_ELEMENTS."""
_MOST_CHECKED_ELEMENTS = 1 << 23
"""For a formula whose rows repeat its inputs."""
_FLOAT32_ROUNDINGS, _FLOAT16_ROUNDINGS = (32, 8), (8, 2)
"""With (a, b), honest arithmetic loses a + b * sqrt(length) roundoffs of a result's natural size."""
_FEWEST_FOR_A_ROW_CONSTANT = 5
_HOPELESS_MISS = 1e6
"""Caps the miss of one element, in units of its size, so that a sum of squares stays finite."""
_FITTED_HANDICAP = 4
"""An explanation with a fitted constant must do this many times better than one without."""
_AS_GOOD = 2
"""An explanation that leaves up to this many times the error of the best one is reported too."""


@dataclass
class Rows:
    """Some rows, in float64. Every array has one row for each of `indices`."""

    indices: Array
    x: Array
    """The inputs of each row."""
    actual: Array
    """The candidate's results."""
    parameters: list[Array] = field(default_factory=list)
    """Further operands, such as a scale and a bias."""


Predict = Callable[[Rows], Array]


@dataclass(frozen=True)
class Explanation:
    cause: str
    detail: str
    predict: Predict
    """What the fault gives, in the shape of `Rows.actual`."""
    is_fitted: bool = False
    """Whether it holds a constant that was read off the output."""
    is_proven: bool = True
    """An unproven explanation is never reported, but it still rules out those that fit worse."""


@dataclass
class _Fit:
    """Summed squares of the error before and after an explanation, in units of the results' natural size."""

    before: float = 0.0
    after: float = 0.0
    count: int = 0

    @property
    def explains_most(self) -> bool:
        return self.after < UNEXPLAINED_SHARE**2 * self.before


class Formula(ABC):
    """An operator as `count` rows. `term_shape` is the shape of one row before it is flattened."""

    repeats_inputs = False
    """Whether rows overlap so much that a large output can only be checked in part."""

    def __init__(self, trial: Trial, count: int, term_shape: Shape) -> None:
        self.trial, self.count, self.term_shape = trial, count, term_shape
        self.length = math.prod(term_shape)

    @abstractmethod
    def take(self, indices: Array) -> Rows:
        """The rows with these numbers."""

    @abstractmethod
    def right(self, rows: Rows) -> Array:
        """What the formula gives without a fault."""

    @abstractmethod
    def size(self, rows: Rows) -> Array:
        """The natural size of each result, of which honest rounding errors are a share."""

    def noise(self) -> float:
        """The share of that size which honest arithmetic may lose."""
        fixed, growing = _FLOAT16_ROUNDINGS if self.trial.in_float16 else _FLOAT32_ROUNDINGS
        return self._roundoff * (fixed + growing * math.sqrt(self.length))

    def wrong_rows(self) -> Array:
        """Marks the rows that have a wrong result."""
        return self.trial.mask()

    @property
    def applies(self) -> bool:
        return 0 < self.length <= _LONGEST_ROW and self.trial.has_wrong_values

    @cached_property
    def sample(self) -> Rows:
        """Some of the wrong rows."""
        wanted = min(max(_SAMPLE_ELEMENTS // self.length, _FEWEST_ROWS), _MOST_ROWS)
        return self.take(some_marked(self.wrong_rows(), wanted))

    def suspects(self, explanations: Iterable[Explanation]) -> Iterator[Suspect]:
        """The explanations that fit the sample about as well as any."""
        scored = [(self.score(each), each) for each in explanations if self.trial.seeks(each.cause)]
        fitting = [(score, each) for score, each in scored if score < math.inf]
        best = min((score for score, _ in fitting), default=0)
        for score, each in fitting:
            if each.is_proven and score <= _AS_GOOD * best:
                yield Suspect(each.cause, each.detail, partial(self.reproduces, each.predict))

    def score(self, explanation: Explanation) -> float:
        """The error that the explanation leaves in the sample, so lower is better. Infinite if it does not fit."""
        has_long_rows = self.length > PIECE // _MOST_ROWS
        if has_long_rows and self._fit(explanation.predict, [self._first_row]) is None:
            return math.inf
        fit = self._fit(explanation.predict, [self.sample])
        if fit is None or not fit.explains_most:
            return math.inf
        # The floor keeps one explanation from beating another by less than rounding can show.
        left = math.sqrt(fit.after / fit.count) + self._roundoff / 4
        return left * _FITTED_HANDICAP if explanation.is_fitted else left

    def bears_out(self, variant: "Formula") -> bool:
        """Whether the sample is what the formula of a changed case gives. That costs far less than the whole case."""
        return self.score(Explanation("", "", lambda rows: variant.right(variant.take(rows.indices)))) < math.inf

    def reproduces(self, predict: Predict) -> bool:
        """Whether the prediction holds beyond the sample, on the whole output."""
        return self._fit(predict, self._all_rows()) is not None

    def observed_precision(self, values: Array) -> Array:
        """How far the stored `values` can be from what the candidate computed."""
        return np.asarray(rounding_error(values, self.trial.dtype) + self._roundoff * np.abs(values))

    @cached_property
    def _first_row(self) -> Rows:
        return self.take(self.sample.indices[:1])

    def _all_rows(self) -> Iterator[Rows]:
        """In batches. Where rows repeat their inputs and are too many, it is a large sample of them."""
        most = max(_MOST_CHECKED_ELEMENTS // self.length, 1) if self.repeats_inputs else self.count
        step = max(PIECE // self.length, 1)
        chosen = some_below(self.count, most) if most < self.count else range(self.count)
        for start in range(0, len(chosen), step):
            yield self.take(np.asarray(chosen[start : start + step]))

    @property
    def _roundoff(self) -> float:
        return float(float_info(self.trial.dtype).eps) / 2 if self.trial.in_float16 else FLOAT32_ROUNDOFF

    def _fit(self, predict: Predict, batches: Iterable[Rows]) -> _Fit | None:
        """None if some element is further from the prediction than honest arithmetic or the case's tolerance allow."""
        fit, noise, tolerance = _Fit(), self.noise(), self.trial.tolerance
        for rows in batches:
            predicted = predict(rows)
            magnitude = finite_or_zero(np.abs(predicted))
            size = finite_or_zero(self.size(rows)) + magnitude
            allowed = noise * size
            if tolerance:
                allowed = np.maximum(allowed, tolerance.atol + tolerance.rtol * magnitude)
            left = self._miss(rows.actual, predicted)
            if (left > allowed).any():
                return None
            fit.before += _squares(self._miss(rows.actual, self.right(rows)), size)
            fit.after += _squares(left, size)
            fit.count += left.size
        return fit

    def _miss(self, actual: Array, predicted: Array) -> Array:
        """The error that storing the result does not account for."""
        dtype = self.trial.dtype
        miss = np.maximum(np.abs(actual - predicted) - rounding_error(predicted, dtype), 0)
        if is_float(dtype) and not np.isfinite(miss).all():
            miss[same(round_floats(predicted, dtype).astype(np.float64), actual)] = 0
        # The candidate may flush subnormal numbers.
        miss[miss < float(float_info("float32").smallest_normal)] = 0
        return np.where(np.isnan(miss), np.inf, miss)


def _squares(miss: Array, size: Array) -> float:
    return float(np.square(np.minimum(miss / size, _HOPELESS_MISS)).sum(where=miss > 0))


class Grouping:
    """Takes the groups that `axes` span out of arrays that broadcast to `shape`, without copying the rest."""

    def __init__(self, shape: Shape, axes: Sequence[int]) -> None:
        self.shape, self.axes = shape, sorted(axes)
        self._kept = [axis for axis in range(len(shape)) if axis not in axes]
        self.count = math.prod(shape[axis] for axis in self._kept)
        self.term_shape = tuple(shape[axis] for axis in self.axes)

    def take(self, array: Array, indices: Array) -> Array:
        """The groups with these numbers, as rows in float64."""
        # The extra first axis gives a group an index even when every axis is grouped.
        ordered = np.broadcast_to(array, self.shape).transpose(self._kept + self.axes)[None]
        taken = ordered[np.unravel_index(indices, ordered.shape[: len(self._kept) + 1])]
        return np.asarray(taken.reshape(len(indices), -1), np.float64, order="C")

    def any(self, mask: Array) -> Array:
        """For each group, whether `mask` marks any of its elements."""
        return np.asarray(mask.reshape(self.shape).any(tuple(self.axes)))


class WholeRows(Formula):
    """An operator that gives a result for each element of a row. Its `parameters` broadcast to the grouping's shape."""

    def __init__(self, trial: Trial, grouping: Grouping, parameters: Sequence[Array] = ()) -> None:
        super().__init__(trial, grouping.count, grouping.term_shape)
        self._grouping, self._parameters = grouping, parameters

    def elements(self, indices: Array) -> Array:
        """What these rows are made of."""
        return self._grouping.take(self.trial.node.input(0).numpy().reshape(self._grouping.shape), indices)

    def take(self, indices: Array) -> Rows:
        arrays = [self.trial.outputs[0].reshape(self._grouping.shape), *self._parameters]
        actual, *parameters = (self._grouping.take(each, indices) for each in arrays)
        return Rows(indices, self.elements(indices), actual, parameters)

    def wrong_rows(self) -> Array:
        return self._grouping.any(self.trial.mask())

    @property
    def shows_row_constants(self) -> bool:
        """Whether rows have so many different results that a constant fitted to each says something."""
        return np.unique(self.sample.actual[0]).size >= _FEWEST_FOR_A_ROW_CONSTANT


def column(array: Array, indices: Array) -> Array:
    """The elements at flat `indices`, as rows of one."""
    return np.asarray(array.flat[indices], np.float64)[:, None]


def row_sums(terms: Array) -> Array:
    return np.asarray(terms.sum(1, keepdims=True))
