"""Plans attention_decode.wgsl, the kernel for a few queries and many keys."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from opverify.gpu.codegen.teams import next_power_of_two
from opverify.gpu.kernels.attention.problem import LONGEST_LOOP, Problem
from opverify.gpu.kernels.attention.rows import QUAD, Rows

_MOST_ROWS = 16
"""More queries for each head of keys make good use of tiles."""
_WIDEST = 256
"""The most channels of a head for which there are registers."""
_BUSY_WORKGROUPS = 512
"""About as many as a large GPU runs at a time."""


class Block(NamedTuple):
    """What a workgroup holds at a time: `tall` quads of queries, and `keys` rows of keys and of values."""

    tall: int
    key_turns: int
    """The quads of a row of keys that each member of its team takes."""
    value_team: int
    """The invocations that share a row of values, a quad each."""
    key_team: int = 16
    keys: int = 32

    @property
    def invocations(self) -> int:
        return QUAD * self.keys

    @property
    def vectors(self) -> int:
        """In workgroup memory: the pieces of the products, the scores, the weights and the bounds of the loop."""
        return self.tall * (self.keys * (self.key_team + 1) + self.keys + QUAD + self.keys + 1) + 1


def is_decoding(problem: Problem) -> bool:
    return problem.rows <= _MOST_ROWS and max(problem.query.width, problem.output.width) <= _WIDEST


def choose_block(problem: Problem) -> Block:
    block = Block(2, math.ceil(problem.query.quads / 16), max(next_power_of_two(problem.output.quads), 16))
    return block if problem.rows > QUAD and problem.fits(block.vectors) else block._replace(tall=1)


def decode(problem: Problem, key: Rows, value: Rows, caches: Mapping[str, Rows]) -> None:
    """`caches` is empty, or holds past_k, past_v, present_k and present_v. Then `key` and `value` are the new rows."""
    block = choose_block(problem)
    tensors = {"q": problem.query.read(), "k": key.read(), "v": value.read()}
    tensors |= {name: rows.read() if name.startswith("past") else rows.write() for name, rows in caches.items()}
    keys = caches["present_k"].layout.tokens if caches else problem.keys_seen(problem.tokens)
    blocks, row_tiles = max(math.ceil(keys / block.keys), 1), math.ceil(problem.rows / (QUAD * block.tall))
    workgroups = problem.key_heads * row_tiles
    part_blocks = min(math.ceil(blocks / max(_BUSY_WORKGROUPS // workgroups, 1)), LONGEST_LOOP)
    last_row = max(caches.get("past_k", key).layout.tokens - 1, 0)
    problem.attend(
        "attention_decode",
        math.ceil(blocks / part_blocks),
        workgroups,
        tensors,
        {"row_tiles": row_tiles, "part_keys": part_blocks * block.keys, "capacity": keys, "last_row": last_row},
        block.invocations,
        block=block,
    )
