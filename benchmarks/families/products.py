"""Matrix products and convolutions from transformers, ResNet-50, MobileNet and a U-Net decoder."""

from collections.abc import Iterator
from typing import Any

from benchmarks.rows import case, noise
from opverify.types.case import Case


def _conv(name: str, x: list[int], w: list[int], op: str = "Conv", dtype: str = "float32", **attributes: Any) -> Case:
    bias = noise([w[0] if op == "Conv" else w[1]], dtype, seed=3)
    return case(name, op, [noise(x, dtype), noise(w, dtype, seed=2), bias], **attributes)


def rows() -> Iterator[Case]:
    yield case("matmul_square", "MatMul", [noise([2048, 2048]), noise([2048, 2048], seed=2)])
    yield case("matmul_ffn", "MatMul", [noise([8, 384, 768]), noise([768, 3072], seed=2)])
    yield case("matmul_attention", "MatMul", [noise([8, 12, 384, 384]), noise([8, 12, 384, 64], seed=2)])
    yield case("matmul_one_token", "MatMul", [noise([1, 4096]), noise([4096, 11008], seed=2)])
    yield case("gemm_classifier", "Gemm", [noise([256, 2048]), noise([1000, 2048], seed=2), noise([1000])], transB=1)
    heads = [noise([8, 384, 12, 64], seed=seed) for seed in (1, 2)]
    yield case("einsum_scores", "Einsum", heads, equation="bqhd,bkhd->bhqk")
    yield _conv("conv_stem", [16, 3, 224, 224], [64, 3, 7, 7], strides=[2, 2], pads=[3] * 4)
    yield _conv("conv_3x3", [16, 128, 28, 28], [128, 128, 3, 3], pads=[1] * 4)
    yield _conv("conv_3x3_deep", [1, 512, 7, 7], [512, 512, 3, 3], pads=[1] * 4)
    yield _conv("conv_1x1", [16, 256, 56, 56], [64, 256, 1, 1])
    yield _conv("conv_depthwise", [32, 144, 56, 56], [144, 1, 3, 3], group=144, pads=[1] * 4)
    yield _conv("conv_transpose", [4, 256, 64, 64], [256, 128, 4, 4], "ConvTranspose", strides=[2, 2], pads=[1] * 4)
    moves = [noise([2, 18, 64, 64], seed=3, low=-2, high=2), noise([128], seed=4), noise([2, 9, 64, 64], seed=5)]
    deformed = [noise([2, 128, 64, 64]), noise([128, 128, 3, 3], seed=2), *moves]
    yield case("conv_deformed", "DeformConv", deformed, pads=[1] * 4)
    yield from _fused_rows()


def _fused_rows() -> Iterator[Case]:
    image = [16, 128, 28, 28]
    block = [noise(image), noise([128, 128, 3, 3], seed=2), noise([128], seed=3), noise(image, seed=4)]
    yield case("conv_residual_relu", "com.microsoft.FusedConv", block, 1, pads=[1] * 4, activation="Relu")
    layer = [noise([3072, 768]), noise([768, 3072], seed=2, low=-0.06, high=0.06), noise([3072], seed=3)]
    yield case("gemm_tanh", "com.microsoft.FusedGemm", layer, 1, activation="Tanh")
    yield case("gemm_fast_gelu", "com.microsoft.GemmFastGelu", layer, 1)
    heads = [noise([8, 12, 384, 64], seed=seed) for seed in (1, 2)]
    for name, op in (("fused_scores", "FusedMatMul"), ("transposed_scores", "TransposeMatMul")):
        yield case(name, f"com.microsoft.{op}", heads, 1, transB=1, alpha=0.125)


def float16_rows() -> Iterator[Case]:
    """Layers of Llama 3 8B, the head of Llama 2 7B, and convolutions of Stable Diffusion's U-Net and decoder."""

    def product(name: str, a: list[int], b: list[int], op: str = "MatMul", **attributes: Any) -> Case:
        return case(name, op, [noise(a, "float16"), noise(b, "float16", seed=2)], **attributes)

    for tokens in (1, 2, 4):
        yield product(f"matmul_up_{tokens}", [tokens, 4096], [4096, 14336])
    for tokens in (1, 4):
        yield product(f"matmul_down_{tokens}", [tokens, 14336], [14336, 4096])
        yield product(f"gemm_head_{tokens}", [tokens, 4096], [32000, 4096], "Gemm", transB=1)
    yield product("matmul_prefill", [2048, 4096], [4096, 4096])
    yield product("matmul_prefill_up", [512, 4096], [4096, 14336])
    yield _conv("conv_unet", [2, 640, 32, 32], [640, 640, 3, 3], dtype="float16", pads=[1] * 4)
    yield _conv("conv_decoder", [1, 512, 128, 128], [512, 512, 3, 3], dtype="float16", pads=[1] * 4)
