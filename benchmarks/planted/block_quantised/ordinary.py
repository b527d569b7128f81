"""For each operator, one case of a small language model's size."""

import math
from typing import Any

import numpy as np

from opverify.types.case import Case
from opverify.types.dtypes import Array

_TOKENS, _COLUMNS, _BLOCK = 4, 72, 32
_BLOCKS = 43
"""In a row. An odd count leaves half a byte of padding among 4-bit zero points."""
OPS = [f"com.microsoft.MatMul{kind}" for kind in ("NBits", "NBitsMlp", "NBitsQkv", "Bnb4")]
OPS.append("com.microsoft.GatherBlockQuantized")


def block_quantised_case(op: str, dtype: str, bits: int = 4, has_zero_points: bool = True) -> Case:
    random, terms = np.random.default_rng(0), _BLOCKS * _BLOCK

    def weights() -> list[Array]:
        levels = random.integers(0, 256, (_COLUMNS, _BLOCKS, _BLOCK * bits // 8), np.uint8)
        return [levels, np.asarray(random.uniform(0.04, 0.16, levels.shape[:2]) / 2**bits, dtype)]

    def case(*inputs: Array | None, **attributes: Any) -> Case:
        return Case.model_validate({"op": op, "inputs": inputs, "attributes": {"block_size": _BLOCK, **attributes}})

    a, gain = (random.standard_normal(shape).astype(dtype) for shape in [(_TOKENS, terms), (terms,)])
    zeros = random.integers(0, 256, (_COLUMNS, math.ceil(_BLOCKS * bits / 8)), np.uint8) if has_zero_points else None
    levels, scales = weights()
    two_projections = [a, None, gain, levels, scales, None, *weights()]
    match op.removeprefix("com.microsoft."):
        case "MatMulNBits":
            return case(a, levels, scales, zeros, K=terms, N=_COLUMNS, bits=bits)
        case "MatMulNBitsMlp":
            return case(*two_projections, K=terms, N=_COLUMNS, bits=bits, activation="silu")
        case "MatMulNBitsQkv":
            return case(*two_projections, None, *weights(), K=terms, Nq=_COLUMNS, Nkv=_COLUMNS, bits=bits)
        case "MatMulBnb4":
            return case(a, levels.ravel(), scales.ravel(), K=terms, N=_COLUMNS, quant_type=1)
        case _:
            return case(levels.reshape(_COLUMNS, -1), random.integers(0, _COLUMNS, _TOKENS), scales, zeros, bits=bits)
