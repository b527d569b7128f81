"""Gather, GatherElements and GatherND."""

import math

from opverify.gpu.codegen.builder import Builder, Storage, Use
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
    pieces = Pieces.of(build.output(), addressing.inner)
    if marks is None:
        threads, uses, uniforms, count = _plan(build, pieces)
        dispatch_addressed(build, "gather", addressing, threads, uses, uniforms, pieces.per_slice, count=count)
    else:
        uses = {"marks": marks.read(), "updates": pieces.read(build.input(2))}
        sweep(build, "gather", pieces, uses, {}, is_cut=pieces.per_slice > 1)


def sweep(
    build: Builder, template: str, pieces: Pieces, uses: dict[str, Use], uniforms: dict[str, int], **constants: object
) -> None:
    """Adds a pass that includes sweep.wgsl. It has the first input as x, and the output as y."""
    threads, own_uses, own_uniforms, count = _plan(build, pieces)
    build.dispatch(template, threads, own_uses | uses, own_uniforms | uniforms, None, count=count, **constants)


def _plan(build: Builder, pieces: Pieces) -> tuple[int, dict[str, Use], dict[str, int], int]:
    """The invocations of sweep.wgsl, its uses and uniforms, and the pieces that each invocation fetches."""
    y = build.output().viewed_as(pieces.dtype)
    total, count = y.size // pieces.lanes, _STORED_LANES // pieces.lanes
    uses = {"x": pieces.read(build.input()), "y": y.write(_STORED_LANES)}
    return math.ceil(total / count), uses, {"last": total - 1, "pieces": pieces.per_slice}, count
