"""How Fourier transforms go wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.signals.fourier import STFT, Fourier
from opverify.oracle.ops.signals.spectrum import transformed
from opverify.types.dtypes import Array


@suspects_of(Fourier)
def fourier_suspects(op: Fourier, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return

    def suspect(cause: str, detail: str, mistake: type) -> Suspect:
        return trial.suspect(cause, detail, kind=type(mistake.__name__, (mistake, type(op)), {}))

    yield suspect("wrong_direction", "the factors turn the way of the opposite transform", _Backwards)
    if op.length.bit_count() > 1:
        yield suspect("padded_to_power_of_two", "the bins are those of a longer transform", _PowerOfTwo)
    else:
        yield suspect("bit_reversal_missing", "the samples are taken in bit-reversed order", _BitReversed)
    if op.parts == 2:
        yield suspect("imaginary_part_ignored", "only the real parts of the input are read", _RealPartsOnly)
    if op.has_real_output:
        yield suspect("mirror_misread", "the second half of the spectrum is left at 0", _NoMirror)
        yield suspect("mirror_misread", "the second half of the spectrum is not conjugated", _PlainMirror)
    if op.window is not None:
        flipped = op.window.numpy()[::-1].copy()
        yield trial.suspect("window_reversed", "the window is applied back to front", {"window": flipped})
    if isinstance(op, STFT) and op.frames > 1:
        yield suspect("frames_misplaced", "each frame is centred on its start, with zeros before the signal", _Centred)


class _Backwards(Fourier):
    def spectrum(self, terms: Estimate) -> tuple[Estimate, Array | None]:
        return super().spectrum(_reordered(terms, -np.arange(self.length) % self.length))


class _BitReversed(Fourier):
    def spectrum(self, terms: Estimate) -> tuple[Estimate, Array | None]:
        order = np.arange(self.length).reshape([2] * (self.length.bit_length() - 1)).T.ravel()
        return super().spectrum(_reordered(terms, order))


def _reordered(terms: Estimate, order: Array) -> Estimate:
    def change(part: Array) -> Array:
        padding = [(0, 0)] * (part.ndim - 2) + [(0, order.size - part.shape[-2]), (0, 0)]
        return np.pad(part, padding).take(order, -2)

    return terms.rearranged(change)


class _PowerOfTwo(Fourier):
    def spectrum(self, terms: Estimate) -> tuple[Estimate, Array | None]:
        return transformed(terms, 1 << self.length.bit_length(), self.inverse, self.bins)


class _RealPartsOnly(Fourier):
    def terms(self, precision: Precision, lines: Array) -> Estimate:
        return super().terms(precision, lines * np.array([1, 0], lines.dtype))


class _NoMirror(Fourier):
    def mirrored(self, half: Array) -> Array:
        whole = super().mirrored(half)
        whole[..., self.length // 2 + 1 :, :] = 0
        return whole


class _PlainMirror(Fourier):
    def mirrored(self, half: Array) -> Array:
        whole = super().mirrored(half)
        whole[..., self.length // 2 + 1 :, 1] *= -1
        return whole


class _Centred(STFT):
    def signal(self) -> Array:
        return np.pad(super().signal(), [(0, 0), (self.length // 2, 0), (0, 0)])[:, : self.x.shape[1]]
