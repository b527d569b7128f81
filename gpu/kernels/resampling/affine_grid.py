"""AffineGrid."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.oracle.ops.resampling.affine_grid import AffineGrid


@kernel(AffineGrid, without=["float64"])
def affine_grid(op: AffineGrid, build: Builder) -> None:
    y, rank = build.output(), len(op.lengths)
    firsts, steps = zip(*map(op.spacing, op.lengths), strict=True)
    build.dispatch(
        "affine_grid",
        y.size // rank,
        {"theta": build.input().read(), "y": y.write(2 if rank == 2 else 1)},
        {"length": op.lengths, "first": firsts, "step": steps},
        rank=rank,
    )
