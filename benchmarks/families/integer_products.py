"""Quantised layers of BERT and ResNet-50."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case

_ACTIVATION_ZERO = np.uint8(121)


def _scaled(x: list[int], w: list[int], lines: int) -> list[Any]:
    """The inputs of a QLinear operator, with a scale for each of the weights' `lines`."""
    weights = [noise(w, "int8", seed=2), noise([lines], seed=3, low=0.002, high=0.004), np.zeros(lines, np.int8)]
    return [noise(x, "uint8"), np.float32(0.02), _ACTIVATION_ZERO, *weights, np.float32(0.3), np.uint8(128)]


def rows() -> Iterator[Case]:
    tokens, layer = [8, 384, 768], [768, 3072]
    yield case("int8_ffn", "MatMulInteger", [noise(tokens, "uint8"), noise(layer, "int8", seed=2), _ACTIVATION_ZERO])
    yield case("qlinear_ffn", "QLinearMatMul", _scaled(tokens, layer, 3072))
    images, filters, pads = [16, 128, 28, 28], [128, 128, 3, 3], [1] * 4
    levels = [noise(images, "uint8"), noise(filters, "int8", seed=2), _ACTIVATION_ZERO]
    yield case("int8_conv_3x3", "ConvInteger", levels, pads=pads)
    yield case("qlinear_conv_3x3", "QLinearConv", _scaled(images, filters, 128), pads=pads)
    nhwc = _scaled([16, 28, 28, 128], filters, 128)
    yield case("qlinear_conv_nhwc", "com.microsoft.QLinearConv", nhwc, 1, pads=pads, channels_last=1)
