"""HannWindow, HammingWindow and BlackmanWindow."""

import math

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.functions import cos
from opverify.oracle.bounds.precision import SHORT_FLOATS, Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.type_codes import TYPE_CODES, named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.case import Case
from opverify.types.dtypes import is_float

COEFFICIENTS = {"HannWindow": (0.5, -0.5), "HammingWindow": (25 / 46, -21 / 46), "BlackmanWindow": (0.42, -0.5, 0.08)}
"""Of cos(0), cos(angle) and cos(2 angle). From opset 29 on, Hamming's are attributes."""
_USUAL_DTYPES = ("float32", "float32", "float16")


class CosineWindow(Operator, ops=list(COEFFICIENTS)):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        size = int(np.asarray(node.scalar("size")))
        if size < 0:
            node.refuse("size", f"must not be negative, and is {size}")
        self.period = size if node.flag("periodic") else size - 1
        self.coefficients: tuple[float, ...] = COEFFICIENTS[node.op]
        if "alpha" in node.attributes:
            self.coefficients = (node.attributes["alpha"], -node.attributes["beta"])
        dtype = named_dtype(node, "output_datatype")
        if dtype is None:
            node.refuse("output_datatype", "0 is not the number of a type")
        self.outputs = [node.output(dtype, [size])]

    def answers(self) -> list[Answer]:
        return [Answer(self.outputs[0], self._block)]

    def _block(self, chunk: Chunk, bounded: bool) -> Block:
        dtype = self.outputs[0].dtype
        # ONNX's definition computes in float32, and then casts.
        precision = Precision.of(self.node, dtype if dtype in SHORT_FLOATS else "float32")
        precision = precision.tracking(bounded or not is_float(dtype))
        positions = Estimate.constant(precision, np.arange(chunk[0].start, chunk[0].stop))
        angle = positions * (Estimate.constant(precision, math.tau) / max(self.period, 1))
        window = Estimate.constant(precision, self.coefficients[0])
        for harmonic, coefficient in enumerate(self.coefficients[1:], 1):
            window = window + cos(angle * harmonic) * coefficient
        block = window.block(dtype)
        if self.period > 0:
            return block
        # A symmetric window of one element has the angle 0 / 0. Libraries make it 1, and NaN casts to any integer.
        return block.also_accepting(lambda actual: (actual == 1) | (actual != actual) | (not is_float(dtype)))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype = generator.output_dtype() if generator.flag(one_in=3) else generator.pick(_USUAL_DTYPES, "dtype")
        (size,) = generator.shape(1)
        alpha, beta = generator.pick([(None, None), (0.5, 0.5), (0.75, 0.125)])
        return generator.case(
            [np.array(size, generator.pick(["int64", "int32"], "size_dtype"))],
            periodic=generator.pick([1, 0], "periodic"),
            output_datatype=TYPE_CODES[dtype],
            alpha=alpha,
            beta=beta,
        )
