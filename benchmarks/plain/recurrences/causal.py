"""The causal convolutions, as a concatenation, a convolution and a slice."""

from itertools import pairwise

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array


def _convolve(call: Call, joined: Array, length: int, bias: Array | None) -> Array:
    """`joined` is [..., position, channel], and ends in the `length` new positions."""
    weights, dilation = call.inputs[1][:, 0], call.attributes.get("dilation") or 1
    ends = joined.shape[-2] - dilation * np.arange(weights.shape[1])[::-1]
    terms = np.stack([joined[..., end - length : end, :] for end in ends], -1) * weights
    total = call.order.total(terms)[..., 0] + (0 if bias is None else bias)
    return np.asarray(total if call.attributes["activation"] == "none" else total / (1 + np.exp(-total)))


def _first_rows(x: Array, count: int, capacity: int) -> Array:
    rows = np.zeros((*x.shape[:-2], capacity, x.shape[-1]), x.dtype)
    count = max(min(count, capacity, x.shape[-2]), 0)
    rows[..., :count, :] = x[..., :count, :]
    return rows


def _with_state(call: Call) -> list[Array]:
    options, (channels, _, taps), past = call.attributes, call.inputs[1].shape, call.optional(3)
    is_last, window, first = (
        options.get(name) or 0 for name in ("channels_last", "state_window", "input_channel_offset")
    )
    state_is_last = is_last if options.get("state_channels_last", -1) == -1 else options["state_channels_last"]
    x = call.x if is_last else call.x.mT
    inner = (channels,) if x.ndim == 3 else x.shape[2:]
    batch, length = x.shape[:2]
    x = x.reshape(batch, length, int(np.prod(x.shape[2:])))[..., first : first + channels]
    history = options.get("state_length") or (taps - 1) * (options.get("dilation") or 1)
    earlier = np.zeros((batch, history, channels), x.dtype)
    if past is not None:
        past = past[-1] if window else past
        earlier = past.reshape(earlier.shape) if state_is_last else past.mT
    joined = np.concatenate([earlier, x], 1)
    y = _convolve(call, joined, length, call.optional(2))
    present = joined[:, length:]
    if window:
        ends = range(length - window + 1, length + 1)
        present = np.stack([joined[:, end : end + history] if end > 0 else np.zeros_like(earlier) for end in ends])
    outputs = [
        y.reshape(batch, length, *inner) if is_last else y.mT,
        present.reshape(*present.shape[:-1], *inner) if state_is_last else present.mT,
        _first_rows(x, length, options.get("state_update_capacity") or 0),
    ]
    return [call.narrowed(each) for each in outputs]


def _with_deltas(call: Call, joined: Array, tokens: slice) -> Array:
    """Every step is in the tensors' own dtype."""
    weights, deltas, mask = (np.asarray(call.given[position]) for position in (1, 6, 7))
    deltas = np.repeat(deltas[tokens, call.attributes["delta_offset"] :], call.attributes["group_size"], 2)
    joined = call.narrowed(joined)
    current, previous = (weights[:, 0, 1] + deltas[:, 0]) * joined[1:], (weights[:, 0, 0] + deltas[:, 1]) * joined[:-1]
    return np.asarray(current + previous * mask[tokens])


def _varlen(call: Call) -> list[Array]:
    bias, initial, counts, deltas = map(call.optional, (3, 4, 5, 6))
    assert initial is not None
    y, final, updates = np.empty_like(call.x), np.empty_like(initial), []
    for item, (start, stop) in enumerate(pairwise(call.inputs[2])):
        joined = np.concatenate([initial[item].T, call.x[start:stop]])
        if deltas is None:
            y[start:stop] = _convolve(call, joined, stop - start, bias)
        else:
            y[start:stop] = _with_deltas(call, joined, slice(start, stop))
        final[item] = joined[stop - start :].T
        count = 0 if counts is None else counts[item]
        updates.append(_first_rows(call.x[start:stop], count, call.attributes["state_update_capacity"]))
    return [call.narrowed(each) for each in (y, final, np.stack(updates))]


IMPLEMENTATIONS: dict[str, Implementation] = {
    "CausalConvWithState": _with_state,
    "com.microsoft.CausalConvWithState": _with_state,
    "com.microsoft.VarlenCausalConvWithState": _varlen,
}
