"""Col2Im, as a gather: each output adds up the blocks that cover it, so no two invocations write to one place."""

import numpy as np

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.oracle.ops.windows.col2im import Col2Im


@kernel(Col2Im)
def col2im(op: Col2Im, build: Builder) -> None:
    y, lengths = build.output(), op.outputs[0].shape[2:]
    covers = np.concatenate([np.stack([each.first, each.count], 1) for each in op.covers]).astype(np.uint32)
    build.dispatch(
        "col2im",
        y.size,
        {"x": build.input().read(), "covers": build.table(covers).read(2), "y": y.write()},
        {
            "length": lengths,
            "row": [sum(lengths[:axis]) for axis in range(len(lengths))],
            "step": [each.step % 2**32 for each in op.covers],
            "channel_size": op.channel_size,
        },
        rank=len(lengths),
        fold=Fold("extreme" if y.dtype == "bool" else "sum", y.dtype),
        lifts="x",
        finishes=True,
    )
