"""Plans matrix.wgsl, which multiplies float matrices in tiles of workgroup memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opverify.gpu.codegen.builder import Builder, Use
from opverify.gpu.kernels.products.dot import multiply_directly
from opverify.gpu.kernels.products.product import (
    LONGEST_LOOP,
    Product,
    Span,
    merge_spans,
    offsets_layout,
    product_uniforms,
    split_sum,
    total_length,
)

_QUAD = 4
_LONGEST_PART = 8 * LONGEST_LOOP
"""In terms. Every tile takes at least 8 in one turn of its loop."""
_SHORTEST_PART = 64
_MOST_DOUBLINGS = 8
"""How often the number of parts may be doubled to keep the GPU busy."""

# The cost model. Its unit is the time of one multiplication in the best tile.
_BUSY_TILES = 256
"""Fewer tiles leave part of a large GPU idle, and so take no less time."""
_BUSY_SUMS_PER_INVOCATION = 32
"""The outputs that each invocation of those tiles is charged for."""
_SETUP_TERMS = 32
"""Starting a tile and storing it take as long as this many terms."""
_PARTIAL_SUM_COST = 60
"""To write one partial sum and read it again."""
_EXTRA_PASS_COST = 5e7


class Tile(NamedTuple):
    """A workgroup is `down` by `across` invocations, and each sums `tall` by `wide` blocks of 4 x 4."""

    down: int
    across: int
    tall: int
    wide: int
    depth: int
    """The terms that workgroup memory holds at a time."""
    cost: float
    """The relative time of one multiplication."""

    @property
    def rows(self) -> int:
        return _QUAD * self.down * self.tall

    @property
    def columns(self) -> int:
        return _QUAD * self.across * self.wide

    @property
    def invocations(self) -> int:
        return self.down * self.across


TILES = (
    Tile(down=16, across=16, tall=2, wide=2, depth=8, cost=1.0),
    Tile(down=8, across=16, tall=2, wide=2, depth=8, cost=1.1),
    Tile(down=16, across=8, tall=2, wide=2, depth=8, cost=1.1),
    Tile(down=16, across=16, tall=1, wide=1, depth=16, cost=1.5),
    Tile(down=4, across=32, tall=2, wide=1, depth=8, cost=1.5),
    Tile(down=4, across=32, tall=1, wide=1, depth=8, cost=2.2),
)


@dataclass(frozen=True)
class _Side:
    """How a workgroup brings one factor into its memory. Its invocations form lines along the contiguous direction."""

    name: str
    group: str
    tile: Tile
    quads: int
    """At each term."""
    loads_vectors: bool
    along_sum: bool
    """Neighbouring invocations load neighbouring terms, and not neighbouring quads."""
    lanes_lie_apart: bool = False
    """A quad's lanes are `quads` apart, so that neighbouring invocations touch neighbouring elements."""

    @property
    def line(self) -> int:
        """The invocations in a line."""
        return self.tile.depth if self.along_sum else self.quads

    @property
    def loads(self) -> int:
        """The quads that one invocation loads in each turn."""
        return math.ceil(self.quads * self.tile.depth / self.tile.invocations)

    @property
    def quad_step(self) -> int:
        """From one of an invocation's loads to its next."""
        return self.tile.invocations // self.line if self.along_sum else 0

    @property
    def term_step(self) -> int:
        return 0 if self.along_sum else self.tile.invocations // self.line

    @property
    def pitch(self) -> int:
        """From one term to the next in workgroup memory. A spare quad spreads a line of terms over the banks."""
        return self.quads + 1 if self.along_sum else self.quads


