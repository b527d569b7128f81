"""EngramGate, and its faults."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted.numpy_kernel import F16, F32, Kernel, Step, mistake, plant, unchanged
from opverify.types.dtypes import Array


@dataclass(frozen=True, kw_only=True)
class Gate(Kernel):
    sign: Step = np.sign
    root: Step = np.sqrt
    scales: Step = unchanged

    def EngramGate(self, key: Array, query: Array, value: Array, *scales: Array, **given: Any) -> dict[str, Array]:
        def normalised(x: Array, scale: Array) -> Array:
            mean_square = np.mean(x * x, -1, keepdims=True)
            return np.asarray(x / np.sqrt(mean_square + given.get("epsilon", 1e-5)) * self.scales(scale))

        hidden = key.shape[-1]
        terms = normalised(key, scales[0]) * normalised(query, scales[1]) * self.counts(hidden)
        dot = terms.sum(-1, keepdims=True) / hidden**0.5
        gated = value[:, :, None] / (1 + np.exp(-self.sign(dot) * self.root(np.maximum(np.abs(dot), 1e-6))))
        return {"output": gated} | ({"gated_value_normed": normalised(gated, scales[2])} if len(scales) > 2 else {})


FAULTS = [
    *plant(
        "com.microsoft.EngramGate",
        F32,
        Gate(),
        mistake("the root has no sign", "sign_lost", sign=np.ones_like),
        mistake("the scales lack their stream's offset", "first_stream_reused", scales=lambda scales: scales[0]),
    ),
    *plant(
        "com.microsoft.EngramGate",
        F16,
        Gate(),
        mistake("no root is taken", "root_missing", root=unchanged),
        mistake(
            "the dot product stops at 4,096 terms", None, counts=lambda n: (np.arange(n) < 4096).astype(np.float32)
        ),
    ),
]
