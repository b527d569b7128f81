"""Broadcasting: the shape that operands share, and operands drawn to stress it."""

from collections.abc import Collection, Sequence

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.dtypes import NUMPY_DTYPES, Shape, float_info, integer_range, is_float, round_floats
from opverify.types.tensor import Tensor

# Branch points, rounding ties, and where exp overflows float16 and float32.
_FLOAT_EDGES = (0, 1e-20, 1e-4, 0.1, 0.5, 0.9999, 1, 1.0001, 1.5, 2, 2.5, 3, 6, 11, 12, 20, 45, 88, 89, 100, 1e4)
_MOST_EDGES = 4096


def common_shape(node: Node, shapes: Sequence[Shape]) -> Shape:
    """`shapes[n]` belongs to input n, which is refused if it does not fit those before it."""
    common: Shape = ()
    for position, shape in enumerate(shapes):
        rank = max(len(common), len(shape))
        pairs = list(zip(with_rank(common, rank), with_rank(shape, rank), strict=True))
        if any(ours != theirs and 1 not in (ours, theirs) for ours, theirs in pairs):
            node.refuse(position, f"shape {list(shape)} does not broadcast with {list(common)}")
        common = tuple(theirs if ours == 1 else ours for ours, theirs in pairs)
    return common


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def draw_shapes(generator: CaseGenerator, count: int, broadcasts: bool = True) -> list[Shape]:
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
    if kind in ("none", "scalar"):
        return shape if kind == "none" else ()
    kept = shape[generator.integer(0, len(shape)) if kind == "trailing" or generator.flag() else 0 :]
    return tuple(1 if kind == "ones" and generator.flag() else length for length in kept)


def draw_operand(generator: CaseGenerator, dtype: str, shape: Shape, among: Collection[str] | None = None) -> Tensor:
    """One of the usual patterns, or now and then the values at which functions break."""
    tensor = generator.tensor(dtype, shape, among)
    is_pattern_asked_for = among or (generator.is_restricted("values") and not generator.is_restricted("edge_values"))
    if (
        is_pattern_asked_for
        or dtype == "bool"
        or tensor.size > _MOST_EDGES
        or not generator.flag("edge_values", one_in=5)
    ):
        return tensor
    if is_float(dtype):
        magnitudes = np.array([*_FLOAT_EDGES, min(float(float_info(dtype).max), 1e38) / 16])
        edges = round_floats(np.concatenate([magnitudes, -magnitudes]), dtype)
    else:
        low, high = integer_range(dtype)
        near = [0, 1, 2, 3, -1, -2, low, low + 1, high - 1, high, 2**24 + 1, 2**31, 2**32, 2**53 + 1]
        edges = np.array([each for each in near if low <= each <= high], NUMPY_DTYPES[dtype])
    return Tensor.from_numpy(edges[generator.random().integers(0, edges.size, shape)])
