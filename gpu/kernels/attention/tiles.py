"""Plans attention_tiles.wgsl, the kernel for many queries."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from opverify.gpu.kernels.attention.problem import LONGEST_LOOP, Problem
from opverify.gpu.kernels.attention.rows import QUAD, Rows

_DEPTH = 16
"""The terms that workgroup memory holds at a time. All the workgroups on one of an H100's processors share 48 KB."""
_WIDEST = 4
"""The most quads of the output for which an invocation has registers. Wider heads are cut into slices."""
_BUSY_INVOCATIONS = 1 << 15
"""About as many as a large GPU runs at a time, given the registers that each needs."""
_FEWEST_PART_BLOCKS = 2
"""A shorter part of the keys would take less time than its records do."""


class Tile(NamedTuple):
    """A workgroup is `down` by `across` invocations.

    Each has one quad of queries, and for those `long` quads of scores and `wide` quads of the output.
    """

    down: int
    across: int
    long: int
    wide: int

    @property
    def rows(self) -> int:
        return QUAD * self.down

    @property
    def keys(self) -> int:
        return QUAD * self.across * self.long

    @property
    def channels(self) -> int:
        return QUAD * self.across * self.wide

    @property
    def invocations(self) -> int:
        return self.down * self.across

    @property
    def vectors(self) -> int:
        """In workgroup memory: both factors, their spare quads, and the window."""
        return _DEPTH * ((self.rows + max(self.keys, self.channels)) // QUAD + 1) + 1


@dataclass(frozen=True)
class _Side:
    """How a workgroup brings queries or keys into its memory: in patches of four rows by `lanes` channels."""

    name: str
    tile: Tile
    quads: int
    """At each term."""

    @property
    def lanes(self) -> int:
        """Narrower patches where wide ones would leave invocations idle."""
        return QUAD if self.quads * _DEPTH >= QUAD * self.tile.invocations else 2

    @property
    def line(self) -> int:
        """The invocations that share four rows."""
        return _DEPTH // self.lanes

    @property
    def quad_step(self) -> int:
        """From one of an invocation's patches to its next."""
        return self.tile.invocations // self.line

    @property
    def patches(self) -> int:
        return math.ceil(self.quads / self.quad_step)


def choose_tile(problem: Problem) -> Tile:
    """The large one if the queries fill it, and if there is enough work to keep a large GPU busy."""
    quads = problem.output.quads
    across = 16 if quads > 8 * _WIDEST and problem.fits(Tile(16, 16, 2, _WIDEST).vectors) else 8
    wide = math.ceil(quads / math.ceil(quads / (across * _WIDEST)) / across)
    large = Tile(16, across, 2, wide)
    most_parts = math.ceil(_blocks(problem, large) / _FEWEST_PART_BLOCKS)
    is_filled = problem.rows > large.rows * 3 // 4
    is_busy = _workgroups(problem, large) * most_parts * large.invocations >= _BUSY_INVOCATIONS
    return large if is_filled and is_busy else Tile(8, across, 1, wide)


def _blocks(problem: Problem, tile: Tile) -> int:
    """The most that one tile of queries visits."""
    tokens = math.ceil(tile.rows / problem.attention.group) + 1
    return max(math.ceil(problem.keys_seen(tokens) / tile.keys), 1)


def _workgroups(problem: Problem, tile: Tile) -> int:
    """For each part of the keys."""
    return problem.key_heads * math.ceil(problem.rows / tile.rows) * math.ceil(problem.output.width / tile.channels)


def attend_in_tiles(problem: Problem, key: Rows, value: Rows) -> None:
    tile = choose_tile(problem)
    blocks, workgroups = _blocks(problem, tile), _workgroups(problem, tile)
    busy_parts = max(_BUSY_INVOCATIONS // (workgroups * tile.invocations), 1)
    steps = math.ceil((key.width + tile.keys) / _DEPTH) + 1
    turns_per_block = steps if problem.unrolls else steps * (_DEPTH + 2)
    part_blocks = max(math.ceil(blocks / busy_parts), _FEWEST_PART_BLOCKS)
    part_blocks = min(part_blocks, math.ceil(LONGEST_LOOP / turns_per_block))
    row_tiles, slices = math.ceil(problem.rows / tile.rows), math.ceil(problem.output.width / tile.channels)
    queries, keys = _Side("q", tile, tile.rows // QUAD), _Side("k", tile, tile.keys // QUAD)
    problem.attend(
        "attention_tiles",
        math.ceil(blocks / part_blocks),
        workgroups,
        {"q": problem.query.read(queries.lanes), "k": key.read(keys.lanes), "v": value.read()},
        {"row_tiles": row_tiles, "slices": slices, "part_keys": part_blocks * tile.keys},
        tile.invocations,
        tile=tile,
        depth=_DEPTH,
        sides=(queries, keys),
        has_ragged_width=key.width % _DEPTH != 0,
        masks_every_block=not problem.has_only_a_window,
    )
