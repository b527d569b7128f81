"""Softmax and the normalisations of transformers, CNNs and diffusion models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case


def _halves(*shapes: list[int]) -> list[dict[str, Any]]:
    return [noise(shape, "float16", seed) for seed, shape in enumerate(shapes, 1)]


def language_rows() -> Iterator[Case]:
    inputs = _halves([4, 2048, 4096], [4, 2048, 4096], [4096])
    yield case("skip_rms_norm", "com.microsoft.SkipSimplifiedLayerNormalization", inputs, 1, epsilon=1e-5)


def float16_rows() -> Iterator[Case]:
    """At the shapes of BERT, Whisper, ViT, Llama, DeepLab, a style transfer network and Stable Diffusion."""
    yield case("softmax_bert", "Softmax", _halves([16, 12, 512, 512]))
    yield case("softmax_whisper", "Softmax", _halves([1, 20, 1500, 1500]))
    yield case("softmax_vit", "Softmax", _halves([96, 12, 197, 197]))
    yield case("softmax_vocabulary", "Softmax", _halves([1536, 32000]))
    yield case("softmax_classes", "Softmax", _halves([8, 21, 512, 512]), axis=1)
    yield case("layer_norm_bert", "LayerNormalization", _halves([128, 512, 768], [768], [768]))
    yield case("layer_norm_whisper", "LayerNormalization", _halves([24, 1500, 1280], [1280], [1280]))
    yield case("layer_norm_unet", "LayerNormalization", _halves([32, 4096, 320], [320], [320]))
    yield case("rms_norm_llama", "RMSNormalization", _halves([6, 2048, 4096], [4096]), 23)
    yield case("instance_norm_style", "InstanceNormalization", _halves([24, 128, 128, 128], [128], [128]))
    yield case("instance_norm_unet", "InstanceNormalization", _halves([32, 32, 40960], [32], [32]))
    yield case("instance_norm_decoder", "InstanceNormalization", _halves([1, 32, 1048576], [32], [32]))


def rows() -> Iterator[Case]:
    yield case("softmax_attention", "Softmax", [noise([8, 12, 512, 512])])
    yield case("softmax_channels", "Softmax", [noise([4, 21, 512, 512])], axis=1)
    yield case("layer_norm", "LayerNormalization", [noise([64, 512, 768]), noise([768], seed=2), noise([768], seed=3)])
    per_channel = [noise([256], seed=seed) for seed in (2, 3, 4)]
    variance = noise([256], seed=5, low=0.5, high=2)
    yield case("batch_norm", "BatchNormalization", [noise([32, 256, 56, 56]), *per_channel, variance])
    yield case("instance_norm", "InstanceNormalization", [noise([2, 256, 256, 256]), *per_channel[:2]])
    tokens = [16, 512, 1024]
    yield case("simplified_layer_norm", "SimplifiedLayerNormalization", _halves([4, 2048, 2048], [2048]), 1)
    inputs = _halves(tokens, tokens, [1024], [1024], [1024])
    yield case("skip_layer_norm", "com.microsoft.SkipLayerNormalization", inputs, 1)
    yield case("gated_rms_norm", "com.microsoft.GatedRMSNorm", _halves([2, 2048, 4096], [128], [2, 2048, 4096]), 1)
    ids = np.random.default_rng(0).integers(0, 30522, (32, 512), np.int32)
    embeddings = [noise(shape, seed=seed) for seed, shape in enumerate([[30522, 768], [512, 768], [2, 768]])]
    inputs_of_bert = [ids, ids % 2, *embeddings, noise([768], seed=3), noise([768], seed=4), np.ones_like(ids)]
    yield case("embed_layer_norm", "com.microsoft.EmbedLayerNormalization", inputs_of_bert, 1)
    inputs = _halves([8, 64, 64, 320], [320], [320], [8, 320], [320])
    yield case("group_norm_silu", "com.microsoft.GroupNorm", inputs[:3], 1, groups=32, activation=1)
    yield case("skip_group_norm", "com.microsoft.SkipGroupNorm", inputs, 1, groups=32, activation=1)
    inputs = _halves([8, 12, 512, 512], [1, 12, 512, 512])
    yield case("bias_softmax", "com.microsoft.BiasSoftmax", inputs, 1, axis=3, is_inner_broadcast=0)
