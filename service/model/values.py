"""What flows between a model's nodes: arrays, unrounded arrays, lists for sequences, and None for an empty optional."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opverify.types.dtypes import Array, round_floats

Value = Any
ROUNDED_DTYPES = ("float16", "bfloat16", "float32")
"""Those whose rounding is an error. Narrower floats are a quantisation, which is part of what the model means."""


class _Unknown:
    """Stands for the output of a node that nothing here can compute."""


UNKNOWN = _Unknown()


@dataclass(frozen=True)
class Unrounded:
    values: Array
    """In float64."""
    dtype: str
    """What the model would round them to."""


def exact_values(value: Array | Unrounded) -> Array:
    return value.values if isinstance(value, Unrounded) else value


def rounded(value: Value) -> Value:
    """As the model's own types hold it."""
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return round_floats(value.values, value.dtype) if isinstance(value, Unrounded) else value


def is_tensor(value: Value) -> bool:
    return isinstance(value, np.ndarray | Unrounded)


def dtype_of(value: Array | Unrounded) -> str:
    return value.dtype if isinstance(value, Unrounded) else value.dtype.name


def moved(move: Callable[[list[Array]], Array], tensors: Sequence[Array | Unrounded]) -> Array | Unrounded:
    """The result of a function that only moves elements, which stay unrounded if any were."""
    if any(isinstance(each, Unrounded) for each in tensors):
        wide = [exact_values(each).astype(np.float64, copy=False) for each in tensors]
        return Unrounded(np.asarray(move(wide)), dtype_of(tensors[0]))
    return np.asarray(move([exact_values(each) for each in tensors]))
