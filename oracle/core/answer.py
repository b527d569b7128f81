"""The right values of one output, computed a chunk at a time so that memory stays small."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from opverify.oracle.compute.arrays import Write, copied, store
from opverify.oracle.compute.blas import each_product
from opverify.oracle.compute.chunks import (
    Chunk,
    Returned,
    chunk_shape,
    counted_from,
    each_chunk,
    fits_a_chunk,
    is_shared,
    run_all,
    split,
    tiles,
    whole_chunk,
    within,
)
from opverify.types.dtypes import NUMPY_DTYPES, Array, is_float
from opverify.types.tensor import TensorType

_MANY_ELEMENTS = 1 << 16


@dataclass
class Block:
    """The answer within one chunk."""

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
        """A copy that also accepts the elements which `marks` marks."""
        if (earlier := self.also_right) is None:
            return replace(self, also_right=marks)
        return replace(self, also_right=lambda actual: earlier(actual) | marks(actual))


@dataclass
class Answer:
    """One output of a node. `block` is the only source of its values, for judging and for showing alike."""

    type: TensorType
    block: Callable[[Chunk, bool], Block]
    """Called with a chunk and whether bounds are wanted."""
    uncut: tuple[int, ...] = ()
    """Axes along which a part costs as much as the whole, or cannot be judged by itself."""
    shares_work: bool = False
    """Whether the first block computes whole tensors, which the other blocks reuse."""
    is_product: bool = False
    """Whether the blocks multiply matrices. Chunks are then square, and each keeps BLAS to one thread."""

    @classmethod
    def whole(cls, described: TensorType, values: Array, bound: Callable[[Chunk], Array] | None = None) -> "Answer":
        """From values that are already computed."""
        if values.shape != described.shape:
            values = (values if values.flags.c_contiguous else copied(values)).reshape(described.shape)

        def block(chunk: Chunk, bounded: bool) -> Block:
            return Block(within(values, chunk), bound(chunk) if bound and bounded else None)

        return cls(described, block)

    @classmethod
    def written(cls, described: TensorType, write: Write) -> "Answer":
        """From a function that moves elements into a contiguous array."""
        dtype = NUMPY_DTYPES[described.dtype]

        def block(chunk: Chunk, bounded: bool) -> Block:
            values = np.empty(chunk_shape(chunk), dtype)
            write(chunk, values)
            return Block(values)

        return cls(described, block)

    @classmethod
    def in_pieces(
        cls,
        described: TensorType,
        piece: Callable[[Chunk, TensorType], "Answer"],
        uncut: tuple[int, ...] = (),
        grains: Mapping[int, int] | None = None,
    ) -> "Answer":
        """From a function that answers for a part of the output as if that part were a whole output.

        `piece` is only asked for parts that hold all of the `uncut` axes, and that begin and end at multiples of
        the `grains` of some other axes.
        """
        steps = {**(grains or {}), **{axis: described.shape[axis] for axis in uncut}}
        if not fits_a_chunk(math.prod(steps.values())):
            at_once = cache(lambda: piece(whole_chunk(described.shape), described))
            return cls(described, lambda chunk, bounded: at_once().block(chunk, bounded), shares_work=True)

        def block(chunk: Chunk, bounded: bool) -> Block:
            around = tuple(_rounded_out(cut, steps.get(axis, 1)) for axis, cut in enumerate(chunk))
            return piece(around, described.model_copy(update={"shape": chunk_shape(around)})).block(
                counted_from(chunk, around), bounded
            )

        return cls(described, block, uncut=uncut)

    @property
    def is_costly(self) -> bool:
        """Whether it pays to test one likely miss before all the other elements."""
        return self.type.size > _MANY_ELEMENTS

    def first_chunk(self) -> Chunk:
        """A sample of the output that costs little."""
        return next(split(self.type.shape, uncut=self.uncut))

    def each_chunk(self, job: Callable[[Chunk], Returned], bounded: bool) -> Iterator[Returned]:
        """Yields `job` of every chunk, cut to suit this answer. `bounded` is what `job` will pass to `block`."""
        if self.is_product:
            return each_product(list(tiles(self.type.shape, self.uncut)), job)
        if self.shares_work and is_shared(self.type.shape):
            # Do the shared work here, where it can use all threads. Inside one job it would stall the others.
            with np.errstate(all="ignore"):
                self.block(whole_chunk((1,) * len(self.type.shape)), bounded)
        return each_chunk(self.type.shape, job, uncut=self.uncut)

    def rounded(self) -> Array:
        """The output in row-major order, rounded once to its dtype."""
        result = np.empty(self.type.shape, NUMPY_DTYPES[self.type.dtype])

        def write(chunk: Chunk) -> None:
            store(within(result, chunk), self.block(chunk, False).values)

        run_all(self.each_chunk(write, False))
        return result

    def unrounded(self) -> Array:
        """The output in float64. Integers that were never anything else keep their dtype."""

        def part(chunk: Chunk) -> tuple[Chunk, Array]:
            block = self.block(chunk, False)
            return chunk, block.values if block.unrounded is None else block.unrounded

        parts = list(self.each_chunk(part, False))
        dtypes = {values.dtype for _, values in parts} or {NUMPY_DTYPES[self.type.dtype]}
        result = np.empty(self.type.shape, np.float64 if is_float(self.type.dtype) else np.result_type(*dtypes))
        with np.errstate(all="ignore"):
            for chunk, values in parts:
                result[chunk] = values
        return result


def _rounded_out(cut: slice, step: int) -> slice:
    return slice(cut.start - cut.start % step, cut.stop + -cut.stop % step)


def exact_answer(output: TensorType, values: Array, also: Callable[..., Array] | None = None, *given: Array) -> Answer:
    """An answer without any tolerance.

    `also` marks further elements as right. It receives a chunk of the candidate's output, and then the same
    chunk of each array that is `given`.
    """
    if also is None:
        return Answer.whole(output, values)
    shaped = [np.broadcast_to(each, values.shape).reshape(output.shape) for each in (values, *given)]

    def block(chunk: Chunk, bounded: bool) -> Block:
        right, *parts = (within(each, chunk) for each in shaped)
        return Block(right, also_right=lambda actual: also(actual, *parts))

    return Answer(output, block)
