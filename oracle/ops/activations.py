"""Activations that round. Each is a function that returns its values and a way to get their bound."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opverify.case import Case
from opverify.dtypes import Array, integer_range, is_float
from oracle import accuracy
from oracle.answer import Block
from oracle.arrays import select
from oracle.broadcast import draw_narrower, draw_operand
from oracle.dice import Dice
from oracle.elementwise import Bound, Elementwise, draw_operands
from oracle.node import Node
from oracle.readings import Reading

FRACTIONAL_BIAS = Reading(
    "fractional_bias", "Shrink applies the whole bias to an integer and then truncates, instead of truncating the bias"
)
_APPROXIMATIONS = ("none", "tanh")
_SATURATED = 20
"""Beyond this, a gate has reached 0 or 1 in any implementation, and its error stops growing with x."""
Result = tuple[Array, Bound]


def _sigmoid_of(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _softplus_of(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def _gated(x: Array, gate: Array, gate_error: Bound, ulp: float, steepness: float = 1) -> Result:
    y = x * gate
    reach = _SATURATED / abs(steepness) if steepness else math.inf
    return y, lambda: np.minimum(np.abs(x), reach) * gate_error() + 4 * ulp * np.abs(y)


def _leaky_relu(x: Array, ulp: float, alpha: float) -> Result:
    y = select(x < 0, alpha * x, x)
    return y, lambda: ulp * np.abs(y) * (x < 0)


def _exponential(x: Array, power: Array, ulp: float, below: float, above: float = 1) -> Result:
    """`below * (exp(power) - 1)` for negative x, where the subtraction makes exp's error absolute."""
    y = select(x < 0, below * np.expm1(power), above * x)
    return y, lambda: ulp * select(x < 0, (np.abs(y) + abs(below)) * (5 + 5 * np.maximum(power, 0)), np.abs(y))


def _sigmoid(x: Array, ulp: float) -> Result:
    y = _sigmoid_of(x)
    return y, lambda: accuracy.sigmoid_error(y, ulp)


def _hard_sigmoid(x: Array, ulp: float, alpha: float, beta: float) -> Result:
    line = alpha * x + beta

    def bound() -> Array:
        error = ulp * (2 * np.abs(alpha * x) + abs(beta))
        return np.where((line > -error) & (line < 1 + error), error, 0)

    return np.clip(line, 0, 1), bound


def _hard_swish(x: Array, ulp: float) -> Result:
    return _gated(x, *_hard_sigmoid(x, ulp, 1 / 6, 0.5), ulp)


def _softplus(x: Array, ulp: float) -> Result:
    y = _softplus_of(x)
    return y, lambda: ulp * (8 + 6 * y)


def _softsign(x: Array, ulp: float) -> Result:
    y = np.abs(x)
    y += 1
    np.divide(x, y, out=y)
    return y, lambda: (1 + accuracy.DIVISION_ULPS) * ulp * np.abs(y)


def _gelu(x: Array, ulp: float, approximate: str) -> Result:
    if approximate == "none":
        return _gated(x, accuracy.erfc(x * -math.sqrt(0.5)) / 2, lambda: accuracy.erf_error(ulp) / 2 + ulp, ulp)
    gate = _sigmoid_of(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
    return _gated(x, gate, lambda: accuracy.tanh_error(ulp) / 2 + ulp, ulp)


def _mish(x: Array, ulp: float) -> Result:
    return _gated(x, np.tanh(_softplus_of(x)), lambda: accuracy.tanh_error(ulp) + 8 * ulp, ulp)


def _swish(x: Array, ulp: float, alpha: float) -> Result:
    return _gated(x, *_sigmoid(alpha * x, ulp), ulp, alpha)


_ACTIVATIONS: dict[str, Callable[..., Result]] = {
    "LeakyRelu": _leaky_relu,
    "Elu": lambda x, ulp, alpha: _exponential(x, x, ulp, alpha),
    "Selu": lambda x, ulp, alpha, gamma: _exponential(x, x, ulp, alpha * gamma, gamma),
    "Celu": lambda x, ulp, alpha: _exponential(x, x / alpha, ulp, alpha),
    "ThresholdedRelu": lambda x, ulp, alpha: (np.where(x > alpha, x, 0), lambda: 0.0),
    "Sigmoid": _sigmoid,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _hard_swish,
    "Softplus": _softplus,
    "Softsign": _softsign,
    "Gelu": _gelu,
    "Mish": _mish,
    "Swish": _swish,
}


class Activation(Elementwise, ops=list(_ACTIVATIONS)):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if node.op == "Gelu":
            node.choice("approximate", _APPROXIMATIONS)
        if node.op == "Celu" and node.attributes["alpha"] == 0:
            node.refuse("alpha", "must not be 0, since x is divided by it")
        self.has_limits = node.op in ("HardSwish", "Softsign", "Gelu", "Mish", "Swish")
        self.nan_may_act_as = {"HardSigmoid": (-math.inf, math.inf), "Celu": (0.0,)}.get(node.op, ())

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        values, bound = _ACTIVATIONS[self.node.op](operands[0], self.ulp, **self.node.attributes)
        return self.inexact(values, bounded, bound)

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        options: dict[str, list[Any]] = {
            "alpha": [None, 0.5, 2.0, 0.1, 1.702, -0.75],
            "beta": [None, 0.25, 0.6, -1.0],
            "gamma": [None, 3.0, 0.5],
            "approximate": [None, *_APPROXIMATIONS[::-1]],
        }
        attributes = {name: dice.pick(values, name) for name, values in options.items() if dice.has(name)}
        return dice.case(draw_operands(dice, 1), **attributes)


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
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        (x,) = draw_operands(dice, 1)
        return dice.case([x, draw_operand(dice, x.dtype, draw_narrower(dice, x.shape))])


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
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        bias, lambd = dice.pick([None, 1.0, 1.5, 3.0], "bias"), dice.pick([None, 1.5, 2.0, 0.0], "lambd")
        return dice.case(draw_operands(dice, 1), bias=bias, lambd=lambd)
