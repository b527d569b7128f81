"""ONNX Runtime's Attention, which projects its own queries, keys and values, and its quantised form."""

import math
from dataclasses import replace

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.attention import cases, inputs
from opverify.oracle.ops.attention.base import AttentionOperator
from opverify.oracle.ops.attention.description import (
    PROJECTED,
    Attention,
    Heads,
    Masking,
    Projection,
    Rotary,
    Sequences,
)
from opverify.types.case import Case
from opverify.types.dtypes import round_floats
from opverify.types.tensor import Tensor

_DEPTHS = {"small": (1, 2, 3, 4, 8, 13), "medium": (16, 33, 64, 130), "model": (256, 384, 768), "large": (16,)}


def projected_operands(node: Node, weights: str, leading: tuple[str, ...]) -> inputs.Operands:
    """With their biases. `leading` names the input's axes before its last."""
    heads = inputs.head_count(node, "num_heads")
    *outer, depth = inputs.shaped(node, "input", *leading, "input_hidden_size")
    _, columns = inputs.shaped(node, weights, depth, "hidden_size + hidden_size + v_hidden_size")
    if (sizes := node.attributes.get("qkv_hidden_sizes")) is None or not len(sizes):
        widths = [inputs.head_width(node, weights, columns, 3 * heads)] * 3
    elif len(sizes) == 3 and sizes[0] == sizes[1] and sum(sizes) == columns:
        widths = [inputs.head_width(node, "qkv_hidden_sizes", size, heads) for size in sizes]
    else:
        node.refuse("qkv_hidden_sizes", f"must be three sizes that add up to {columns}, the first two equal")
    node.limits.check("max_elements", math.prod(outer) * columns, "case", "projected elements")
    return inputs.with_biases(node, inputs.side_by_side(PROJECTED, tuple(outer), (heads,) * 3, widths))


def draw_projection(generator: CaseGenerator, dtype: str, outer: tuple[int, ...], columns: int) -> list[Tensor]:
    """The input, and weights that keep its size, as a model's do."""
    depth = generator.pick(_DEPTHS[generator.size])
    return [
        generator.tensor(dtype, (*outer, depth)),
        cases.noise(generator, dtype, (depth, columns), deviation=depth**-0.5),
    ]


