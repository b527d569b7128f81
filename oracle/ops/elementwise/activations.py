"""Activations that round. Each is its formula on Estimates."""

import math
from collections.abc import Callable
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
_HAS_NO_GATE = ("LeakyRelu", "ThresholdedRelu", "Softsign")
"""The others may be off by a share of 1 where they are near 0, so 1 is their natural size."""


def _gated(x: Estimate, gate: Estimate, steepness: float = 1) -> Estimate:
    """x * gate, where the gate may also be divided out in a step of its own."""
    y = Estimate(x.precision, x.value * gate.value, overflows=gate.overflows)
    reach = _SATURATED / abs(steepness) if steepness else math.inf
    by_product = (1 + DIVISION_ULPS) * x.precision.ulp
    return rounded(
        [y], y.value, lambda: np.minimum(np.abs(x.value), reach) * gate.error + relative(y.value, by_product)
    )


def _exponential(x: Estimate, power: Estimate, below: float, above: float = 1) -> Estimate:
    return (functions.expm1(power) * below).where(x.value < 0, x if above == 1 else x * above)


def _hard_sigmoid(x: Estimate, alpha: float, beta: float) -> Estimate:
    return functions.clamp(x * alpha + beta, 0, 1)


def _softsign(x: Estimate) -> Estimate:
    y = x.value / (1 + np.abs(x.value))
    # The sum's rounding passes through the division unchanged.
    return rounded([x], y, 1 + DIVISION_ULPS)


def _gelu(x: Estimate, approximate: str) -> Estimate:
    if approximate == "none":
        return _gated(x, functions.normal_cdf(x))
    # The gate is so flat where the argument is large that rounding the argument costs less than an ulp of 1.
    argument = math.sqrt(2 / math.pi) * x.value * (1 + _GELU_CUBIC * x.value * x.value)
    return _gated(x, functions.tanh_gate(Estimate(x.precision, argument)).off_by(lambda: 2 * x.precision.ulp))


def _mish(x: Estimate) -> Estimate:
    return _gated(x, functions.tanh(functions.softplus(x)))


_ACTIVATIONS: dict[str, Callable[..., Estimate]] = {
    "LeakyRelu": lambda x, alpha: (x * alpha).where(x.value < 0, x),
    "Elu": lambda x, alpha: _exponential(x, x, alpha),
    "Selu": lambda x, alpha, gamma: _exponential(x, x, alpha * gamma, gamma),
    "Celu": lambda x, alpha: _exponential(x, x if alpha == 1 else x / alpha, alpha),
    "ThresholdedRelu": lambda x, alpha: Estimate(x.precision, np.where(x.value > alpha, x.value, 0)),
    "Sigmoid": functions.sigmoid,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: _gated(x, _hard_sigmoid(x, 1 / 6, 0.5)),
    "Softplus": functions.softplus,
    "Softsign": _softsign,
    "Gelu": _gelu,
    "Mish": _mish,
    "Swish": lambda x, alpha: _gated(x, functions.sigmoid(x if alpha == 1 else x * alpha), alpha),
}


class Activation(Elementwise, ops=list(_ACTIVATIONS)):
    breakdown = FORMULA_BREAKS_DOWN

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if node.op == "Gelu":
            node.choice("approximate", _APPROXIMATIONS)
        if node.op == "Celu" and node.attributes["alpha"] == 0:
            node.refuse("alpha", "must not be 0, since x is divided by it")
        self.has_limits = node.op in ("HardSwish", "Softsign", "Gelu", "Mish", "Swish")
        self.nan_may_act_as = {"HardSigmoid": (-math.inf, math.inf), "Celu": (0.0,)}.get(node.op, ())

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        y = _ACTIVATIONS[self.node.op](*self.estimates(operands, bounded), **self.node.attributes)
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
        if is_float(self.dtype):
            return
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
        direction = (is_below.view(np.int8) - ((x > self.above) & ~is_below).view(np.int8)).astype(x.dtype)
        block = self.inexact(select(direction != 0, x + direction * self.bias, np.zeros(1, x.dtype)), bounded)
        fraction = self.node.attributes["bias"] - self.bias
        if x.dtype.kind == "f":
            return block
        exact = x + np.where(x < self.below, 1.0, -1.0) * self.node.attributes["bias"]
        if fraction and self.node.reads(FRACTIONAL_BIAS):
            block.values = np.where(direction != 0, np.trunc(exact), 0).astype(x.dtype)
        low, high = integer_range(self.dtype)
        return self.undefined_at(block, (direction != 0) & ((exact < low) | (exact > high)))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        bias, lambd = generator.pick([None, 1.0, 1.5, 3.0], "bias"), generator.pick([None, 1.5, 2.0, 0.0], "lambd")
        return generator.case(draw_operands(generator, 1), bias=bias, lambd=lambd)
