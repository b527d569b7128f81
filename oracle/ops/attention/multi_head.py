"""MultiHeadAttention, and its form for one decoded token."""

from collections.abc import Sequence

from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.attention import cases, inputs
from opverify.oracle.ops.attention.base import AttentionOperator
from opverify.oracle.ops.attention.description import Attention, Heads, Masking, Operand, ScoreOutput, Sequences, Stage
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor

CAUSAL_ENDS_AT_LAST_KEY = Reading(
    "causal_ends_at_last_key",
    "where the new keys are not as many as the queries, the last query sees up to the last key",
)


class MultiHeadAttention(AttentionOperator, ops=["com.microsoft.MultiHeadAttention"]):
    mask_name = "key_padding_mask"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.output_names = node.wanted_outputs(1 if node.optional("past_key") is None else 3)
        query, key, value = self._operands(inputs.head_count(node, "num_heads"))
        batch, heads, queries, width = query.new.shape
        new, held = key.new.tokens, inputs.past_rows(node)
        past, rows = held, held + new
        if self._shares_buffer():
            if new > held:
                node.refuse("past_key", f"a shared buffer of {held} rows has no room for {new} new keys")
            past, rows = int(inputs.integers(node, "past_sequence_length", 1, 0, held - new)[0]), held
        total, is_causal = past + new, node.flag("unidirectional")
        position = total - queries if is_causal and new != queries and node.reads(CAUSAL_ENDS_AT_LAST_KEY) else past
        masking = Masking(
            after=0 if is_causal else None, bias=inputs.attention_bias(node, batch, heads, queries, total)
        )
        attention = Attention(
            query,
            inputs.with_cache(node, key, "past_key", self.wanted("present_key"), rows),
            inputs.with_cache(node, value, "past_value", self.wanted("present_value"), rows),
            Heads.token_major("output", (batch, heads, queries, value.new.width)),
            Sequences.of(batch, queries, new, past, query_position=position),
            inputs.scale_of(node, width),
            masking=inputs.with_key_mask(node, masking, self.mask_name, batch, queries, total),
            beams=self._beams(batch, past),
            # The schema calls them normalised, but ONNX Runtime puts them out before the softmax.
            scores=ScoreOutput("qk", Stage.MASKED, total, judges_hidden=False) if self.wanted("qk") else None,
        )
        self.describe(attention, node.input("query").dtype)

    def _shares_buffer(self) -> bool:
        return all(self.node.optional(name) is not None for name in ("past_key", "past_sequence_length"))

    def _operands(self, heads: int) -> inputs.Operands:
        node = self.node
        if node.optional("key") is None:
            inputs.has_both(node, "key", "value")
            return inputs.with_biases(node, self._packed_operands(heads))
        query = Operand(inputs.tokens_of(node, "query", ("batch_size", "sequence_length"), heads))
        batch, _, _, width = query.new.shape
        match len(node.input("key").shape):
            case 5 if node.optional("value") is None:
                key, value = inputs.interleaved(
                    "key", inputs.shaped(node, "key", batch, "kv_sequence_length", heads, 2, width)
                )
            case 4:
                _, _, tokens, _ = inputs.shaped(node, "key", batch, heads, "kv_sequence_length", width)
                value_width = inputs.head_width(
                    node, "value", inputs.shaped(node, "value", batch, heads, tokens, "v_head_size")[3], 1
                )
                key = Operand(Heads.head_major("key", (batch, heads, tokens, width)))
                value = Operand(Heads.head_major("value", (batch, heads, tokens, value_width)))
                # Such keys and values come from an earlier step, with their biases in them.
                return inputs.with_biases(node, (query, key, value), count=1)
            case _:
                key = Operand(inputs.tokens_of(node, "key", (batch, "kv_sequence_length"), heads, width))
                value = Operand(inputs.tokens_of(node, "value", (batch, key.new.tokens), heads))
        return inputs.with_biases(node, (query, key, value))

    def _packed_operands(self, heads: int) -> inputs.Operands:
        shape = inputs.shaped(self.node, "query", "batch_size", "sequence_length", heads, 3, "head_size")
        inputs.head_width(self.node, "query", shape[-1], 1)
        query, key, value = inputs.interleaved("query", shape)
        return query, key, value

    def _beams(self, batch: int, past: int) -> int | None:
        node = self.node
        if node.optional("cache_indirection") is None or not past:
            return None
        groups, beams, length = inputs.shaped(
            node, "cache_indirection", "batch_size", "beam_width", "max_sequence_length"
        )
        if groups * beams != batch or length < past:
            node.refuse("cache_indirection", f"must have {past} positions or more for each of {batch} sequences")
        inputs.check_range(node, "cache_indirection", node.input("cache_indirection").numpy()[..., :past], 0, beams - 1)
        return beams if beams > 1 else None

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, sizes = generator.dtype(), cases.draw_sizes(generator)
        batch, heads, width, queries = sizes.batch, sizes.heads, sizes.width, sizes.queries
        with_past = ("grown", "grown", "shared", "grown_by_head", "cross", "cross", "cross_cached", "packed_kv")
        layout = generator.pick(with_past if sizes.past else ("self",) * 5 + ("packed_qkv",), "layout")
        has_cache = layout in ("grown", "grown_by_head", "shared")
        new = queries if has_cache or not sizes.past else sizes.past
        keys = sizes.total if has_cache else new
        value_width = generator.pick((width, width, width, width // 2 + 1)) if layout in ("self", "cross") else width
        by_head = [(batch, queries, heads * width), (batch, heads, new, width), (batch, heads, new, width)]
        shapes: dict[str, Sequence[Shape | None]] = {
            "packed_qkv": [(batch, queries, heads, 3, width), None, None],
            "packed_kv": [(batch, queries, heads * width), (batch, new, heads, 2, width), None],
            "cross_cached": by_head,
            "grown_by_head": by_head,
        }
        separate = [(batch, queries, heads * width), (batch, new, heads * width), (batch, new, heads * value_width)]
        tensors = cases.draw_tensors(generator, dtype, shapes.get(layout, separate))
        held = keys + generator.integer(0, 3) if layout == "shared" else sizes.past
        caches = [generator.tensor(dtype, (batch, heads, held, width)) if has_cache else None for _ in range(2)]
        shared: list[Array | None] = []
        if layout == "shared":
            shared = [cases.int32s([sizes.past]), _draw_beams(generator, batch, held) if queries == 1 else None]
        mask = cases.draw_key_mask(generator, sizes, keys, ("lengths", "keys", "queries", "totals"))
        has_scores = not generator.is_big and generator.flag("qk", one_in=8)
        return generator.case(
            [
                *tensors,
                cases.draw_bias(generator, dtype, heads * (2 * width + value_width)),
                mask,
                cases.draw_attention_bias(generator, dtype, sizes, keys),
                *caches,
                *shared,
            ],
            outputs=4 if has_scores else 3 if has_cache or generator.flag(one_in=4) else 1,
            num_heads=heads,
            scale=cases.draw_scale(generator, width),
            mask_filter_value=cases.draw_filter_value(generator, mask),
            unidirectional=1 if generator.flag("unidirectional", one_in=2 if new == queries else 8) else None,
        )


def _draw_beams(generator: CaseGenerator, batch: int, length: int) -> Array | None:
    """A cache_indirection that makes the whole batch the beams of one search, or none."""
    return cases.int32s(generator.random().integers(0, batch, (1, batch, length))) if generator.flag("beams") else None


class DecoderMaskedMultiHeadAttention(MultiHeadAttention, ops=["com.microsoft.DecoderMaskedMultiHeadAttention"]):
    """The cache of keys is laid out as that of values, as on ONNX Runtime's CPU. Its CUDA provider reorders it."""

    mask_name = "mask_index"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if self.attention.query.new.tokens != 1:
            node.refuse("query", "must hold one token for each sequence")
        if self.wanted("qk") and not node.flag("output_qk"):
            node.refuse("output_qk", "must be 1 for the output qk")
        if node.optional("beam_width") is not None:
            (beams,) = inputs.integers(node, "beam_width", 1, 1, max(self.attention.batch, 1))
            if beams > 1 and node.input("cache_indirection").shape[1:2] != (beams,):
                node.refuse("cache_indirection", f"must have the beam_width, {beams}, as its second axis")

    def _shares_buffer(self) -> bool:
        return self.node.flag("past_present_share_buffer") and self.node.optional("past_key") is not None

    def _packed_operands(self, heads: int) -> inputs.Operands:
        *outer, hidden = inputs.shaped(self.node, "query", "batch_size", 1, "3 * hidden_size")
        width = inputs.head_width(self.node, "query", hidden, 3 * heads)
        return inputs.side_by_side("query", tuple(outer), (heads,) * 3, (width,) * 3)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, sizes = generator.dtype(), cases.draw_sizes(generator, phases=("decode",))
        batch, heads, width = sizes.batch, sizes.heads, sizes.width
        layout = generator.pick(("self",) * 4 + ("cross", "cross", "packed"), "layout")
        keys, held = (sizes.past, 0) if layout == "cross" else (sizes.total, sizes.total + generator.integer(0, 3))
        token, cache = (batch, 1, heads * width), (batch, heads, held or keys, width)
        shapes: dict[str, Sequence[Shape | None]] = {
            "self": [token] * 3,
            "cross": [token, cache, cache],
            "packed": [(batch, 1, 3 * heads * width), None, None],
        }
        tensors = cases.draw_tensors(generator, dtype, shapes[layout])
        past: list[Tensor | Array | None] = [None] * 5
        if held:
            beams = _draw_beams(generator, batch, held)
            past = [generator.tensor(dtype, cache), generator.tensor(dtype, cache), cases.int32s([sizes.past])]
            past += [None if beams is None else cases.int32s([batch]), beams]
        mask, has_scores = cases.draw_key_mask(generator, sizes, keys, ("keys",)), generator.flag("qk", one_in=4)
        return generator.case(
            [
                *tensors,
                mask,
                cases.draw_attention_bias(generator, dtype, sizes, keys),
                *past,
                cases.draw_bias(generator, dtype, 3 * heads * width),
            ],
            outputs=["output", *(["present_key", "present_value"] if held else []), *(["qk"] if has_scores else [])],
            num_heads=heads,
            scale=cases.draw_scale(generator, width),
            mask_filter_value=cases.draw_filter_value(generator, mask),
            past_present_share_buffer=1 if held else None,
            output_qk=1 if has_scores else None,
        )
