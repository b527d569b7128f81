"""GatedDeltaNet: the linear recurrence on packed sequences, with its gates and normalisations fused in."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.drawing import MODERATE, draw_capture, draw_offsets, noise, uniform
from opverify.oracle.ops.recurrences.linear.base import Heads, LinearRecurrence
from opverify.oracle.ops.recurrences.linear.cases import draw_keys, draw_log_decay, draw_rule, draw_sizes
from opverify.oracle.ops.recurrences.linear.scan import PLANES
from opverify.oracle.ops.recurrences.shapes import read_capacity, read_offsets, require_rank, require_shape
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape

_GATE_ACTIVATIONS = {"none": "none", "softplus": "softplus", "qwen": "softplus", "sigmoid": "sigmoid", "kda": "sigmoid"}
_EPSILON, _SIGMOID_EPSILON = float(np.float32(1e-12)), float(np.float32(1e-6))
"""Of the normalisation. The schema gives none; these are ONNX Runtime's."""


class GatedDeltaNet(LinearRecurrence, ops=["com.microsoft.GatedDeltaNet"]):
    state_name, is_value_major = "initial_state", True
    output_has_head_axis = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.refuse_unused_gates()
        is_packed = node.optional("key") is None and node.optional("value") is None
        tokens = self._read_packed_heads() if is_packed else self._read_heads()
        heads, width = self.values.count, self.keys.width
        if not (self.keys.count and heads and width and self.values.width) or heads % self.keys.count:
            cause = f"its {heads} heads must be a positive multiple of the queries' {self.keys.count}, and none empty"
            node.refuse("query" if is_packed else "value", cause)
        self.offsets = self._read_offsets(tokens)
        self.batch = len(self.offsets) - 1
        state_shape = (self.batch, heads, self.values.width, width)
        require_shape(node, "initial_state", state_shape)
        self._read_gates(tokens)
        if node.flag("qk_l2_norm"):
            self.epsilon = _SIGMOID_EPSILON if self.gate_activation == "sigmoid" else _EPSILON

        self.capacity = read_capacity(node, self.batch)
        require_shape(node, "state_update_active", (1,))
        self.update_widths = (
            self.decays.pitch if self.decays else heads,
            self.keys.count * width,
            heads * self.values.width,
        )
        """For one token: its decays, its keys and its deltas."""
        self.output_names = node.wanted_outputs(default=3 if self.capacity else 2)
        described = {
            "output": (self.dtype, (*tokens, heads, self.values.width)),
            "final_state": ("float32", state_shape),
            "state_update": ("float32", (self.batch, self.capacity * sum(self.update_widths))),
        }
        self.outputs = [node.output(*described[name]) for name in self.output_names]
        self.delta_count = self.batch * self.capacity
        self.count_work(math.prod(tokens))

    def _read_heads(self) -> Shape:
        """Returns the axes of the tokens."""
        node, shape = self.node, self.node.input("query").shape
        if len(shape) not in (3, 4):
            node.refuse("query", f"must have rank 3 or 4, not shape {list(shape)}")
        require_rank(node, "key", len(shape))
        require_shape(node, "key", shape)
        values = require_rank(node, "value", len(shape))[-2:]
        require_shape(node, "value", (*shape[:-2], *values))
        self.queries, self.keys = (Heads.filling(name, *shape[-2:]) for name in ("query", "key"))
        self.values = Heads.filling("value", *values)
        return shape[:-2]

    def _read_packed_heads(self) -> Shape:
        node, shape = self.node, self.node.input("query").shape
        if len(shape) not in (2, 3):
            node.refuse("query", f"must have rank 2 or 3 when it also holds the keys and values, not {len(shape)}")
        _, heads, value_width, width = require_rank(node, "initial_state", 4)
        pitch, values = shape[-1], heads * value_width
        if pitch <= values or not width or (pitch - values) % (2 * width):
            node.refuse(
                "query", f"its last axis of {pitch} must hold {values} values, after queries and keys of {width}"
            )
        self.queries = Heads("query", (pitch - values) // (2 * width), width, pitch)
        self.keys = replace(self.queries, start=(pitch - values) // 2)
        self.values = Heads("query", heads, value_width, pitch, start=pitch - values)
        return shape[:-1]

    def _read_offsets(self, tokens: Shape) -> Array:
        node, count = self.node, math.prod(tokens)
        if not count:
            node.refuse("query", "needs at least one token")
        if node.optional("cu_seqlens") is not None:
            if len(tokens) != 1:
                node.refuse("cu_seqlens", "cannot go with a query that has an axis for the batch")
            return read_offsets(node, "cu_seqlens", count, shortest=0)
        batch = tokens[0] if len(tokens) == 2 else require_rank(node, "initial_state", 4)[0]
        if not batch or count % batch:
            node.refuse("initial_state", f"its batch of {batch} must divide the {count} tokens")
        return np.arange(batch + 1) * (count // batch)

    def _read_gates(self, tokens: Shape) -> None:
        node, heads, width = self.node, self.values.count, self.keys.width
        require_shape(node, "decay", (*tokens, heads), (*tokens, heads, width))
        require_shape(node, "beta", (*tokens, heads))
        for name in ("decay", "beta"):
            if (gate := node.optional(name)) is not None and gate.dtype not in ("float32", self.dtype):
                node.refuse(name, f"must be float32 or the query's {self.dtype}, not {gate.dtype}")
        is_per_key = self.is_gated and len(node.input("decay").shape) == len(tokens) + 2
        self.decays = Heads.filling("decay", heads, width if is_per_key else 1) if self.is_gated else None
        self.rates = Heads.filling("beta", heads, 1) if self.is_delta else None
        self.squashes_rate = node.choice("beta_activation", ("none", "sigmoid")) == "sigmoid"
        self.gate_activation = _GATE_ACTIVATIONS[node.choice("gate_activation", _GATE_ACTIVATIONS)]
        self.lower_bound: float = node.attributes["gate_lower_bound"]
        if not -math.inf < self.lower_bound < 0:
            node.refuse("gate_lower_bound", f"must be finite and negative, not {self.lower_bound}")
        for name in ("a_log", "dt_bias"):
            if (node.optional(name) is None) != (self.gate_activation == "none"):
                node.refuse(name, "must be given exactly when there is a gate_activation")
        require_shape(node, "a_log", (heads,))
        require_shape(node, "dt_bias", (heads,), *([(heads, width), (heads * width,)] if is_per_key else []))

    def log_decay(self, given: Estimate, head: int) -> Estimate:
        if self.gate_activation == "none":
            return given
        a_log, bias = (
            Estimate.read(given.precision, self.node.input(name).numpy().reshape(self.values.count, -1)[head])
            for name in ("a_log", "dt_bias")
        )
        if self.gate_activation == "softplus":
            return -functions.exp(a_log) * functions.softplus(given + bias)
        return functions.sigmoid(functions.exp(a_log) * (given + bias)) * self.lower_bound

    def rate(self, given: Estimate) -> Estimate:
        return functions.sigmoid(given) if self.squashes_rate else given

    def delta_slots(self, sequences: Array, positions: Array) -> Array:
        return np.where(positions < self.capacity, sequences * self.capacity + positions, -1)

    def answers(self) -> list[Answer]:
        def answer(position: int, name: str) -> Answer:
            if name == "output":
                return self.output_answer()
            if name == "final_state":
                return self.state_answer(self.outputs[position])
            return Answer(self.outputs[position], self._update_block, shares_work=True)

        return [answer(*each) for each in enumerate(self.output_names)]

    def _update_block(self, chunk: Chunk, bounded: bool) -> Block:
        planes, is_unspecified = self._updates
        block = self.state_block(planes[:, *chunk], "float32")
        return block.also_accepting(lambda actual: is_unspecified[chunk])

    @cached_property
    def _updates(self) -> tuple[Array, Array]:
        """The planes of `state_update`, and where it may hold anything."""
        node, shape = self.node, (self.batch, self.capacity * sum(self.update_widths))
        if (active := node.optional("state_update_active")) is not None and not active.numpy()[0]:
            return np.zeros((len(PLANES), *shape)), np.zeros(shape, bool)
        counts = np.minimum(node.input("capture_count").numpy(), np.diff(self.offsets))
        is_captured = np.arange(self.capacity) < counts[:, None]
        tokens = (self.offsets[:-1, None] + np.arange(self.capacity))[is_captured]

        def planes_of(value: Array, error: Any) -> Array:
            return np.stack(np.broadcast_arrays(value, error, np.abs(value)))

        def decays(head: int) -> Array:
            if self.decays is None:
                return planes_of(np.ones((len(tokens), 1)), 0)
            _, factors = self.decay_factors(tokens, head)
            return planes_of(factors.value, factors.error + self.precision.ulp * factors.value)

        keys = self.vectors(self.keys, tokens, 0, among=1)
        parts = [
            np.concatenate([decays(head) for head in range(self.values.count)], -1),
            planes_of(keys, self.normalising_share * np.abs(keys)),
            self.deltas()[:, is_captured.ravel()],
        ]
        filled, unspecified = [], []
        for part, width in zip(parts, self.update_widths, strict=True):
            slots = np.zeros((len(PLANES), *is_captured.shape, width))
            slots[:, is_captured] = part.reshape(len(PLANES), len(tokens), width)
            filled.append(slots.reshape(len(PLANES), self.batch, -1))
            unspecified.append(np.repeat(~is_captured, width, 1))
        return np.concatenate(filled, -1), np.concatenate(unspecified, -1)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset(since=1)
        dtype, sizes, (rule, is_gated, is_delta) = generator.dtype(), draw_sizes(generator), draw_rule(generator)
        heads, width = sizes.heads * sizes.group, sizes.key_width
        packing = generator.pick(["batched", "uniform", "ragged"], "packing")
        tokens: Shape = (sizes.batch, sizes.length) if packing == "batched" else (sizes.batch * sizes.length,)
        offsets = None
        if packing == "ragged":
            offsets = draw_offsets(generator, sizes.batch, sizes.length, shortest=0)
            tokens = (int(offsets[-1]),)
        is_packed, normalises = generator.flag("packed_qkv", one_in=4), generator.flag("qk_l2_norm")

        def vectors(shape: Shape) -> Any:
            return generator.tensor(dtype, shape, MODERATE) if normalises else draw_keys(generator, dtype, shape, width)

        if is_packed:
            inputs = [vectors((*tokens, 2 * sizes.heads * width + heads * sizes.value_width)), None, None]
        else:
            shape = (*tokens, sizes.heads, width)
            value = generator.tensor(dtype, (*tokens, heads, sizes.value_width), MODERATE)
            inputs = [generator.tensor(dtype, shape, MODERATE), vectors(shape), value]
        gate_dtype = dtype if generator.flag("narrow_gates", one_in=3) else "float32"
        attributes: dict[str, Any] = {"update_rule": rule, "qk_l2_norm": int(normalises) or None}
        decay = beta = state = a_log = bias = None
        if is_gated:
            per_key = (width,) if generator.flag("decay_per_key", one_in=3) else ()
            activation = generator.pick([None, None, "softplus", "qwen", "sigmoid", "kda"], "gate_activation")
            decay = draw_log_decay(generator, gate_dtype, (*tokens, heads, *per_key))
            if activation:
                bias_shape = generator.pick([(heads,), (heads, *per_key), (heads * math.prod(per_key),)])
                a_log, bias = noise(generator, "float32", (heads,), 1.0), noise(generator, "float32", bias_shape, 2.0)
                attributes |= {"gate_activation": activation, "gate_lower_bound": generator.pick([None, -1.5])}
        if is_delta and generator.flag("beta_activation"):
            beta, attributes["beta_activation"] = noise(generator, gate_dtype, (*tokens, heads), 2.0), "sigmoid"
        elif is_delta:
            beta = uniform(generator, gate_dtype, (*tokens, heads), 0.0, 1.0)
        if is_packed or packing == "uniform" or generator.flag("initial_state"):
            state = noise(generator, "float32", (sizes.batch, heads, sizes.value_width, width), 0.5)
        capacity, counts = (None, None) if generator.size == "large" else draw_capture(generator, sizes.batch)
        active = generator.pick([None, None, 1, 0], "state_update_active") if capacity else None
        inputs += [
            offsets,
            decay,
            beta,
            state,
            a_log,
            bias,
            counts,
            None if active is None else np.full(1, active, np.int32),
        ]
        outputs = ["output", *["final_state"] * (not generator.flag(one_in=5)), *["state_update"] * bool(capacity)]
        attributes |= {"state_update_capacity": capacity, "scale": generator.pick([None, None, 1.0, 0.3], "scale")}
        return generator.case(inputs, outputs, **attributes)
