"""How cosine windows go wrong."""

from collections.abc import Iterator
from copy import copy
from functools import partial

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.signals.cosine_window import COEFFICIENTS, CosineWindow

_IN_USE = (*COEFFICIENTS.values(), (0.54, -0.46), (7938 / 18608, -9240 / 18608, 1430 / 18608))
"""ONNX's, the textbook's Hamming window, and the exact Blackman window."""


@suspects_of(CosineWindow)
def window_suspects(op: CosineWindow, trial: Trial) -> Iterator[Suspect]:
    for coefficients in _IN_USE:
        mistaken = copy(op)
        mistaken.coefficients = coefficients
        listed = ", ".join(f"{abs(each):.4g}" for each in coefficients)
        yield Suspect("wrong_coefficients", f"computed with the coefficients {listed}", partial(trial.fits, mistaken))
