"""Which experts a token may go to, and how much each of them counts."""

from dataclasses import dataclass

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import DIVISION_ULPS, Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import worst_share
from opverify.types.dtypes import Array

SPARSE_BAND = 0.02
"""The sparse mixer heeds the logits that are within this share of a choice's: twice Phi-3.5-MoE's jitter."""
_BAND_ULPS = 4
_LOWEST_EXPONENT = -800
"""From here down exp is 0 even in float64."""


def _total(x: Estimate) -> Estimate:
    """Along the last axis, which is kept. These sums are short, so the worst case serves."""
    total = Estimate(x.precision, x.value.sum(-1, keepdims=True))
    share = worst_share(x.precision, x.value.shape[-1])
    return total.off_by(lambda: finite_or_zero(np.abs(x.value) * share + x.error).sum(-1, keepdims=True))


def _powers(precision: Precision, logits: Array, largest: Array) -> Estimate:
    """exp(logits - largest)."""
    gaps = Estimate(precision, np.maximum(logits - largest, _LOWEST_EXPONENT))
    return functions.exp(gaps.off_by(lambda: finite_or_zero(np.abs(gaps.value)) * precision.ulp))


@dataclass(frozen=True)
class Routing:
    logits: Array
    """[token, expert], in float64."""
    values: Array | None
    """What the chosen experts are weighted by, in place of their probabilities."""
    k: int
    normalises: bool
    """Whether the chosen experts' weights add up to 1."""
    is_sparse: bool

    @cached_property
    def ranking(self) -> Array:
        """Each token's experts, best first. Of equals the last comes first, as on ONNX Runtime's CPU provider."""
        return np.argsort(np.where(np.isnan(self.logits), -np.inf, self.logits), kind="stable")[:, ::-1]

    @property
    def is_undefined(self) -> Array:
        """For each token, whether its logits have no order or no softmax."""
        best = self.logits.max(1)
        return np.asarray(np.isnan(best) if self.values is not None else ~np.isfinite(best))

    def contested(self, precision: Precision) -> Array:
        """[token, rank]: whether an expert may as well be chosen as not.

        Kernels rank the logits, or else the probabilities, which rounding can make equal or put out of order.
        """
        low = high = np.take_along_axis(self.logits, self.ranking, 1)
        if self.values is None and not self.is_sparse:
            powers = _powers(precision, low, low[:, :1])
            # The sum is the same for all experts, so only the division by it can change their order.
            reach = powers.error + DIVISION_ULPS * precision.ulp * powers.value
            reach += precision.underflow * powers.value.sum(1, keepdims=True)
            low, high = powers.value - reach, powers.value + reach
        else:
            low = high = np.where(np.abs(low) < precision.flushed_below, 0, low)
        best_left_out = high[:, self.k :].max(1, keepdims=True, initial=-np.inf)
        worst_chosen = low[:, : self.k].min(1, keepdims=True)
        is_contested = np.hstack([low[:, : self.k] <= best_left_out, high[:, self.k :] >= worst_chosen])
        if self.is_sparse:
            # Here it also matters which of the two comes first.
            is_contested[:, :2] |= low[:, :1] == low[:, 1:2]
        return is_contested

    def weights(self, precision: Precision, tokens: Array, chosen: Array) -> Estimate:
        """For each of `tokens`, the weights of the experts in its row of `chosen`."""
        if self.values is not None:
            given = Estimate.read(precision, self.values[tokens[:, None], chosen])
            if not self.normalises:
                return given
            total = _total(given)
            return Estimate(precision, np.zeros(chosen.shape)).where(total.value == 0, given * (1 / total))
        logits = self.logits[tokens]
        if self.is_sparse:
            return _sparse_weights(precision, logits, chosen)
        largest = logits.max(1, keepdims=True)
        powers = _powers(precision, np.take_along_axis(logits, chosen, 1), largest)
        if not self.normalises:
            return powers * (1 / _total(_powers(precision, logits, largest)))
        # A kernel may normalise probabilities, each of which is a quotient already.
        powers = powers.off_by(lambda: DIVISION_ULPS * precision.ulp * finite_or_zero(powers.value))
        return powers * (1 / _total(powers))


def _sparse_weights(precision: Precision, logits: Array, chosen: Array) -> Estimate:
    """Each choice's probability among the logits that are close to its own. The second choice leaves the first out."""
    own, others = np.take_along_axis(logits, chosen, 1)[..., None], logits[:, None]
    is_rival = np.ones((*chosen.shape, logits.shape[1]), bool)
    is_rival[np.arange(len(chosen)), 1, chosen[:, 0]] = False
    band, gaps = SPARSE_BAND * np.maximum(np.abs(others), own), own - others
    powers = _powers(precision, np.where(is_rival, others, -np.inf), own)
    total = _total(powers.where(gaps <= band, Estimate(precision, np.zeros(()))))
    # A logit on the edge of the band may be counted or not.
    is_on_edge = np.abs(gaps - band) < _BAND_ULPS * precision.ulp * band
    total = total.off_by(lambda: finite_or_zero(powers.value * is_on_edge).sum(-1, keepdims=True))
    return (1 / total).rearranged(lambda part: part[..., 0])
