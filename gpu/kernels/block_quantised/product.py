"""Multiplies by quantised weights: those are restored in registers, or else in memory for the plain product."""

from dataclasses import dataclass, replace

import numpy as np

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Storage
from opverify.gpu.codegen.teams import next_power_of_two
from opverify.gpu.codegen.units import WORD_BYTES, lanes_within
from opverify.gpu.kernels.block_quantised.weights import StoredWeights
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import LONGEST_LOOP, Product, Span
from opverify.oracle.compute.shapes import ceil_div
from opverify.types.packing import BYTE_BITS

_QUAD = 4
_INVOCATIONS = 128
_MOST_ROWS = 8
_LONGEST_UNIT = 32
_SMALLEST_TEAM, _LARGEST_TEAM = 2, 32
_BUSY_INVOCATIONS = 28_000
"""With fewer, a large GPU gains from larger teams, although those load a more often."""
_ROWS_WORTH_RESTORING = 256
"""From here on the plain product, which shares more among its rows, repays writing the weights out."""
_MOST_RESTORED_BYTES = 512 << 20
_BITS_OF_2_TO_23 = int(np.float32(2**23).view(np.uint32))


@dataclass(frozen=True)
class Tile:
    """A workgroup of quantised_product.wgsl."""

    rows: int
    team: int
    quads: int
    """Of terms, in the unit of levels that one load brings."""

    @property
    def teams(self) -> int:
        return _INVOCATIONS // self.team

    @property
    def merged_rows(self) -> int:
        """The rows whose sums a team merges at a time."""
        return min(self.rows, _SMALLEST_TEAM)

    @property
    def memory(self) -> int:
        staged, partial = self.quads * (self.rows * self.team + 1), self.team * (self.merged_rows * self.teams + 1)
        return (staged + partial) * VECTOR_BYTES


def choose_tile(rows: int, columns: int, units: int, quads: int, memory: int) -> Tile:
    """Fewer rows leave less arithmetic to wait behind, so their teams are larger and keep more loads in flight."""
    height = min(next_power_of_two(rows), _MOST_ROWS)
    useful = max(next_power_of_two(units), _SMALLEST_TEAM)
    tile = Tile(height, min(_LARGEST_TEAM // height, useful), quads)
    teams = ceil_div(rows, height) * ceil_div(columns, _QUAD)
    while teams * tile.team < _BUSY_INVOCATIONS:
        larger = replace(tile, team=2 * tile.team)
        if larger.team > min(useful, _LARGEST_TEAM, _INVOCATIONS // height) or larger.memory > memory:
            break
        tile = larger
    return tile


def multiply_quantised(build: Builder, a: Storage, weights: StoredWeights, bias: Storage | None, y: Storage) -> None:
    """y = a @ weights.T + bias."""
    if _repays_restoring(build, weights, y.size // weights.rows) or not _try_in_registers(build, a, weights, bias, y):
        b = Span(weights.rows, {"b": 1}), Span(weights.length, {"b": weights.rows})
        multiply_restored(build, a, weights.restored(build), *b, bias, y)


def _repays_restoring(build: Builder, weights: StoredWeights, rows: int) -> bool:
    room = min(build.device.limits["max-storage-buffer-binding-size"], _MOST_RESTORED_BYTES)
    return rows >= _ROWS_WORTH_RESTORING and weights.rows * weights.length * WORD_BYTES <= room


def _try_in_registers(build: Builder, a: Storage, weights: StoredWeights, bias: Storage | None, y: Storage) -> bool:
    """Adds the pass and returns True, if the levels come in units of whole words that each lie within a block."""
    rows, columns, terms = y.size // weights.rows, weights.rows, weights.length
    unit = min(weights.block, _LONGEST_UNIT, VECTOR_BYTES * BYTE_BITS // weights.bits)
    words, units = unit * weights.bits // (WORD_BYTES * BYTE_BITS), weights.blocks * weights.block // unit
    tile = choose_tile(rows, columns, units, unit // _QUAD, build.device.limits["max-compute-workgroup-storage-size"])
    turns, row_tiles = ceil_div(units, tile.team), ceil_div(rows, tile.rows)
    if not words or weights.groups is not None or not 0 < turns <= LONGEST_LOOP:
        return False
    lanes = lanes_within(a, terms, unit)
    uses = {"a": a.read(lanes if lanes >= _QUAD else 1), "y": y.write(1 if columns % _QUAD else _QUAD)}
    lengths = {"rows": rows, "columns": columns, "terms": terms, "units": units, "turns": turns, "row_tiles": row_tiles}
    build.dispatch(
        "quantised_product",
        row_tiles * ceil_div(columns, _QUAD * tile.teams) * _INVOCATIONS,
        uses | weights.uses(words) | ({"bias": bias.read()} if bias else {}),
        weights.uniforms() | lengths | {"bits_of_2_to_23": _BITS_OF_2_TO_23},
        _INVOCATIONS,
        tile=tile,
        **weights.constants(),
    )
    return True


def multiply_restored(
    build: Builder, a: Storage, b: Storage, columns: Span, terms: Span, bias: Storage | None, y: Storage
) -> None:
    """`columns` and `terms` have their strides in b. The other tensors are dense."""
    tensors = {"a": a, "b": b, "y": y} | ({"c": bias} if bias else {})
    down = Span(y.size // columns.length, {"a": terms.length, "y": columns.length})
    across = Span(columns.length, {**columns.strides, "y": 1, "c": 1})
    multiply(build, Product(tensors, [], [down], [across], [Span(terms.length, {**terms.strides, "a": 1})]))
