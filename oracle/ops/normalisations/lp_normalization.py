"""LpNormalization."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.core.readings import LOST_INTERMEDIATE
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, widened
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
    def _peaks(self) -> Array:
        return AlongAxes(self.node.input(0).numpy(), self.axes).fold(np.maximum, lambda x: np.abs(widened(x)), 0)

    @cached_property
    def _extreme_exponents(self) -> Array:
        """The exponent of each group's peak if its square could leave float64's range, and 0 otherwise."""
        exponents = np.frexp(self._peaks)[1]
        return np.asarray(exponents * (np.abs(exponents) > _SAFE_EXPONENT))

    @cached_property
    def _elements(self) -> Array:
        """x with its extreme groups scaled into a safe range, which does not change the result."""
        x = self.node.input(0).numpy()
        return np.ldexp(x, -self._extreme_exponents) if self._extreme_exponents.any() else x

    def _factor(self, spread: Estimate) -> Estimate:
        factor = 1 / spread if self.statistic == "l1" else functions.inverse_sqrt(spread, floor=0)
        is_zero, error = self._peaks == 0, factor.error
        if self._extreme_exponents.any() and self.node.reads(LOST_INTERMEDIATE):
            error = np.where(self._extreme_exponents != 0, np.inf, error)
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
