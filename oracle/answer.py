"""The right values of one output, computed a box at a time so that memory stays small."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from opverify.dtypes import NUMPY_DTYPES, Array, is_float
from opverify.tensor import TensorType
from oracle.arrays import Write, copied, filled, store
from oracle.boxes import Box, Result, box_shape, each_box, fits_a_box, is_shared, tiles, whole_box, within
from oracle.products.blas import each_product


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
    size: Array | float | None = None
    """The natural size of a float that happens to be small, as a sum that cancels. None: that of the whole output."""

    def also_accepting(self, marks: Callable[[Array], Array]) -> "Block":
        """With `marks` as a further `also_right`."""
        if (earlier := self.also_right) is None:
            return replace(self, also_right=marks)
        return replace(self, also_right=lambda actual: earlier(actual) | marks(actual))


@dataclass
class Answer:
    type: TensorType
    block: Callable[[Box, bool], Block]
    """Called with a box and whether bounds are wanted."""
    shortcut: Callable[[], Array] | None = None
    """Gives what the blocks round to, without the copies and the work that only judging needs."""
    uncut: tuple[int, ...] = ()
    """Axes along which a part costs as much as the whole, or cannot be judged by itself."""
    shares_work: bool = False
    """Its first block computes whole tensors, which the others reuse."""
    is_product: bool = False
    """Its blocks multiply matrices, so they should be square and keep BLAS to their own thread."""

    @classmethod
    def whole(cls, described: TensorType, values: Array, bound: Callable[[Box], Array] | None = None) -> "Answer":
        """From values that are already computed."""
        if values.shape != described.shape:
            values = (values if values.flags.c_contiguous else copied(values)).reshape(described.shape)

        def block(box: Box, bounded: bool) -> Block:
            return Block(within(values, box), bound(box) if bound and bounded else None)

        def shortcut() -> Array:
            dtype = NUMPY_DTYPES[described.dtype]
            if values.dtype != dtype or not values.flags.c_contiguous:
                return copied(values, dtype)
            view = values.view()
            view.flags.writeable = False
            return view

        return cls(described, block, shortcut)

    @classmethod
    def written(cls, described: TensorType, write: Write) -> "Answer":
        """From a function that moves elements into a contiguous array."""
        dtype = NUMPY_DTYPES[described.dtype]

        def block(box: Box, bounded: bool) -> Block:
            values = np.empty(box_shape(box), dtype)
            write(box, values)
            return Block(values)

        return cls(described, block, partial(filled, described.shape, dtype, write, coarse=True))

    @classmethod
    def in_pieces(
        cls, described: TensorType, piece: Callable[[Box, TensorType], "Answer"], uncut: tuple[int, ...] = ()
    ) -> "Answer":
        """From a function that answers for a box that holds all of the `uncut` axes, as if it were the output."""
        whole = whole_box(described.shape)
        if not fits_a_box(math.prod(described.shape[axis] for axis in uncut)):
            at_once = cache(lambda: piece(whole, described))
            return cls(described, lambda box, bounded: at_once().block(box, bounded), shares_work=True)

        def block(box: Box, bounded: bool) -> Block:
            around = tuple(whole[axis] if axis in uncut else cut for axis, cut in enumerate(box))
            inside = tuple(cut if axis in uncut else slice(0, cut.stop - cut.start) for axis, cut in enumerate(box))
            return piece(around, described.model_copy(update={"shape": box_shape(around)})).block(inside, bounded)

        return cls(described, block, uncut=uncut)

    def each_box(self, job: Callable[[Box], Result], bounded: bool) -> Iterator[Result]:
        """For a `job` that asks for the block of its box."""
        if self.is_product:
            return each_product(list(tiles(self.type.shape, self.uncut)), job)
        if self.shares_work and is_shared(self.type.shape):
            # From here the shared work has all threads. From one of them, it would hold up the others.
            with np.errstate(all="ignore"):
                self.block(whole_box((1,) * len(self.type.shape)), bounded)
        return each_box(self.type.shape, job, uncut=self.uncut)

    def rounded(self) -> Array:
        """The output in row-major order, rounded once to its dtype. It is read-only where it needed no copy."""
        if self.shortcut:
            return self.shortcut()
        result = np.empty(self.type.shape, NUMPY_DTYPES[self.type.dtype])
        for _ in self.each_box(lambda box: store(within(result, box), self.block(box, False).values), False):
            pass
        return result

    def unrounded(self) -> Array:
        """The output in float64. Integers that were never anything else keep their dtype."""

        def part(box: Box) -> tuple[Box, Array]:
            block = self.block(box, False)
            return box, block.values if block.unrounded is None else block.unrounded

        parts = list(self.each_box(part, False))
        dtypes = {values.dtype for _, values in parts} or {NUMPY_DTYPES[self.type.dtype]}
        result = np.empty(self.type.shape, np.float64 if is_float(self.type.dtype) else np.result_type(*dtypes))
        with np.errstate(all="ignore"):
            for box, values in parts:
                result[box] = values
        return result


def exact_answer(output: TensorType, values: Array, also: Callable[..., Array] | None = None, *given: Array) -> Answer:
    """`also` marks further elements as right. It receives the candidate's, then those of each array `given`."""
    if also is None:
        return Answer.whole(output, values)
    shaped = [np.broadcast_to(each, values.shape).reshape(output.shape) for each in (values, *given)]

    def block(box: Box, bounded: bool) -> Block:
        right, *parts = (within(each, box) for each in shaped)
        return Block(right, also_right=lambda actual: also(actual, *parts))

    return Answer(output, block)
