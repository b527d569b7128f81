"""LpNormalization."""

from dataclasses import replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.readings import LOST_INTERMEDIATE
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.reductions.folds.groups import AlongAxes
from opverify.types.case import Case
from opverify.types.dtypes import Array

_SAFE_EXPONENT = 500
"""The square of a float64 whose exponent is within this is a normal number."""


class LpNormalization(Normalization, ops=["LpNormalization"]):
    def _configure(self, rank: int) -> None:
        node = self.node
        self.axes = node.axes("axis", [node.attributes["axis"]], rank)
        if node.attributes["p"] not in (1, 2):
            node.refuse("p", f"must be 1 or 2, not {node.attributes['p']}")
        self.statistic = f"l{node.attributes['p']}"

    @cached_property
    def _extreme_exponents(self) -> Array | None:
        """The exponent of each group's peak if its square could leave float64's range, and 0 otherwise, if any can."""
        if self.x.dtype != "float64":
            return None
        exponents = np.frexp(AlongAxes(self.node.input(0).numpy(), self.axes).fold(np.maximum, np.abs, 0))[1]
        exponents *= np.abs(exponents) > _SAFE_EXPONENT
        return np.asarray(exponents) if exponents.any() else None

    @cached_property
    def _elements(self) -> Array:
        """x with its extreme groups scaled into a safe range, which does not change the result."""
        x = self.node.input(0).numpy()
        return x if self._extreme_exponents is None else np.ldexp(x, -self._extreme_exponents)

    def _factor(self, spread: Estimate, part: Chunk) -> Estimate:
        factor = 1 / spread if self.statistic == "l1" else functions.inverse_sqrt(spread, floor=0)
        is_zero, error = spread.value == 0, factor.error
        if self._extreme_exponents is not None and self.node.reads(LOST_INTERMEDIATE):
            error = np.where(spread_over(self._extreme_exponents, part) != 0, np.inf, error)
        return replace(factor, value=np.where(is_zero, 0, factor.value), error=np.where(is_zero, 0, error))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(1)
        return generator.case(
            [generator.tensor(generator.dtype(), generator.shape(rank))],
            axis=generator.axis(rank),
            p=generator.pick([2, 1], "p"),
        )
