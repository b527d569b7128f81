"""PackedMultiHeadAttention and PackedAttention, whose batches lie end to end without padding."""

from dataclasses import replace

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.attention import cases, inputs
from opverify.oracle.ops.attention.base import AttentionOperator
from opverify.oracle.ops.attention.description import Attention, Heads, Masking, Operand, Projection, Sequences
from opverify.oracle.ops.attention.projected import draw_projection, projected_operands
from opverify.types.case import Case
from opverify.types.dtypes import Array


class PackedMultiHeadAttention(AttentionOperator, ops=["com.microsoft.PackedMultiHeadAttention"]):
    lacking_peers = ("onnxruntime",)
    projection: Projection | None = None

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.output_names = node.wanted_outputs()
        operands = self._operands()
        _, heads, tokens, width = operands[0].new.shape
        starts, counts = inputs.packed_sequences(node, tokens)
        batch, padded = inputs.shaped(node, "token_offset", len(counts), "sequence_length")
        if counts.max() > padded:
            node.refuse(
                "token_offset", f"its sequence_length, {padded}, is less than that of a sequence, {counts.max()}"
            )
        if not np.array_equal(
            node.input("token_offset").numpy().ravel()[:tokens], _token_offsets(counts, padded)[:tokens]
        ):
            node.refuse("token_offset", "must begin with each token's place in a batch that is padded on the right")
        query, key, value = (replace(each, new=inputs.shared_by(batch, each.new)) for each in operands)
        attention = Attention(
            query,
            key,
            value,
            inputs.shared_by(batch, Heads.token_major("output", value.new.shape)),
            Sequences.of(batch, counts, counts, first_token=starts),
            inputs.scale_of(node, width),
            masking=Masking(bias=inputs.attention_bias(node, batch, heads, padded, padded)),
            projection=self.projection,
        )
        self.describe(attention, node.input(0).dtype, rank=2)

    def _operands(self) -> inputs.Operands:
        node, heads = self.node, inputs.head_count(self.node, "num_heads")
        if not inputs.has_both(node, "key", "value"):
            shape = inputs.shaped(node, "query", "token_count", heads, 3, "head_size")
            inputs.head_width(node, "query", shape[-1], 1)
            query, key, value = inputs.interleaved("query", shape)
        else:
            query = Operand(inputs.tokens_of(node, "query", ["token_count"], heads))
            key = Operand(inputs.tokens_of(node, "key", [query.new.tokens], heads, query.new.width))
            value = Operand(inputs.tokens_of(node, "value", [query.new.tokens], heads))
        return inputs.with_biases(node, (query, key, value))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (sizes, tokens, packing) = generator.dtype(), draw_packing(generator)
        heads, width, is_packed = sizes.heads, sizes.width, generator.flag("packed", one_in=3)
        widths = (width, width, width if is_packed else generator.pick((width, width, width // 2 + 1)))
        shapes = [(tokens, heads, 3, width), None, None] if is_packed else [(tokens, heads * each) for each in widths]
        return generator.case(
            [
                *cases.draw_tensors(generator, dtype, shapes),
                cases.draw_bias(generator, dtype, heads * sum(widths)),
                *packing,
                cases.draw_attention_bias(generator, dtype, sizes, sizes.queries),
            ],
            num_heads=heads,
            scale=cases.draw_scale(generator, width),
        )


class PackedAttention(PackedMultiHeadAttention, ops=["com.microsoft.PackedAttention"]):
    projection = Projection("input", "weights")

    def _operands(self) -> inputs.Operands:
        return projected_operands(self.node, "weights", ("token_count",))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (sizes, tokens, packing) = generator.dtype(), draw_packing(generator)
        width = sizes.width
        hidden = [sizes.heads * each for each in (width, width, generator.pick((width, width, width // 2 + 1)))]
        return generator.case(
            [
                *draw_projection(generator, dtype, (tokens,), sum(hidden)),
                cases.noise(generator, dtype, (sum(hidden),)),
                *packing,
                cases.draw_attention_bias(generator, dtype, sizes, sizes.queries),
            ],
            num_heads=sizes.heads,
            qkv_hidden_sizes=hidden if hidden[2] != hidden[0] or generator.flag(one_in=4) else None,
            scale=cases.draw_scale(generator, width),
        )


def _token_offsets(counts: Array, padded: int) -> Array:
    """The places in a padded batch: first those of the tokens, then those of the padding."""
    return np.argsort((np.arange(padded) >= counts[:, None]).ravel(), kind="stable")


def draw_packing(generator: CaseGenerator) -> tuple[cases.Sizes, int, list[Array]]:
    """Sizes whose queries are the padded length, the number of tokens, and the two inputs that say where those lie."""
    sizes = cases.draw_sizes(generator, phases=("prompt",))
    counts = cases.draw_lengths(generator, sizes.batch, 1, sizes.queries)
    sizes = replace(sizes, queries=sizes.queries + generator.pick((0, 0, 2)))
    offsets = _token_offsets(counts, sizes.queries).reshape(sizes.batch, -1)
    return sizes, int(counts.sum()), [cases.int32s(offsets), cases.int32s([0, *counts.cumsum()])]
