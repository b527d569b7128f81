"""What a correct implementation's arithmetic can lose."""

import math
from dataclasses import dataclass

import numpy as np

from opverify.dtypes import Array, float_info, is_float
from oracle.node import Node
from oracle.readings import FLOAT16_ARITHMETIC, FLOAT32_ARITHMETIC, FLUSH_SUBNORMALS

FLOAT32_ROUNDOFF = 2.0**-24


@dataclass(frozen=True)
class Precision:
    roundoff: float
    """The relative error of one rounding."""
    underflow: float
    """The absolute error of one rounding near zero."""
    largest: float
    flushed_below: float
    """Inputs of smaller magnitude may be read as zero."""

    @classmethod
    def of(cls, node: Node, dtype: str, working: str | None = None) -> "Precision":
        """The arithmetic that `node`'s readings allow for tensors of `dtype`. `working`: the node names a type."""
        if working is None:
            is_short = dtype in ("float16", "bfloat16") and node.reads(FLOAT16_ARITHMETIC)
            working = dtype if is_short or dtype == "float64" else "float32"
        if working == "float64" and node.reads(FLOAT32_ARITHMETIC):
            working = "float32"
        info = float_info(working)
        flushes = is_float(dtype) and node.reads(FLUSH_SUBNORMALS)
        return cls(
            # In float64 the oracle rounds as much as the candidate does.
            roundoff=float(info.eps) * (1 if working == "float64" else 0.5),
            underflow=float(info.smallest_normal if flushes else info.smallest_subnormal),
            largest=float(info.max),
            flushed_below=float(float_info(dtype).smallest_normal) if flushes else 0.0,
        )

    def sum_error(self, terms: int) -> float:
        """The error of adding `terms` numbers in any order, as a share of the sum of their magnitudes.

        n roundings are the worst case. Terms of like size reach at most 3n/8, when all of them round the
        same way; 4 sqrt(n) on top covers the scatter of unlike ones.
        """
        return self.roundoff * min(terms, 0.375 * terms + 4 * math.sqrt(terms))

    def flush_error(self, magnitudes: Array) -> Array:
        """What reading subnormal inputs as zero changes."""
        return np.where(magnitudes < self.flushed_below, magnitudes, 0)
