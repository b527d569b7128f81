"""Multiplies by quantised weights: those are restored in registers, or else in memory for the plain product."""

from dataclasses import dataclass, replace

import numpy as np

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Storage, Use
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
_SMALLEST_TEAM, _LARGEST_TEAM = 2, 32
_BUSY_INVOCATIONS = 28_000
"""With fewer, a large GPU gains from larger teams, although those load a more often."""
_ROWS_WORTH_RESTORING = 256
"""From here on the plain product, which shares more among its rows, repays writing the weights out."""
_ROWS_WORTH_INT8, _WORK_WORTH_INT8 = 4, 1 << 27
"""With fewer rows or multiplications, the pass that quantises a costs most of what int8 saves."""
_SMALLEST_INT8_TEAM = 8
_LONGEST_INT8_BLOCK = 256
"""Each unit of a block looks through all of it for its step."""
_BITS_OF_2_TO_24 = int(np.float32(2**24).view(np.uint32))


@dataclass(frozen=True)
class Tile:
    """A workgroup of quantised_product.wgsl or int8_product.wgsl."""

    rows: int
    team: int
    terms: int
    """In the unit of levels that one load brings."""

    @property
    def teams(self) -> int:
        return _INVOCATIONS // self.team

    @property
    def merged_rows(self) -> int:
        """The rows whose sums a team merges at a time."""
        return min(self.rows, _SMALLEST_TEAM)

    @property
    def loads_ahead(self) -> bool:
        """Further rows take registers, which leaves too few workgroups at a time to fill each other's waits."""
        return self.rows > 1

    @property
    def staged_lanes(self) -> int:
        """The terms that an invocation would take of each row of a, for all to have a share in whole quads."""
        return min(max(self.terms * self.team // _INVOCATIONS, 2, _QUAD // self.rows), self.terms)

    @property
    def memory(self) -> int:
        """At most, since it counts a spare quad for every term."""
        staged = self.terms * (self.rows * self.team + _QUAD) // _QUAD
        return (staged + self.team * (self.merged_rows * self.teams + 1)) * VECTOR_BYTES


def choose_tile(rows: int, columns: int, units: int, terms: int, memory: int) -> Tile:
    """Fewer rows leave less arithmetic to wait behind, so their teams are larger and keep more loads in flight."""
    height = min(next_power_of_two(rows), _MOST_ROWS)
    useful = max(next_power_of_two(units), _SMALLEST_TEAM)
    tile = Tile(height, min(_LARGEST_TEAM // height, useful), terms)
    teams = ceil_div(rows, height) * ceil_div(columns, _QUAD)
    while teams * tile.team < _BUSY_INVOCATIONS:
        larger = replace(tile, team=2 * tile.team)
        if larger.team > min(useful, _LARGEST_TEAM, _INVOCATIONS // height) or larger.memory > memory:
            break
        tile = larger
    return tile


def choose_int8_tile(rows: int, columns: int, units: int, terms: int) -> Tile:
    tile = Tile(min(next_power_of_two(rows), _MOST_ROWS), _SMALLEST_INT8_TEAM, terms)
    teams = ceil_div(rows, tile.rows) * ceil_div(columns, _QUAD)
    while teams * tile.team < _BUSY_INVOCATIONS and tile.team < min(units, _LARGEST_TEAM):
        tile = replace(tile, team=2 * tile.team)
    return tile


def multiply_quantised(
    build: Builder, a: Storage, weights: StoredWeights, bias: Storage | None, y: Storage, may_use_int8: bool = False
) -> None:
    """y = a @ weights.T + bias."""
    rows, unit = y.size // weights.rows, weights.unit
    has_units = unit * weights.bits >= WORD_BYTES * BYTE_BITS and weights.groups is None
    fits_registers = has_units and 0 < weights.units <= _SMALLEST_TEAM * LONGEST_LOOP
    if fits_registers and may_use_int8 and _repays_int8(weights, rows) and _suits_int8(weights):
        tile = choose_int8_tile(rows, weights.rows, weights.units, unit)
        _multiply_in_teams(build, "int8_product", tile, _as_int8(build, a, weights), weights, bias, y)
    elif fits_registers and not _repays_restoring(build, weights, rows):
        memory = build.device.limits["max-compute-workgroup-storage-size"]
        tile = choose_tile(rows, weights.rows, weights.units, unit, memory)
        uses = {"a": a.read(lanes_within(a, weights.length, tile.staged_lanes))}
        _multiply_in_teams(build, "quantised_product", tile, uses, weights, bias, y)
    else:
        b = Span(weights.rows, {"b": 1}), Span(weights.length, {"b": weights.rows})
        multiply_restored(build, a, weights.restored(build), *b, bias, y)


def _repays_restoring(build: Builder, weights: StoredWeights, rows: int) -> bool:
    return rows >= _ROWS_WORTH_RESTORING and build.can_spare(weights.rows * weights.length * WORD_BYTES)


def _repays_int8(weights: StoredWeights, rows: int) -> bool:
    return rows >= _ROWS_WORTH_INT8 and rows * weights.rows * weights.length >= _WORK_WORTH_INT8


def _suits_int8(weights: StoredWeights) -> bool:
    """Whether a level less its zero point is an int8, and a comes in whole quads and in blocks of 16 or more."""
    is_int8 = weights.zeros is None or (weights.zeros.dtype == "uint8" and weights.bits < BYTE_BITS)
    return is_int8 and weights.length % _QUAD == 0 and VECTOR_BYTES <= weights.block <= _LONGEST_INT8_BLOCK


def _as_int8(build: Builder, a: Storage, weights: StoredWeights) -> dict[str, Use]:
    """Adds the pass that quantises a, and returns the views of its levels and steps."""
    units = a.size // weights.length * weights.units
    levels, steps = build.scratch("uint32", units * weights.unit // WORD_BYTES), build.scratch("float32", units)
    build.dispatch(
        "int8_rows",
        units,
        {"a": a.read(_QUAD), "int8": levels.write(_QUAD), "steps": steps.write()},
        {"terms": weights.length, "units": weights.units, "block": weights.block},
        unit=weights.unit,
        bits=weights.bits,
    )
    return {"a": levels.read(_QUAD), "steps": steps.read()}


def _multiply_in_teams(
    build: Builder,
    template: str,
    tile: Tile,
    views_of_a: dict[str, Use],
    weights: StoredWeights,
    bias: Storage | None,
    y: Storage,
) -> None:
    rows, columns = y.size // weights.rows, weights.rows
    row_tiles, level_words = ceil_div(rows, tile.rows), weights.unit * weights.bits // (WORD_BYTES * BYTE_BITS)
    uses = views_of_a | weights.uses(level_words) | {"y": y.write(1 if columns % _QUAD else _QUAD)}
    lengths = {"rows": rows, "columns": columns, "terms": weights.length, "units": weights.units}
    counts = {"turns": ceil_div(weights.units, tile.team), "row_tiles": row_tiles}
    build.dispatch(
        template,
        row_tiles * ceil_div(columns, _QUAD * tile.teams) * _INVOCATIONS,
        uses | ({"bias": bias.read()} if bias else {}),
        weights.uniforms() | lengths | counts | {"bits_of_2_to_24": _BITS_OF_2_TO_24},
        _INVOCATIONS,
        tile=tile,
        **weights.constants(),
    )


def multiply_restored(
    build: Builder, a: Storage, b: Storage, columns: Span, terms: Span, bias: Storage | None, y: Storage
) -> None:
    """`columns` and `terms` have their strides in b. The other tensors are dense."""
    tensors = {"a": a, "b": b, "y": y} | ({"c": bias} if bias else {})
    down = Span(y.size // columns.length, {"a": terms.length, "y": columns.length})
    across = Span(columns.length, {**columns.strides, "y": 1, "c": 1})
    multiply(build, Product(tensors, [], [down], [across], [Span(terms.length, {**terms.strides, "a": 1})]))
