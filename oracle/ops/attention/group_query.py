"""GroupQueryAttention, and SparseAttention, which is the same behind a mask of blocks."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.attention import cases, inputs
from opverify.oracle.ops.attention.base import AttentionOperator
from opverify.oracle.ops.attention.description import (
    Attention,
    Heads,
    Masking,
    Operand,
    Rotary,
    ScoreOutput,
    Sequences,
    Sparsity,
    Stage,
)
from opverify.types.case import Case
from opverify.types.dtypes import Array

_LONGEST = np.iinfo(np.int32).max
_LEADING = ("batch_size", "sequence_length")


def _resident(total: Array, capacity: int, window: int) -> Array:
    """How many of `total` tokens a windowed cache holds. When it is full, it drops all that lie outside the window."""
    dropped_at_once = capacity - window + 1
    return np.asarray(total + np.maximum(total - capacity, 0) // -dropped_at_once * dropped_at_once)


class GroupQueryAttention(AttentionOperator, ops=["com.microsoft.GroupQueryAttention"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        stage = node.attributes["qk_output"]
        if stage not in (0, 1, 2):
            node.refuse("qk_output", f"must be 0, 1 or 2, not {stage}")
        self.output_names = node.wanted_outputs(4 if stage else 3)
        if "output_qk" in self.output_names and not stage:
            node.refuse("qk_output", "must be 1 or 2 for the output output_qk")
        query, key, value = inputs.with_norms(node, inputs.grouped_operands(node, _LEADING))
        batch, heads, tokens, width = query.new.shape
        (total,) = map(int, inputs.integers(node, "total_sequence_length", 1, 1, _LONGEST))
        masking = Masking(inputs.keys_before(node), 0 if node.flag("causal") else None)
        if masking.after is None and masking.before is not None:
            node.refuse("local_window_size", "must be -1 when causal is 0")
        masking = replace(masking, bias=inputs.attention_bias(node, batch, heads, tokens, total))
        sequences, rows = self._sequences(query.new, key.new, masking, total)
        scores = None
        if "output_qk" in self.output_names:
            # Before the softmax, ONNX Runtime writes zeros for hidden keys, and its schema does not say so.
            scores = ScoreOutput("output_qk", Stage.MASKED if stage == 1 else Stage.PROBABILITIES, total, stage == 2)
        attention = Attention(
            query,
            self._cached(key, "key", rows),
            self._cached(value, "value", rows),
            Heads.token_major("output", query.new.shape),
            sequences,
            inputs.scale_of(node, width),
            inputs.softcap_of(node),
            masking,
            rotary=self._rotary(query.new, sequences, total),
            sinks=inputs.sinks_of(node, heads),
            has_zero_sink=node.attributes["smooth_softmax"] == 1,
            scores=scores,
        )
        self.describe(attention, node.input("query").dtype)

    def _sequences(self, query: Heads, key: Heads, masking: Masking, total: int) -> tuple[Sequences, int]:
        """Also gives the rows of the present cache."""
        node, (batch, _, tokens, _) = self.node, query.shape
        held, has_past = inputs.past_rows(node), node.optional("past_key") is not None
        ends = inputs.integers(node, "seqlens_k", batch, 0, total - 1) + 1
        queries = new = np.minimum(tokens, ends)
        if node.optional("query_seqlens") is not None:
            if masking.after is None or key.tokens != tokens or not has_past:
                node.refuse("query_seqlens", "needs causal = 1, a past, and as many new keys as queries")
            queries = new = inputs.integers(node, "query_seqlens", batch, 0, tokens)
            if (queries > ends).any():
                node.refuse("query_seqlens", "must not exceed seqlens_k + 1")
        elif key.tokens == 0 and has_past:
            # The cache belongs to another layer, and already holds the queries' own keys.
            new = np.zeros_like(ends)
        elif key.tokens != tokens:
            if has_past or masking.after is not None or node.flag("do_rotary"):
                node.refuse("key", f"must have as many tokens as query, {tokens}, or none beside a past")
            queries, new = np.full(batch, tokens), np.minimum(key.tokens, ends)
        elif total > tokens > ends.min(initial=tokens):
            node.refuse("seqlens_k", f"after the first prompt, each sequence must hold the {tokens} new tokens")
        sequences = Sequences.of(batch, queries, new, ends - new, query_position=ends - queries)
        if not node.flag("sliding_window_cache"):
            if (longest := sequences.past.max(initial=0)) > held:
                node.refuse("seqlens_k", f"asks for {longest} past tokens, but the cache has {held} rows")
            return sequences, max(held, total)
        if masking.before is None or masking.before >= held or key.tokens != tokens:
            node.refuse(
                "sliding_window_cache", f"needs new keys, and a local_window_size from 1 to the cache's {held} rows"
            )
        past_from, present_from = (each - _resident(each, held, masking.before + 1) for each in (sequences.past, ends))
        return replace(sequences, past_from=past_from, present_from=present_from), held

    def _cached(self, operand: Operand, name: str, rows: int) -> Operand:
        node, bits = self.node, self.node.attributes["kv_cache_bit_width"]
        if bits not in (None, 0, 4, 8):
            node.refuse("kv_cache_bit_width", f"must be 4 or 8, not {bits}")
        operand = inputs.with_quantisation(node, operand, name[0], f"past_{name}", is_packed=bits == 4)
        return inputs.with_cache(node, operand, f"past_{name}", self.wanted(f"present_{name}"), rows)

    def _rotary(self, query: Heads, sequences: Sequences, total: int) -> Rotary | None:
        node, (batch, _, tokens, width) = self.node, query.shape
        if not node.flag("do_rotary"):
            return None
        positions = inputs.token_positions(node, sequences.query_position, sequences, tokens)
        if (ids := node.optional("position_ids")) is not None:
            if total == tokens and ids.size and node.optional("query_seqlens") is None:
                # Of a first prompt's positions only the first counts.
                positions = inputs.token_positions(node, np.full(batch, ids.numpy().flat[0]), sequences, tokens)
            else:
                inputs.shaped(node, "position_ids", batch, tokens)
                positions = np.where(np.arange(tokens) < sequences.queries[:, None], ids.numpy(), 0)
        return inputs.rotary_of(node, width, positions)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, sizes = generator.dtype(), cases.draw_sizes(generator, is_grouped=True, multiple=generator.pick((16, 8)))
        is_chunked = generator.flag("query_seqlens", one_in=8)
        is_causal = is_chunked or not generator.flag("bidirectional", one_in=8)
        if sizes.past and sizes.queries > 1 and not is_chunked:
            # ONNX Runtime continues several sequences by one token only.
            sizes = replace(sizes, batch=1)
        batch, tokens, total = sizes.batch, sizes.queries, sizes.total
        window = cases.draw_window(generator, total) if is_causal and generator.flag("window", one_in=3) else None
        attributes: dict[str, Any] = {"local_window_size": window, "causal": None if is_causal else 0}
        cache_dtype = cases.draw_cache_dtype(generator, dtype)
        layout = generator.pick(("grown", "shared", *(("windowed",) if window else ("grown",))), "layout")
        held = {"grown": sizes.past, "shared": total + generator.integer(0, 3)}.get(layout)
        if held is None:
            held, attributes["sliding_window_cache"] = (window or 0) + generator.pick((0, 1, 5)), 1
        new = cases.draw_grouped(generator, dtype, (batch, tokens), sizes)
        if layout == "shared" and new[1] and not is_chunked and generator.flag("borrowed_cache", one_in=6):
            new[1] = new[2] = generator.tensor(dtype, (batch, 0, sizes.kv_heads * sizes.width))
        has_past = held or is_chunked or cache_dtype != dtype or generator.flag()
        shape = (batch, sizes.kv_heads, held, sizes.width)
        caches = [cases.draw_cache(generator, cache_dtype, shape) if has_past else None for _ in range(2)]
        scales, quantisation = cases.draw_cache_scales(generator, cache_dtype, (1, sizes.kv_heads, 1, sizes.width))
        if quantisation:
            attributes |= {**quantisation, "kv_cache_bit_width": 4 if cache_dtype == "uint8" else 8}
        ends, counts = cases.draw_lengths(generator, batch, tokens if sizes.past else 1, total), None
        if is_chunked:
            counts = cases.draw_lengths(generator, batch, 0 if sizes.past else 1, tokens)
            ends = cases.draw_lengths(generator, batch, 1, sizes.past) + counts
        tables, rotary = cases.draw_rotary(generator, dtype, sizes.width, total + 2)
        ids = None
        if rotary and generator.flag("position_ids", one_in=3):
            ids = (
                generator.random().integers(0, total, (batch, tokens))
                if sizes.past
                else np.tile(np.arange(tokens) + 2, (batch, 1))
            )
        stage = 0 if generator.is_big else generator.pick((0,) * 8 + (1, 2), "qk_output")
        bias, sinks = (
            cases.draw_attention_bias(generator, dtype, sizes, total),
            cases.draw_sinks(generator, dtype, sizes),
        )
        norms = cases.draw_norms(generator, dtype, sizes.width)
        if norms[0]:
            name = generator.pick(("qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"))
            attributes[name] = generator.pick((None, None, 0.1))
        lengths = [cases.int32s(ends - 1), cases.int32s([total])]
        return generator.case(
            [
                *new,
                *caches,
                *lengths,
                *tables,
                ids,
                bias,
                sinks,
                *scales,
                *norms,
                None if counts is None else cases.int32s(counts),
            ],
            outputs=4 if stage else 3,
            num_heads=sizes.heads,
            kv_num_heads=sizes.kv_heads,
            scale=cases.draw_scale(generator, sizes.width),
            softcap=cases.draw_softcap(generator),
            smooth_softmax=1 if generator.flag("smooth_softmax", one_in=6) else None,
            qk_output=stage or None,
            **attributes,
            **rotary,
        )


class SparseAttention(AttentionOperator, ops=["com.microsoft.SparseAttention"]):
    # Its CPU provider insists that present and past are bound to one buffer.
    lacking_peers = ("onnxruntime",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.output_names = node.wanted_outputs(3)
        query, key, value = inputs.grouped_operands(node, _LEADING)
        batch, heads, tokens, width = query.new.shape
        if key.new.tokens != tokens:
            node.refuse("key", f"must have as many tokens as query, {tokens}")
        held = inputs.past_rows(node)
        (total,) = map(int, inputs.integers(node, "total_sequence_length", 1, max(tokens, 1), held))
        # Only a first prompt may be padded.
        ends = inputs.integers(node, "key_total_sequence_lengths", batch, 1 if total == tokens else tokens, total)
        new = np.minimum(tokens, ends)
        sequences = Sequences.of(batch, new, new, ends - new)
        rotary = None
        if node.flag("do_rotary"):
            rotary = inputs.rotary_of(node, width, inputs.token_positions(node, sequences.past, sequences, tokens))
        attention = Attention(
            query,
            inputs.with_cache(node, key, "past_key", "present_key", held),
            inputs.with_cache(node, value, "past_value", "present_value", held),
            Heads.token_major("output", query.new.shape),
            sequences,
            inputs.scale_of(node, width),
            masking=Masking(after=0, sparsity=self._sparsity(heads, total)),
            rotary=rotary,
        )
        self.describe(attention, node.input("query").dtype)

    def _sparsity(self, heads: int, total: int) -> Sparsity:
        node, block = self.node, inputs.head_count(self.node, "sparse_block_size")
        layouts, edges = inputs.shaped(node, "block_row_indices", "num_layout", "max_blocks + 1")
        _, most = inputs.shaped(node, "block_col_indices", layouts, "max_nnz_blocks")
        if not layouts or heads % layouts:
            node.refuse("block_row_indices", f"{heads} heads are not a multiple of {layouts} layouts")
        if (edges - 1) * block < total:
            node.refuse("block_row_indices", f"{edges - 1} blocks of {block} do not reach {total} tokens")
        starts = inputs.integers(node, "block_row_indices", layouts * edges, 0, most).reshape(layouts, edges)
        if starts[:, 0].any() or (np.diff(starts) < 0).any():
            node.refuse("block_row_indices", "each layout must begin at 0 and never fall")
        listed = node.input("block_col_indices").numpy()[np.arange(most) < starts[:, -1:]]
        inputs.check_range(node, "block_col_indices", listed, 0, edges - 2)
        return Sparsity(block, layouts)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, sizes = generator.dtype(), cases.draw_sizes(generator, is_grouped=True, multiple=generator.pick((16, 8)))
        block = generator.pick(
            (2, 4, 16) if generator.size == "small" else (64, 128) if generator.is_big else (16, 32, 64)
        )
        blocks = math.ceil(sizes.total / block) + generator.integer(0, 1)
        layouts = generator.pick([count for count in (1, 2, 3, 4) if sizes.heads % count == 0], "layouts")
        # A query always sees its own block, and no later one.
        kept = np.tril(generator.random().random((layouts, blocks, blocks)) < 0.5) | np.eye(blocks, dtype=bool)
        starts = np.pad(kept.sum(2).cumsum(1), [(0, 0), (1, 0)])
        columns = np.full((layouts, starts.max()), -1)
        columns[np.arange(starts.max()) < starts[:, -1:]] = kept.nonzero()[2]
        ends = cases.draw_lengths(generator, sizes.batch, sizes.queries if sizes.past else 1, sizes.total)
        held = min(sizes.total + generator.integer(0, 3), blocks * block)
        tables, rotary = cases.draw_rotary(generator, dtype, sizes.width, held)
        return generator.case(
            [
                *cases.draw_grouped(generator, dtype, (sizes.batch, sizes.queries), sizes),
                *(generator.tensor(dtype, (sizes.batch, sizes.kv_heads, held, sizes.width)) for _ in range(2)),
                *map(cases.int32s, (starts, columns, [sizes.total], ends)),
                *tables,
            ],
            outputs=3,
            num_heads=sizes.heads,
            kv_num_heads=sizes.kv_heads,
            sparse_block_size=block,
            scale=cases.draw_scale(generator, sizes.width),
            **rotary,
        )
