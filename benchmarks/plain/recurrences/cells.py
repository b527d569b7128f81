"""RNN, GRU and LSTM, one step after the other."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array

Function = Callable[[Array], Array]


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


_FUNCTIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "Sigmoid": (_sigmoid, ()),
    "Tanh": (np.tanh, ()),
    "Relu": (lambda x: np.maximum(x, 0), ()),
    "Affine": (lambda alpha, beta, x: alpha * x + beta, (1, 0)),
    "LeakyRelu": (lambda alpha, x: np.where(x < 0, alpha * x, x), (0.01,)),
    "ThresholdedRelu": (lambda alpha, x: np.where(x >= alpha, x, 0), (1,)),
    "ScaledTanh": (lambda alpha, beta, x: alpha * np.tanh(beta * x), (1, 1)),
    "HardSigmoid": (lambda alpha, beta, x: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "Elu": (lambda alpha, x: np.where(x < 0, alpha * (np.exp(x) - 1), x), (1,)),
    "Softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "Softplus": (_softplus, ()),
}
"""Each with the defaults of its alpha and beta."""
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _functions(call: Call) -> list[Function]:
    supplies = [iter(call.attributes.get(name) or []) for name in ("activation_alpha", "activation_beta")]
    functions: list[Function] = []
    for name in call.attributes.get("activations") or _DEFAULTS[call.op] * 2:
        function, defaults = _FUNCTIONS[name]
        parameters = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        functions.append(partial(function, *parameters))
    return functions


def _step(call: Call, direction: int, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
    count, limit = len(_DEFAULTS[call.op]), call.attributes.get("clip")
    f, *others = _functions(call)[direction * count :][:count]
    w, r, b, p = call.inputs[1][direction], call.inputs[2][direction], call.optional(3), call.optional(7)
    w_bias, r_bias = np.zeros((2, len(w)), x.dtype) if b is None else b[direction].reshape(2, -1)

    def clipped(total: Array) -> Array:
        return total if limit is None else np.clip(total, -limit, limit)

    from_x, from_h = call.order.matmul(x, w.T) + w_bias, call.order.matmul(h, r.T) + r_bias
    if call.op == "RNN":
        return f(clipped(from_x + from_h)), c
    if call.op == "GRU":
        update, reset, _ = np.split(f(clipped(from_x + from_h)), 3, -1)
        last = slice(2 * h.shape[1], None)
        if call.attributes.get("linear_before_reset"):
            remembered = reset * from_h[:, last]
        else:
            remembered = call.order.matmul(reset * h, r[last].T) + r_bias[last]
        new = others[0](clipped(from_x[:, last] + remembered))
        return new + update * (h - new), c
    to_input, to_output, to_forget, to_cell = np.split(from_x + from_h, 4, -1)
    at_input, at_output, at_forget = [0, 0, 0] if p is None else np.split(p[direction], 3)
    admitted = f(clipped(to_input + at_input * c))
    kept = 1 - admitted if call.attributes.get("input_forget") else f(clipped(to_forget + at_forget * c))
    c = kept * c + admitted * others[0](clipped(to_cell))
    return f(clipped(to_output + at_output * c)) * others[1](c), c


def _recurrent(call: Call) -> list[Array]:
    is_batch_major = call.attributes.get("layout")
    x, *initial = (
        each.swapaxes(0, 1) if is_batch_major and each is not None else each for each in map(call.optional, (0, 5, 6))
    )
    assert x is not None
    (steps, batch, _), (directions, _, hidden) = x.shape, call.inputs[2].shape
    h, c = (np.zeros((directions, batch, hidden), x.dtype) if each is None else each.copy() for each in initial)
    lengths = np.full(batch, steps) if (given := call.optional(4)) is None else given
    y = np.zeros((steps, directions, batch, hidden), x.dtype)
    for direction in range(directions):
        is_backwards = direction == 1 or call.attributes["direction"] == "reverse"
        for time in range(steps)[:: -1 if is_backwards else 1]:
            live = time < lengths
            states = _step(call, direction, x[time, live], h[direction, live], c[direction, live])
            h[direction, live], c[direction, live] = states
            y[time, direction, live] = states[0]
    h[:, lengths == 0] = c[:, lengths == 0] = 0
    return [call.narrowed(np.moveaxis(each, -2, 0) if is_batch_major else each) for each in (y, h, c)]


IMPLEMENTATIONS: dict[str, Implementation] = dict.fromkeys(_DEFAULTS, _recurrent)
