"""Fourier transforms of speech, and their windows."""

from collections.abc import Iterator

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case


def rows() -> Iterator[Case]:
    yield case("stft_speech", "STFT", [noise([8, 480_000, 1]), np.int64(160), noise([400], seed=2)])
    yield case("stft_vocoder", "STFT", [noise([8, 480_000, 1]), np.int64(5), noise([20], seed=2)])
    yield case("dft_frames", "DFT", [noise([8192, 1024, 2])])
    yield case("dft_prime_length", "DFT", [noise([2048, 1021, 2])])
    for op in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        yield case(op.removesuffix("Window").lower() + "_window", op, [np.int64(1 << 22)])
