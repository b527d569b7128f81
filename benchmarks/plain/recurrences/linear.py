"""The linear attentions: token by token, or in chunks as parallel kernels compute them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array

CHUNK = 64
_MOST_LISTED_STATES = 1 << 22


@dataclass(frozen=True)
class Sequence:
    """Each array is [head, token, element], with a head for each head of the output."""

    q: Array
    k: Array
    v: Array
    g: Array
    beta: Array | None


def token_by_token(tokens: Sequence, state: Array, keep: int = 0) -> tuple[Array, list[Array], Array]:
    """The outputs before their scale, the last state after `keep` earlier ones, and the deltas."""
    outputs, deltas, states = np.empty_like(tokens.v), tokens.v.copy(), [state]
    for t in range(tokens.v.shape[1]):
        state = np.exp(tokens.g[:, t, :, None]) * state
        if tokens.beta is not None:
            deltas[:, t] = tokens.beta[:, t] * (tokens.v[:, t] - (tokens.k[:, t, None] @ state)[:, 0])
        state = state + tokens.k[:, t, :, None] * deltas[:, t, None]
        outputs[:, t] = (tokens.q[:, t, None] @ state)[:, 0]
        states = [*states, state][-keep - 1 :]
    return outputs, states, deltas


def in_chunks(tokens: Sequence, state: Array) -> tuple[Array, list[Array], Array]:
    """As `token_by_token`. Within a chunk the deltas come from a triangular system, which is inverted."""
    outputs, deltas = np.empty_like(tokens.v), tokens.v.copy()
    for start in range(0, tokens.v.shape[1], CHUNK):
        cut = np.s_[:, start : start + CHUNK]
        q, k, totals = tokens.q[cut], tokens.k[cut], np.cumsum(tokens.g[cut], 1)
        is_causal = np.tri(q.shape[1], dtype=bool)[..., None]
        faded_keys = k[:, None] * np.exp(np.where(is_causal, totals[:, :, None] - totals[:, None], -np.inf))
        if tokens.beta is not None:
            overlaps = tokens.beta[cut] * np.tril((faded_keys @ k[..., None])[..., 0], -1)
            inverse = np.zeros_like(overlaps) + np.eye(q.shape[1], dtype=q.dtype)
            for row in range(q.shape[1]):
                inverse[:, row] -= (overlaps[:, row, None] @ inverse)[:, 0]
            weights = inverse * tokens.beta[cut].mT
            deltas[cut] = weights @ tokens.v[cut] - (weights @ (k * np.exp(totals))) @ state
        outputs[cut] = (q * np.exp(totals)) @ state + (faded_keys @ q[..., None])[..., 0] @ deltas[cut]
        state = np.exp(totals[:, -1, :, None]) * state + faded_keys[:, -1].mT @ deltas[cut]
    return outputs, [state], deltas


def _run(call: Call, tokens: Sequence, state: Array, keep: int = 0) -> tuple[Array, list[Array], Array]:
    is_chunked = call.order.width > 1 and not keep
    outputs, states, deltas = in_chunks(tokens, state) if is_chunked else token_by_token(tokens, state, keep)
    scale = np.float32(call.attributes["scale"] or tokens.q.shape[2] ** -0.5)
    return scale * outputs.swapaxes(0, 1), states, deltas


def _by_head(array: Array, heads: int) -> Array:
    """From [token, head, element], with each head repeated until there are `heads`."""
    return np.repeat(array, heads // array.shape[1], 1).swapaxes(0, 1)


def _linear_attention(call: Call) -> list[Array]:
    (q, k, v), (past, decay, beta) = call.inputs[:3], map(call.optional, (3, 4, 5))
    (batch, length, _), window = q.shape, call.attributes.get("state_window") or 0
    q_heads, heads = (
        call.attributes["q_num_heads"],
        call.attributes.get("v_num_heads") or call.attributes["kv_num_heads"],
    )
    d_k, d_v, output_heads = q.shape[2] // q_heads, v.shape[2] // heads, max(q_heads, heads)
    initial = np.zeros((batch, heads, d_k, d_v), np.float32) if past is None else past[-1] if window else past
    lists_all = call.op == "LinearAttention" and call.opset >= 29 and length * initial.size <= _MOST_LISTED_STATES
    keep = length if lists_all else window

    def split(array: Array, count: int) -> Array:
        return _by_head(array.reshape(length, count, array.shape[1] // count), output_heads)

    y = np.empty((batch, length, output_heads, d_v), np.float32)
    history = np.zeros((keep + 1, *initial.shape), np.float32)
    group = output_heads // heads
    for item in range(batch):
        g = split(np.zeros((length, heads), np.float32) if decay is None else decay[item], heads)
        rates = None if beta is None else split(beta[item], beta.shape[2])
        tokens = Sequence(split(q[item], q_heads), split(k[item], k.shape[2] // d_k), split(v[item], heads), g, rates)
        y[item], states, _ = _run(call, tokens, np.repeat(initial[item], group, 0), keep)
        after_tokens = states[-max(length, 1) :]
        history[-len(after_tokens) :, item] = np.stack(after_tokens)[:, ::group]
    history = history.astype(call.dtype if past is None else np.asarray(call.given[3]).dtype)
    outputs = [call.narrowed(y.reshape(batch, length, output_heads * d_v)), history[1:] if window else history[-1]]
    return [*outputs, history[1:].swapaxes(0, 1)] if lists_all else outputs


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _gated_delta_net(call: Call) -> list[Array]:
    q, options = call.x, call.attributes
    k, v, offsets, g, beta, initial, a_log, bias, counts, active = map(call.optional, range(1, 11))
    leading = q.shape[: -1 if k is None else -2]
    count = int(np.prod(leading))
    if k is None or v is None:
        assert initial is not None
        _, heads, d_v, d_k = initial.shape
        ends = (q.shape[-1] - heads * d_v) // 2 * np.array([1, 2])
        q, k, v = (part.reshape(count, -1, d) for part, d in zip(np.split(q, ends, -1), (d_k, d_k, d_v), strict=True))
    q, k, v = (each.reshape(count, *each.shape[-2:]) for each in (q, k, v))
    heads, is_bounded = v.shape[1], options["gate_activation"] in ("sigmoid", "kda")
    if options["qk_l2_norm"]:
        q, k = (
            each / np.sqrt((each * each).sum(-1, keepdims=True) + (1e-6 if is_bounded else 1e-12)) for each in (q, k)
        )
    g = np.zeros((count, heads, 1), np.float32) if g is None else g.reshape(count, heads, -1)
    if a_log is not None and bias is not None:
        gain, shifted = np.exp(a_log)[:, None], g + bias.reshape(heads, -1)
        g = options["gate_lower_bound"] * _sigmoid(gain * shifted) if is_bounded else -gain * np.logaddexp(shifted, 0)
    if beta is not None:
        beta = (_sigmoid(beta) if options["beta_activation"] == "sigmoid" else beta).reshape(count, heads, 1)
    if offsets is None:
        batch = leading[0] if initial is None else len(initial)
        offsets = np.arange(batch + 1) * (count // batch)
    final = (
        np.zeros((len(offsets) - 1, heads, v.shape[2], k.shape[2]), np.float32) if initial is None else initial.copy()
    )
    y, updates, capacity = np.empty_like(v), [], options["state_update_capacity"]
    for item, (start, stop) in enumerate(pairwise(offsets)):
        own = [_by_head(each[start:stop], heads) for each in (q, k, v, g)]
        tokens = Sequence(own[0], own[1], own[2], own[3], None if beta is None else _by_head(beta[start:stop], heads))
        y[start:stop], (state,), deltas = _run(call, tokens, final[item].mT)
        final[item] = state.mT
        taken = 0 if counts is None or (active is not None and not active[0]) else min(max(counts[item], 0), capacity)
        parts = [each[:taken] for each in (np.exp(g[start:stop]), k[start:stop], deltas.swapaxes(0, 1))]
        updates.append(
            np.concatenate([np.pad(each, [(0, capacity - len(each)), (0, 0), (0, 0)]).ravel() for each in parts])
        )
    return [call.narrowed(y.reshape(*leading, *y.shape[1:])), final, np.stack(updates)]


def _gate(call: Call) -> list[Array]:
    a, bias, scale, *b = call.inputs
    return [call.narrowed(each) for each in (scale * np.logaddexp(a + bias, 0), *map(_sigmoid, b))]


IMPLEMENTATIONS: dict[str, Implementation] = {
    "LinearAttention": _linear_attention,
    "com.microsoft.LinearAttention": _linear_attention,
    "com.microsoft.GatedDeltaNet": _gated_delta_net,
    "com.microsoft.LinearAttentionGate": _gate,
}
