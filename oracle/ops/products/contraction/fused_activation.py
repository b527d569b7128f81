"""An activation that is applied to a sum of products, within the same operator."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.core.answer import Block
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN, NAN_IGNORED
from opverify.oracle.ops.elementwise.activations import ACTIVATIONS
from opverify.oracle.ops.elementwise.base import LIMIT_AT_INFINITY
from opverify.types.dtypes import Array, float_info, round_floats

_FORMULAS: dict[str, Callable[..., Estimate]] = {
    **ACTIVATIONS,
    "Relu": lambda x: functions.clamp(x, 0, math.inf),
    "Clip": functions.clamp,
    "Tanh": functions.tanh,
    "Erf": functions.erf,
    "ScaledTanh": lambda x, alpha, beta: functions.tanh(x * beta) * alpha,
    "ParametricSoftplus": lambda x, alpha, beta: functions.softplus(x * beta) * alpha,
}
_CLAMPS = ("Relu", "Clip", "HardSigmoid")
"""These are written with max and min, which may skip NaN."""
_HAVE_FLAT_PARTS = (*_CLAMPS, "HardSwish", "ThresholdedRelu")
_RELATIVELY_ACCURATE = ("Relu", "Clip", "LeakyRelu", "ThresholdedRelu", "Softsign")
"""The others have absolute errors near 0, so their natural size is at least 1."""
_NEARLY_INFINITE = 1e100
_LIMIT_ULPS = 8
"""How closely an implementation reaches a limit."""
_STEPS_TRIED = np.arange(-4, 5)
_FAINTEST_EFFECT = 1 / 16
"""A smaller change of the result could be the activation's own error in float16."""
_BISECTIONS = 80
_FARTHEST_INVERSE = 2.0**30


@dataclass(frozen=True)
class FusedActivation:
    name: str
    """Mostly that of the ONNX operator with the same formula."""
    attributes: Mapping[str, Any]
    precision: Callable[[], Precision]
    """A function, because asking for a precision raises the questions about it."""

    def __call__(self, sums: Array) -> Array:
        """The exact results."""
        with np.errstate(all="ignore"):
            return self._of_exact(sums, tracks_errors=False).value

    def _of_exact(self, sums: Array, tracks_errors: bool) -> Estimate:
        precision = self.precision().breaking_down_under(FORMULA_BREAKS_DOWN).tracking(tracks_errors)
        return _FORMULAS[self.name](Estimate(precision, sums), **self.attributes)

    @cached_property
    def limits(self) -> Array:
        """The results at minus and plus infinity. Where there is no limit, a huge number stands for it."""
        return self(np.array([-_NEARLY_INFINITE, _NEARLY_INFINITE]))

    def block(self, sums: Estimate, norm: Array, terms: int, dtype: str) -> Block:
        """The results for `sums` of so many `terms`, which have this `norm`."""
        y = self._of_exact(sums.value, tracks_errors=True)
        inherited = functions.moved(sums, y.value, self)
        if self.name in _HAVE_FLAT_PARTS and terms > 1:
            # A sum on a flat part would be allowed nothing, though leaning roundings may carry it off that part.
            # A miss gets its second look only within `terms` times the bound, so the bound must hold that share.
            leaning = replace(sums, error=sums.error * math.sqrt(terms))
            inherited = np.maximum(inherited, functions.moved(leaning, y.value, self) / terms)
        y = replace(y, error=y.error + inherited, overflows=y.overflows | sums.overflows)

        size = np.minimum(norm, np.ptp([*self.limits, *self(np.zeros(1))]))
        block = y.block(dtype, size if self.name in _RELATIVELY_ACCURATE else np.maximum(size, 1))
        return self._accepting_limits(block, sums, dtype)

    def _accepting_limits(self, block: Block, sums: Estimate, dtype: str) -> Block:
        """Under the readings that allow it, a sum that is not finite in the implementation gives a limit."""
        node, x = sums.precision.node, sums.value
        is_finite = np.isfinite(x)
        if sums.overflows is False and is_finite.all():
            return block
        gives_either = is_finite & sums.overflows
        if self.name in _CLAMPS and node.reads(NAN_IGNORED):
            gives_either = np.isnan(x) | sums.overflows
        gives_own = np.isinf(x) & np.isnan(block.values)
        if gives_own.any() and not node.reads(LIMIT_AT_INFINITY):
            gives_own = np.zeros_like(gives_own)
        limits = round_floats(self.limits, dtype).astype(np.float64)
        closeness = _LIMIT_ULPS * max(float(float_info(dtype).eps), sums.precision.ulp)

        def is_a_limit(actual: Array) -> Array:
            low, high = (np.isclose(actual.astype(np.float64), each, closeness, closeness) for each in limits)
            return np.asarray((gives_either & (low | high)) | (gives_own & np.where(x < 0, low, high)))

        return block.also_accepting(is_a_limit)

    def effect_of_term(self, term: float) -> float | None:
        """The most that one term of this size changes the result of a small sum. None if twins could not show it."""
        effect = float(np.abs(np.diff(self(_STEPS_TRIED * term))).max())
        # At a jump, the least rounding looks like a wrong term.
        return effect if effect >= _FAINTEST_EFFECT and self.name != "ThresholdedRelu" else None

    def is_invertible_at(self, results: Array) -> Array:
        """Marks results that tell what the sum was."""
        return np.asarray((self.limits[0] < results) & (results < self.limits[1]))

    def inverse(self, results: Array) -> Array:
        """The sums that give these results, found by bisection."""
        low, high = np.full(results.shape, -_FARTHEST_INVERSE), np.full(results.shape, _FARTHEST_INVERSE)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_below = self(middle) < results
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return high
