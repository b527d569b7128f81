"""Quantisation at the sizes of a language model's weights and of a transformer's activations."""

from collections.abc import Iterator

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case


def rows() -> Iterator[Case]:
    weights, blocks, tokens = [11008, 4096], [11008, 128], [32, 512, 1024]

    def scales(shape: list[int], dtype: str = "float32") -> dict[str, object]:
        return noise(shape, dtype, seed=2, low=0.005, high=0.02)

    yield case("dequantize_int8_rows", "DequantizeLinear", [noise(weights, "int8"), scales(weights[:1])], 21, axis=0)
    for name, dtype in ("dequantize_uint4_blocks", "float32"), ("dequantize_uint4_blocks_f16", "float16"):
        inputs = [noise(weights, "uint4"), scales(blocks, dtype), noise(blocks, "uint4", seed=3)]
        yield case(name, "DequantizeLinear", inputs, 21, block_size=32)
    yield case("dequantize_float8", "DequantizeLinear", [noise(weights, "float8_e4m3fn"), np.float32(0.01)], 21)
    yield case("quantize_uint8", "QuantizeLinear", [noise(tokens), np.float32(0.01), np.uint8(128)], 21)
    inputs = [noise(weights, low=-0.1, high=0.1), scales(blocks), noise(blocks, "int4", seed=3, low=-1, high=1)]
    yield case("quantize_int4_blocks", "QuantizeLinear", inputs, 21, block_size=32)
    yield case("dynamic_quantize", "DynamicQuantizeLinear", [noise(tokens, low=-1, high=3)], 11)
