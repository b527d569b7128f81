"""Expm1 and Log1p, which exist to keep the digits that their plain formulas lose near 0."""

from dataclasses import replace

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.core.answer import Block
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.types.dtypes import Array

_PLAIN_FROM = 1 / 16
"""The plain formula will do for results of this size and more. Smaller ones may have its relative error there."""


def _plain_log1p(x: Estimate) -> Estimate:
    # From -1 to -0.5 the sum is exact, and the logarithm would magnify any error that it were allowed.
    total = Estimate(x.precision, x.value + 1).where(x.value <= -0.5, x + 1)
    return replace(functions.log(total), value=np.log1p(x.value))


PLAIN_FORMULAS = {"Expm1": functions.expm1, "Log1p": _plain_log1p}


class NearZero(Elementwise, ops=list(PLAIN_FORMULAS)):
    lacking_peers = ("onnxruntime",)
    breakdown = FORMULA_BREAKS_DOWN

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        plain = PLAIN_FORMULAS[self.node.op](*self.estimates(operands, bounded))
        if not bounded:
            return Block(plain.value)
        size = np.abs(finite_or_zero(plain.value))
        error = plain.error * np.minimum(size / _PLAIN_FROM, 1)
        if self.precision.may_break_down():
            # It may take over closer to 0, but the definition forbids it to lose a result altogether.
            error = np.maximum(error, np.minimum(plain.error, size / 2))
        # Each result is held to its own size, however small.
        return replace(plain, error=error + self.precision.underflow).block(self.dtype, size=0.0)
