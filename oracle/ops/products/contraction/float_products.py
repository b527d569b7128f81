"""The values and the bound of a sum of products of floats."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sampled_replays import SampledReplays
from opverify.oracle.bounds.sums import Sums, norm_from, summed
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.answer import Block
from opverify.oracle.core.readings import NON_FINITE_SPREADS, Reading
from opverify.types.dtypes import Array, is_subnormal

if TYPE_CHECKING:
    from opverify.oracle.ops.products.contraction.sum_of_products import SumOfProducts

PADDING_SKIPPED = Reading("padding_skipped", "a NaN or infinite weight is not multiplied by the zeros of the padding")

# Within these limits a float32 sum of squares cannot overflow, and what underflows is under 2**-24 of it.
_LARGEST_FLOAT32_FACTOR, _MOST_FLOAT32_TERMS, _LEAST_FLOAT32_SQUARES = 2**16, 2**16, 2.0**-50
# Below these, the multiplications are too few to repay a search for large factors.
_WORK_PER_ELEMENT, _LEAST_WORK = 32, 1 << 24


def _is_large(x: Array) -> Array:
    return np.asarray(np.abs(x) > _LARGEST_FLOAT32_FACTOR)


def _sign(x: Array) -> Array:
    return np.asarray(np.nan_to_num(np.sign(x)))


def _squared(x: Array) -> Array:
    """In place, since `total` hands over a widened copy."""
    x *= x
    return x


class FloatProducts:
    def __init__(self, op: "SumOfProducts", working: str | None = None) -> None:
        """`working` is as for Precision.of."""
        self._op, self._dtype = op, op.outputs[0].dtype
        self._precision = Precision.of(op.node, self._dtype, working).breaking_down_under(NON_FINITE_SPREADS)
        # One flag for each factor.
        self._has_non_finite = self._factors_with("non-finite", lambda x: ~np.isfinite(x))
        self._cleaned = finite_or_zero if self._has_non_finite.any() else np.asarray
        self._flushes = bool(self._precision.flushed_below) and self._factors_with("subnormal", is_subnormal).any()
        self._addends = [(op.added(each), each.weight) for each in (op.addend, op.residual) if each]
        self._roundings = len(op.factors) - 1
        """How often a term may have been rounded before it is added."""
        if op.scale != 1:
            self._roundings += 1
        if any(weight not in (0, 1) for _, weight in self._addends):
            self._roundings += 1
        if self._precision.narrows(self._dtype):
            self._roundings += len(op.factors)

    def _factors_with(self, name: str, test: Callable[[Array], Array]) -> Array:
        """Marks the factors in which `test` marks any element. The result is cached under `name`."""
        if name not in self._op.kept:
            self._op.kept[name] = np.array([self._op.has_any(factor, test) for factor in range(len(self._op.factors))])
        return self._op.kept[name]

    def block(self, chunk: Chunk, bounded: bool) -> Block:
        estimate, norm = self.estimate(chunk, bounded)
        activation = self._op.activation
        if activation is None:
            block = estimate.block(self._dtype, size=norm)
        elif norm is None:
            block = Block(activation(estimate.value))
        else:
            block = activation.block(estimate, norm, self._op.terms, self._dtype)
        if bounded and self._skips_padding:
            # An implementation may skip the padding on some sides only.
            padded = np.isnan(self._non_finite(chunk, False))
            return block.also_accepting(lambda actual: padded & np.isnan(actual))
        return block

    @property
    def _skips_padding(self) -> bool:
        return self._op.is_padded and bool(self._has_non_finite[1]) and self._op.node.reads(PADDING_SKIPPED)

    def estimate(self, chunk: Chunk, bounded: bool) -> tuple[Estimate, Array | None]:
        """The results before any activation, for a formula to go on with.

        If `bounded`, they come with their errors and the norm of their terms.
        """
        op = self._op
        added = [(spread_over(addend, chunk).astype(np.float64), weight) for addend, weight in self._addends]
        # As in BLAS, a weight of zero leaves the addend unread.
        weighted = [addend * weight for addend, weight in added if weight]
        values = op.total(chunk, "values", self._cleaned)
        if self._has_non_finite.any():
            values = values + self._non_finite(chunk, self._skips_padding)
        values = values if op.scale == 1 else values * op.scale
        values = np.asarray(reduce(np.add, weighted, values))
        if not bounded:
            return Estimate(self._precision.tracking(False), values), None

        estimate, norm = self._estimate(chunk, values, weighted)
        non_finite_addends = [~np.isfinite(addend) for addend, _ in added]
        if self._has_non_finite.any() or any(each.any() for each in non_finite_addends):
            spreading = reduce(np.logical_or, non_finite_addends, ~np.isfinite(values))
            estimate = estimate.overflowing_at(lambda: spreading, NON_FINITE_SPREADS)
        return estimate, norm

    def _estimate(self, chunk: Chunk, values: Array, weighted: list[Array]) -> tuple[Estimate, Array]:
        """`values` with their error, and the norm of their terms. An addend is a term: a sum may start from it."""
        op, precision, scale = self._op, self._precision, abs(self._op.scale)
        squares = self._squares(chunk)
        magnitudes = partial(op.total, chunk, "magnitudes", lambda x: np.abs(self._cleaned(x)))
        unscaled = norm_from(squares, magnitudes if self._dtype == "float64" or len(op.factors) > 2 else None)
        added = sum(np.abs(finite_or_zero(each)) for each in weighted)
        norm = unscaled if scale == 1 else unscaled * scale
        if weighted:
            norm = norm + added
        count = op.terms + len(weighted)
        sums = Sums(
            values,
            norm,
            count,
            losses=lambda: self._replays.over(chunk, values, norm),
            roundings=self._roundings,
            magnitudes=lambda: magnitudes() * scale + added,
        )
        estimate = op.with_errors_of_factors(summed(precision, sums), chunk)
        if scale > 1:
            estimate = estimate.off_by(lambda: count * scale * precision.underflow)
        elif scale < 1 and (np.sqrt(op.terms) * unscaled > precision.largest).any():
            # The sum may overflow before it is scaled down.
            estimate = estimate.overflowing_at(lambda: magnitudes() > precision.largest, NON_FINITE_SPREADS)
        if op.is_staged:
            estimate = self._allow_for_stages(estimate, chunk)
        if precision.flushed_below:
            flushed: Array | float = precision.flushed_below * sum(abs(weight) for _, weight in self._addends)
            if self._flushes:
                flushed = flushed + scale * self._flushed_products(chunk, magnitudes)
            estimate = replace(estimate, error=estimate.error + flushed)
        return estimate, norm

    def _allow_for_stages(self, estimate: Estimate, chunk: Chunk) -> Estimate:
        """A partial result may overflow, or underflow and then be magnified by later factors."""
        op, precision = self._op, self._precision
        gains = op.total(chunk, "gains", lambda x: np.maximum(np.abs(finite_or_zero(x)), 1))
        estimate = estimate.off_by(lambda: finite_or_zero(2 * len(op.factors) * precision.underflow * gains))
        return estimate.overflowing_at(lambda: gains > precision.largest, NON_FINITE_SPREADS)

    def _squares(self, chunk: Chunk) -> Array:
        """The sums of the squared products. A bound needs few of their digits, and float32 takes half the time."""

        def squared(x: Array) -> Array:
            return _squared(self._cleaned(x))

        if self._squares_fit_float32:
            squares = self._op.total(chunk, "float32 squares", squared, floats=np.float32)
            if squares.min(initial=np.inf) >= _LEAST_FLOAT32_SQUARES:
                return squares.astype(np.float64)
        return self._op.total(chunk, "squares", squared)

    @cached_property
    def _squares_fit_float32(self) -> bool:
        op = self._op
        is_worth_a_look = op.work >= _WORK_PER_ELEMENT * sum(each.size for each in op.factors) >= _LEAST_WORK
        if not is_worth_a_look or self._dtype == "float64" or len(op.factors) > 2 or op.terms > _MOST_FLOAT32_TERMS:
            return False
        return self._dtype == "float16" or not self._factors_with("large", _is_large).any()

    def _flushed_products(self, chunk: Chunk, magnitudes: Callable[[], Array]) -> Array:
        """The magnitudes of the products that have a subnormal factor."""

        def normal(x: Array) -> Array:
            magnitude = np.abs(self._cleaned(x))
            return np.asarray(magnitude * (magnitude >= self._precision.flushed_below))

        return np.asarray(np.abs(magnitudes() - self._op.total(chunk, "normal", normal)))

    @cached_property
    def _replays(self) -> SampledReplays:
        # `listing` must not refer to this object, or the cycle would keep the operator until the next collection.
        op, addends = self._op, self._addends
        shape = op.outputs[0].shape

        def listing(positions: Array) -> Array:
            indices = np.unravel_index(positions, shape) if shape else ()
            terms = op.listed(indices) * op.scale
            for addend, weight in addends:
                if weight:
                    # An addend goes first, so that one order starts from it and the reverse ends with it.
                    terms[(0,) * (terms.ndim - 1)] += np.broadcast_to(addend, shape)[indices].astype(float) * weight
            return terms

        may_be_scaled = op.scale != 1 or op.is_staged or self._precision.narrows(self._dtype)
        return SampledReplays(self._precision, listing, shape, op.terms, may_be_scaled)

    def _non_finite(self, chunk: Chunk, skips_padding: bool) -> Array:
        """What the products that are not finite add up to: 0, an infinity or NaN.

        They are counted, because a BLAS may skip a zero that meets an infinity.
        """

        def count(name: str, of_all: Callable[[Array], Array]) -> Array:
            everything = self._op.total(chunk, name, of_all, skips_padding)
            finite = self._op.total(chunk, f"finite {name}", lambda x: of_all(x) * np.isfinite(x), skips_padding)
            return np.asarray(everything - finite)

        products, balance = count("products", np.ones_like), count("signs", _sign)
        # Only infinities of one sign leave the balance as large as the count.
        non_finite_sum = np.where(np.abs(balance) == products, balance * np.inf, np.nan)
        return np.where(products == 0, 0, non_finite_sum)
