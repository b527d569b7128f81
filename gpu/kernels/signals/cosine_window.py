"""HannWindow, HammingWindow and BlackmanWindow."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.oracle.ops.signals.cosine_window import CosineWindow


@kernel(CosineWindow)
def cosine_window(op: CosineWindow, build: Builder) -> None:
    y = build.output()
    build.dispatch(
        "cosine_window",
        y.size,
        {"y": y.write()},
        {"period": max(op.period, 1), "coefficient": op.coefficients},
        harmonics=len(op.coefficients),
    )
