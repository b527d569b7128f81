"""Attention, one sequence and one head at a time, from the operators' schemas."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.spec.schemas import find_schema
from opverify.types.dtypes import Array

_HIDDEN = np.float32(-np.inf)


class _Node:
    """A call's inputs by their names, with floats widened."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._names = [formal.name for formal in find_schema(call.op, call.opset).inputs]

    def __getitem__(self, name: str) -> Any:
        return self.call.optional(self._names.index(name)) if name in self._names else None

    def dtype_of(self, name: str) -> Any:
        given = self.call.given[self._names.index(name)]
        assert given is not None
        return given.dtype

    def get(self, name: str, default: Any = 0) -> Any:
        return self.call.attributes.get(name, default)

    def attend(self, q: Array, k: Array, v: Array, added: Any, sinks: Any = None) -> tuple[Array, list[Array]]:
        """Of [head, token, channel]. Also gives the scores when scaled, capped, masked and normalised."""
        order, number = self.call.order, q.dtype.type
        k, v = (np.repeat(each, len(q) // len(k), 0) for each in (k, v.astype(q.dtype)))
        scaled = order.matmul(q, k.swapaxes(1, 2)) * number(self.get("scale") or 1 / math.sqrt(q.shape[2]))
        cap = number(self.get("softcap"))
        capped = cap * np.tanh(scaled / cap) if cap > 0 else scaled
        masked = np.where(added == -np.inf, -np.inf, capped + added).astype(q.dtype)
        logits = masked
        if sinks is not None:
            logits = np.concatenate([masked, np.broadcast_to(sinks[:, None, None], (*masked.shape[:2], 1))], 2)
        peak = logits.max(2, keepdims=True, initial=-np.inf)
        terms = np.exp(logits - np.where(peak == -np.inf, 0, peak))
        weights = np.where(peak == -np.inf, 0, terms / order.total(terms))[..., : k.shape[1]]
        return order.matmul(weights, v), [scaled, capped, masked, weights]


def split_heads(x: Array, heads: int) -> Array:
    """From [..., token, head * channel] to [..., head, token, channel]."""
    return x.reshape(*x.shape[:-1], heads, x.shape[-1] // heads).swapaxes(-2, -3)


def joined_heads(x: Array) -> Array:
    return x.swapaxes(-2, -3).reshape(*x.shape[:-3], x.shape[-2], x.shape[-3] * x.shape[-1])


def _band(first: int, queries: int, keys: int, left: int = -1, right: int = -1) -> Array:
    """What is added so that the query at `first + i` sees `left` keys before it and `right` after; -1 for all."""
    ahead = np.arange(keys) - (first + np.arange(queries))[:, None]
    return np.where(((left >= 0) & (ahead < -left)) | ((right >= 0) & (ahead > right)), _HIDDEN, np.float32(0))


def _bias_of(node: _Node, sequence: int, queries: int, keys: int) -> Any:
    bias = node["attention_bias"]
    return 0 if bias is None else bias[sequence % len(bias), :, :queries, :keys]


def _turned(x: Array, cos: Array, sin: Array, is_interleaved: bool, start: int = 0) -> Array:
    pairs = np.arange(cos.shape[1])
    first, second = start + np.array([2 * pairs, 2 * pairs + 1] if is_interleaved else [pairs, pairs + len(pairs)])
    y = x.copy()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., second] * cos + x[..., first] * sin
    return y


def _grouped(node: _Node) -> list[Array]:
    heads, kv_heads = node.get("num_heads"), node.get("kv_num_heads")
    if node["key"] is None:
        return np.split(split_heads(node["query"], heads + 2 * kv_heads), [heads, heads + kv_heads], -3)
    value = node["key"] if node["value"] is None else node["value"]
    return [split_heads(node["query"], heads), split_heads(node["key"], kv_heads), split_heads(value, kv_heads)]


def _prepared(node: _Node, x: Array, letter: str, positions: Array) -> Array:
    """Queries or keys after their norm and their rotation."""
    if (weight := node[f"{letter}_norm_weight"]) is not None:
        epsilon = node.get(f"{letter}_norm_epsilon", node.get("qk_norm_epsilon", 1e-6))
        x = x / np.sqrt(node.call.order.mean(x * x, [-1]) + np.float32(epsilon)) * weight
    if node.get("do_rotary"):
        cos, sin = (node[name][positions[: x.shape[1]]] for name in ("cos_cache", "sin_cache"))
        x = _turned(x, cos, sin, node.get("rotary_interleaved"), node.get("rotary_offset"))
    return x


class _Cache:
    """Converts between a cache's elements and the numbers [head, token, channel] that they stand for."""

    def __init__(self, node: _Node, letter: str, name: str) -> None:
        self.dtype = node.call.dtype if node[name] is None else node.dtype_of(name)
        scale = node[f"{letter}_scale"]
        self._scale = (
            scale if scale is None else scale.reshape(node.get("kv_num_heads") if scale.size > 1 else 1, 1, -1)
        )

    def encoded(self, x: Array) -> Array:
        if self._scale is None:
            return x.astype(self.dtype)
        x = np.nan_to_num(x / self._scale)
        if self.dtype == np.uint8:
            nibbles = (np.clip(np.rint(x), -8, 7) + 8).astype(np.uint8)
            return np.asarray(nibbles[..., ::2] + 16 * nibbles[..., 1::2])
        return np.asarray(
            np.clip(np.rint(x), -128, 127) if self.dtype == np.int8 else np.clip(x, -448, 448), self.dtype
        )

    def decoded(self, stored: Array) -> Array:
        x = stored.astype(np.float32)
        if self.dtype == np.uint8:
            x = np.stack([x % 16, x // 16], -1).reshape(*x.shape[:-1], 2 * x.shape[-1]) - 8
        return x if self._scale is None else np.asarray(x * self._scale)


def _sinks(node: _Node) -> Any:
    if node["head_sink"] is None and node.get("smooth_softmax") == 1:
        return np.zeros(node.get("num_heads"), np.float32)
    return node["head_sink"]


def _kept_blocks(node: _Node, first: int, queries: int, keys: int) -> Any:
    if (starts := node["block_row_indices"]) is None:
        return 0
    size, blocks = node.get("sparse_block_size"), starts.shape[1] - 1
    added = np.full((node.get("num_heads"), blocks, blocks), _HIDDEN)
    for head, row in np.ndindex(added.shape[:2]):
        layout = head % len(starts)
        added[head, row, node["block_col_indices"][layout, starts[layout, row] : starts[layout, row + 1]]] = 0
    return added[:, (first + np.arange(queries)) // size][:, :, np.arange(keys) // size]


def _group_query(call: Call) -> list[Array]:
    """Also SparseAttention."""
    node = _Node(call)
    q, *new = _grouped(node)
    batch, heads, tokens, _ = q.shape
    ends = node["key_total_sequence_lengths"] if node["seqlens_k"] is None else node["seqlens_k"].ravel() + 1
    total, window = int(node["total_sequence_length"].item()), node.get("local_window_size", -1)
    caches = [_Cache(node, name[0], f"past_{name}") for name in ("key", "value")]
    pasts = [
        cache.encoded(x[:, :, :0]) if node[name] is None else node[name].astype(cache.dtype)
        for cache, x, name in zip(caches, new, ("past_key", "past_value"), strict=True)
    ]
    capacity, is_windowed = pasts[0].shape[2], node.get("sliding_window_cache")
    rows = capacity if is_windowed else max(capacity, total)
    presents = [np.zeros((*past.shape[:2], rows, past.shape[3]), past.dtype) for past in pasts]

    def resident(count: int) -> int:
        while is_windowed and count > capacity:
            count -= capacity - window + 1
        return count

    y, qk = np.zeros(q.shape, np.float32), np.zeros((batch, heads, tokens, total if node.get("qk_output") else 0))
    for b, end in enumerate(map(int, ends)):
        count = min(tokens, end) if node["query_seqlens"] is None else int(node["query_seqlens"][b])
        added_keys = min(count, new[0].shape[2])
        positions, ids = np.arange(end - count, end), node["position_ids"]
        if ids is not None:
            is_prompt = total == tokens and node["query_seqlens"] is None
            positions = positions + ids.flat[0] if is_prompt else ids[b, :count]
        fresh = [_prepared(node, new[0][b, :, :added_keys], "k", positions), new[1][b, :, :added_keys]]
        seen = []
        for cache, past, present, x in zip(caches, pasts, presents, fresh, strict=True):
            held = np.concatenate([past[b, :, : resident(end - added_keys)], cache.encoded(x)], 1)
            present[b, :, : resident(end)] = held[:, held.shape[1] - resident(end) :]
            seen.append(np.pad(cache.decoded(held), [(0, 0), (end - held.shape[1], 0), (0, 0)]))
        added = _band(end - count, count, end, max(window - 1, -1), 0 if node.get("causal", 1) else -1)
        added = added + _bias_of(node, b, count, end) + _kept_blocks(node, end - count, count, end)
        queries = _prepared(node, q[b, :, :count], "q", positions)
        y[b, :, :count], stages = node.attend(queries, seen[0], seen[1], added, _sinks(node))
        if node.get("qk_output"):
            qk[b, :, :count, :end] = stages[1 + node.get("qk_output")]
    return [call.narrowed(joined_heads(y)), *presents, call.narrowed(qk)]


def _paged(call: Call) -> list[Array]:
    node = _Node(call)
    q, *new = _grouped(node)
    names = [name for name in ("key", "value") if node[f"{name}_cache"] is not None]
    caches = [_Cache(node, name[0], f"{name}_cache") for name in names]
    pools = [node[f"{name}_cache"].astype(cache.dtype) for name, cache in zip(names, caches, strict=True)]
    size, edges, table = pools[0].shape[1], node["cumulative_sequence_length"], node["block_table"]
    spans = [
        (slice(edges[b], edges[b + 1]), past + np.arange(edges[b + 1] - edges[b]))
        for b, past in enumerate(node["past_seqlens"])
    ]
    for b, (tokens, positions) in enumerate(spans):
        slots = table[b, positions // size] * size + positions % size
        slots = slots if node["slot_mapping"] is None else node["slot_mapping"][tokens]
        fresh = [_prepared(node, new[0][:, tokens], "k", positions), new[1][:, tokens]]
        for cache, pool, x in zip(caches, pools, fresh, strict=False):
            pool[np.divmod(slots[slots >= 0], size)] = cache.encoded(x).swapaxes(0, 1)[slots >= 0]
    results = []
    for b, (tokens, positions) in enumerate(spans):
        past = int(node["past_seqlens"][b])
        pages, rows = np.divmod(np.arange(past + len(positions)), size)
        seen = [
            cache.decoded(pool[table[b, pages], rows].swapaxes(0, 1)) for cache, pool in zip(caches, pools, strict=True)
        ]
        left = max(node.get("local_window_size", -1) - 1, -1)
        added = _band(past, len(positions), len(rows), left, 0 if node.get("is_causal", 1) else -1)
        added[:, table[b, pages] < 0] = _HIDDEN
        values = seen[-1][..., : node.get("v_head_size") or None]
        results.append(
            node.attend(_prepared(node, q[:, tokens], "q", positions), seen[0], values, added, _sinks(node))[0]
        )
    return [call.narrowed(joined_heads(np.concatenate(results, 1))), *pools]


def _filter(node: _Node, mask: Any, batch: int, b: int, queries: int, keys: int) -> Any:
    """What one of ONNX Runtime's masks adds for a sequence."""
    if mask is None:
        return 0
    if mask.ndim == 1:
        start = mask[batch + b] if len(mask) == 2 * batch else 0
        is_kept = (start <= np.arange(keys)) & (np.arange(keys) < mask[b])
    else:
        is_kept = (mask[b, 0, keys - queries : keys, :keys] if mask.ndim == 4 else mask[b % len(mask)]) > 0
    return np.where(is_kept, np.float32(0), np.float32(node.get("mask_filter_value", -10000)))


def _after_past(node: _Node, qkv: list[Array], pasts: list[Any], past: int | None, mask: Any) -> list[Array]:
    """The output, both caches and the masked scores. `past` is given where the caches are shared buffers."""
    q, *new = qkv
    batch, _, queries, _ = q.shape
    pasts = [x[:, :, :0] if given is None else given for x, given in zip(new, pasts, strict=True)]
    start = pasts[0].shape[2] if past is None else past
    end = start + new[0].shape[2]
    presents = [np.concatenate([old[:, :, :start], x, old[:, :, end:]], 2) for old, x in zip(pasts, new, strict=True)]
    results = []
    for b in range(batch):
        sources = np.full(end, b)
        if (beams := node["cache_indirection"]) is not None:
            sources[:start] = b // beams.shape[1] * beams.shape[1] + beams.reshape(batch, -1)[b, :start]
        k, v = (present[sources, :, np.arange(end)].swapaxes(0, 1) for present in presents)
        added = _band(start, queries, end, right=0 if node.get("unidirectional") else -1)
        added = added + _bias_of(node, b, queries, end) + _filter(node, mask, batch, b, queries, end)
        results.append(node.attend(q[b], k, v, added))
    return [joined_heads(np.array([y for y, _ in results])), *presents, np.array([stages[2] for _, stages in results])]


def _separate(node: _Node) -> list[Array]:
    """Queries, keys and values as [..., head, token, channel], with their biases."""
    heads, query, key = node.get("num_heads"), node["query"], node["key"]
    is_cached = key is not None and key.ndim == 4
    if key is None and query.ndim == 3:
        qkv = np.split(split_heads(query, 3 * heads), 3, 1)
    elif key is None:
        qkv = [query[..., at, :].swapaxes(-2, -3) for at in range(3)]
    elif key.ndim == 5:
        qkv = [split_heads(query, heads), *(key[..., at, :].swapaxes(1, 2) for at in range(2))]
    else:
        qkv = [split_heads(query, heads), *(x if is_cached else split_heads(x, heads) for x in (key, node["value"]))]
    if node["bias"] is not None:
        size = heads * qkv[0].shape[-1]
        for at, bias in enumerate(np.split(node["bias"], [size, 2 * size])[: 1 if is_cached else 3]):
            qkv[at] = qkv[at] + bias.reshape(heads, 1, -1)
    return qkv


def _multi_head(call: Call) -> list[Array]:
    """Also DecoderMaskedMultiHeadAttention."""
    node = _Node(call)
    past = None if node["past_sequence_length"] is None else int(node["past_sequence_length"].item())
    mask = node["key_padding_mask"] if node["mask_index"] is None else node["mask_index"]
    results = _after_past(node, _separate(node), [node["past_key"], node["past_value"]], past, mask)
    return [call.narrowed(each) for each in results]


def _projected(node: _Node) -> list[Array]:
    if node["weights"] is not None:
        product = node.call.order.matmul(node["input"], node["weights"])
    else:
        x, weight = (
            node[name].astype(float) - (0 if node[f"{name}_zero_point"] is None else node[f"{name}_zero_point"])
            for name in ("input", "weight")
        )
        product = (x @ weight).astype(np.float32) * (node["input_scale"] * node["weight_scale"])
    product = product if node["bias"] is None else product + node["bias"]
    size = (node.get("qkv_hidden_sizes") or [product.shape[-1] // 3])[0]
    return [split_heads(part, node.get("num_heads")) for part in np.split(product, [size, 2 * size], -1)]


def _attention(call: Call) -> list[Array]:
    """ONNX Runtime's, and QAttention."""
    node = _Node(call)
    qkv, pasts = _projected(node), [None, None] if node["past"] is None else list(node["past"])
    past = int(node["past_sequence_length"].item()) if node.get("past_present_share_buffer") else None
    if node.get("do_rotary"):
        first = past if past is not None else 0 if pasts[0] is None else pasts[0].shape[2]
        width = node.get("rotary_embedding_dim") or qkv[0].shape[3]
        positions = np.arange(first, first + qkv[0].shape[2], dtype=np.float32)
        angles = positions[:, None] / np.float32(10000) ** (np.arange(0, width, 2, dtype=np.float32) / width)
        qkv[:2] = [_turned(x, np.cos(angles), np.sin(angles), is_interleaved=False) for x in qkv[:2]]
    y, keys, values, _ = _after_past(node, qkv, pasts, past, node["mask_index"])
    dtype = node.dtype_of("input" if node["weight"] is None else "bias")
    return [y.astype(dtype), *([np.array([keys, values], dtype)] if keys.shape == values.shape else [])]


def _packed(operands: Callable[[_Node], list[Array]]) -> Implementation:
    def compute(call: Call) -> Array:
        node = _Node(call)
        (q, k, v), edges, results = operands(node), node["cumulative_sequence_length"], []
        for b, count in enumerate(np.diff(edges)):
            tokens = slice(edges[b], edges[b + 1])
            results.append(node.attend(q[:, tokens], k[:, tokens], v[:, tokens], _bias_of(node, b, count, count))[0])
        return joined_heads(np.concatenate(results, 1))

    return compute


def _standard(call: Call) -> list[Array]:
    node = _Node(call)
    q, k, v = node["Q"], node["K"], node["V"]
    if q.ndim == 3:
        q, k, v = split_heads(q, node.get("q_num_heads")), *(split_heads(x, node.get("kv_num_heads")) for x in (k, v))
    past = 0 if node["past_key"] is None else node["past_key"].shape[2]
    if past:
        k, v = np.concatenate([node["past_key"], k], 2), np.concatenate([node["past_value"], v], 2)
    queries, keys, mask = q.shape[2], k.shape[2], node["attn_mask"]
    added = np.zeros((*q.shape[:3], keys), q.dtype)
    if mask is not None:
        columns = mask.shape[-1] if call.opset > 23 else keys
        added[..., :columns] = np.where(mask, 0, _HIDDEN) if mask.dtype == bool else mask
        added[..., columns:] = _HIDDEN
    left, right = node.get("left_window_size", -1), 0 if node.get("is_causal") else node.get("right_window_size", -1)
    results = []
    for b in range(len(q)):
        if (ends := node["nonpad_kv_seqlen"]) is not None:
            past, added[b, ..., ends[b] :] = ends[b] - queries, _HIDDEN
        results.append(node.attend(q[b], k[b], v[b], added[b] + _band(past, queries, keys, left, right)))
    y = np.array([y for y, _ in results])
    scores = np.array([stages[node.get("qk_matmul_output_mode")] for _, stages in results])
    y = y if node["Q"].ndim == 4 else joined_heads(y)
    return [call.narrowed(y), call.narrowed(k), v.astype(node.dtype_of("V")), call.narrowed(scores)]


def _gated_position_bias(call: Call) -> Array:
    node = _Node(call)
    query, offsets = node["query_layer"], node["token_offset"]
    if offsets is not None:
        padded = np.zeros((offsets.size, query.shape[1]), query.dtype)
        padded[offsets.ravel()[: len(query)]] = query
        query = padded.reshape(*offsets.shape, query.shape[1])
    projected = call.order.matmul(split_heads(query + node["query_bias"], node.get("num_heads")), node["weight"])
    u, r = (1 / (1 + np.exp(-call.order.total(half))) for half in np.split(projected + node["bias"], 2, -1))
    return np.asarray((u * (r * node["eco_a"] - 1) + 2) * node["rel_pos"])


IMPLEMENTATIONS: dict[str, Implementation] = {
    "Attention": _standard,
    "com.microsoft.Attention": _attention,
    "com.microsoft.DecoderMaskedMultiHeadAttention": _multi_head,
    "com.microsoft.GatedRelativePositionBias": _gated_position_bias,
    "com.microsoft.GroupQueryAttention": _group_query,
    "com.microsoft.MultiHeadAttention": _multi_head,
    "com.microsoft.PackedAttention": _packed(_projected),
    "com.microsoft.PackedMultiHeadAttention": _packed(_separate),
    "com.microsoft.PagedAttention": _paged,
    "com.microsoft.QAttention": _attention,
    "com.microsoft.SparseAttention": _group_query,
}
ANY_DTYPE = ["com.microsoft.QAttention"]
