"""Upsample, which opset 10 renamed to Resize."""

import numpy as np

from opverify.errors import quote
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.resampling.resize import Resize
from opverify.types.case import Case

_SCALES_INPUT_SINCE = 9


class Upsample(Resize, ops=["Upsample"]):
    since = 7

    def __init__(self, node: Node) -> None:
        scales = node.numbers("scales") or []
        if len(scales) != len(node.input("X").shape) or not all(scale >= 1 for scale in scales):
            node.refuse("scales", f"needs an entry of 1 or more for each axis of X, not {quote(scales)}")
        if node.input("X").dtype == "bool" and node.attributes["mode"] == "linear":
            node.refuse("mode", "bool cannot be interpolated")
        super().__init__(node)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, dtype, rank = generator.opset(), generator.dtype(), generator.rank(1)
        mode = generator.pick(["nearest"] if dtype == "bool" else ["nearest", "linear"], "mode")
        choices = [2, 1.5, 1] if generator.is_big else [2, 2, 3, 1.5, 1.7, 2.5, 1]
        scales = [float(generator.pick(choices)) if axis >= rank - 2 else 1.0 for axis in range(rank)]
        x = generator.tensor(dtype, generator.shape(rank))
        if version < _SCALES_INPUT_SINCE:
            return generator.case([x], mode=mode, scales=scales)
        # Upsample is deprecated from opset 10 on, and runtimes refuse it there.
        return generator.case([x, np.array(scales, np.float32)], mode=mode).model_copy(update={"opset": 9})
