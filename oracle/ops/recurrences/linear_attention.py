"""LinearAttention, of ONNX and of ONNX Runtime."""

from abc import abstractmethod
from typing import Any

import numpy as np

from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.drawing import MODERATE, noise, uniform
from opverify.oracle.ops.recurrences.linear.base import Heads, LinearRecurrence
from opverify.oracle.ops.recurrences.linear.cases import Sizes, draw_keys, draw_log_decay, draw_rule, draw_sizes
from opverify.oracle.ops.recurrences.shapes import MOST_SLOTS, read_window, require_rank, require_shape, within_range
from opverify.types.case import Case
from opverify.types.dtypes import Array

_MOST_DRAWN_STATES = 1 << 20
"""The elements of a generated case's `states`."""


class PackedLinearAttention(LinearRecurrence):
    """Its inputs are [batch, token, heads and their elements]."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.batch, self.length, _ = require_rank(node, "query", 3)
        self.queries = self._split("query", within_range(node, "q_num_heads", 1))
        key_heads, heads = self._count_heads(within_range(node, "kv_num_heads", 1))
        self.keys, self.values = Heads.filling("key", key_heads, self.queries.width), self._split("value", heads)
        tokens, width = (self.batch, self.length), self.keys.width
        require_shape(node, "key", (*tokens, self.keys.pitch))
        require_shape(node, "value", (*tokens, self.values.pitch))
        if self.is_gated:
            require_shape(node, "decay", (*tokens, heads), (*tokens, heads * width))
            self.decays = self._split("decay", heads)
        if self.is_delta:
            require_shape(node, "beta", (*tokens, heads), (*tokens, 1))
            self.rates = Heads.filling("beta", node.input("beta").shape[2], 1)

        self.window = read_window(node, self.length)
        state_shape = (*self.window, self.batch, heads, width, self.values.width)
        require_shape(node, "past_state", state_shape)
        state_dtype = (node.optional("past_state") or node.input("query")).dtype
        self.outputs = [
            node.output(self.dtype, (*tokens, self.output_heads * self.values.width)),
            node.output(state_dtype, state_shape),
        ]
        if "states" in node.wanted_outputs():
            self.outputs.append(node.output(state_dtype, (*tokens, *state_shape[1:])))
        self.kept_per_sequence = self.length if len(self.outputs) == 3 else sum(self.window)
        """The states after so many of the last tokens are in an output."""
        self.kept_count = self.batch * self.kept_per_sequence
        self.kept_strides = (self.batch, 1) if self.window else (1, self.length)
        """From one of those to the next, and from one sequence to the next."""
        self.offsets = np.arange(self.batch + 1) * self.length
        self.count_work(self.batch * self.length)

    @abstractmethod
    def _count_heads(self, kv_heads: int) -> tuple[int, int]:
        """Those of the keys, and those of the values."""

    def _split(self, name: str, heads: int) -> Heads:
        packed = require_rank(self.node, name, 3)[2]
        if packed % heads or not packed:
            self.node.refuse(name, f"its last axis of {packed} must be a positive multiple of the {heads} heads")
        return Heads.filling(name, heads, packed // heads)

    def kept_slots(self, sequences: Array, positions: Array) -> Array:
        numbers = positions - (self.length - self.kept_per_sequence)
        return np.where(numbers >= 0, numbers * self.kept_strides[0] + sequences * self.kept_strides[1], -1)

    def answers(self) -> list[Answer]:
        present = self.state_answer(self.outputs[1], are_kept=bool(self.window))
        return [self.output_answer(), present, *(self.state_answer(each, are_kept=True) for each in self.outputs[2:])]


def _draw(
    generator: CaseGenerator, sizes: Sizes, counts: tuple[int, int, int], outputs: int, **attributes: Any
) -> Case:
    """`counts` are the heads of the queries, the keys and the values."""
    dtype, (rule, is_gated, is_delta) = generator.dtype(), draw_rule(generator)
    (query_heads, key_heads, heads), tokens, width = counts, (sizes.batch, sizes.length), sizes.key_width
    state = decay = beta = None
    if generator.flag("past_state"):
        window = [attributes["state_window"]] if attributes.get("state_window") else []
        state_dtype = "float32" if generator.flag("float32_state", one_in=3) else dtype
        state = noise(generator, state_dtype, (*window, sizes.batch, heads, width, sizes.value_width), 0.5)
    if is_gated:
        decay = draw_log_decay(generator, dtype, (*tokens, heads * (width if generator.flag("decay_per_key") else 1)))
    if is_delta:
        beta = uniform(generator, dtype, (*tokens, 1 if generator.flag("shared_beta", one_in=4) else heads), 0.0, 1.0)
    inputs = [
        generator.tensor(dtype, (*tokens, query_heads * width), MODERATE),
        draw_keys(generator, dtype, (*tokens, key_heads * width), width),
        generator.tensor(dtype, (*tokens, heads * sizes.value_width), MODERATE),
        state,
        decay,
        beta,
    ]
    attributes |= {"scale": generator.pick([None, None, 1.0, 0.3], "scale"), "chunk_size": generator.pick([None, 16])}
    return generator.case(inputs, outputs, update_rule=rule, q_num_heads=query_heads, **attributes)


class LinearAttention(PackedLinearAttention, ops=["LinearAttention"]):
    def _count_heads(self, kv_heads: int) -> tuple[int, int]:
        node, query_heads = self.node, self.queries.count
        self.refuse_unused_gates()
        value_heads = within_range(node, "v_num_heads", 0)
        if value_heads and (query_heads != kv_heads or value_heads % kv_heads):
            node.refuse("v_num_heads", f"must be a multiple of kv_num_heads, {kv_heads}, which must equal q_num_heads")
        if query_heads % kv_heads:
            node.refuse("q_num_heads", f"must be a multiple of kv_num_heads, {kv_heads}, not {query_heads}")
        return kv_heads, value_heads or kv_heads

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        sizes = draw_sizes(generator)
        few, many = sizes.heads, sizes.heads * sizes.group
        if not generator.has("v_num_heads"):
            return _draw(generator, sizes, (many, few, few), 2, kv_num_heads=few)
        states = sizes.batch * sizes.length * many * sizes.key_width * sizes.value_width
        outputs = 3 if states <= _MOST_DRAWN_STATES and generator.flag("states", one_in=3) else 2
        if generator.flag("v_num_heads"):
            return _draw(generator, sizes, (few, few, many), outputs, kv_num_heads=few, v_num_heads=many)
        return _draw(generator, sizes, (many, few, few), outputs, kv_num_heads=few)


class ContribLinearAttention(PackedLinearAttention, ops=["com.microsoft.LinearAttention"]):
    def _count_heads(self, kv_heads: int) -> tuple[int, int]:
        """The values may have more heads than the queries, and the keys have as many as their shape says."""
        node, query_heads, width = self.node, self.queries.count, self.queries.width
        if query_heads % kv_heads and kv_heads % query_heads:
            node.refuse("q_num_heads", f"must divide kv_num_heads, {kv_heads}, or be a multiple of it")
        key_heads, rest = divmod(require_rank(node, "key", 3)[2], width)
        if rest or not key_heads or kv_heads % key_heads:
            node.refuse("key", f"must hold heads of {width} elements, whose count divides kv_num_heads, {kv_heads}")
        return key_heads, kv_heads

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset(since=1)
        sizes = draw_sizes(generator)
        few, many = sizes.heads, sizes.heads * sizes.group
        counts = generator.pick([(many, few, few), (few, few, many), (many, few, many), (few, many, many)])
        window = generator.pick([None] * 4 + [1, 3, MOST_SLOTS] * (generator.size != "large"), "state_window")
        return _draw(generator, sizes, counts, 2, kv_num_heads=counts[2], state_window=window)
