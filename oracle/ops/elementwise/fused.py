"""Elementwise operators that fuse a bias, an activation and a gate."""

from dataclasses import replace
from functools import partial

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, relative
from opverify.oracle.bounds.precision import SHORT_FLOATS, Precision
from opverify.oracle.bounds.sums import matmul, sum_of
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.answer import Block
from opverify.oracle.core.broadcast import draw_operand
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import DIRECTED_ROUNDING, FORMULA_BREAKS_DOWN
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops.elementwise.activations import ACTIVATIONS, gelu
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape, float_info, round_floats


def _require_shape(node: Node, position: int, shape: Shape, why: str) -> None:
    if (given := node.input(position).shape) != shape:
        node.refuse(position, f"must have shape {list(shape)}, {why}, not {list(given)}")


def _require_axes(node: Node) -> Shape:
    """The first input's shape, which must have a last axis."""
    if not (shape := node.input(0).shape):
        node.refuse(0, "must have rank 1 or more")
    return shape


def _require_bias(node: Node) -> None:
    _require_shape(node, 1, _require_axes(node)[-1:], "the length of the first input's last axis")


class BiasedGelu(Elementwise, ops=["com.microsoft.FastGelu", "com.microsoft.BiasGelu"]):
    since = 1
    breakdown = FORMULA_BREAKS_DOWN
    has_limits = True
    bias_repeats = False
    """ONNX Runtime Web's FastGelu takes a bias of any length, and repeats it along the flattened input."""

    def __init__(self, node: Node) -> None:
        x, bias, is_fast = node.input(0), node.optional(1), node.op == "com.microsoft.FastGelu"
        super().__init__(node, operands=[x])
        self.approximate = "tanh" if is_fast else "none"
        if bias is None:
            return
        fits_last_axis = bool(x.shape) and bias.shape == x.shape[-1:]
        self.bias_repeats = is_fast and not fits_last_axis and len(bias.shape) <= 1 and bias.size > 0
        if not self.bias_repeats:
            _require_bias(node)
        self.operands.append(bias)
        self.shapes.append(x.shape if self.bias_repeats else bias.shape)

    def part(self, position: int, chunk: Chunk) -> Array:
        if position == 0 or not self.bias_repeats:
            return super().part(position, chunk)
        coordinates = np.ix_(*(np.arange(cut.start, cut.stop) for cut in chunk))
        bias = self.operands[1].numpy().ravel()
        return np.asarray(bias[np.ravel_multi_index(coordinates, self.shapes[0] or (1,)) % bias.size])

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        x, *bias = self.estimates(operands, bounded)
        return gelu(x + bias[0] if bias else x, self.approximate).block(self.dtype, 1.0)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        if generator.op == "com.microsoft.FastGelu" and not generator.flag("bias"):
            return generator.case(draw_operands(generator, 1))
        dtype, shape = generator.dtype(), generator.shape(generator.rank(1))
        repeats = generator.op == "com.microsoft.FastGelu" and generator.flag("bias_repeats", one_in=10)
        bias_shape = (generator.integer(1, 9),) if repeats else shape[-1:]
        return generator.case([draw_operand(generator, dtype, each) for each in (shape, bias_shape)])


class BiasAdd(Elementwise, ops=["com.microsoft.BiasAdd"]):
    since = 1
    lacking_peers = ("onnxruntime",)

    def __init__(self, node: Node) -> None:
        _require_bias(node)
        _require_shape(node, 2, node.input(0).shape, "like X")
        super().__init__(node)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        total, size = sum_of(self.precision.tracking(bounded), operands)
        return total.block(self.dtype, size if bounded else None)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, shape = generator.dtype(), _draw_image_shape(generator, (320, 640, 1280))
        return generator.case([draw_operand(generator, dtype, each) for each in (shape, shape[-1:], shape)])


def _draw_image_shape(generator: CaseGenerator, model_channels: tuple[int, ...]) -> Shape:
    """Batch, pixels and channels. ONNX Runtime's kernels take only the channels that Stable Diffusion has."""
    if generator.size != "large" and generator.flag("model_channels", one_in=4):
        return *generator.shape(2, size="small"), generator.pick(model_channels)
    return generator.shape(3)


