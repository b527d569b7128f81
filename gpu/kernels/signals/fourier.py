"""DFT and STFT, as Stockham's fast transform with one pass for each factor of the length.

A length with a large prime factor becomes a convolution of a power of two, by Bluestein's method.
"""

import math
from dataclasses import dataclass

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage, Use
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.teams import next_power_of_two
from opverify.oracle.ops.signals.fourier import DFT, STFT, Fourier
from opverify.types.dtypes import Array

_LARGEST_RADIX = 13
"""An invocation multiplies radix times radix complex numbers."""


@dataclass(frozen=True)
class _Lines:
    """Where the lines lie in x, counted in samples. Neighbours in a line are `inner` apart."""

    outer: int
    inner: int
    available: int
    """The samples in one of the `outer` signals."""
    taken: int
    frames: int = 1
    step: int = 0

    @property
    def count(self) -> int:
        return self.outer * self.frames * self.inner


@kernel(DFT, without=["float64"])
def dft(op: DFT, build: Builder) -> None:
    shape, axis = op.x.shape, op.axis
    _transform(op, build, _Lines(math.prod(shape[:axis]), math.prod(shape[axis + 1 : -1]), shape[axis], op.taken))


@kernel(STFT, without=["float64"])
def stft(op: STFT, build: Builder) -> None:
    batch, available = op.x.shape[:2]
    _transform(op, build, _Lines(batch, 1, available, op.length, op.frames, min(op.step, available)))


def _radices(length: int) -> list[int] | None:
    """Factors of `length`, the largest first. None if a prime factor is too large."""
    radices: list[int] = []
    while length > 1:
        radices.append(max(each for each in range(1, _LARGEST_RADIX + 1) if length % each == 0))
        if radices[-1] == 1:
            return None
        length //= radices[-1]
    return radices or [1]


def _turns(steps: Array, whole: int) -> Array:
    """The points so many steps clockwise around a unit circle of `whole` steps."""
    return np.asarray(np.exp(-1j * math.tau * (steps % whole) / whole))


def _table(build: Builder, numbers: Array) -> Use:
    return build.table(numbers.astype(np.complex64).view(np.float32)).read(2)


def _transform(op: Fourier, build: Builder, lines: _Lines) -> None:
    first = {"x": build.input().read()}
    if op.window is not None:
        first["window"] = build.input("window").read()
    last = {"y": build.output().write(op.outputs[0].shape[-1])}
    # Each transform is given by the further tables that its first pass reads.
    span, transforms = op.length, [first]
    if _radices(span) is None:
        span = next_power_of_two(2 * op.length - 1)
        chirp = _turns(np.arange(op.length) ** 2, 2 * op.length)
        response = np.zeros(span, complex)
        response[np.arange(1 - op.length, op.length)] = chirp[np.abs(np.arange(1 - op.length, op.length))].conj()
        first["chirp"] = last["chirp"] = _table(build, chirp)
        transforms.append({"response": _table(build, np.fft.fft(response) / span)})
    radices = _radices(span)
    assert radices is not None
    passes = [
        (radix, math.prod(radices[:stage]), {} if stage else tables)
        for tables in transforms
        for stage, radix in enumerate(radices)
    ]
    twiddles = _table(build, _turns(np.arange(span), span))
    scratch: list[Storage] = [build.scratch("float32", 2 * lines.count * span) for _ in passes[1:3]]
    for number, (radix, done, tables) in enumerate(passes):
        source = {"earlier": scratch[(number - 1) % 2].read(2)} if number else {}
        target = {"later": scratch[number % 2].write(2)} if number < len(passes) - 1 else last
        build.dispatch(
            "fourier",
            lines.count * span // radix,
            source | tables | target | ({"twiddles": twiddles} if done > 1 else {}),
            {
                **vars(lines),
                "length": op.length,
                "bins": op.bins,
                "span": span,
                "done": done,
                "turn": -1.0 if op.inverse else 1.0,
                "scale": 1 / op.length if op.inverse else 1.0,
            },
            roots=tuple(_turns(np.arange(radix), radix).round(12).tolist()),
            parts=op.parts if number == 0 else None,
            mirrors=op.has_real_output and number == 0,
        )
