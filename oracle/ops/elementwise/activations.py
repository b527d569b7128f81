"""Activations that round. Each is its formula on Estimates."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import DIVISION_ULPS, Estimate, relative, rounded
from opverify.oracle.compute.arrays import select
from opverify.oracle.core.answer import Block
from opverify.oracle.core.broadcast import draw_narrower, draw_operand
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.types.case import Case
from opverify.types.dtypes import Array, integer_range, is_float

FRACTIONAL_BIAS = Reading(
    "fractional_bias", "Shrink applies the whole bias to an integer and then truncates, instead of truncating the bias"
)
_APPROXIMATIONS = ("none", "tanh")
_SATURATED = 20
"""Beyond this, a gate has reached 0 or 1 in any implementation, and its error stops growing with x."""
_GELU_CUBIC = 0.044715
_STEEPEST_GELU = 1.13
_HAS_NO_GATE = ("LeakyRelu", "ThresholdedRelu", "Softsign")
"""These have relative errors. The other activations have absolute ones near 0, so 1 is their natural size."""
_CONTRIBUTED = ("com.microsoft.Gelu", "com.microsoft.QuickGelu")
_HAVE_LIMITS = ("HardSwish", "Softsign", "Gelu", "Mish", "Swish", *_CONTRIBUTED)
_NAN_MAY_ACT_AS = {"HardSigmoid": (-math.inf, math.inf), "Celu": (0.0,)}


def _gated(x: Estimate, gate: Estimate, steepness: float = 1) -> Estimate:
    """x * gate, where the gate may also be divided out in a step of its own."""
    y = Estimate(x.precision, x.value * gate.value, overflows=gate.overflows)
    saturates_at = _SATURATED / abs(steepness) if steepness else math.inf

    def error() -> Array:
        from_gate = np.asarray(np.abs(x.value))
        np.minimum(from_gate, saturates_at, out=from_gate)
        from_gate *= gate.error
        from_gate += relative(y.value, (1 + DIVISION_ULPS) * x.precision.ulp)
        return from_gate

    return rounded([y], y.value, error)


def _exponential_unit(x: Estimate, power: Estimate, negative_gain: float, positive_gain: float = 1) -> Estimate:
    """The form that Elu, Selu and Celu share: a multiple of exp(power) - 1 where x is negative, else one of x."""
    negative_side = functions.expm1(power) * negative_gain
    return negative_side.where(x.value < 0, x if positive_gain == 1 else x * positive_gain)


def _hard_sigmoid(x: Estimate, alpha: float, beta: float) -> Estimate:
    return functions.clamp(x * alpha + beta, 0, 1)


def _softsign(x: Estimate) -> Estimate:
    y = x.value / (1 + np.abs(x.value))
    # The sum's rounding passes through the division unchanged.
    return rounded([x], y, 1 + DIVISION_ULPS)


def gelu(x: Estimate, approximate: str) -> Estimate:
    """Unlike the other activations, it takes an x that carries an error."""
    y = _gelu_of_exact(Estimate(x.precision, x.value), approximate)
    if x.is_exact:
        return y
    y = y.off_by(lambda: np.where(x.value + x.error < -_SATURATED, 0, _STEEPEST_GELU * x.error))
    return y if x.overflows is False else replace(y, overflows=y.overflows | x.overflows)


def _gelu_of_exact(x: Estimate, approximate: str) -> Estimate:
    if approximate == "none":
        return _gated(x, functions.normal_cdf(x))
    # The gate is so flat where the argument is large that rounding the argument costs less than an ulp of 1.
    argument = math.sqrt(2 / math.pi) * x.value * (1 + _GELU_CUBIC * x.value * x.value)
    return _gated(x, functions.tanh_gate(Estimate(x.precision, argument)).off_by(lambda: 2 * x.precision.ulp))


def _mish(x: Estimate) -> Estimate:
    return _gated(x, functions.tanh(functions.softplus(x)))


def _swish(x: Estimate, alpha: float) -> Estimate:
    return _gated(x, functions.sigmoid(x if alpha == 1 else x * alpha), alpha)


ACTIVATIONS: dict[str, Callable[..., Estimate]] = {
    "LeakyRelu": lambda x, alpha: (x * alpha).where(x.value < 0, x),
    "Elu": lambda x, alpha: _exponential_unit(x, x, alpha),
    "Selu": lambda x, alpha, gamma: _exponential_unit(x, x, alpha * gamma, gamma),
    "Celu": lambda x, alpha: _exponential_unit(x, x if alpha == 1 else x / alpha, alpha),
    "ThresholdedRelu": lambda x, alpha: Estimate(x.precision, np.where(x.value > alpha, x.value, 0)),
    "Sigmoid": functions.sigmoid,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: _gated(x, _hard_sigmoid(x, 1 / 6, 0.5)),
    "Softplus": functions.softplus,
    "Softsign": _softsign,
    "Gelu": gelu,
    "Mish": _mish,
    "Swish": _swish,
    "com.microsoft.Gelu": lambda x: gelu(x, "none"),
    "com.microsoft.QuickGelu": _swish,
}
"""Each takes an exact x, and then the operator's attributes by name."""