class BiasSplitGelu(Elementwise, ops=["com.microsoft.BiasSplitGelu"]):
    """The operands are the first halves of X and the bias, and then their second halves."""

    since = 1
    lacking_peers = ("onnxruntime",)
    breakdown = FORMULA_BREAKS_DOWN
    has_limits = True

    def __init__(self, node: Node) -> None:
        _require_bias(node)
        super().__init__(node)
        *rows, length = node.input(0).shape
        if length % 2:
            node.refuse(0, f"the last axis is cut into halves, so its length must be even, not {length}")
        self.half = length // 2
        self.operands *= 2
        self.shapes = [(*rows, self.half), (self.half,)] * 2
        self.outputs = [node.output(self.dtype, self.shapes[0])]

    def part(self, position: int, chunk: Chunk) -> Array:
        whole, start = self.operands[position].numpy(), self.half * (position // 2)
        half = whole[..., start : start + self.half]
        return spread_over(half[(None,) * (len(chunk) - half.ndim)], chunk)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        left, left_bias, right, right_bias = self.estimates(operands, bounded)
        return _gate_times(gelu(right + right_bias, "none"), left + left_bias, self.dtype)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (*rows, half) = generator.dtype(), _draw_image_shape(generator, (1280, 2560, 5120))
        return generator.case([draw_operand(generator, dtype, each) for each in ((*rows, 2 * half), (2 * half,))])


def _gate_times(activated: Estimate, linear: Estimate, dtype: str) -> Block:
    """An activation's natural size is 1, so the product's is that of the other factor."""
    return (activated * linear).block(dtype, np.abs(linear.value) if linear.precision.tracks_errors else None)


class SwiGLU(Elementwise, ops=["SwiGLU"]):
    lacking_peers = ("onnxruntime",)
    breakdown = FORMULA_BREAKS_DOWN
    has_limits = True

    def __init__(self, node: Node) -> None:
        _require_shape(node, 1, node.input(0).shape, "like A")
        super().__init__(node)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        gate, linear = self.estimates(operands, bounded)
        return _gate_times(ACTIVATIONS["Swish"](gate, **self.node.attributes), linear, self.dtype)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        alpha = generator.pick([None, 1.702, 0.5, -0.75], "alpha")
        return generator.case(draw_operands(generator, 2, broadcasts=False), alpha=alpha)


class GatedAdd(Elementwise, ops=["com.microsoft.GatedAdd"]):
    """X + Y * gate, in which every step is rounded to the tensors' dtype. With `gate_weight` the gate is projected."""

    since = 1

    def __init__(self, node: Node) -> None:
        shape, gate = _require_axes(node), node.input("gate")
        self.is_projected = node.optional("gate_weight") is not None
        self.terms = gate.shape[-1] if self.is_projected and gate.shape else 1
        _require_shape(node, 1, shape, "like X")
        _require_shape(node, 2, (*shape[:-1], self.terms), "a row for each row of X")
        if self.is_projected:
            _require_shape(node, 3, (self.terms, 1), "a weight for each element of a row of the gate")
            if gate.dtype != "bfloat16":
                node.refuse("gate_weight", f"the projected gate is defined only for bfloat16, not {gate.dtype}")
        super().__init__(node, operands=[node.input(0), node.input(1)])
        self.operands += [node.input(position) for position in range(2, len(node.inputs))]
        self.shapes.append((*shape[:-1], 1))

    def part(self, position: int, chunk: Chunk) -> Array:
        if position < 2:
            return super().part(position, chunk)
        whole = self.operands[position].numpy()
        return whole[chunk[:-1]] if position == 2 else whole

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        x, y, gate, *weight = self.estimates(operands, bounded)
        if weight:
            gate = replace(self._projected(gate.value, weight[0].value, bounded), precision=x.precision)
        product = self.rounded(y * gate)
        return (x + product).block(self.dtype, np.hypot(x.value, product.value) if bounded else None)

    def _projected(self, rows: Array, weight: Array, bounded: bool) -> Estimate:
        precision = Precision.of(self.node, self.dtype, "float32").tracking(bounded)
        logits = matmul(Estimate(precision, rows[..., None, :]), Estimate(precision, weight))
        return self.rounded(functions.sigmoid(self.rounded(logits.rearranged(lambda each: each[..., 0]))))

    def rounded(self, step: Estimate) -> Estimate:
        """The rounding is part of the definition, so it changes the value. An error may tip it to a neighbour."""
        rounding = partial(_through, self.dtype)
        result = Estimate(step.precision, rounding(step.value), overflows=step.overflows)
        if not step.precision.tracks_errors:
            return result
        error = functions.moved(step, result.value, rounding)
        if self.dtype in SHORT_FLOATS and self.node.reads(DIRECTED_ROUNDING):
            info = float_info(self.dtype)
            error += relative(finite_or_zero(result.value), float(info.eps)) + float(info.smallest_subnormal)
        flushed = np.where(np.abs(result.value) < step.precision.flushed_below, np.abs(result.value), 0)
        return replace(result, error=error + flushed)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, shape = generator.dtype(), generator.shape(generator.rank(1))
        x, y = (draw_operand(generator, dtype, shape) for _ in range(2))
        if dtype != "bfloat16" or not generator.flag("gate_weight"):
            return generator.case([x, y, draw_operand(generator, dtype, (*shape[:-1], 1))])
        terms = shape[-1] if generator.size != "small" else generator.length(generator.integer(1, 9))
        gate, weight = (*shape[:-1], terms), (terms, 1)
        return generator.case(
            [x, y, generator.tensor(dtype, gate, ORDINARY), generator.tensor(dtype, weight, ORDINARY, terms)]
        )


def _through(dtype: str, values: Array) -> Array:
    return round_floats(np.asarray(values), dtype).astype(np.float64)
