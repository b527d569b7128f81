"""NonZero: counts each block's elements that are not zero, sums the counts, and then writes their coordinates."""

import math
from functools import partial

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.reductions.cum_sum import exclusive_sums
from opverify.oracle.ops.indexing.non_zero import NonZero
from opverify.types.dtypes import Shape, is_float

_BLOCK = 8
"""The neighbouring elements that one invocation looks at."""


@kernel(NonZero)
def non_zero(op: NonZero, build: Builder) -> None:
    find_non_zero(build, build.input(), op.x.shape, build.output(), build.shape())


def find_non_zero(build: Builder, x: Storage, shape: Shape, coordinates: Storage, their_shape: Storage) -> None:
    """x may be longer than `shape`."""
    size = math.prod(shape)
    # One more block, which is empty, so that the sum before it is the whole count.
    blocks = math.ceil(size / _BLOCK) + 1
    counts = build.scratch("uint32", blocks)
    dispatch = partial(
        build.dispatch,
        "non_zero",
        blocks,
        uniforms={"size": size, "length": shape},
        block=_BLOCK,
        is_float=is_float(x.dtype),
        rank=len(shape),
    )
    dispatch({"x": x.read(), "counts": counts.write()}, writes_coordinates=False)
    starts = exclusive_sums(build, counts)
    uses = {"x": x.read(), "starts": starts.read(), "y": coordinates.write(), "shape": their_shape.write()}
    dispatch(uses, writes_coordinates=True)
