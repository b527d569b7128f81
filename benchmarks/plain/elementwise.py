"""Functions, arithmetic and activations, each by the formula in its spec."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array


def _erf(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erf, otypes=[x.dtype])(x))


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _softplus(x: Array) -> Array:
    """Arranged so that a large input does not overflow."""
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": _erf,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Floor": np.floor,
    "Log": np.log,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    # numpy takes a square root for a lone exponent of 0.5, which is wrong at -inf.
    "Pow": lambda x, y: np.power(np.where(np.isneginf(x) & (y == 0.5), -x, x), y),
    "Sum": lambda *terms: reduce(np.add, terms),
    "Mean": lambda *terms: reduce(np.add, terms) / len(terms),
    "Max": lambda *terms: reduce(np.maximum, terms),
    "Min": lambda *terms: reduce(np.minimum, terms),
    "Relu": lambda x: np.maximum(x, 0),
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
    "Sigmoid": _sigmoid,
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Mish": lambda x: x * np.tanh(_softplus(x)),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


def _gelu(x: Array, approximate: str) -> Array:
    if approximate == "tanh":
        return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))
    return np.asarray(0.5 * x * (1 + _erf(x / math.sqrt(2))))


_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "Celu": lambda x, alpha: np.maximum(0, x) + np.minimum(0, alpha * (np.exp(x / alpha) - 1)),
    "Elu": lambda x, alpha: np.where(x < 0, alpha * (np.exp(x) - 1), x),
    "Gelu": _gelu,
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "LeakyRelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "Selu": lambda x, alpha, gamma: gamma * np.where(x > 0, x, alpha * np.exp(x) - alpha),
    "Shrink": lambda x, bias, lambd: np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)),
    "Swish": lambda x, alpha: x * _sigmoid(alpha * x),
    "ThresholdedRelu": lambda x, alpha: np.where(x > alpha, x, 0),
}


def _bias_split_gelu(x: Array, bias: Array) -> Array:
    left, right = np.split(x + bias, 2, axis=-1)
    return np.asarray(left * _gelu(right, "none"))


_FUSED: dict[str, Callable[..., Array]] = {
    "SwiGLU": lambda a, b, alpha: a * _sigmoid(alpha * a) * b,
    "com.microsoft.Gelu": lambda x: _gelu(x, "none"),
    "com.microsoft.QuickGelu": _ACTIVATIONS["Swish"],
    "com.microsoft.FastGelu": lambda x, bias=0: _gelu(x + np.resize(bias, x.shape).astype(x.dtype), "tanh"),
    "com.microsoft.BiasGelu": lambda x, bias: _gelu(x + bias, "none"),
    "com.microsoft.BiasAdd": lambda x, bias, skip: x + bias + skip,
    "com.microsoft.BiasSplitGelu": _bias_split_gelu,
}
_FORMULAS = _FUNCTIONS | _ACTIVATIONS | _FUSED


def _gated_add(call: Call) -> Array:
    def stored(values: Array) -> Array:
        return call.narrowed(values).astype(np.float32)

    x, y, gate, *weight = call.inputs
    if weight:
        gate = stored(_sigmoid(stored(gate @ weight[0])))
    return np.asarray(x + stored(y * gate))


def _apply(call: Call) -> Array:
    return _FORMULAS[call.op](*call.inputs, **call.attributes)


IMPLEMENTATIONS: dict[str, Implementation] = dict.fromkeys(_FORMULAS, _apply) | {"com.microsoft.GatedAdd": _gated_add}
