"""Concat: one pass of place_rows.wgsl for each input."""

import math

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.units import unit_of
from opverify.oracle.ops.movement.split_concat import Concat

_NARROW_UNROLL = 4
"""The units that an invocation copies, where they are narrower than a vector."""


@kernel(Concat)
def concat(op: Concat, build: Builder) -> None:
    pitch, start = math.prod(op.outputs[0].shape[op.axis :]), 0
    for position, part in enumerate(op.parts):
        row = math.prod(part.shape[op.axis :])
        if row:
            _place_rows(build, build.input(position), build.output(), row, pitch, start)
        start += row


def _place_rows(build: Builder, source: Storage, target: Storage, row: int, pitch: int, start: int) -> None:
    """Writes each `row` elements of `source` at `start` within the next `pitch` elements of `target`."""
    itemsize = source.itemsize
    unit_bytes = math.gcd(row * itemsize, pitch * itemsize, start * itemsize, VECTOR_BYTES)
    dtype, lanes = unit_of(unit_bytes)
    in_elements = {"size": source.size, "row": row, "gap": pitch - row, "start": start}
    in_units = {name: count * itemsize // unit_bytes for name, count in in_elements.items()}
    unroll = 1 if unit_bytes == VECTOR_BYTES else _NARROW_UNROLL
    workgroups = math.ceil(in_units["size"] / (unroll * build.workgroup_size))
    build.dispatch(
        "place_rows",
        workgroups * build.workgroup_size,
        {"x": source.viewed_as(dtype).read(lanes), "y": target.viewed_as(dtype).write(lanes)},
        in_units,
        unroll=unroll,
    )
