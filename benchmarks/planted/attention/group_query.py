"""GroupQueryAttention with an online softmax, and its faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.numpy_kernel import F16, F32, Kernel, mistake, plant, require
from opverify.types.dtypes import Array

_OP = "com.microsoft.GroupQueryAttention"
_STEP = 32
"""The keys of one turn of the loop."""
_OTHER_FEATURES = ("softcap", "sliding_window_cache", "kv_cache_bit_width")


@dataclass(frozen=True, kw_only=True)
class FlashAttention(Kernel):
    """Gives the first output, for causal attention with a cache, rotary embedding and a window."""

    key_head: Callable[[Array, int], Array] = lambda heads, kv_heads: heads // (len(heads) // kv_heads)
    scale: Callable[[float], float] = float
    ahead: int = 0
    """How many keys after its own a query sees."""
    window: Callable[[int], int] = int
    is_interleaved: Callable[[bool], bool] = bool
    first_position: Callable[[int], int] = int
    """Of the rotation, given the length of the past."""
    first_row: Callable[[int], int] = int
    """Of the new tokens in the cache."""
    rescales_sums: bool = True
    rescales_total: bool = True
    zeroes_scores: bool = True
    """Otherwise they are added onto the normalised weights of the step before."""

    def GroupQueryAttention(self, query: Array, *others: Any, **attributes: Any) -> Array:
        given: list[Any] = [*others, None, None]
        key, value, past_key, past_value, lengths, _, cos, sin, *rest = given
        require(all(each is None for each in rest), "the first nine inputs")
        require(not any(attributes.get(name) for name in _OTHER_FEATURES), "float caches that hold all tokens")
        require(attributes["causal"] and attributes["smooth_softmax"] != 1, "plain causal attention")
        heads, kv_heads, (batch, tokens, _) = attributes["num_heads"], attributes["kv_num_heads"], query.shape
        packed = query if key is None else np.concatenate([query, key, value], 2)
        by_head = packed.reshape(batch, tokens, heads + 2 * kv_heads, -1).swapaxes(1, 2)
        y = np.zeros((batch, heads, tokens, by_head.shape[3]), np.float32)
        for b, total in enumerate(lengths.ravel() + 1):
            count = min(tokens, total)
            past = total - count
            q, k, v = np.split(by_head[b, :, :count], [heads, heads + kv_heads])
            if attributes.get("do_rotary"):
                rows = self.first_position(past) + np.arange(count)
                layout = self.is_interleaved(bool(attributes.get("rotary_interleaved")))
                q, k = (_turned(x, cos[rows], sin[rows], layout) for x in (q, k))
            chosen = self.key_head(np.arange(heads), kv_heads)
            k, v = (self._cached(x, cache, b, past)[chosen] for x, cache in ((k, past_key), (v, past_value)))
            scale = self.scale(attributes.get("scale") or q.shape[2] ** -0.5)
            y[b, :, :count] = self._attended(q * np.float32(scale), k, v, attributes["local_window_size"])
        return y.swapaxes(1, 2).reshape(batch, tokens, -1)

    def _cached(self, new: Array, past: Array | None, sequence: int, length: int) -> Array:
        heads, count, width = new.shape
        cache = np.zeros((heads, length + count, width), np.float32)
        if past is not None:
            cache[:, : past.shape[2]] = past[sequence, :, : length + count]
        rows = cache[:, self.first_row(length) :][:, :count]
        rows[...] = new[:, : rows.shape[1]]
        return cache

    def _attended(self, q: Array, k: Array, v: Array, window: int) -> Array:
        keys = np.arange(k.shape[1])
        distances = keys[-q.shape[1] :, None] - keys
        is_seen = (distances >= -self.ahead) & (self.counts(len(keys)) > 0)
        if window > 0:
            is_seen &= distances < self.window(window)
        peak = np.full((*q.shape[:2], 1), np.finfo(np.float32).min)
        sums, total = np.zeros_like(q), np.zeros_like(peak)
        stale = np.zeros((*q.shape[:2], _STEP), np.float32)
        for start in keys[::_STEP]:
            step = slice(start, start + _STEP)
            products = self.partials(q @ k[:, step].swapaxes(1, 2))
            scores = np.where(is_seen[:, step], products + stale[..., : products.shape[2]], -np.inf)
            raised = np.maximum(peak, scores.max(2, keepdims=True))
            fading, weights, peak = np.exp(peak - raised), self.partials(np.exp(scores - raised)), raised
            sums = self.partials(sums * (fading if self.rescales_sums else 1) + weights @ v[:, step])
            total = self.partials(total * (fading if self.rescales_total else 1) + weights.sum(2, keepdims=True))
            if not self.zeroes_scores:
                stale = np.where(total == 0, 0, weights / total)
        return np.where(total == 0, 0, sums / total)


def _turned(x: Array, cos: Array, sin: Array, is_interleaved: bool) -> Array:
    pairs, y = cos.shape[1], x.copy()
    first, second = (
        (np.s_[: 2 * pairs : 2], np.s_[1 : 2 * pairs : 2])
        if is_interleaved
        else (np.s_[:pairs], np.s_[pairs : 2 * pairs])
    )
    y[..., first], y[..., second] = (
        x[..., first] * cos - x[..., second] * sin,
        x[..., first] * sin + x[..., second] * cos,
    )
    return y


def _without(is_skipped: Callable[[Array, int], Array]) -> Callable[[int], Array]:
    return lambda length: np.asarray(~is_skipped(np.arange(length), length), np.float32)


_MASK = mistake("a query sees the next key too", "mask_off_by_one", ahead=1)
_WINDOW = mistake("the window holds one key more", "window_off_by_one", window=lambda size: size + 1)
_HEADS = mistake("key heads are dealt out in turn", "wrong_head_group", key_head=lambda heads, count: heads % count)
_LAYOUT = mistake(
    "rotary pairs are always half a head apart", "rotary_interleaved_ignored", is_interleaved=lambda _: False
)
_POSITIONS = mistake("rotary positions ignore the past", "wrong_position", first_position=lambda past: 0)
_LATE = mistake("new tokens are cached one row late", "wrong_cache_offset", first_row=lambda past: past + (past > 0))
_SCALE = mistake("both queries and keys are scaled", "wrong_scale", scale=lambda scale: scale**2)
_HALF_STEPS = mistake(
    "the second 16 keys of each step are skipped", "terms_dropped", counts=_without(lambda k, n: k % _STEP >= 16)
)
_ONE_RUN = mistake(
    "a split of a long cache loses 16 keys", "terms_dropped", counts=_without(lambda k, n: k // 16 == 47)
)
_SUMS = mistake("the weighted values are not rescaled", "rescale_missing", rescales_sums=False)
_TOTAL = mistake("the total is not rescaled", "rescale_missing", rescales_total=False)
_STALE = mistake("the scores are not zeroed between steps", "stale_scores", zeroes_scores=False)
_ALL = (_MASK, _WINDOW, _HEADS, _LAYOUT, _POSITIONS, _LATE, _SCALE, _HALF_STEPS, _ONE_RUN, _SUMS, _TOTAL, _STALE)

FAULTS = [
    *plant(_OP, F32, FlashAttention(), *_ALL),
    *plant(_OP, F16, FlashAttention(), *_ALL, common.LAST_TERM),
    *plant(_OP, F16, FlashAttention(partials=common.through_float16), _MASK, _WINDOW, _ONE_RUN, common.LAST_TERM),
]
