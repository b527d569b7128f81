"""VarlenCausalConvWithState: the causal convolution on packed sequences, whose weights may change with each token."""

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import DIRECTED_ROUNDING
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.causal.base import CausalConvolution
from opverify.oracle.ops.recurrences.causal.cases import draw_filter
from opverify.oracle.ops.recurrences.causal.layout import Layout
from opverify.oracle.ops.recurrences.drawing import MODERATE, draw_capture, draw_offsets
from opverify.oracle.ops.recurrences.shapes import (
    read_capacity,
    read_offsets,
    require_rank,
    require_shape,
    within_range,
)
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array, round_floats
from opverify.types.tensor import Tensor


class VarlenCausalConvWithState(CausalConvolution, ops=["com.microsoft.VarlenCausalConvWithState"]):
    state_name = "initial_state"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        tokens, channels = require_rank(node, "input", 2)
        self.x = self.y = Layout.of(position=(tokens,), channel=(channels,))
        self.offsets = read_offsets(node, "cumulative_sequence_length", tokens, shortest=1)
        batch = len(self.offsets) - 1
        self.state = Layout.of(item=(batch,), channel=(channels,), position=(self.reach,))
        capacity = read_capacity(node, batch)
        if "state_update" in node.wanted_outputs(default=3 if capacity else 2):
            self.update = Layout.of(item=(batch,), position=(capacity,), channel=(channels,))
        self.declare_outputs()
        self.is_dynamic = node.optional("kernel_delta") is not None or node.optional("previous_mask") is not None
        if self.is_dynamic:
            self._check_deltas(tokens)

    def _check_deltas(self, tokens: int) -> None:
        node = self.node
        if (self.taps, self.dilation) != (2, 1) or self.is_activated or node.optional("bias") is not None:
            node.refuse("kernel_delta", "needs two taps, and no dilation, activation or bias")
        self.group_size = within_range(node, "group_size", 1)
        if self.channels % self.group_size:
            node.refuse("group_size", f"must divide the {self.channels} channels")
        projected_taps = require_rank(node, "kernel_delta", 3)[1]
        require_shape(node, "kernel_delta", (tokens, projected_taps, self.channels // self.group_size))
        self.delta_offset = within_range(node, "delta_offset", 0, projected_taps - 2)
        require_rank(node, "previous_mask", 2)
        require_shape(node, "previous_mask", (tokens, 1))

    def captured(self, items: Array) -> Array:
        return np.asarray(np.minimum(super().captured(items), self.node.input("capture_count").numpy()[items]))

    def convolved(self, precision: Precision, chunk: Chunk) -> Block:
        if not self.is_dynamic:
            return super().convolved(precision, chunk)
        # The definition rounds every step to the tensors' dtype. In 16 bits that leaves one right result.
        node = self.node
        precision = Precision.of(node, self.dtype, working=self.dtype).tracking(precision.tracks_errors)
        is_exact = precision.is_short and not precision.flushed_below and not node.reads(DIRECTED_ROUNDING)

        def stored(step: Estimate) -> Estimate:
            return Estimate(precision, round_floats(step.value, self.dtype).astype(np.float64)) if is_exact else step

        at = self.y.coordinates(chunk)
        tokens, (items, positions, channels) = at["position"], self.located(at)

        def product(back: int) -> Estimate:
            weight = node.input("weight").numpy()[channels, 0, 1 - back]
            delta = node.input("kernel_delta").numpy()[tokens, self.delta_offset + back, channels // self.group_size]
            coefficient = stored(Estimate.read(precision, weight) + Estimate.read(precision, delta))
            return stored(coefficient * Estimate.read(precision, self.samples(items, positions - back, channels)))

        current = product(0)
        previous = stored(product(1) * Estimate.read(precision, node.input("previous_mask").numpy()[tokens, 0]))
        return stored(current + previous).block(self.dtype, np.hypot(current.value, previous.value))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset(since=1)
        is_dynamic = generator.flag("kernel_delta", one_in=5)
        drawn = draw_filter(generator, is_plain_pair=is_dynamic)
        offsets = draw_offsets(generator, drawn.batch, drawn.length, shortest=1)
        tokens, (capacity, counts) = int(offsets[-1]), draw_capture(generator, drawn.batch)
        x = generator.tensor(drawn.dtype, (tokens, drawn.channels))
        state = generator.tensor(drawn.dtype, (drawn.batch, drawn.channels, drawn.reach))
        inputs: list[Tensor | Array | None] = [x, drawn.weight, offsets, drawn.bias, state, counts]
        attributes = drawn.attributes | {"state_update_capacity": capacity}
        if is_dynamic:
            group_size = generator.pick([size for size in (1, 2, 4) if drawn.channels % size == 0])
            first = generator.pick([0, 2])
            attributes |= {"group_size": group_size, "delta_offset": first}
            shape = (tokens, first + generator.pick([2, 3]), drawn.channels // group_size)
            mask = generator.random().choice([0, 1, 1, 1, 0.3], (tokens, 1)).astype(NUMPY_DTYPES[drawn.dtype])
            inputs += [generator.tensor(drawn.dtype, shape, MODERATE), mask]
        return generator.case(inputs, 3 if capacity else 2, **attributes)
