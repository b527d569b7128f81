"""The right values of one output, computed a box at a time so that memory stays small."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from opverify.dtypes import NUMPY_DTYPES, Array, is_float, round_floats
from opverify.tensor import TensorType
from oracle.boxes import Box, each_box, within


@dataclass
class Block:
    """The answer within one box."""

    values: Array
    """Floats: unrounded, in float64 or in a narrower type that holds them exactly. Integers: final."""
    bound: Array | None = None
    """For floats, the error allowed before the last rounding. None: the rounded value and no other."""
    span: tuple[Array, Array] | None = None
    """For integers, the lowest and highest result allowed. None: `values` and no other."""
    unrounded: Array | None = None
    """For integers, the real number that `values` was made from."""
    also_right: Callable[[Array], Array] | None = None
    """Given a candidate's elements, marks those that a reading accepts whatever their distance."""


@dataclass
class Answer:
    type: TensorType
    block: Callable[[Box, bool], Block]
    """Called with a box and whether bounds are wanted."""
    only_moves: bool = False
    """Its blocks are copies of inputs, which cost so little that larger boxes pay."""

    @classmethod
    def whole(cls, described: TensorType, values: Array, bound: Callable[[Box], Array] | None = None) -> "Answer":
        """From values that are already computed."""
        shaped = np.reshape(values, described.shape)

        def block(box: Box, bounded: bool) -> Block:
            return Block(within(shaped, box), bound(box) if bound and bounded else None)

        return cls(described, block)

    def rounded(self) -> Array:
        """The output, rounded once to its dtype."""
        dtype = self.type.dtype
        result = np.empty(self.type.shape, NUMPY_DTYPES[dtype])

        def fill(box: Box) -> None:
            values = self.block(box, False).values
            result[box] = round_floats(values, dtype) if dtype in ("float16", "bfloat16") else values

        for _ in each_box(self.type.shape, fill, coarse=self.only_moves):
            pass
        return result

    def unrounded(self) -> Array:
        """The output in float64. Integers that were never anything else keep their dtype."""

        def part(box: Box) -> Array:
            block = self.block(box, False)
            values = block.values if block.unrounded is None else block.unrounded
            return (values.astype(np.float64) if is_float(self.type.dtype) else values).ravel()

        empty = np.empty(0, np.float64 if is_float(self.type.dtype) else self.type.dtype)
        return np.concatenate(list(each_box(self.type.shape, part)) or [empty]).reshape(self.type.shape)
