"""PagedAttention, whose caches are pools of pages that the sequences of a packed batch share."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opverify.errors import NotCovered
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.attention import cases, inputs
from opverify.oracle.ops.attention.base import AttentionOperator
from opverify.oracle.ops.attention.description import Attention, Heads, Masking, Operand, Pages, Sequences
from opverify.types.case import Case
from opverify.types.tensor import Tensor

_CACHE_DTYPES = {
    "float16": "float16",
    "bfloat16": "bfloat16",
    "int8": "int8",
    "float8e4m3fn": "float8_e4m3fn",
    "int4": "uint8",
}
"""The dtype of the tensor that holds each logical one."""


class PagedAttention(AttentionOperator, ops=["com.microsoft.PagedAttention"]):
    lacking_peers = ("onnxruntime",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        is_latent = node.choice("kv_cache_layout", ("SEPARATE", "LATENT")) == "LATENT"
        self.output_names = node.wanted_outputs(2 if is_latent else 3)
        operands = self._latent_operands() if is_latent else inputs.grouped_operands(node, ["num_tokens"])
        _, heads, tokens, width = operands[0].new.shape
        if operands[1].new.tokens != tokens:
            node.refuse("key", f"must have as many tokens as query, {tokens}")
        starts, counts = inputs.packed_sequences(node, tokens)
        batch = len(counts)
        query, key, value = (
            replace(each, new=inputs.shared_by(batch, each.new)) for each in inputs.with_norms(node, operands)
        )
        key = self._pooled(key, "key")
        value_width = node.attributes["v_head_size"] or width
        if not 0 < value_width <= width or (value_width != width and not (is_latent and node.attributes["scale"])):
            node.refuse("v_head_size", f"may be less than the head size, {width}, only with LATENT and a scale")
        if not is_latent:
            inputs.shaped(node, "value_cache", *node.input("key_cache").shape[:3], "cache_head_size")
        value = replace(key, present=None, leading=value_width) if is_latent else self._pooled(value, "value")
        pages, size = node.input("key_cache").shape[:2]
        _, most = inputs.shaped(node, "block_table", batch, "max_blocks_per_sequence")
        past = inputs.integers(node, "past_seqlens", batch, 0, most * size)
        if not pages * size or (past + counts > most * size).any():
            node.refuse("block_table", f"{most} of {pages} pages of {size} do not hold {(past + counts).max()} tokens")
        sequences, rotary = Sequences.of(batch, counts, counts, past, first_token=starts), None
        if node.flag("do_rotary"):
            if (start := node.attributes["rotary_offset"] or 0) < 0:
                node.refuse("rotary_offset", f"must not be negative: {start}")
            rotary = inputs.rotary_of(
                node, width, inputs.token_positions(node, past, sequences, int(counts.max())), start
            )
        attention = Attention(
            query,
            key,
            value,
            inputs.shared_by(batch, Heads.token_major("output", (batch, heads, tokens, value_width))),
            sequences,
            inputs.scale_of(node, width),
            inputs.softcap_of(node),
            Masking(inputs.keys_before(node), 0 if node.flag("is_causal") else None),
            rotary=rotary,
            sinks=inputs.sinks_of(node, heads),
            pages=self._pages(sequences, pages, size),
        )
        self.describe(attention, node.input("query").dtype, rank=2)

    def _latent_operands(self) -> inputs.Operands:
        """The values are a part of the keys."""
        node = self.node
        if (
            node.optional("value") is not None
            or node.optional("value_cache") is not None
            or self.wanted("value_cache_out")
        ):
            node.refuse("kv_cache_layout", "LATENT has no value, value_cache or value_cache_out")
        if node.attributes["kv_num_heads"] != 1:
            node.refuse("kv_num_heads", "must be 1 with LATENT")
        query = inputs.tokens_of(node, "query", ["num_tokens"], inputs.head_count(node, "num_heads"))
        key = Operand(inputs.tokens_of(node, "key", [query.tokens], 1, query.width))
        return Operand(query), key, key

    def _pooled(self, operand: Operand, name: str) -> Operand:
        node, cache, attribute = self.node, f"{name}_cache", f"{name[0]}_cache_dtype"
        logical = node.attributes[attribute]
        if logical == "float4e2m1":
            raise NotCovered(f"attributes.{attribute}", "a cache of float4e2m1 is not covered")
        if logical and _CACHE_DTYPES.get(logical) != node.input(cache).dtype:
            node.refuse(attribute, f"{logical!r} does not describe a cache of {node.input(cache).dtype}")
        operand = inputs.with_quantisation(node, operand, name[0], cache, is_packed=logical == "int4")
        _, heads, _, width = operand.new.shape
        pages, size, _, _ = inputs.shaped(
            node, cache, "num_blocks", "block_size", heads, width // 2 if logical == "int4" else width
        )
        pool = Heads.token_major(cache, (pages, heads, size, width))
        return replace(
            operand, past=pool, present=replace(pool, source=f"{cache}_out") if self.wanted(f"{cache}_out") else None
        )

    def _pages(self, sequences: Sequences, pages: int, size: int) -> Pages:
        node, table = self.node, self.node.input("block_table").numpy().astype(np.int64)
        is_used = np.arange(table.shape[1]) * size < sequences.key_end[:, None]
        inputs.check_range(node, "block_table", table[is_used], -1, pages - 1)
        owners = np.repeat(np.arange(len(table)), sequences.new)
        name = "block_table" if node.optional("slot_mapping") is None else "slot_mapping"
        if name == "slot_mapping":
            slots = inputs.integers(node, name, owners.size, -1, pages * size - 1)
        else:
            positions = np.arange(owners.size) + (sequences.past - sequences.first_token)[owners]
            page = table[owners, positions // size]
            slots = np.where(page < 0, -1, page * size + positions % size)
        if np.unique(slots[slots >= 0]).size < np.count_nonzero(slots >= 0):
            node.refuse(name, "puts two new tokens in one slot")
        return Pages(size, slots)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, sizes = (
            generator.dtype(),
            cases.draw_sizes(generator, is_grouped=True, multiple=generator.pick((16, 8, 2))),
        )
        attributes: dict[str, Any] = {"scale": cases.draw_scale(generator, sizes.width)}
        if is_latent := generator.flag("latent", one_in=6):
            sizes = replace(sizes, kv_heads=1)
            attributes = {"kv_cache_layout": "LATENT", "v_head_size": sizes.width // 2, "scale": sizes.width**-0.5}
        counts = cases.draw_lengths(generator, sizes.batch, 0, sizes.queries)
        past, tokens = cases.draw_lengths(generator, sizes.batch, 0, sizes.past), int(counts.sum())
        size = generator.pick((2, 4, 16) if generator.size == "small" else (16, 256, 32), "block_size")
        most = math.ceil(sizes.total / size)
        pages = sizes.batch * most + 1
        table = generator.random().permutation(pages)[1:].reshape(sizes.batch, most)
        slots = None
        if generator.flag("slot_mapping", one_in=4):
            every = (table[:, :, None] * size + np.arange(size)).reshape(sizes.batch, -1)
            slots = np.concatenate([row[start:][:count] for row, start, count in zip(every, past, counts, strict=True)])
            slots[1::5] = -1
        table[np.arange(most) * size >= (past + counts)[:, None]] = -1
        cache_dtype, shape = cases.draw_cache_dtype(generator, dtype), (pages, size, sizes.kv_heads, sizes.width)
        scales, quantisation = cases.draw_cache_scales(generator, cache_dtype, (sizes.kv_heads, 1, sizes.width))
        if cache_dtype == "uint8":
            quantisation |= {"k_cache_dtype": "int4", "v_cache_dtype": "int4"}
        caches: list[Tensor | None] = [cases.draw_cache(generator, cache_dtype, shape) for _ in range(2)]
        if is_latent:
            new = [*(generator.tensor(dtype, (tokens, heads * sizes.width)) for heads in (sizes.heads, 1)), None]
            caches[1], scales[1] = None, None
            quantisation = {name: value for name, value in quantisation.items() if name.startswith("k")}
        else:
            new = cases.draw_grouped(generator, dtype, (tokens,), sizes)
        tables, rotary = cases.draw_rotary(generator, dtype, sizes.width, sizes.total)
        if tables[0] is not None and generator.flag():
            rotary["rotary_offset"] = sizes.width - 2 * tables[0].shape[1]
        return generator.case(
            [
                *new,
                *caches,
                *map(cases.int32s, ([0, *counts.cumsum()], past, table)),
                *tables,
                None if slots is None else cases.int32s(slots),
                cases.draw_sinks(generator, dtype, sizes),
                *cases.draw_norms(generator, dtype, sizes.width),
                *scales,
            ],
            outputs=2 if is_latent else 3,
            num_heads=sizes.heads,
            kv_num_heads=sizes.kv_heads,
            softcap=cases.draw_softcap(generator),
            is_causal=0 if generator.flag("bidirectional", one_in=6) else None,
            local_window_size=cases.draw_window(generator, sizes.total) if generator.flag("window", one_in=3) else None,
            **attributes,
            **quantisation,
            **rotary,
        )
