"""GlobalMaxPool."""

import math

from gpu.builder import Builder
from gpu.registry import kernel
from oracle.ops.global_max_pool import GlobalMaxPool
from oracle.readings import NAN_IGNORED

_UNROLL = 4
_LONGEST_LOOP = 2
"""Iterations of one invocation. A longer row is cut into chunks, whose maxima another pass reduces."""


@kernel(GlobalMaxPool)
def global_max_pool(op: GlobalMaxPool, build: Builder) -> None:
    source, length, rows = build.input(), op.plane, op.outputs[0].size
    lanes = 1 if source.itemsize == 8 else 16 // source.itemsize
    # Teams must not straddle workgroups.
    largest_team = build.workgroup_size & -build.workgroup_size
    while True:
        per_step = lanes * _UNROLL
        team = min(largest_team, 1 << (max(math.ceil(length / per_step), 1) - 1).bit_length())
        chunk_length = team * per_step * _LONGEST_LOOP
        chunks = max(math.ceil(length / chunk_length), 1)
        target = build.output() if chunks == 1 else build.scratch(source.dtype, rows * chunks)
        build.dispatch(
            "row_max",
            rows * chunks * team,
            {"x": source.read(lanes), "y": target.write()},
            {"length": length, "team": team, "chunks": chunks, "chunk_length": chunk_length},
            unroll=_UNROLL,
            skips_nan=NAN_IGNORED in op.node.readings,
        )
        if chunks == 1:
            return
        source, length = target, chunks
