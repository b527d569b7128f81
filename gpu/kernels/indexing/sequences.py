"""TensorScatter and ReverseSequence, which fill their output in one sweep, as a gather does."""

import math

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.indexing.addressing import Pieces
from opverify.gpu.kernels.indexing.gather import sweep
from opverify.oracle.ops.indexing.sequences import ReverseSequence, TensorScatter


@kernel(TensorScatter)
def tensor_scatter(op: TensorScatter, build: Builder) -> None:
    shape = op.cache.shape
    pieces = Pieces.of(build.output(), math.prod(shape[op.axis + 1 :]))
    uses = {"update": pieces.read(build.input("update"))}
    if op.node.optional("write_indices") is not None:
        uses["starts"] = build.input("write_indices").read()
    uniforms = {"length": op.length, "written": op.written, "lines_per_item": math.prod(shape[1 : op.axis])}
    sweep(build, "tensor_scatter", pieces, uses, uniforms)


@kernel(ReverseSequence)
def reverse_sequence(op: ReverseSequence, build: Builder) -> None:
    shape = op.x.shape
    pieces = Pieces.of(build.output(), math.prod(shape[2:]))
    uses = {"lengths": build.input("sequence_lens").read()}
    sweep(build, "reverse_sequence", pieces, uses, {"columns": shape[1]}, time_axis=op.axis)