def choose_tile(batch: int, rows: int, columns: int, terms: int) -> tuple[Tile, int]:
    """The tile and the number of parts of the sum that should take the least time."""

    def cost(tile: Tile, parts: int) -> float:
        tiles = batch * math.ceil(rows / tile.rows) * math.ceil(columns / tile.columns) * parts
        sums = max(tiles * tile.rows * tile.columns, _BUSY_TILES * tile.invocations * _BUSY_SUMS_PER_INVOCATION)
        total = sums * (terms / parts + _SETUP_TERMS) * tile.cost
        if parts > 1:
            total += batch * rows * columns * parts * _PARTIAL_SUM_COST + _EXTRA_PASS_COST
        return total

    splits = [math.ceil(terms / _LONGEST_PART)]
    while len(splits) <= _MOST_DOUBLINGS and terms // (2 * splits[-1]) >= _SHORTEST_PART:
        splits.append(2 * splits[-1])
    choices = [(tile, parts) for tile in TILES for parts in splits]
    return min(choices, key=lambda choice: cost(*choice))


def multiply_in_tiles(build: Builder, product: Product) -> None:
    if product.taps is None and any(span.stride("y") == 1 and span.length > 1 for span in product.rows):
        # The kernel stores along the columns, so they should be the output's contiguous axis.
        product = product.swapped()
    groups = {
        "batch": merge_spans(product.batch),
        "rows": merge_spans(product.rows),
        "columns": merge_spans(product.columns),
        "inner": merge_spans(product.inner),
    }
    batch, rows, columns, terms = map(total_length, groups.values())
    tile, parts = choose_tile(batch, rows, columns, terms)
    first, finish = split_sum(build, product, parts)
    uses = _uses(build, first, groups)
    left, right = _sides(tile, uses, groups["inner"][-1])
    tiles = [math.ceil(columns / tile.columns), math.ceil(rows / tile.rows), batch, parts]
    build.dispatch(
        "matrix",
        math.prod(tiles) * tile.invocations,
        uses,
        {
            **product_uniforms(first, groups),
            "tiles": tiles,
            "steps": math.ceil(terms / parts / tile.depth),
            "padded": product.padded,
            "part_size": product.tensors["y"].size,
        },
        workgroup_size=tile.invocations,
        layout=offsets_layout(first, groups),
        tile=tile,
        left=left,
        right=right,
        padded_axes=len(product.padded),
        adds_to_rows=not any(span.stride("c") for span in product.columns),
    )
    if finish:
        multiply_directly(build, finish)


def _uses(build: Builder, product: Product, groups: Mapping[str, Sequence[Span]]) -> dict[str, Use]:
    def lanes(name: str, group: str) -> int:
        """4 if the tensor holds the group's last axis as aligned vectors."""
        last = groups[group][-1]
        others = [span for spans in groups.values() for span in spans if span is not last]
        is_aligned = last.length % _QUAD == 0 and all(span.stride(name) % _QUAD == 0 for span in others)
        return _QUAD if last.stride(name) == 1 and is_aligned else 1

    tensors, is_windowed = product.tensors, product.taps is not None
    uses = {
        "a": tensors["a"].read(lanes("a", "rows")),
        "b": tensors["b"].read(1 if is_windowed else lanes("b", "columns")),
        # Single stores let neighbouring invocations take neighbouring windows, whose loads then coalesce.
        "y": tensors["y"].write(1 if is_windowed and tensors["y"].itemsize == 4 else lanes("y", "columns")),
    }
    if "c" in tensors:
        uses["c"] = tensors["c"].read()
    if product.taps is not None:
        in_whole_vectors = np.pad(product.taps, ((0, 0), (0, -product.taps.shape[1] % _QUAD)))
        uses["taps"] = build.table(in_whole_vectors.astype(np.uint32)).read(_QUAD)
    return uses


def _sides(tile: Tile, uses: Mapping[str, Use], last_inner: Span) -> tuple[_Side, _Side]:
    a_vectors, b_vectors, y_vectors = (uses[name].lanes == _QUAD for name in ("a", "b", "y"))
    left = _Side(
        "a",
        "rows",
        tile,
        quads=tile.rows // _QUAD,
        loads_vectors=a_vectors,
        along_sum=last_inner.stride("a") == 1 and not a_vectors,
    )
    right = _Side(
        "b",
        "columns",
        tile,
        quads=tile.columns // _QUAD,
        loads_vectors=b_vectors,
        along_sum=last_inner.stride("b") == 1 and not b_vectors and "taps" not in uses,
        lanes_lie_apart=not b_vectors and not y_vectors,
    )
    return left, right
