"""A product with quantised weights, which are restored a few rows at a time and never all at once."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.compute.blas import each_product
from opverify.oracle.compute.chunks import Chunk, Returned, chunk_shape, each_chunk, fits_a_chunk, run_all, runs, split
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.judging.twins import Twins, weight_twins
from opverify.oracle.ops.block_quantised.weights import Rows
from opverify.oracle.ops.products.contraction.float_products import FloatProducts
from opverify.oracle.ops.products.contraction.sum_of_products import Prepare, SumOfProducts
from opverify.types.dtypes import Array, Shape

RowIndex = tuple[slice | Array, ...]
Signs = Callable[[Shape], Array]
_CACHED_WEIGHTS, _MOST_WEIGHTS = 1 << 16, 1 << 20
"""Restored at a time: so few that they stay in the cache, or more if a product with many rows repays that."""
_MOST_UNCUT_ROWS = 1024
"""Up to so many rows of A share one restoring of the weights."""
_NARROW = 256
"""With fewer columns than this, a chunk of the usual size would widen too many rows of A at once."""
_LEFT_CHUNKS = 8
"""The rows of A that are widened at once have at most as many elements as so many chunks."""
_SCATTERED_REACH = 3
"""In roundoffs of the terms' norm. One rounding of each term scatters by 0.43, so this is 7 standard deviations."""


def read_length(node: Node, name: str) -> int:
    length: int = node.attributes[name]
    if length < 1:
        node.refuse(name, f"must be at least 1, not {length}")
    return length


def from_rounded_terms(total: Array, norm: Array, roundings: int) -> Array:
    """How far a sum moves, in roundoffs, if every term is rounded so often. Equal factors all round the same way."""
    return np.asarray(roundings * np.abs(finite_or_zero(total)) + _SCATTERED_REACH * math.sqrt(roundings) * norm)


@dataclass
class _AnswerInStrips(Answer):
    """Its chunks have as many rows as those of an output with `width` columns, and no more columns than that."""

    width: int = field(kw_only=True)

    def _chunks(self) -> list[Chunk]:
        *leading, columns = self.type.shape
        by_rows = split((*leading, self.width), uncut=[len(leading)])
        return [(*rows[:-1], strip) for rows in by_rows for strip in runs(columns, 1, self.width)]

    def each_chunk(self, job: Callable[[Chunk], Returned], bounded: bool) -> Iterator[Returned]:
        return each_product(self._chunks(), job)

    def first_chunk(self) -> Chunk:
        return self._chunks()[0]


