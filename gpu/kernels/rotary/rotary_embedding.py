"""RotaryEmbedding and MRotaryEmbedding."""

import math

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.units import lanes_within
from opverify.oracle.ops.rotary.base import RotaryOperator
from opverify.oracle.ops.rotary.multimodal import MRotaryEmbedding
from opverify.oracle.ops.rotary.rotary_embedding import RotaryEmbedding


@kernel(RotaryEmbedding)
def rotary_embedding(op: RotaryEmbedding, build: Builder) -> None:
    _rotate_heads(op, build, build.input("cos_cache"), build.input("sin_cache"), op.positioning)


@kernel(MRotaryEmbedding)
def multimodal_rotary_embedding(op: MRotaryEmbedding, build: Builder) -> None:
    """All heads of a token share its angles, so those are gathered once."""
    tokens, pairs = op.batch * op.sequence, op.rotation.pairs
    cosines, sines = (build.scratch(op.x.dtype, tokens * pairs) for _ in range(2))
    uses = {name: build.input(name).read() for name in ("cos_cache", "sin_cache")} | {
        "positions": build.input("position_ids").read(),
        "streams": build.table(op.streams().astype(np.uint32)).read(),
        "cosines": cosines.write(),
        "sines": sines.write(),
    }
    build.dispatch("gather_angles", tokens * pairs, uses, {"tokens": tokens, "pairs": pairs})
    _rotate_heads(op, build, cosines, sines, "implied")


def _rotate_heads(op: RotaryOperator, build: Builder, cosines: Storage, sines: Storage, positioning: str) -> None:
    x, pairs = build.input(), op.rotation.pairs
    is_interleaved = op.rotation.is_interleaved
    lanes = lanes_within(x, math.gcd(op.head_size, 2 * pairs if is_interleaved else pairs))
    # A vector of interleaved elements holds whole pairs. Otherwise their partners lie in a second unit.
    span = 1 if is_interleaved and lanes > 1 else 2
    pairs_each = lanes * span // 2
    turning = pairs // pairs_each
    slots = turning + (op.head_size - 2 * pairs) // lanes
    uses = {
        "x": x.read(lanes),
        "cosines": cosines.read(pairs_each),
        "sines": sines.read(pairs_each),
        "y": build.output().write(lanes),
    }
    if positioning != "implied":
        uses["positions"] = build.input("position_ids").read()
    build.dispatch(
        "rotate_heads",
        x.size // op.head_size * slots,
        uses,
        {"slots": slots, "turning": turning, "heads": op.heads, "sequence": op.sequence, "scale": op.scale},
        span=span,
        is_interleaved=is_interleaved,
        are_heads_first=op.are_heads_first,
        positioning=positioning,
    )
