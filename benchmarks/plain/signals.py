"""Fourier transforms as direct sums, by a library and by Bluestein's method, and the cosine windows."""

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array

_MOST_DIRECT_PRODUCTS = 1 << 22


def _factors(steps: Array, whole: int, real: np.dtype[np.floating]) -> Array:
    """The angle is reduced as a whole number, and then rounded."""
    angle = real.type(-2 * np.pi) * (steps % whole).astype(real) / real.type(whole)
    return np.asarray(np.cos(angle) + 1j * np.sin(angle))


def _forward(call: Call, lines: Array) -> Array:
    length, steps = lines.shape[-1], np.arange(lines.shape[-1])
    if call.order.kind == "library":
        return np.fft.fft(lines)
    if lines.size * length <= _MOST_DIRECT_PRODUCTS and call.order.kind != "blocks":
        return call.order.total(lines[..., None, :] * _factors(np.outer(steps, steps), length, call.x.dtype))[..., 0]
    chirp, span = _factors(steps**2, 2 * length, call.x.dtype), 2 << length.bit_length()
    response = np.concatenate([chirp, np.zeros(span - 2 * length + 1, chirp.dtype), chirp[:0:-1]]).conj()
    return np.asarray(np.fft.ifft(np.fft.fft(lines * chirp, span) * np.fft.fft(response))[..., :length] * chirp)


def _complex(x: Array) -> Array:
    numbers = x[..., 0] * np.complex64(1)
    if x.shape[-1] == 2:
        numbers.imag = x[..., 1]
    return np.asarray(numbers)


def _fitted(lines: Array, length: int) -> Array:
    return np.pad(lines[..., :length], [(0, 0)] * (lines.ndim - 1) + [(0, max(length - lines.shape[-1], 0))])


def _dft(call: Call) -> Array:
    given_length, given_axis = call.optional(1), call.optional(2)
    axis = call.attributes.get("axis", -2 if given_axis is None else int(given_axis)) % call.x.ndim
    lines = np.moveaxis(_complex(call.x), axis, -1)
    inverse, onesided = call.attributes["inverse"], call.attributes["onesided"]
    natural = 2 * lines.shape[-1] - 2 if inverse and onesided else lines.shape[-1]
    length = natural if given_length is None else int(given_length)
    if inverse and onesided:
        half = _fitted(lines, length // 2 + 1)
        whole = np.concatenate([half.conj(), half[..., (length - 1) // 2 : 0 : -1]], -1)
        return np.expand_dims(np.moveaxis(_forward(call, whole).real / length, -1, axis), -1)
    lines = _fitted(lines, length)
    result = _forward(call, lines.conj()).conj() / length if inverse else _forward(call, lines)
    result = np.moveaxis(result[..., : length // 2 + 1 if onesided else length], -1, axis)
    return np.stack([result.real, result.imag], -1)


def _stft(call: Call) -> Array:
    signal, window, given_length = _complex(call.x), call.optional(2), call.optional(3)
    length = int(given_length) if given_length is not None else signal.shape[1] if window is None else window.size
    starts = np.arange(0, signal.shape[1] - length + 1, int(call.inputs[1]))
    frames = signal[:, starts[:, None] + np.arange(length)]
    result = _forward(call, frames if window is None else frames * window)
    result = result[..., : length // 2 + 1 if call.attributes["onesided"] else length]
    return np.stack([result.real, result.imag], -1)


def _window(call: Call) -> list[Array]:
    size, attributes = int(call.x), call.attributes
    angle = np.arange(size, dtype=np.float32) * (np.float32(2 * np.pi) / np.float32(size - 1 + attributes["periodic"]))
    if call.op == "HannWindow":
        window = np.sin(angle / 2) ** 2
    elif call.op == "HammingWindow":
        window = attributes.get("alpha", 25 / 46) - attributes.get("beta", 21 / 46) * np.cos(angle)
    else:
        window = 0.42 - 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle)
    return [window.astype(tensor_dtype_to_np_dtype(attributes["output_datatype"]))]


ANY_DTYPE = ("HannWindow", "HammingWindow", "BlackmanWindow")
IMPLEMENTATIONS: dict[str, Implementation] = {"DFT": _dft, "STFT": _stft, **dict.fromkeys(ANY_DTYPE, _window)}
