"""GatherBlockQuantized."""

import math

from opverify.gpu.codegen.builder import Builder, Scalar
from opverify.gpu.codegen.registry import kernel
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.ops.block_quantised.gather_block_quantized import GatherBlockQuantized
from opverify.oracle.ops.block_quantised.weights import middle_level
from opverify.types.dtypes import Shape

_RUN = 8
"""Neighbours within a block share a scale, so one invocation takes this many if it can."""


@kernel(GatherBlockQuantized)
def gather_block_quantized(op: GatherBlockQuantized, build: Builder) -> None:
    y, last = build.output(), len(op.shape) - 1
    is_packed = op.data.dtype == "uint8"
    has_runs = op.quantize_axis == last != op.gather_axis and op.shape[last] % _RUN == 0
    run = _RUN if has_runs else 1
    lanes = min(run, 4 if y.dtype == "float32" else _RUN)
    # Packed levels lie in memory as a tensor of so many bits does.
    levels = build.input(0).viewed_as(f"uint{op.bits}") if is_packed else build.input(0)
    uses = {
        "levels": levels.read(run if run * levels.width >= 32 else 1),
        "indices": build.input(1).read(),
        "scales": build.input(2).read(),
        "y": y.write(lanes),
    }
    uniforms: dict[str, Scalar | list[int]] = {
        "inner": math.prod(op.shape[op.gather_axis + 1 :]),
        "count": op.indices.size,
        "choices": op.shape[op.gather_axis],
        "block": op.block_size,
        "lengths": [max(length, 1) for length in op.shape],
        "scale_strides": _strides(op.scales.shape),
    }
    if op.zeros is not None:
        uses["zeros"] = build.input(3).viewed_as(levels.dtype).read()
        uniforms["zero_strides"] = _strides((*op.zeros.shape[:-1], op.zeros.shape[-1] * op.per_element))
    build.dispatch(
        "gather_block_quantized",
        ceil_div(y.size, run),
        uses,
        uniforms,
        run=run,
        rank=len(op.shape),
        quantize_axis=op.quantize_axis,
        default_zero=middle_level(op.bits) if is_packed else 0,
    )


def _strides(shape: Shape) -> list[int]:
    """An axis of length 1 is broadcast."""
    return [0 if length == 1 else math.prod(shape[axis + 1 :]) for axis, length in enumerate(shape)]
