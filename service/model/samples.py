"""Enough of each exact tensor to measure drift, without keeping a model's activations in memory."""

import math
import tempfile
import weakref
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from opverify.service.model.measures import relative_error
from opverify.service.model.values import ROUNDED_DTYPES, Unrounded, dtype_of, exact_values
from opverify.types.dtypes import Array, float_info

_SAMPLED_ELEMENTS = 4096


@dataclass(frozen=True, slots=True)
class Sample:
    shape: tuple[int, ...]
    dtype: str
    is_finite: bool
    """Whether all of the tensor is, once rounded."""
    offset: int
    stored_as: np.dtype[np.generic]

    def is_spoilt_in(self, tensor: Array | Unrounded) -> bool:
        """Whether `tensor` has a NaN or an infinity, and the exact one has none."""
        return self.is_finite and not _is_finite(exact_values(tensor), self.dtype)


class SampleFile:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._size = 0

    def add(self, tensor: Array | Unrounded) -> Sample:
        values, dtype = exact_values(tensor), dtype_of(tensor)
        offset = self._file.seek(self._size)
        self._size += self._file.write(_sampled(values).tobytes())
        return Sample(values.shape, dtype, _is_finite(values, dtype), offset, values.dtype)

    def drift(self, sample: Sample, tensor: Array | Unrounded) -> float:
        values = exact_values(tensor)
        if values.shape != sample.shape or sample.is_spoilt_in(tensor):
            return math.inf
        self._file.seek(sample.offset)
        content = self._file.read(min(values.size, _SAMPLED_ELEMENTS) * sample.stored_as.itemsize)
        return relative_error(_sampled(values), np.frombuffer(content, sample.stored_as), sample.dtype)


def _is_finite(values: Array, dtype: str) -> bool:
    if dtype not in ROUNDED_DTYPES or not values.size:
        return True
    if values.dtype != np.float64:
        return bool(np.isfinite(values).all())
    return bool(max(values.max(), -values.min()) <= float(float_info(dtype).max))


def _sampled(values: Array) -> Array:
    return values.flatten() if values.size <= _SAMPLED_ELEMENTS else values.take(_places(values.size))


@lru_cache(maxsize=256)
def _places(size: int) -> Array:
    """At random, since a stride could keep meeting the same channel."""
    return np.sort(np.random.default_rng(size).integers(0, size, _SAMPLED_ELEMENTS))
