"""Plans matrix.wgsl, which multiplies matrices in tiles of workgroup memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from opverify.gpu.codegen.builder import Builder, Use
from opverify.gpu.kernels.products.dot import multiply_directly
from opverify.gpu.kernels.products.product import (
    LONGEST_LOOP,
    QUAD,
    Product,
    Span,
    has_vectors,
    offsets_layout,
    product_uniforms,
    split_sum,
    total_length,
)

_WORD_BYTES = 4
_QUADS_ACROSS_BANKS = 8
"""So many neighbouring quads fill the banks of workgroup memory once."""
_LONGEST_PART = 8 * LONGEST_LOOP
"""In terms. Every tile takes at least 8 in one turn of its loop."""
_SHORTEST_PART = 64
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
"""How many times the parts that a sum needs it may be cut into, to keep the GPU busy."""

# The cost model. Its unit is the time of one multiplication in the best tile.
_PROCESSORS = 128
"""Of a large GPU. They take tiles in rounds, and a last round that leaves some idle is no shorter."""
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
        return QUAD * self.down * self.tall

    @property
    def columns(self) -> int:
        return QUAD * self.across * self.wide

    @property
    def invocations(self) -> int:
        return self.down * self.across


TILES = (
    Tile(down=16, across=16, tall=2, wide=2, depth=16, cost=1.0),
    Tile(down=8, across=16, tall=2, wide=2, depth=16, cost=1.1),
    Tile(down=16, across=8, tall=2, wide=2, depth=16, cost=1.1),
    Tile(down=16, across=16, tall=1, wide=1, depth=16, cost=1.5),
    Tile(down=4, across=32, tall=2, wide=1, depth=8, cost=1.5),
    Tile(down=4, across=32, tall=1, wide=1, depth=8, cost=2.2),
)


@dataclass(frozen=True)
class _Side:
    """How a workgroup brings one factor into its memory. Its invocations form lines, which take neighbouring quads."""

    name: str
    group: str
    tile: Tile
    quads: int
    """At each term."""
    loads_vectors: bool
    """One load gives a quad."""
    along_sum: bool
    """The factor's terms are neighbours in memory. Lines are then short, and neighbouring ones take the same quads."""
    terms: int = 1
    """Those that one load gives, along the sum."""
    lanes_lie_apart: bool = False
    """A quad's lanes are `quads` apart, so that neighbouring invocations touch neighbouring elements."""

    @property
    def line(self) -> int:
        """The invocations in a line."""
        return min(self.quads, _QUADS_ACROSS_BANKS) if self.along_sum else self.quads

    @property
    def loads(self) -> int:
        """How often one invocation loads `terms` quads in each turn."""
        return math.ceil(self.quads * self.tile.depth / self.terms / self.tile.invocations)

    @property
    def quad_step(self) -> int:
        """From one of an invocation's loads to its next."""
        return self.tile.invocations * self.terms // self.tile.depth if self.along_sum else 0

    @property
    def term_step(self) -> int:
        return 0 if self.along_sum else self.tile.invocations // self.line

    @property
    def lanes(self) -> int:
        return QUAD if self.loads_vectors else self.terms


def choose_tile(batch: int, rows: int, columns: int, terms: int, on_gpu: bool) -> tuple[Tile, int]:
    """The tile and the number of parts of the sum that should take the least time.

    A software driver has few processors, so a little work already keeps it busy. It takes longer to compile a
    further tile than that could save, so it gets only the largest and the smallest.
    """

    def cost(tile: Tile, parts: int) -> float:
        tiles = batch * math.ceil(rows / tile.rows) * math.ceil(columns / tile.columns) * parts
        sums = tiles * tile.rows * tile.columns
        if on_gpu:
            in_whole_rounds = math.ceil(tiles / _PROCESSORS) * _PROCESSORS * tile.rows * tile.columns
            sums = max(in_whole_rounds, _BUSY_TILES * tile.invocations * _BUSY_SUMS_PER_INVOCATION)
        total = sums * (terms / parts + _SETUP_TERMS) * tile.cost
        if parts > 1:
            total += batch * rows * columns * parts * _PARTIAL_SUM_COST + _EXTRA_PASS_COST
        return total

    needed = math.ceil(terms / _LONGEST_PART)
    splits = [needed * times for times in _SPLITS if times == 1 or terms // (needed * times) >= _SHORTEST_PART]
    choices = [(tile, parts) for tile in (TILES if on_gpu else (TILES[0], TILES[-1])) for parts in splits]
    return min(choices, key=lambda choice: cost(*choice))


def multiply_in_tiles(build: Builder, product: Product) -> None:
    if product.taps is None and any(span.stride("y") == 1 and span.length > 1 for span in product.rows):
        # The kernel stores along the columns, so they should be the output's contiguous axis.
        product = product.swapped()
    groups = product.groups()
    batch, rows, columns, terms = map(total_length, groups.values())
    on_gpu = not build.device.software
    tile, parts = choose_tile(batch, rows, columns, terms, on_gpu)
    first, finish = split_sum(build, product, parts)
    left, right = _side(first, groups, tile, "a"), _side(first, groups, tile, "b")
    result_lanes = _result_lanes(first, groups)
    right = replace(right, lanes_lie_apart=not right.loads_vectors and result_lanes == 1)
    tiles = [math.ceil(columns / tile.columns), math.ceil(rows / tile.rows), batch, parts]
    build.dispatch(
        "matrix",
        math.prod(tiles) * tile.invocations,
        _uses(build, first, {"a": left.lanes, "b": right.lanes, "y": result_lanes}),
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
        unrolls=on_gpu,
        left=left,
        right=right,
        padded_axes=len(product.padded),
        adds_to_rows=not any(span.stride("c") for span in product.columns),
    )
    if finish:
        multiply_directly(build, finish)


def _side(product: Product, groups: Mapping[str, Sequence[Span]], tile: Tile, name: str) -> _Side:
    group, quads = ("rows", tile.rows // QUAD) if name == "a" else ("columns", tile.columns // QUAD)
    if name == "b" and product.taps is not None:
        return _Side(name, group, tile, quads, loads_vectors=False, along_sum=False)
    loads_vectors = has_vectors(groups, name, group, QUAD)
    along_sum = not loads_vectors and groups["inner"][-1].stride(name) == 1
    # As many terms at once as leave every invocation something to load, if they fill whole words.
    terms = min(quads * tile.depth // tile.invocations, QUAD)
    is_in_words = terms * product.tensors[name].itemsize >= _WORD_BYTES
    if not (along_sum and is_in_words and has_vectors(groups, name, "inner", terms)):
        terms = 1
    return _Side(name, group, tile, quads, loads_vectors, along_sum, terms)


def _result_lanes(product: Product, groups: Mapping[str, Sequence[Span]]) -> int:
    # Single stores let neighbouring invocations take neighbouring windows, whose loads then coalesce.
    if product.taps is not None and product.tensors["y"].itemsize == _WORD_BYTES:
        return 1
    return QUAD if has_vectors(groups, "y", "columns", QUAD) else 1


def _uses(build: Builder, product: Product, lanes: Mapping[str, int]) -> dict[str, Use]:
    uses = product.uses(lanes)
    if product.taps is not None:
        uses["taps"] = product.taps_table(build)
    return uses
