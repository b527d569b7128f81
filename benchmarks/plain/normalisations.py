"""Softmaxes, and normalisations with the variance taken in a second pass."""

import math
from collections.abc import Sequence

import numpy as np

from benchmarks.plain.call import Call, Implementation
from benchmarks.plain.reductions import maximum
from opverify.types.dtypes import Array

# From this opset on GroupNormalization has a scale and a bias for each channel, and before for each group.
_PER_CHANNEL_SINCE = 21
# MeanVarianceNormalization adds this at the opsets where epsilon is not an attribute.
_FIXED_EPSILON = 1e-9
# From this opset on a softmax works on one axis, and before on all from `axis` to the last.
_ONE_AXIS_SOFTMAX_SINCE = 13


def _moments(call: Call, x: Array, axes: Sequence[int]) -> tuple[Array, Array]:
    mean = call.order.mean(x, axes)
    return mean, call.order.mean(np.square(x - mean), axes)


def _per_channel(parameter: Array, rank: int) -> Array:
    return parameter.reshape(*parameter.shape, *[1] * (rank - 1 - parameter.ndim))


def _trailing_axes(call: Call) -> range:
    return range(call.attributes["axis"] % call.x.ndim, call.x.ndim)


def _layer(call: Call) -> list[Array]:
    mean, variance = _moments(call, call.x, _trailing_axes(call))
    inverse = 1 / np.sqrt(variance + call.number("epsilon"))
    y, bias = (call.x - mean) * inverse * call.inputs[1], call.optional(2)
    return [call.narrowed(y if bias is None else y + bias), mean.astype(np.float32), inverse.astype(np.float32)]


def _root_mean_square(call: Call) -> list[Array]:
    root = np.sqrt(call.order.mean(call.x * call.x, _trailing_axes(call)) + call.number("epsilon"))
    return [call.narrowed(call.x / root * call.inputs[1]), (1 / root).astype(np.float32)]


def _skip_layer(call: Call) -> list[Array]:
    is_centred = "Simplified" not in call.op
    x, skip, gamma = call.inputs[:3]
    beta, bias = (call.optional(3), call.optional(4)) if is_centred else (None, call.optional(3))
    total = x + (skip if bias is None else skip + bias)
    mean = call.order.mean(total, [x.ndim - 1]) if is_centred else np.zeros((*x.shape[:-1], 1), np.float32)
    inverse = 1 / np.sqrt(call.order.mean(np.square(total - mean), [x.ndim - 1]) + call.number("epsilon"))
    y = (total - mean) * inverse * gamma
    return [call.narrowed(y if beta is None else y + beta), mean, inverse, call.narrowed(total)]


def _embed_layer(call: Call) -> list[Array]:
    ids, segment_ids, words, places, segments, gamma, beta, mask, positions = map(call.optional, range(9))
    assert ids is not None and words is not None and places is not None
    total = words[ids] + (places[: ids.shape[1]] if positions is None else places[positions])
    if segments is not None:
        total = total + segments[0 if segment_ids is None else segment_ids]
    mean, variance = _moments(call, total, [2])
    y = (total - mean) / np.sqrt(variance + np.float32(call.attributes["epsilon"])) * gamma + beta
    lengths = [0] * len(ids) if mask is None else [[*row, 0].index(0) for row in mask.tolist()]
    dtype = np.asarray(call.given[2]).dtype
    return [y.astype(dtype), np.array(lengths, np.int32), total.astype(dtype)]


