"""Data movement as attention, skip connections and super-resolution use it."""

from collections.abc import Iterator

from benchmarks.rows import case, noise
from opverify.oracle.generation.generator import int64s
from opverify.types.case import Case


def rows() -> Iterator[Case]:
    yield case("transpose_to_nhwc", "Transpose", [noise([32, 256, 56, 56])], perm=[0, 2, 3, 1])
    yield case("transpose_heads", "Transpose", [noise([48, 512, 16, 64])], perm=[0, 2, 1, 3])
    yield case("concat_channels", "Concat", [noise([32, 192, 56, 56]), noise([32, 64, 56, 56], seed=2)], axis=1)
    yield case("split_qkv", "Split", [noise([16, 512, 3072]), int64s([1024] * 3)], axis=2)
    yield case("pixel_shuffle", "DepthToSpace", [noise([4, 256, 160, 160])], blocksize=2, mode="CRD")


def float16_rows() -> Iterator[Case]:
    """At the shapes of ResNet, Stable Diffusion, BERT, Whisper and ViT."""
    for name, shape, perm in [
        ("to_nhwc", [64, 256, 56, 56], [0, 2, 3, 1]),
        ("to_nchw", [32, 64, 64, 320], [0, 3, 1, 2]),
        ("heads", [96, 512, 16, 64], [0, 2, 1, 3]),
        ("keys", [96, 512, 16, 64], [0, 2, 3, 1]),
        ("audio", [24, 1280, 1500], [0, 2, 1]),
        ("patches", [320, 768, 196], [0, 2, 1]),
    ]:
        yield case(f"transpose_{name}_float16", "Transpose", [noise(shape, "float16")], perm=perm)
