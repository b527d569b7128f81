"""MoE and QMoE with interleaved SwiGLU, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted.numpy_kernel import F16, F32, Kernel, Step, mistake, plant, require, unchanged
from opverify.types.dtypes import Array


def _best(logits: Array, k: int) -> Array:
    return np.argsort(-logits, kind="stable")[:k]


def _all_that_reach_the_last(logits: Array, k: int) -> Array:
    return np.flatnonzero(logits >= np.sort(logits)[-k])


def _first_with_each_value(logits: Array, k: int) -> Array:
    return np.array([np.argmax(logits == value) for value in np.sort(logits)[::-1][:k]])


@dataclass(frozen=True, kw_only=True)
class Experts(Kernel):
    choose: Callable[[Array, int], Array] = _best
    normalises: Callable[[bool], bool] = bool
    weigh: Step = unchanged
    halves: Callable[[Array], tuple[Array, Array]] = lambda row: (row[::2], row[1::2])
    limit: Callable[[float], float] = float
    bias_of: Callable[[int], int] = int
    nibble_shifts: tuple[int, int] = (0, 4)
    zero_point: int = 8
    scales: Step = unchanged

    def MoE(self, x: Array, logits: Array, *others: Any, **given: Any) -> Array:
        fc1, bias1, fc2 = others[:3]
        bias2 = others[3] if len(others) > 3 else None
        is_interleaved = given.get("activation_type") == "swiglu" and given.get("swiglu_fusion") == 1
        require(is_interleaved and not given.get("swiglu_limit_after_activation"), "the usual interleaved SwiGLU")
        require(not given.get("use_sparse_mixer"), "the softmax")
        limit, tokens = self.limit(given.get("swiglu_limit") or np.inf), x.reshape(-1, x.shape[-1])

        def project(row: Array, weights: Array, bias: Array | None, expert: int) -> Array:
            y = weights[expert] @ (row * self.counts(len(row)))
            return np.asarray(y if bias is None else y + bias[self.bias_of(expert)])

        y = np.zeros_like(tokens)
        for token, row in enumerate(tokens):
            chosen, powers = self.choose(logits[token], given.get("k", 1)), np.exp(logits[token] - logits[token].max())
            total = powers[chosen].sum() if self.normalises(given.get("normalize_routing_weights", 0)) else powers.sum()
            for expert, weight in zip(chosen, self.weigh(powers[chosen] / total), strict=False):
                gate, linear = self.halves(project(row, fc1, bias1, expert))
                gate, linear = np.minimum(gate, limit), np.clip(linear, -limit, limit) + given.get("activation_beta", 0)
                activated = gate / (1 + np.exp(-given.get("activation_alpha", 1) * gate)) * linear
                y[token] += weight * project(activated, fc2, bias2, expert)
        return y.reshape(x.shape)

    def QMoE(self, x: Array, logits: Array, *others: Any, **given: Any) -> Array:
        widths = {given.get(name) or 4 for name in ("expert_weight_bits", "fc2_expert_weight_bits")}
        require(given.get("quant_type", "int") == "int" and widths == {4}, "4-bit integers")
        require(len(others) <= 6, "two layers without zero points or router_weights")
        fc1, scales1, bias1, fc2, scales2, *bias2 = others

        def restored(packed: Array, scales: Array) -> Array:
            levels = np.stack([packed >> shift & 15 for shift in self.nibble_shifts], -1).astype(np.float32)
            by_block = self.scales(scales.reshape(*packed.shape[:2], -1, 1))
            weights = (levels.reshape(*scales.shape[:2], by_block.shape[2], -1) - self.zero_point) * by_block
            return np.asarray(weights.reshape(*packed.shape[:2], -1))

        layers = restored(fc1, scales1), bias1, restored(fc2, scales2), *bias2
        return self.MoE(x, logits, *layers, **given | {"normalize_routing_weights": 1})


_KERNEL = Experts()
_SWAPPED = mistake("the odd rows are the gates", "gate_and_linear_swapped", halves=lambda row: (row[1::2], row[::2]))
_LAST_TERM = mistake(
    "sums of more than 1,024 terms lose the last",
    None,
    counts=lambda length: (np.arange(length) < (length - 1 if length > 1024 else length)).astype(np.float32),
)

FAULTS = [
    *plant(
        "com.microsoft.MoE",
        F32,
        _KERNEL,
        _SWAPPED,
        mistake(
            "the weights are never normalised", "normalize_routing_weights_ignored", normalises=lambda given: False
        ),
        mistake("the gates are the first half", "wrong_swiglu_fusion", halves=lambda row: tuple(np.split(row, 2))),
        mistake("nothing is clamped", "swiglu_limit_ignored", limit=lambda given: np.inf),
        mistake("the biases lack their expert's offset", "first_expert_reused", bias_of=lambda expert: 0),
        mistake("all experts that tie for the last place count", None, choose=_all_that_reach_the_last),
        mistake("of tied experts the first is taken again", None, choose=_first_with_each_value),
    ),
    *plant(
        "com.microsoft.MoE",
        F16,
        _KERNEL,
        _LAST_TERM,
        mistake("the last of several choices is lost", "expert_dropped", weigh=lambda w: w[: max(len(w) - 1, 1)]),
    ),
    *plant(
        "com.microsoft.QMoE",
        F16,
        _KERNEL,
        _SWAPPED,
        _LAST_TERM,
        mistake("the high nibble comes first", "nibble_order", nibble_shifts=(4, 0)),
        mistake("the zero point is 0", "wrong_zero_point", zero_point=0),
        mistake("the scales lack their expert's offset", "first_expert_reused", scales=lambda scales: scales[:1]),
    ),
]
