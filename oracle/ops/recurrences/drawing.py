"""Data for generated cases. A recurrence on arbitrary data overflows or turns chaotic, and then shows no fault."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.shapes import MOST_SLOTS
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor

MODERATE: tuple[str, ...] = ("random", "negative", "ties", "positive", "scaled", "constant", "sorted")
"""The patterns whose values are of about the size 1."""
_MEDIUM_LENGTHS = (31, 63, 255)
_MEDIUM_EXTRA = 70
_MOST_LISTED = 4096
_LARGEST_SEED = 255


def noise(generator: CaseGenerator, dtype: str, shape: Sequence[int], deviation: float, mean: float = 0.0) -> Tensor:
    return _generated(generator, dtype, shape, kind="normal", mean=mean, deviation=deviation)


def uniform(generator: CaseGenerator, dtype: str, shape: Sequence[int], low: float, high: float) -> Tensor:
    return _generated(generator, dtype, shape, kind="random", low=low, high=high)


def _generated(generator: CaseGenerator, dtype: str, shape: Sequence[int], **recipe: Any) -> Tensor:
    """A small tensor lists its values, and a large one holds its recipe."""
    recipe["seed"] = generator.integer(0, _LARGEST_SEED)
    tensor = Tensor.model_validate({"dtype": dtype, "shape": tuple(shape), "generate": recipe})
    return Tensor.from_numpy(tensor.numpy()) if math.prod(shape) <= _MOST_LISTED else tensor


def short_lengths(generator: CaseGenerator, *options: Sequence[int]) -> list[int]:
    """One of each of `options`. In a medium case, one length is instead near a boundary that matters to kernels."""
    lengths = [generator.pick(each) for each in options]
    if generator.size == "medium":
        lengths[generator.integer(0, len(lengths) - 1)] = generator.pick(_MEDIUM_LENGTHS) + generator.integer(
            0, _MEDIUM_EXTRA
        )
    return [generator.length(each) for each in lengths]


def draw_offsets(generator: CaseGenerator, batch: int, length: int, shortest: int) -> Array:
    """Of packed sequences, of which the first has `length` tokens and no other has more."""
    lengths = generator.random().integers(shortest, length + 1, batch)
    lengths[0] = length
    return np.concatenate([[0], lengths.cumsum()]).astype(np.int32)


def draw_capture(generator: CaseGenerator, batch: int) -> tuple[int | None, Array | None]:
    """`state_update_capacity`, and a `capture_count` that also goes beyond both of its limits."""
    capacity = generator.pick([None, None, 1, 3, MOST_SLOTS], "state_update_capacity")
    return capacity, None if capacity is None else generator.random().integers(-1, capacity + 2, batch).astype(np.int32)
