"""The discrete Fourier transform of some lines, with the error of any usual way to compute it.

A fast transform mixes all of a line's terms into every partial result, so the error of a bin does not follow from that
bin. It follows from the line's norm, which is the size of a typical bin, and from its peak, the largest bin.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, joined
from opverify.oracle.bounds.functions import cos
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Sums, summed
from opverify.oracle.compute.chunks import runs
from opverify.oracle.core.readings import LOST_INTERMEDIATE, Concern, Reading
from opverify.types.dtypes import Array

COARSE_TWIDDLES = Reading(
    "coarse_twiddles",
    "a Fourier transform's factors come from WGSL's coarsest sine, from unreduced angles, or from a recurrence",
    Concern.PRECISION,
)
_TWIDDLE_ROUNDINGS = 16
"""The error of a factor whose angle of up to 2 pi has been rounded a few times, and of multiplying by it."""
_CONVOLUTION_GROWTH = 4
"""Bluestein's convolution is up to this many times as long as the line."""


def as_complex(pairs: Array) -> Array:
    """From a last axis that holds real parts alone, or real and imaginary ones."""
    return pairs[..., 0] if pairs.shape[-1] == 1 else np.ascontiguousarray(pairs).view(np.complex128)[..., 0]


def as_pairs(numbers: Array) -> Array:
    return np.ascontiguousarray(numbers, np.complex128)[..., None].view(np.float64)


def transformed(terms: Estimate, length: int, inverse: bool, bins: int) -> tuple[Estimate, Array | None]:
    """The first `bins` of each line's transform, and their natural size. Both are [..., position, part].

    Lines shorter than `length` are padded with zeros. Terms that are not finite count as 0.
    """
    precision, divisor = terms.precision, length if inverse else 1
    spectrum = (np.fft.ifft if inverse else np.fft.fft)(as_complex(finite_or_zero(terms.value)), length)
    values = as_pairs(spectrum[..., :bins])
    if not precision.tracks_errors:
        return Estimate(precision, values), None
    magnitudes = np.abs(spectrum)[..., None]
    del spectrum
    peak = magnitudes.max(-2, keepdims=True)
    # Dividing by the peak keeps the squares within float64.
    norm = peak * np.sqrt(np.square(finite_or_zero(magnitudes / peak)).mean(-2, keepdims=True))
    count = length * terms.value.shape[-1]

    def losses(cut: slice) -> Losses:
        """Replaying every bin would take quadratic time. A total only leans for long in a large bin or beside one."""
        around = magnitudes.take(np.arange(cut.start - 1, cut.stop + 1), -2, mode="wrap")
        nearby = np.maximum(around[..., 1:-1, :], np.maximum(around[..., :-2, :], around[..., 2:, :]))
        drift = precision.roundoff * count
        parts = (np.zeros(()), drift / 4 * nearby, drift / 2 * peak)
        return Losses(*(np.broadcast_to(each, values[..., cut, :].shape) for each in parts))

    def of_fast_transform() -> Array:
        """Each stage adds noise to every bin, and copies a share of the peak to a few."""
        return np.asarray(_twiddle_error(precision, length) * (math.sqrt(math.log2(2 * length)) * norm + peak))

    def of_terms() -> Array:
        inherited = np.broadcast_to(terms.error, terms.value.shape).sum((-2, -1), keepdims=True)
        return np.asarray(inherited / divisor + _CONVOLUTION_GROWTH * count * precision.underflow)

    def may_overflow() -> Array:
        """In an unscaled convolution. The magnitudes of the terms add up to at most sqrt(length) times their norm."""
        return np.asarray(_CONVOLUTION_GROWTH * length**1.5 * divisor * norm > precision.largest)

    # The partial sums of a direct sum swing out to about half of the peak, even in a bin where they end at 0.
    swing = np.hypot(norm, peak / 2)
    sums = (Sums(values[..., cut, :], swing, count, partial(losses, cut), roundings=1) for cut in runs(bins, 2))
    direct = joined([summed(precision, each) for each in sums], axis=-2)
    result = direct.off_by(of_fast_transform).off_by(of_terms).overflowing_at(may_overflow, LOST_INTERMEDIATE)
    if result.overflows is not False:
        result = replace(result, overflows=np.broadcast_to(result.overflows, values.shape))
    return result, norm


def _twiddle_error(precision: Precision, length: int) -> float:
    error = _TWIDDLE_ROUNDINGS * precision.roundoff
    if precision.node.reads(COARSE_TWIDDLES):
        of_sine = float(cos(Estimate(precision, np.zeros(()))).error)
        error += of_sine + math.tau * length * precision.roundoff
    return error
