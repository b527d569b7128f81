"""ONNX's own Attention."""

import math
from dataclasses import replace

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.attention import cases, inputs
from opverify.oracle.ops.attention.base import AttentionOperator
from opverify.oracle.ops.attention.description import Attention, Heads, Masking, Operand, ScoreOutput, Sequences, Stage
from opverify.types.case import Case
from opverify.types.tensor import Tensor

ONE_COLUMN_MASK_BROADCASTS = Reading(
    "one_column_mask_broadcasts",
    "an attn_mask with one column applies to all keys, and is not padded to hide the others",
)
_PADS_MASKS_SINCE = 24
_SOFTMAX_DTYPES = {1: "float32", 10: "float16", 11: "float64", 16: "bfloat16"}


class StandardAttention(AttentionOperator, ops=["Attention"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.output_names = node.wanted_outputs(1 if node.optional("past_key") is None else 3)
        query, key, value = self._operands()
        batch, heads, queries, width = query.shape
        past = inputs.past_rows(node)
        total = past + key.tokens
        sequences = Sequences.of(batch, queries, key.tokens, past)
        if node.optional("nonpad_kv_seqlen") is not None:
            if node.optional("past_key") is not None:
                node.refuse("nonpad_kv_seqlen", "cannot be given with a past")
            inputs.shaped(node, "nonpad_kv_seqlen", batch)
            ends = inputs.integers(node, "nonpad_kv_seqlen", batch, 0, total)
            sequences = replace(sequences, key_end=ends, query_position=ends - queries)
        after = self._window("right_window_size", queries + total)
        masking = Masking(self._window("left_window_size", queries + total), 0 if node.flag("is_causal") else after)
        masking, columns = self._masked(masking, (batch, heads, queries, total))
        mode, precision = node.attributes["qk_matmul_output_mode"], node.attributes["softmax_precision"]
        if mode not in list(Stage):
            node.refuse("qk_matmul_output_mode", f"must be 0, 1, 2 or 3, not {mode}")
        if precision is not None and precision not in _SOFTMAX_DTYPES:
            node.refuse("softmax_precision", f"must be the code of a float type, 1, 10, 11 or 16, not {precision}")
        if self.wanted("qk_matmul_output"):
            node.choices["qk_matmul_output_mode"] = [int(stage) for stage in Stage]
        scale = 1 / math.sqrt(width) if node.attributes["scale"] is None else inputs.finite(node, "scale")
        if scale < 0:
            node.refuse("scale", f"must not be negative, since the definition takes its root: {scale}")
        rank = len(node.input("Q").shape)
        attention = Attention(
            Operand(query),
            inputs.with_cache(node, Operand(key), "past_key", self.wanted("present_key"), total),
            inputs.with_cache(node, Operand(value), "past_value", self.wanted("present_value"), total),
            (Heads.head_major if rank == 4 else Heads.token_major)("Y", (batch, heads, queries, value.width)),
            replace(sequences, key_end=np.minimum(sequences.key_end, columns)),
            scale,
            inputs.softcap_of(node),
            masking,
            scores=ScoreOutput("qk_matmul_output", Stage(mode), total) if self.wanted("qk_matmul_output") else None,
            softmax_dtype=_SOFTMAX_DTYPES.get(precision),
            defines_empty_rows=True,
        )
        self.describe(attention, node.input("Q").dtype, rank)

    def _operands(self) -> tuple[Heads, Heads, Heads]:
        node = self.node
        if len(node.input("Q").shape) == 3:
            heads, kv_heads = inputs.head_count(node, "q_num_heads"), inputs.head_count(node, "kv_num_heads")
            inputs.check_groups(node, "kv_num_heads", heads, kv_heads)
            query = inputs.tokens_of(node, "Q", ("batch_size", "q_sequence_length"), heads)
            key = inputs.tokens_of(node, "K", (query.shape[0], "kv_sequence_length"), kv_heads, query.width)
            return query, key, inputs.tokens_of(node, "V", (query.shape[0], key.tokens), kv_heads)
        batch, heads, queries, width = inputs.shaped(
            node, "Q", "batch_size", "q_num_heads", "q_sequence_length", "head_size"
        )
        _, kv_heads, keys, _ = inputs.shaped(node, "K", batch, "kv_num_heads", "kv_sequence_length", width)
        value_width = inputs.shaped(node, "V", batch, kv_heads, keys, "v_head_size")[3]
        inputs.check_groups(node, "K", heads, kv_heads)
        for name, count in (("q_num_heads", heads), ("kv_num_heads", kv_heads)):
            if node.attributes[name] not in (None, count):
                node.refuse(name, f"is {node.attributes[name]}, but the inputs have {count} heads")
        return (
            Heads.head_major("Q", (batch, heads, queries, inputs.head_width(node, "Q", width, 1))),
            Heads.head_major("K", (batch, kv_heads, keys, width)),
            Heads.head_major("V", (batch, kv_heads, keys, inputs.head_width(node, "V", value_width, 1))),
        )

    def _window(self, name: str, widest: int) -> int | None:
        size = self.node.attributes.get(name, -1)
        if size < -1:
            self.node.refuse(name, f"must be -1 or more, not {size}")
        return None if size == -1 else min(int(size), widest)

    def _masked(self, masking: Masking, scores: tuple[int, int, int, int]) -> tuple[Masking, int]:
        """Also gives the number of keys that the mask has columns for. The others are hidden."""
        node, mask, total = self.node, self.node.optional("attn_mask"), scores[3]
        if mask is None:
            return masking, total
        shape = (1,) * (4 - len(mask.shape)) + mask.shape
        pads = node.version >= _PADS_MASKS_SINCE and bool(mask.shape)
        if pads and shape[-1] == 1 < total:
            pads = not node.reads(ONE_COLUMN_MASK_BROADCASTS)
        columns = min(shape[-1], total) if pads else total
        if len(shape) > 4 or any(
            given not in (1, full) for given, full in zip(shape, (*scores[:3], columns), strict=True)
        ):
            node.refuse("attn_mask", f"the shape {list(mask.shape)} does not broadcast to {list(scores)}")
        table = inputs.table_of("attn_mask", shape)
        return replace(masking, mask=table) if mask.dtype == "bool" else replace(masking, bias=table), columns

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        dtype, sizes = generator.dtype(), cases.draw_sizes(generator, is_grouped=True)
        batch, queries, width = sizes.batch, sizes.queries, sizes.width
        with_past = ("past", "past", "cross", *(("nonpad",) if generator.has("nonpad_kv_seqlen") else ()))
        layout = generator.pick(with_past, "layout") if sizes.past else "self"
        keys = sizes.past if layout == "cross" else sizes.total
        new = queries if layout == "past" else keys
        value_width, rank = generator.pick((width, width, width // 2 + 1)), generator.pick((4, 3), "rank")
        value_dtype = generator.dtype(2) if generator.flag(one_in=12) else dtype

        def tokens(dtype: str, heads: int, count: int, width: int, rank: int) -> Tensor:
            return generator.tensor(dtype, (batch, heads, count, width) if rank == 4 else (batch, count, heads * width))

        kinds = ((dtype, width), (value_dtype, value_width))
        tensors = [tokens(dtype, sizes.heads, queries, width, rank)]
        tensors += [tokens(kind, sizes.kv_heads, new, channels, rank) for kind, channels in kinds]
        caches = [
            tokens(kind, sizes.kv_heads, sizes.past, channels, 4) if layout == "past" else None
            for kind, channels in kinds
        ]
        ends, columns = None, keys
        if layout == "nonpad":
            ends = cases.draw_lengths(generator, batch, 0, keys - generator.integer(0, 1))
            columns = generator.pick((keys, max(int(ends.max()), 2)))
        elif version >= _PADS_MASKS_SINCE and keys > 2 and generator.flag(one_in=6):
            columns = keys - 1
        mask = None
        if (kind := generator.pick(("none", "none", "bool", "float"), "mask")) != "none":
            outer = [1 if generator.size == "large" else generator.pick((1, each)) for each in (batch, sizes.heads)]
            shape = (*outer, generator.pick((queries, queries, 1)), columns)[-generator.pick((4, 2, 3, 4, 1)) :]
            mask = (
                cases.draw_marks(generator, shape, "bool", 1, 0)
                if kind == "bool"
                else cases.draw_addends(generator, dtype, shape)
            )
        mode = None if generator.is_big else generator.pick((None,) * 8 + (0, 1, 2, 3), "qk_matmul_output_mode")
        has_windows = generator.has("left_window_size") and generator.flag("window", one_in=3)
        left, right = (
            generator.pick((cases.draw_window(generator, keys) - 1, None)) if has_windows else None for _ in range(2)
        )
        present = ["present_key", "present_value"] if layout == "past" else []
        return generator.case(
            [*tensors, mask, *caches, ends],
            outputs=["Y", *present, *([] if mode is None else ["qk_matmul_output"])],
            q_num_heads=sizes.heads if rank == 3 else None,
            kv_num_heads=sizes.kv_heads if rank == 3 else None,
            is_causal=1 if generator.flag("is_causal", one_in=6 if layout == "cross" else 2) else None,
            scale=cases.draw_scale(generator, width),
            softcap=cases.draw_softcap(generator),
            qk_matmul_output_mode=mode,
            softmax_precision=generator.pick((None,) * 12 + (1, 1, 10, 11), "softmax_precision"),
            left_window_size=left,
            right_window_size=right,
        )