class QuantisedProduct(SumOfProducts):
    """A @ weights.T + addend. The factors are A, and then the floats that the weights are made from."""

    columns: int
    block_size: int
    weight_roundings: int
    """How often a weight may have been rounded by the time that it is restored."""
    largest_level: int
    """In magnitude, before it is scaled."""
    computed_a: Callable[[RowIndex], Array] | None = None
    """Where the left factor is worked out from A: gives those of its rows."""

    def declare(self, terms: int, columns: int) -> None:
        """Checks A against the weights, and declares the output."""
        a = self.node.input("A")
        if a.shape[-1:] != (terms,):
            self.node.refuse("A", f"the last axis of {a} must be {terms} long, like the weights")
        self.terms, self.columns, self.row_count = terms, columns, math.prod(a.shape[:-1])
        self.outputs = [self.node.output(a.dtype, (*a.shape[:-1], columns))]
        self.work = self.row_count * terms * columns
        if self.row_count <= _MOST_UNCUT_ROWS:
            self.uncut = tuple(range(len(a.shape) - 1))

    @abstractmethod
    def weight_rows(self, columns: Rows) -> Array:
        """For each of these columns of the output, its weights in float64."""

    @abstractmethod
    def stored(self, weights: Array, signs: Signs) -> Mapping[int, Array]:
        """For a twin: the inputs other than A whose weights repeat these rows of -1, 0 and 1."""

    def bound(self) -> "QuantisedBound":
        return QuantisedBound(self)

    def answers(self) -> list[Answer]:
        for tensor in filter(None, self.node.inputs):
            tensor.numpy()  # Generated data is made here, once, and not in each thread.
        return [self.answer(self.bound().block)]

    def answer(self, block: Callable[[Chunk, bool], Block]) -> Answer:
        width = self.terms // _LEFT_CHUNKS
        is_narrow = self.row_count > _MOST_UNCUT_ROWS and self.columns < _NARROW
        if is_narrow or not fits_a_chunk(min(self.row_count, _MOST_UNCUT_ROWS) * width):
            return _AnswerInStrips(self.outputs[0], block, width=max(width, _NARROW if is_narrow else 1))
        return Answer(self.outputs[0], block, uncut=self.uncut, is_product=True)

    def twins(self) -> Twins | None:
        def inputs(weights: Array, signs: Signs) -> Mapping[int, Array]:
            return {0: signs(self.factors[0].shape), **self.stored(weights, signs)}

        is_exact = not self.node.attributes.get("accuracy_level")
        return weight_twins(self.node, self.columns, self.terms, inputs, is_exact)

    def summed_axes(self, position: int) -> list[int]:
        return [len(self.factors[position].shape) - 1]

    def _rows(self, index: RowIndex) -> Array:
        return self.computed_a(index) if self.computed_a else np.asarray(self.factors[0].numpy()[index])

    def has_any(self, factor: int, test: Callable[[Array], Array]) -> bool:
        if factor or self.computed_a is None:
            return super().has_any(factor, test)
        shape = self.factors[0].shape
        return any(each_chunk(shape, lambda chunk: test(self._rows(chunk[:-1])).any(), uncut=[len(shape) - 1]))

    def left(self, chunk: Chunk) -> Array:
        """The rows of A that a chunk of the output needs, as a matrix."""
        rows = self._rows(chunk[:-1])
        return rows.reshape(-1, rows.shape[-1])[:, : self.terms]

    def finite_left(self, chunk: Chunk) -> Array:
        return finite_or_zero(self.left(chunk).astype(np.float64))

    def contract(self, chunk: Chunk, name: str, prepare: Prepare, padding: float) -> Array:
        return self.times(prepare(self.left(chunk)), lambda columns: prepare(self.weight_rows(columns)), chunk)

    def times(self, left: Array, right: Callable[[slice], Array], chunk: Chunk, restored: int = 0) -> Array:
        """`left @ right(columns).T` in the shape of a chunk. `right` is asked for a few of its columns at a time.

        `restored` is how many numbers it makes for each column, if that is more than it returns.
        """
        (rows, terms), first, last = left.shape, chunk[-1].start, chunk[-1].stop
        result = np.zeros((rows, last - first), left.dtype)

        def tile(cuts: Chunk) -> None:
            result[:, cuts[0].start - first : cuts[0].stop - first] = (right(cuts[0]) @ left.T).T

        if terms:
            width = max(terms, restored)
            step = max(_CACHED_WEIGHTS // width, min(rows, _MOST_WEIGHTS // width), 1)
            run_all(each_product([(slice(at, min(at + step, last)),) for at in range(first, last, step)], tile))
        return result.reshape(chunk_shape(chunk))

    def finite_rows(self, columns: Rows) -> Array:
        return finite_or_zero(self.weight_rows(columns))

    def weight_magnitudes(self, chunk: Chunk) -> Array:
        """For each column of a chunk, the sum of its weights' magnitudes."""
        row, ones = (slice(0, 1), chunk[-1]), np.ones((1, self.terms))
        compute = partial(self.times, ones, lambda columns: np.abs(self.finite_rows(columns)), row)
        return np.asarray(self.remembered(row, "weight magnitudes", compute)[0])

    def remembered_if_small(self, chunk: Chunk, name: str, compute: Callable[[], Array]) -> Array:
        """For what takes little work beside the product, and so is not worth the memory of a large output."""
        return self.remembered(chunk, name, compute) if fits_a_chunk(self.outputs[0].size) else compute()

    def listed(self, indices: tuple[Array, ...]) -> Array:
        left = self._rows(indices[:-1]).astype(np.float64)
        return np.asarray(left * self.weight_rows(indices[-1])).T


def by_row(values: Array, chunk: Chunk) -> Array:
    """One value for each row of A, shaped to broadcast to a chunk of the output."""
    return values.reshape(*chunk_shape(chunk[:-1]), 1)


def _subnormal_magnitudes(x: Array, smallest_normal: float) -> Array:
    return np.where(np.abs(x) < smallest_normal, np.abs(x), 0)


class QuantisedBound(FloatProducts):
    """The bound of a plain product, and what restoring the weights adds to it."""

    def __init__(self, op: QuantisedProduct, working: str | None = None) -> None:
        super().__init__(op, working)
        self._product = op

    def estimate(self, chunk: Chunk, bounded: bool) -> tuple[Estimate, Array | None]:
        estimate, norm = super().estimate(chunk, bounded)
        if norm is None or not self._product.terms:
            return estimate, norm
        return self._with_weights_restored(estimate, chunk, norm), norm

    def _with_weights_restored(self, estimate: Estimate, chunk: Chunk, norm: Array) -> Estimate:
        op, precision = self._product, estimate.precision
        magnitudes, block_magnitudes = self._row_magnitudes(chunk)
        rounding = precision.roundoff * from_rounded_terms(estimate.value, norm, op.weight_roundings)
        estimate = estimate.off_by(lambda: rounding + precision.underflow * magnitudes)
        # A kernel may add up a block before it scales the sum, or restore a weight that is too large to hold.
        reach = np.maximum(block_magnitudes, self._largest_scale) * op.largest_level
        return estimate.overflowing_at(partial(np.greater, reach, precision.largest), NON_FINITE_SPREADS)

    def _flushed_products(self, chunk: Chunk, magnitudes: Callable[[], Array]) -> Array:
        """Few elements of A are subnormal, so only the terms that have one are multiplied."""
        op, smallest = self._product, self._precision.flushed_below

        def compute() -> Array:
            terms = np.flatnonzero(op.remembered(chunk[:-1], "subnormal terms", subnormal_terms))
            lost = _subnormal_magnitudes(op.left(chunk)[:, terms].astype(np.float64), smallest)
            return op.times(lost, lambda columns: np.abs(op.finite_rows(columns)[:, terms]), chunk, op.terms)

        def subnormal_terms() -> Array:
            return np.asarray(_subnormal_magnitudes(op.left(chunk), smallest).any(0))

        return np.asarray(op.remembered_if_small(chunk, "flushed A", compute) + self._flushed_weights(chunk, smallest))

    def _flushed_weights(self, chunk: Chunk, smallest: float) -> Array:
        """The magnitudes of the products that are lost with a subnormal part of their weight."""
        op = self._product

        def compute() -> Array:
            a = np.abs(op.finite_left(chunk))
            return op.times(a, lambda columns: _subnormal_magnitudes(op.weight_rows(columns), smallest), chunk)

        return op.remembered(chunk, "flushed weights", compute)

    def _row_magnitudes(self, chunk: Chunk) -> tuple[Array, Array]:
        """For each row of A, the sum of its magnitudes, and the largest such sum within one block."""
        op = self._product

        def compute() -> Array:
            magnitudes = np.abs(op.finite_left(chunk))
            blocks = np.add.reduceat(magnitudes, np.arange(0, op.terms, op.block_size), axis=1)
            return np.array([blocks.sum(1), blocks.max(1)])

        whole, largest_block = op.remembered(chunk[:-1], "row magnitudes", compute)
        return by_row(whole, chunk), by_row(largest_block, chunk)

    @cached_property
    def _largest_scale(self) -> Array:
        def compute() -> Array:
            scales = self._product.factors[1].numpy()
            return np.asarray(np.abs(finite_or_zero(scales.astype(np.float32))).max(initial=0), np.float64)

        return self._product.remembered((), "largest scale", compute)
