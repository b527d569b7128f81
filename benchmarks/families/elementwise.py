"""Elementwise operators at the sizes of a transformer's and a convolutional network's activations."""

from collections.abc import Iterator

from benchmarks.rows import case, noise
from opverify.oracle.core.type_codes import TYPE_CODES
from opverify.types.case import Case


def rows() -> Iterator[Case]:
    tokens, planes, scores = [32, 512, 1024], [32, 256, 56, 56], [8, 12, 512, 512]
    yield case("gelu", "Gelu", [noise([16, 512, 3072])], opset=20)
    yield case("add_residual", "Add", [noise(tokens), noise(tokens, seed=2)])
    yield case("mul_channels_7x7", "Mul", [noise([256, 2048, 7, 7]), noise([2048, 1, 1], seed=2)])
    yield case("where_mask", "Where", [noise([8, 1, 512, 512], "bool"), noise(scores), noise([], seed=2)])
    hidden, wide, pixels = [16, 512, 3072], [1, 2048, 11008], [2, 4096, 2560]
    for name, op in ("fast_gelu", "FastGelu"), ("bias_gelu", "BiasGelu"):
        yield case(name, f"com.microsoft.{op}", [noise(hidden), noise(hidden[-1:], seed=2)], opset=1)
    yield case("swiglu", "SwiGLU", [noise(wide), noise(wide, seed=2)], opset=28)
    yield case("bias_split_gelu", "com.microsoft.BiasSplitGelu", [noise(pixels), noise([2560], seed=2)], opset=1)
    residual = [noise([8, 4096, 320]), noise([320], seed=2), noise([8, 4096, 320], seed=3)]
    yield case("bias_add", "com.microsoft.BiasAdd", residual, opset=1)
    gated = [noise(tokens), noise(tokens, seed=2), noise([32, 512, 1], seed=3)]
    yield case("gated_add", "com.microsoft.GatedAdd", gated, opset=1)
    yield case("cast_to_f16", "Cast", [noise(planes)], to=TYPE_CODES["float16"])
