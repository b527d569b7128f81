"""Gather, GatherElements and GatherND."""

import math

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.indexing.addressing import Pieces, dispatch_addressed
from opverify.oracle.ops.indexing.addressing import Addressing
from opverify.oracle.ops.indexing.gather import Gather

_STORED_LANES = 4


@kernel(Gather)
def gather(op: Gather, build: Builder) -> None:
    fetch_slices(build, op.addressing)


def fetch_slices(build: Builder, addressing: Addressing, marks: Storage | None = None) -> None:
    """Fills the output in order: with a gather, or with the slices that a scatter has named in `marks`."""
    y = build.output()
    pieces = Pieces.of(y, addressing)
    total, per_invocation = y.size // addressing.inner * pieces.per_slice, _STORED_LANES // pieces.lanes
    threads = math.ceil(total / per_invocation)
    uses = {"x": pieces.read(build.input()), "y": y.viewed_as(pieces.dtype).write(_STORED_LANES)}
    uniforms = {"last": total - 1}
    if marks is None:
        dispatch_addressed(build, "gather", addressing, threads, uses, uniforms, pieces.per_slice, count=per_invocation)
    else:
        uses |= {"marks": marks.read(), "updates": pieces.read(build.input(2))}
        uniforms["pieces"] = pieces.per_slice
        build.dispatch("gather", threads, uses, uniforms, count=per_invocation, is_cut=pieces.per_slice > 1)