class Activation(Elementwise, ops=[name for name in ACTIVATIONS if name not in _CONTRIBUTED]):
    breakdown = FORMULA_BREAKS_DOWN

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if node.op == "Gelu":
            node.choice("approximate", _APPROXIMATIONS)
        if node.op == "Celu" and node.attributes["alpha"] == 0:
            node.refuse("alpha", "must not be 0, since x is divided by it")
        self.has_limits = node.op in _HAVE_LIMITS
        self.nan_may_act_as = _NAN_MAY_ACT_AS.get(node.op, ())

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        y = ACTIVATIONS[self.node.op](*self.estimates(operands, bounded), **self.node.attributes)
        return y.block(self.dtype, None if self.node.op in _HAS_NO_GATE else 1.0)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        options: dict[str, list[Any]] = {
            "alpha": [None, 0.5, 2.0, 0.1, 1.702, -0.75],
            "beta": [None, 0.25, 0.6, -1.0],
            "gamma": [None, 3.0, 0.5],
            "approximate": [None, *_APPROXIMATIONS[::-1]],
        }
        attributes = {name: generator.pick(values, name) for name, values in options.items() if generator.has(name)}
        return generator.case(draw_operands(generator, 1), **attributes)


class ContributedActivation(Activation, ops=list(_CONTRIBUTED)):
    since = 1


class PRelu(Elementwise, ops=["PRelu"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if self.outputs[0].shape != self.shapes[0]:
            node.refuse("slope", f"shape {list(self.shapes[1])} does not broadcast to X's {list(self.shapes[0])}")

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        x, slope = operands
        y = select(x < 0, x * slope, x)
        return self.inexact(y, bounded, lambda: self.precision.roundoff * np.abs(y) * (x < 0))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        (x,) = draw_operands(generator, 1)
        return generator.case([x, draw_operand(generator, x.dtype, draw_narrower(generator, x.shape))])


class Shrink(Elementwise, ops=["Shrink"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.bias, lambd = node.attributes["bias"], node.attributes["lambd"]
        self.below, self.above = -lambd, lambd
        if not is_float(self.dtype):
            self._round_attributes(lambd)

    def _round_attributes(self, lambd: float) -> None:
        """Turns the thresholds and the bias into integers of the tensor's dtype."""
        node = self.node
        low, high = integer_range(self.dtype)
        if not low <= self.bias <= high:
            node.refuse("bias", f"{self.bias} does not fit {self.dtype}")
        if not low <= lambd <= high:
            node.refuse("lambd", f"{lambd} does not fit {self.dtype}")
        self.below, self.above = max(min(math.ceil(-lambd), high), low), math.floor(lambd)
        self.bias = math.trunc(self.bias)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        (x,) = operands
        is_below = x < self.below
        is_above = (x > self.above) & ~is_below
        # 1 where the bias is added, -1 where it is subtracted, and 0 where the result is 0.
        direction = (is_below.view(np.int8) - is_above.view(np.int8)).astype(x.dtype)
        is_shifted = direction != 0
        block = self.inexact(select(is_shifted, x + direction * self.bias, np.zeros(1, x.dtype)), bounded)
        if is_float(self.dtype):
            return block
        given_bias = self.node.attributes["bias"]
        exact = x + np.where(is_below, 1.0, -1.0) * given_bias
        if given_bias != self.bias and self.node.reads(FRACTIONAL_BIAS):
            block.values = np.where(is_shifted, np.trunc(exact), 0).astype(x.dtype)
        low, high = integer_range(self.dtype)
        return self.undefined_at(block, is_shifted & ((exact < low) | (exact > high)))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        bias, lambd = generator.pick([None, 1.0, 1.5, 3.0], "bias"), generator.pick([None, 1.5, 2.0, 0.0], "lambd")
        return generator.case(draw_operands(generator, 1), bias=bias, lambd=lambd)