class ProjectedAttention(AttentionOperator, ops=["com.microsoft.Attention"]):
    projection = Projection("input", "weights")

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.output_names = node.wanted_outputs(1 if node.optional("past") is None else 2)
        query, key, value = projected_operands(node, self.projection.weights, ("batch_size", "sequence_length"))
        batch, heads, tokens, width = query.new.shape
        if value.new.width != width and (node.optional("past") is not None or self.wanted("present")):
            node.refuse("qkv_hidden_sizes", "must be equal where keys and values share a cache")

        def halves(source: str, rows: int) -> list[Heads]:
            shape = (batch, heads, rows, width)
            return [Heads.head_major(source, shape, offset) for offset in (0, math.prod(shape))]

        past, rows = 0, tokens
        if node.optional("past") is not None:
            past = held = inputs.shaped(node, "past", 2, batch, heads, "past_sequence_length", width)[3]
            key, value = (
                replace(each, past=half) for each, half in zip((key, value), halves("past", held), strict=True)
            )
            rows = held + tokens
            if node.flag("past_present_share_buffer"):
                if node.position("past_sequence_length") is None or tokens > held:
                    node.refuse("past_present_share_buffer", "needs past_sequence_length, and room for the new tokens")
                past, rows = int(inputs.integers(node, "past_sequence_length", 1, 0, held - tokens)[0]), held
        if self.wanted("present"):
            key, value = (
                replace(each, present=half) for each, half in zip((key, value), halves("present", rows), strict=True)
            )
        sequences, total = Sequences.of(batch, tokens, tokens, past), past + tokens
        bias = inputs.attention_bias(node, batch, heads, tokens, total)
        masking = Masking(after=0 if node.flag("unidirectional") else None, bias=bias)
        attention = Attention(
            query,
            key,
            value,
            Heads.token_major("output", value.new.shape),
            sequences,
            inputs.scale_of(node, width),
            masking=inputs.with_key_mask(node, masking, "mask_index", batch, tokens, total),
            projection=self.projection,
            rotary=self._rotary(query.new, sequences),
        )
        self.describe(attention, node.input("bias" if self.projection.is_quantised else "input").dtype)

    def _rotary(self, query: Heads, sequences: Sequences) -> Rotary | None:
        node = self.node
        if not node.flag("do_rotary"):
            return None
        width = node.attributes.get("rotary_embedding_dim") or query.width
        if width % 2 or not 0 < width <= query.width:
            node.refuse("do_rotary", f"{width} channels of a head of {query.width} cannot be turned in pairs")
        return Rotary(
            width, False, inputs.token_positions(node, sequences.past, sequences, query.tokens), has_tables=False
        )

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, sizes = generator.dtype(), cases.draw_sizes(generator)
        batch, heads, width = sizes.batch, sizes.heads, sizes.width
        value_width = width if sizes.past else generator.pick((width, width, width // 2 + 1))
        hidden = [heads * width, heads * width, heads * value_width]
        is_shared = sizes.past > 0 and generator.flag("past_present_share_buffer", one_in=5)
        held = sizes.total + generator.integer(0, 3) if is_shared else sizes.past
        mask = cases.draw_key_mask(
            generator, sizes, sizes.total, ("lengths", "ranges", "keys", "queries", "totals", "positions")
        )
        turns = width % 2 == 0 and generator.flag("do_rotary", one_in=6)
        return generator.case(
            [
                *draw_projection(generator, dtype, (batch, sizes.queries), sum(hidden)),
                cases.noise(generator, dtype, (sum(hidden),)) if not generator.flag("unbiased", one_in=6) else None,
                mask,
                generator.tensor(dtype, (2, batch, heads, held, width)) if held else None,
                cases.draw_attention_bias(generator, dtype, sizes, sizes.total),
                cases.int32s([sizes.past]) if is_shared else None,
            ],
            outputs=2 if held or (value_width == width and generator.flag(one_in=4)) else 1,
            num_heads=heads,
            qkv_hidden_sizes=hidden if value_width != width or generator.flag(one_in=4) else None,
            past_present_share_buffer=1 if is_shared else None,
            do_rotary=1 if turns else None,
            rotary_embedding_dim=32 if turns and width > 32 and generator.flag() else None,
            scale=cases.draw_scale(generator, width),
            mask_filter_value=cases.draw_filter_value(generator, mask),
            unidirectional=1 if generator.flag("unidirectional") else None,
        )


class QAttention(ProjectedAttention, ops=["com.microsoft.QAttention"]):
    projection = Projection("input", "weight", is_quantised=True)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        columns = node.input("weight").shape[1]
        for name in ("input_scale", "input_zero_point", "weight_scale", "weight_zero_point"):
            shapes = [(), (1,), *([(columns,)] if name.startswith("weight") else [])]
            if (given := node.optional(name)) is not None and given.shape not in shapes:
                node.refuse(
                    name,
                    f"must have the shape {' or '.join(str(list(each)) for each in shapes)}, not {list(given.shape)}",
                )

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        # The floats' dtype is the one that a hunt can restrict, as for the other operators of the family.
        dtype, sizes = generator.pick(("float32", "float32", "float16"), "dtype"), cases.draw_sizes(generator)
        batch, heads, width = sizes.batch, sizes.heads, sizes.width
        depth, columns, random = generator.pick(_DEPTHS[generator.size]), 3 * heads * width, generator.random()
        kinds = (
            generator.pick(("uint8", "uint8", "uint8", "int8"), "input_dtype"),
            generator.pick(("uint8", "int8"), "weight_dtype"),
        )
        shapes = (), generator.pick(((), (columns,)))
        codes = [
            generator.tensor(kind, shape, among=("wide",))
            for kind, shape in zip(kinds, ((batch, sizes.queries, depth), (depth, columns)), strict=True)
        ]
        # Codes spread by about 74 around the middle of their range.
        steps = (1 / 74, 1 / 74 / math.sqrt(depth))
        scales = [
            round_floats(np.asarray(step * random.uniform(0.7, 1.4, shape)), dtype)
            for step, shape in zip(steps, shapes, strict=True)
        ]
        zeros = [
            np.asarray(random.integers(-9, 10, shape) + 128 * (kind == "uint8"), kind)
            if kind == "uint8" or generator.flag()
            else None
            for kind, shape in zip(kinds, shapes, strict=True)
        ]
        mask = cases.draw_key_mask(generator, sizes, sizes.total, ("lengths", "keys"))
        past = generator.tensor(dtype, (2, batch, heads, sizes.past, width)) if sizes.past else None
        return generator.case(
            [*codes, cases.noise(generator, dtype, (columns,)), *scales, mask, *zeros, past],
            outputs=2 if sizes.past or generator.flag(one_in=4) else 1,
            num_heads=heads,
            do_rotary=1 if width % 2 == 0 and generator.flag("do_rotary", one_in=10) else None,
            scale=cases.draw_scale(generator, width),
            mask_filter_value=cases.draw_filter_value(generator, mask),
            unidirectional=1 if generator.flag("unidirectional") else None,
        )