def _gated(call: Call) -> Array:
    x, scale, gate = call.inputs
    heads = x.reshape(x.size // scale.size, scale.size)
    y = heads / np.sqrt(call.order.mean(heads * heads, [1]) + call.number("epsilon")) * scale
    sigmoid = 1 / (1 + np.exp(-gate))
    return np.asarray(y.reshape(x.shape) * (sigmoid if call.attributes["activation"] == "sigmoid" else gate * sigmoid))


def _image_group(call: Call) -> list[Array]:
    """Works with the channels last. The sum passes through the tensors' dtype, as in ONNX Runtime's kernels."""
    (gamma, beta), skip, bias = call.inputs[1:3], call.optional(3), call.optional(4)
    to_last, back = ((0, 1, 2, 3),) * 2 if call.attributes["channels_last"] else ((0, 2, 3, 1), (0, 3, 1, 2))
    total = call.x.transpose(to_last)
    batch, height, width, channels = total.shape
    if skip is not None:
        total = total + (skip.transpose(to_last) if skip.shape == call.x.shape else skip.reshape(batch, 1, 1, channels))
        total = call.narrowed(total if bias is None else total + bias).astype(np.float32)
    groups = call.attributes["groups"]
    grouped = total.reshape(batch, height * width, groups, channels // groups)
    mean, variance = _moments(call, grouped, [1, 3])
    y = ((grouped - mean) / np.sqrt(variance + call.number("epsilon"))).reshape(total.shape) * gamma + beta
    if call.attributes["activation"]:
        y = y / (1 + np.exp(-y))
    return [call.narrowed(each.transpose(back)) for each in (y, total)]


def _group(call: Call) -> Array:
    x, scale, bias = call.inputs
    groups = call.attributes["num_groups"] if call.op == "GroupNormalization" else x.shape[1]
    grouped = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    mean, variance = _moments(call, grouped, [2])
    y = ((grouped - mean) / np.sqrt(variance + call.number("epsilon"))).reshape(x.shape)
    if call.op == "GroupNormalization" and call.opset < _PER_CHANNEL_SINCE:
        scale, bias = (np.repeat(each, x.shape[1] // groups) for each in (scale, bias))
    return np.asarray(y * _per_channel(scale, x.ndim) + _per_channel(bias, x.ndim))


def _batch(call: Call) -> list[Array]:
    x = call.x
    scale, bias, mean, variance = (_per_channel(each, x.ndim) for each in call.inputs[1:])
    running = []
    if call.attributes.get("training_mode"):
        mean, variance = _moments(call, x, [0, *range(2, x.ndim)])
        momentum = call.number("momentum")
        for position, current in ((3, mean), (4, variance)):
            updated = call.inputs[position] * momentum + current.ravel() * (1 - momentum)
            running.append(updated.astype(np.asarray(call.given[position]).dtype))
    return [call.narrowed((x - mean) / np.sqrt(variance + call.number("epsilon")) * scale + bias), *running]


def _mean_variance(call: Call) -> Array:
    mean, variance = _moments(call, call.x, call.attributes["axes"] or range(call.x.ndim))
    return np.asarray((call.x - mean) / (np.sqrt(variance) + call.attributes.get("epsilon", _FIXED_EPSILON)))


def _lp(call: Call) -> Array:
    x, axes = call.x, [call.attributes["axis"]]
    norm = call.order.total(np.abs(x), axes) if call.attributes["p"] == 1 else np.sqrt(call.order.total(x * x, axes))
    return np.where(norm == 0, 0, x / norm)


def _local_response(call: Call) -> Array:
    x, size = call.x, call.attributes["size"]
    padded = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    squares = sum(padded[:, start : start + x.shape[1]] for start in range(size))
    return np.asarray(x / (call.number("bias") + call.number("alpha") / size * squares) ** call.number("beta"))


def _softmax(call: Call) -> Array:
    axis = call.attributes["axis"] % call.x.ndim
    axes = (axis,) if call.opset >= _ONE_AXIS_SOFTMAX_SINCE else tuple(range(axis, call.x.ndim))
    shifted = call.x - maximum(call, axes)
    exponentials = np.exp(shifted)
    total = call.order.total(exponentials, axes)
    return np.asarray(exponentials / total if call.op == "Softmax" else shifted - np.log(total))


def _bias_softmax(call: Call) -> Array:
    if not call.x.size:
        return call.x
    rows, biases = (each.reshape(-1, math.prod(call.x.shape[call.attributes["axis"] :])) for each in call.inputs)
    repeats = len(rows) // len(biases)
    scores = rows + (
        biases.repeat(repeats, 0) if call.attributes["is_inner_broadcast"] else np.tile(biases, (repeats, 1))
    )
    exponentials = np.exp(scores - scores.max(1, keepdims=True))
    return np.asarray(exponentials / call.order.total(exponentials, [1])).reshape(call.x.shape)


ANY_DTYPE = ["com.microsoft.EmbedLayerNormalization"]


def _engram_gate(call: Call) -> list[Array]:
    key, query, value, key_scale, query_scale, *conv_scale = call.inputs
    epsilon = np.float32(call.attributes.get("epsilon", 1e-5))

    def normalised(x: Array, scale: Array) -> Array:
        return np.asarray(x / np.sqrt(call.order.mean(x * x, [-1]) + epsilon) * scale)

    dot = call.order.total(normalised(key, key_scale) * normalised(query, query_scale)) / key.shape[-1] ** 0.5
    gated = value[:, :, None] / (1 + np.exp(-np.sign(dot) * np.sqrt(np.maximum(np.abs(dot), 1e-6))))
    return [call.narrowed(each) for each in (gated, *(normalised(gated, scale) for scale in conv_scale))]


IMPLEMENTATIONS: dict[str, Implementation] = {
    "LayerNormalization": _layer,
    "RMSNormalization": _root_mean_square,
    "GroupNormalization": _group,
    "InstanceNormalization": _group,
    "BatchNormalization": _batch,
    "MeanVarianceNormalization": _mean_variance,
    "LpNormalization": _lp,
    "Softmax": _softmax,
    "LogSoftmax": _softmax,
    "LRN": _local_response,
    "SimplifiedLayerNormalization": _root_mean_square,
    "com.microsoft.SkipLayerNormalization": _skip_layer,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip_layer,
    "com.microsoft.EmbedLayerNormalization": _embed_layer,
    "com.microsoft.GatedRMSNorm": _gated,
    "com.microsoft.GroupNorm": _image_group,
    "com.microsoft.SkipGroupNorm": _image_group,
    "com.microsoft.BiasSoftmax": _bias_softmax,
    "com.microsoft.EngramGate": _engram_gate,
}
