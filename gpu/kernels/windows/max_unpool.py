"""MaxUnpool, with the templates in unpool/.

Where the shapes allow it, each input writes its own tile of the output. A general scatter always follows, but does
nothing unless there are no tiles or an index has strayed from its tile.
"""

import math

import numpy as np

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.units import WORD_BYTES
from opverify.oracle.ops.windows.max_unpool import MaxUnpool
from opverify.types.dtypes import Shape

_LARGEST_TILE = 64
_SCATTER_THREADS = 1 << 17
"""A pass that does nothing should cost little, so the scatter has few invocations, which loop when it does run."""
_LONGEST_LOOP = 4096


@kernel(MaxUnpool)
def max_unpool(op: MaxUnpool, build: Builder) -> None:
    x, indices, y = build.input(0), build.input(1), build.output()
    tile = _tile(op.x.shape, op.outputs[0].shape)
    needed = build.table(np.array([tile is None], np.uint32), "scratch")
    if tile is not None:
        _write_tiles(build, op.x.shape, tile, needed)
    vectors = math.ceil(y.size / 4)
    winners = build.scratch("uint32", 4 * vectors)
    lanes = max(WORD_BYTES // y.itemsize, 1)
    steps = {
        "clear": (vectors, {"winners": winners.write(4)}),
        "claim": (x.size, {"winners": winners.atomic(), "indices": indices.read()}),
        "fetch": (math.ceil(y.size / lanes), {"winners": winners.read(), "x": x.read(), "y": y.write(lanes)}),
    }
    for step, (count, uses) in steps.items():
        threads = min(count, max(_SCATTER_THREADS, count // _LONGEST_LOOP))
        build.dispatch(
            "scatter",
            threads,
            uses | {"needed": needed.read()},
            {"count": count, "outputs": y.size},
            step=step,
        )


def _tile(pooled: Shape, unpooled: Shape) -> Shape | None:
    """The part of the output that belongs to each input, if such parts cover it exactly."""
    if 0 in pooled or any(whole % part for part, whole in zip(pooled, unpooled, strict=True)):
        return None
    tile = tuple(whole // part for part, whole in zip(pooled, unpooled, strict=True))
    return tile if math.prod(tile) <= _LARGEST_TILE else None


def _write_tiles(build: Builder, pooled: Shape, tile: Shape, strays: Storage) -> None:
    x, y = build.input(0), build.output()
    strides = [math.prod(pooled[axis + 1 :]) * math.prod(tile[axis + 1 :]) for axis in range(len(tile))]
    lanes = math.gcd(tile[-1], VECTOR_BYTES // y.itemsize) if y.itemsize < 8 else 1
    # Where each store of a tile begins, from the tile's corner.
    pieces = [int(np.dot(corner, strides)) for corner in np.ndindex(tile) if corner[-1] % lanes == 0]
    # Axes up to the first that is stretched follow each other in memory, and need no division.
    outer = next((axis for axis, length in enumerate(tile) if length > 1), len(tile) - 1)
    build.dispatch(
        "unpool_tiles",
        x.size,
        {"x": x.read(), "indices": build.input(1).read(), "y": y.write(lanes), "strays": strays.write()},
        {
            "length": pooled[outer:],
            "tile_step": [length * stride for length, stride in zip(tile, strides, strict=True)][outer:],
            "piece": pieces,
        },
        rank=len(tile) - outer,
        pieces=len(pieces),
    )
