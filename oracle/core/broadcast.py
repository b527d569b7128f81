"""Broadcasting: the shape that operands share, and operands drawn to stress it."""

from collections.abc import Collection, Sequence

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.dtypes import (
    COMPACT_DTYPES,
    NUMPY_DTYPES,
    Array,
    Shape,
    float_info,
    integer_range,
    is_float,
    round_floats,
)
from opverify.types.packing import every_value
from opverify.types.tensor import Tensor

_FLOAT_EDGES = (0, 1e-20, 1e-4, 0.1, 0.5, 0.9999, 1, 1.0001, 1.5, 2, 2.5, 3, 6, 11, 12, 20, 45, 88, 89, 100, 1e4)
"""Branch points, rounding ties, and where exp overflows float16 and float32."""
_INTEGER_EDGES = (2**24 + 1, 2**31, 2**32, 2**53 + 1)
"""The first integers that float32, int32, uint32 and float64 do not hold."""
_MOST_EDGE_ELEMENTS = 4096
"""A tensor of edge values lists each of them, so a larger one would make its case a large file."""


def common_shape(node: Node, shapes: Sequence[Shape]) -> Shape:
    """The shape that `shapes` broadcast to. `shapes[n]` is that of input n, which is refused if it does not fit."""
    common: Shape = ()
    for position, shape in enumerate(shapes):
        rank = max(len(common), len(shape))
        pairs = list(zip(with_rank(common, rank), with_rank(shape, rank), strict=True))
        if any(ours != theirs and 1 not in (ours, theirs) for ours, theirs in pairs):
            node.refuse(position, f"shape {list(shape)} does not broadcast with {list(common)}")
        common = tuple(theirs if ours == 1 else ours for ours, theirs in pairs)
    return common


def with_rank(shape: Shape, rank: int) -> Shape:
    """`shape` with ones in front, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


def draw_shapes(generator: CaseGenerator, count: int, broadcasts: bool = True) -> list[Shape]:
    """Shapes for `count` operands. Mostly one of them has the whole shape, and the others broadcast to it."""
    shape = generator.shape(generator.rank(0))
    if count == 1 or not broadcasts:
        return [shape] * count
    shapes = [draw_narrower(generator, shape) for _ in range(count)]
    if not generator.flag(one_in=4):
        shapes[generator.integer(0, count - 1)] = shape
    return shapes


def draw_narrower(generator: CaseGenerator, shape: Shape) -> Shape:
    """A shape that broadcasts to `shape`."""
    kind = generator.pick(["none", "scalar", "trailing", "ones", "ones"], "broadcast")
    if kind == "none":
        return shape
    if kind == "scalar":
        return ()
    if kind == "trailing" or generator.flag():
        shape = shape[generator.integer(0, len(shape)) :]
    if kind == "ones":
        shape = tuple(1 if generator.flag() else length for length in shape)
    return shape


def draw_operand(generator: CaseGenerator, dtype: str, shape: Shape, among: Collection[str] | None = None) -> Tensor:
    """One of the usual patterns, or now and then the values at which functions break."""
    tensor = generator.tensor(dtype, shape, among)
    is_pattern_asked_for = among or (generator.is_restricted("values") and not generator.is_restricted("edge_values"))
    may_hold_edges = not is_pattern_asked_for and dtype != "bool" and tensor.size <= _MOST_EDGE_ELEMENTS
    if not (may_hold_edges and generator.flag("edge_values", one_in=5)):
        return tensor
    edges = _edge_values(dtype)
    return Tensor.from_numpy(edges[generator.random().integers(0, edges.size, shape)])


def _edge_values(dtype: str) -> Array:
    if dtype in COMPACT_DTYPES:
        return every_value(dtype)
    if is_float(dtype):
        # Near the end of the dtype's range, or of float32's, with room for a few additions.
        huge = min(float(float_info(dtype).max), 1e38) / 16
        magnitudes = np.array([*_FLOAT_EDGES, huge])
        return round_floats(np.concatenate([magnitudes, -magnitudes]), dtype)
    low, high = integer_range(dtype)
    edges = [0, 1, 2, 3, -1, -2, low, low + 1, high - 1, high, *_INTEGER_EDGES]
    return np.array([each for each in edges if low <= each <= high], NUMPY_DTYPES[dtype])
