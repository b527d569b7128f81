"""Plans attention_decode.wgsl, the kernel for a few queries and many keys."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from opverify.gpu.codegen.teams import next_power_of_two
from opverify.gpu.kernels.attention.problem import Problem
from opverify.gpu.kernels.attention.rows import QUAD, Rows

_MOST_ROWS = 16
"""More queries for each head of keys make good use of tiles."""
_WIDEST = 256
"""The most channels of a head. Wider ones would leave a workgroup too few teams."""
_SMALLEST_TEAM = 8
_LONGEST_PART = 128
"""The keys whose scores workgroup memory holds. With more, an H100 runs fewer workgroups at a time."""
_BUSY_WORKGROUPS = 512
"""About as many as a large GPU runs at a time."""


class Block(NamedTuple):
    """What a workgroup loads at a time: `rows` rows of keys or of values for each of its teams."""

    lanes: int
    """The channels of a row that each member of a team takes."""
    team: int
    rows: int
    """At most 4."""
    invocations: int

    @property
    def teams(self) -> int:
        return self.invocations // self.team

    @property
    def keys(self) -> int:
        return self.teams * self.rows


def is_decoding(problem: Problem) -> bool:
    return problem.rows <= _MOST_ROWS and max(problem.query.width, problem.output.width) <= _WIDEST


def choose_block(problem: Problem, tensors: Collection[Rows]) -> Block:
    """For a GPU, the widest loads that all of the tensors allow. For a software driver, what compiles quickest."""
    allow_two_quads = all(rows.storage.itemsize == 2 and rows.alignment % (2 * QUAD) == 0 for rows in tensors)
    lanes = 2 * QUAD if allow_two_quads and problem.unrolls else QUAD
    team = max(next_power_of_two(max(rows.width for rows in tensors) // lanes), _SMALLEST_TEAM)
    if problem.unrolls:
        return Block(lanes, team, rows=4, invocations=128)
    return Block(lanes, team, rows=1, invocations=max(team, 32))


def decode(problem: Problem, key: Rows, value: Rows, caches: Mapping[str, Rows]) -> None:
    """`caches` is empty, or holds past_k, past_v, present_k and present_v. Then `key` and `value` are the new rows."""
    given = {"q": problem.query, "k": key, "v": value, **caches}
    block = choose_block(problem, given.values())
    tensors = {
        name: rows.write(block.lanes) if name.startswith("present") else rows.read(block.lanes)
        for name, rows in given.items()
    }
    keys = caches["present_k"].layout.tokens if caches else problem.keys_seen(problem.tokens)
    blocks, row_tiles = max(math.ceil(keys / block.keys), 1), math.ceil(problem.rows / QUAD)
    workgroups = problem.key_heads * row_tiles
    busy_parts = max(_BUSY_WORKGROUPS // workgroups, 1)
    part_blocks = min(math.ceil(blocks / busy_parts), _LONGEST_PART // block.keys)
    last_row = max(caches.get("past_k", key).layout.tokens - 1, 0)
    problem.attend(
        "attention_decode",
        math.ceil(blocks / part_blocks),
        workgroups,
        tensors,
        {"row_tiles": row_tiles, "part_keys": part_blocks * block.keys, "capacity": keys, "last_row": last_row},
        block.invocations,
        block=block,
        longest_part=_LONGEST_PART,
    )
