"""Softmax and the normalisations of transformers, CNNs and diffusion models."""

from collections.abc import Iterator

from benchmarks.rows import case, noise
from opverify.types.case import Case


def rows() -> Iterator[Case]:
    yield case("softmax_attention", "Softmax", [noise([8, 12, 512, 512])])
    yield case("softmax_channels", "Softmax", [noise([4, 21, 512, 512])], axis=1)
    yield case("layer_norm", "LayerNormalization", [noise([64, 512, 768]), noise([768], seed=2), noise([768], seed=3)])
    per_channel = [noise([256], seed=seed) for seed in (2, 3, 4)]
    variance = noise([256], seed=5, low=0.5, high=2)
    yield case("batch_norm", "BatchNormalization", [noise([32, 256, 56, 56]), *per_channel, variance])
    yield case("instance_norm", "InstanceNormalization", [noise([2, 256, 256, 256]), *per_channel[:2]])
