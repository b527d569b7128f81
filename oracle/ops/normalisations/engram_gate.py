"""EngramGate: a value, gated in each stream by how well that stream's normalised key and query agree."""

import math
from dataclasses import replace
from functools import partial, reduce
from operator import or_

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import summed
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import NAN_IGNORED
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.judging.twins import Twins, relative_twins
from opverify.oracle.ops.normalisations.base import draw_epsilon
from opverify.oracle.ops.recurrences.shapes import require_rank, require_shape
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, combined, widened
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType

LEAST_DOT = 1e-6
_TERM_ROUNDINGS = 5
"""The key and the query are each normalised and scaled, and then they are multiplied."""
_ROOT_ULPS = 5
_LARGEST_TWIN_EPSILON = 1e-4
"""Up to this, normalising leaves 1 as it is in 16 bits."""


class EngramGate(Operator, ops=["com.microsoft.EngramGate"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.key, self.epsilon = node.input("key"), node.attributes["epsilon"]
        batch, length, self.streams, self.hidden = require_rank(node, "key", 4)
        require_shape(node, "query", self.key.shape)
        require_shape(node, "value", (batch, length, self.hidden))
        for name in ("key_norm_scale", "query_norm_scale", "conv_norm_scale"):
            require_shape(node, name, (self.streams, self.hidden))
        names = node.wanted_outputs()
        if "gated_value_normed" in names and node.optional("conv_norm_scale") is None:
            node.refuse("conv_norm_scale", "the output gated_value_normed requires this input")
        self.outputs = [node.output(self.key.dtype, self.key.shape) for _ in names]

    def squashed(self, dot: Array) -> Array:
        """What goes into the sigmoid."""
        return np.asarray(np.sign(dot) * np.sqrt(np.maximum(np.abs(dot), LEAST_DOT)))

    @property
    def divisor(self) -> float:
        return math.sqrt(self.hidden)

    def _aligned(self, name: str, part: Chunk) -> Array:
        """What broadcasts to a `part` of the key, of an input."""
        x = self.node.input(name).numpy()
        return spread_over(x[:, :, None] if name == "value" else x.reshape((1,) * (4 - x.ndim) + x.shape), part)

    def _mean_square(self, precision: Precision, name: str, part: Chunk) -> Estimate:
        return Totals(self.node, AlongAxes(self._aligned(name, part), [3]), precision).mean(power=2)[0]

    def _factor(self, mean_square: Estimate) -> Estimate:
        epsilon = Estimate.constant(mean_square.precision, self.epsilon)
        return functions.inverse_sqrt(mean_square + epsilon, floor=float(epsilon.value - epsilon.error))

    def _gate(self, precision: Precision, part: Chunk) -> Estimate:
        factors = [self._aligned(name, part) for name in ("key", "query", "key_norm_scale", "query_norm_scale")]
        terms = combined(np.multiply, factors, [3])
        total = summed(precision, terms.sums(precision, widened, roundings=_TERM_ROUNDINGS))

        def if_flushed(term: Array, *its_factors: Array) -> Array:
            is_flushed = reduce(or_, (np.abs(widened(factor)) < precision.flushed_below for factor in its_factors))
            return finite_or_zero(np.abs(term) * is_flushed)

        def gain(*scales: Array) -> Array:
            return finite_or_zero((1 + np.abs(widened(scales[0]))) * (1 + np.abs(widened(scales[1]))))

        if precision.flushed_below:
            total = total.off_by(lambda: terms.fold(np.add, if_flushed, 0, *factors))
        # What underflows in a partial product is then multiplied by the scales. That may precede the normalising.
        lost = precision.underflow * AlongAxes(factors[2], [3]).fold(np.add, gain, 0, factors[3])
        of_key, of_query = (self._factor(self._mean_square(precision, name, part)) for name in ("key", "query"))
        dot = (total.off_by(lambda: lost) * of_key * of_query).off_by(lambda: lost) / self.divisor
        # A sum of squares that overflows leaves a factor of 0, and so a gate that is finite and wrong.
        dot = dot.off_by(lambda: np.where(dot.overflows, np.inf, 0))
        if (is_nan := np.isnan(dot.value)).any() and self.node.reads(NAN_IGNORED):
            # The maximum then gives the least dot product, with any sign.
            dot = Estimate(precision, np.zeros(()), LEAST_DOT).where(is_nan, dot)
        root = Estimate(precision, self.squashed(dot.value), overflows=dot.overflows)
        gate = functions.sigmoid(root.off_by(lambda: finite_or_zero(np.abs(root.value)) * _ROOT_ULPS * precision.ulp))
        # The root is steep near 0, and jumps there, so the whole interval of the dot product goes through it.
        inherited = functions.moved(dot, gate.value, lambda each: 1 / (1 + np.exp(-self.squashed(each))))
        return replace(gate, error=gate.error + inherited, overflows=gate.overflows | dot.overflows)

    def _gain(self, gate: Estimate, part: Chunk) -> Estimate:
        """What turns the value into the normalised gated value. The gate's error all but cancels in it."""
        mean_square, exact = self._mean_square(gate.precision, "value", part), replace(gate, error=0.0)
        gain = exact * self._factor(exact * exact * mean_square)
        gain = gain.off_by(lambda: np.where(gain.overflows, np.inf, 0))

        def of_gate(each: Array) -> Array:
            return np.asarray(each / np.sqrt(each * each * mean_square.value + self.epsilon))

        return gain.off_by(lambda: functions.moved(gate, of_gate(gate.value), of_gate))

    def answers(self) -> list[Answer]:
        return [Answer.in_pieces(output, partial(self._piece, at), (3,)) for at, output in enumerate(self.outputs)]

    def _piece(self, position: int, part: Chunk, output: TensorType) -> Answer:
        dtype, precision, value = self.key.dtype, Precision.of(self.node, self.key.dtype), self._aligned("value", part)
        gate = self._gate(precision, part)
        gain = self._gain(gate, part) if position else gate

        def read(x: Array, chunk: Chunk, bounded: bool) -> Estimate:
            return Estimate.read(precision.tracking(bounded), spread_over(x, chunk))

        def gated(chunk: Chunk, bounded: bool) -> Block:
            x = read(value, chunk, bounded)
            y = x * gate.over(chunk, bounded)
            # A sigmoid is accurate to a share of 1, so the value is the natural size.
            return y.block(dtype, np.broadcast_to(np.abs(x.value), y.value.shape))

        def normed(chunk: Chunk, bounded: bool) -> Block:
            scale, own_gate = read(self._aligned("conv_norm_scale", part), chunk, bounded), gate.over(chunk, False)
            x, own_gain = read(value, chunk, bounded), gain.over(chunk, bounded)
            # The first output may be read back. That rounds each element, and so moves their norm as much again.
            stored = (x * Estimate(x.precision, own_gate.value)).stored_as(dtype)
            y = (x * own_gain).stored_as(dtype)
            y = y.off_by(lambda: 2 * finite_or_zero(stored.error * own_gain.value / own_gate.value))
            return (y * scale).block(dtype, np.abs(scale.value))

        return Answer(output, normed if position else gated)

    def twins(self) -> Twins | None:
        """Terms of 1 and -1 that cancel. The root then magnifies a single one that is lost."""
        if not 0 <= self.epsilon <= _LARGEST_TWIN_EPSILON or not self.hidden:
            return None

        def inputs(twin: int) -> dict[int, Array]:
            arrays = {at: np.ones(each.shape, np.int8) for at, each in enumerate(self.node.inputs) if each}
            paired = arrays[0][..., : self.hidden // 2 * 2]
            paired[..., ::2] = -1
            np.random.default_rng(twin).permuted(paired, axis=-1, out=paired)
            # A term without a partner is weighed with 0.
            arrays[3][:, paired.shape[-1] :] = 0
            return arrays

        return relative_twins(self.node, self.hidden, 1, inputs, effect=math.tanh(self.hidden**-0.25 / 2))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, shape = generator.dtype(), generator.shape(4, filled=[3])
        is_normed = generator.flag("gated_value_normed")
        tensors = [generator.tensor(dtype, each) for each in (shape, shape, (*shape[:2], shape[3]))]
        # Over a long row, scales of one sign or of great size drive every gate to 0 or 1.
        patterns = ["random"] if generator.is_big else ORDINARY
        scales = [generator.tensor(dtype, shape[2:], patterns) for _ in range(2 + is_normed)]
        return generator.case([*tensors, *scales], 1 + is_normed, epsilon=draw_epsilon(generator))
