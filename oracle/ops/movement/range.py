"""Range."""

import math
from fractions import Fraction

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Concern, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.case import Case
from opverify.types.dtypes import Array, integer_range, is_float, round_floats

ROUNDED_RANGE_LENGTH = Reading("rounded_range_length", "Range works out its length in rounded arithmetic, not exactly")
ACCUMULATED_RANGE = Reading(
    "accumulated_range", "Range adds delta again and again, so that its roundings pile up", Concern.PRECISION
)
_LONGEST_FLOAT16_RANGE = 4096


class Range(Operator, ops=["Range"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.dtype = node.input(0).dtype
        self.start, limit, self.delta = (self._finite(name) for name in ("start", "limit", "delta"))
        if self.delta == 0:
            node.refuse("delta", "must not be 0")
        start, stop, delta = (Fraction(each.item()) for each in (self.start, limit, self.delta))
        length = math.ceil((stop - start) / delta)
        if is_float(self.dtype):
            working = np.float64 if self.dtype == "float64" else np.float32
            with np.errstate(all="ignore"):
                rounded = np.ceil((limit.astype(working) - self.start.astype(working)) / self.delta.astype(working))
            if np.isfinite(rounded) and int(rounded) != length and node.reads(ROUNDED_RANGE_LENGTH):
                length = int(rounded)
        self.outputs = [node.output(self.dtype, [max(length, 0)])]

    def _finite(self, name: str) -> Array:
        value = self.node.scalar(name)
        if value is None or not np.isfinite(value):
            self.node.refuse(name, f"must be finite, not {value}")
        return value

    def answers(self) -> list[Answer]:
        def block(chunk: Chunk, bounded: bool) -> Block:
            index = np.arange(chunk[0].start, chunk[0].stop)
            if not is_float(self.dtype):
                return Block((self.start + index * self.delta).astype(self.dtype))
            precision = Precision.of(self.node, self.dtype).tracking(bounded)
            start, delta = (Estimate.read(precision, each) for each in (self.start, self.delta))
            y = Estimate.constant(precision, index) * delta + start
            if bounded and self.node.reads(ACCUMULATED_RANGE):
                y = y.off_by(lambda: precision.roundoff * index * np.maximum(np.abs(start.value), np.abs(y.value)))
            return y.block(self.dtype)

        return [Answer(self.outputs[0], block)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (length,) = generator.dtype(), generator.shape(1)
        if is_float(dtype):
            start = generator.pick([0, 1, -2.5, 0.3, 100])
            delta = generator.pick([1, 2, -1, 0.5, 0.1, -0.7])
            if dtype == "float16":
                length = min(length, _LONGEST_FLOAT16_RANGE)
            # The limit lies between two elements, or right on one, where rounding decides the length.
            limit = start + delta * (length - generator.pick([0.5, 0]))
            ends = round_floats(np.array([start, limit, delta], float), dtype)
            return generator.case([np.asarray(each) for each in ends])
        low, high = integer_range(dtype)
        first, step = generator.pick([0, 1, -7, high // 2, low // 2]), generator.pick([1, 2, -1, -3, 7])
        stop = min(max(first + step * length - generator.integer(0, 1), low), high)
        return generator.case([np.array(each, dtype) for each in (first, stop, step)])
