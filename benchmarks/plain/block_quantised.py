"""Products and look-ups with weights that are quantised in blocks."""

import math

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array

_FP4 = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3, -0, -0.0625, -8, -12, -4, -6, -2, -3]) / 12
_NF4 = np.array(
    [
        [-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0],
        [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1],
    ]
).ravel()
CODEBOOKS = [_FP4.astype(np.float32), _NF4.astype(np.float32)]
"""By quant_type."""
_INT8_LEVEL = 4


def _levels(packed: Array, bits: int) -> Array:
    """Low bits first, along the last axis."""
    fields = (packed[..., None] >> np.arange(0, 8, bits)) % 2**bits
    return np.asarray(fields.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits), np.float32)


def _rows_times(call: Call, a: Array, weights: Array) -> Array:
    rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
    return call.order.matmul(rows, weights.T).reshape(*a.shape[:-1], len(weights))


def _through_int8(a: Array, block: int) -> Array:
    result = np.empty_like(a)
    for start in range(0, a.shape[-1], block):
        part = a[..., start : start + block]
        step = np.abs(part).max(-1, keepdims=True) / np.float32(127)
        result[..., start : start + block] = np.where(step == 0, 0, np.rint(part / step) * step)
    return result


def _projection(call: Call, a: Array, first: int, zeros: Array | None = None, groups: Array | None = None) -> Array:
    """Without its bias. The levels are the input at `first`, and the scales the next."""
    packed, scales = call.optional(first), call.optional(first + 1)
    assert packed is not None and scales is not None
    bits, block, terms = (call.attributes[name] for name in ("bits", "block_size", "K"))
    if not packed.size:
        return np.zeros((*a.shape[:-1], call.attributes["N"]), np.float32)
    columns, blocks = packed.shape[:2]
    if zeros is None:
        zeros = np.full((columns, blocks), 2 ** (bits - 1), np.float32)
    elif zeros.dtype == np.uint8:
        zeros = _levels(zeros.reshape(columns, -1), bits)
    group = np.arange(terms) // block if groups is None else groups[:terms]
    levels = _levels(packed.reshape(columns, -1), bits)[:, :terms]
    scales, zeros = scales.reshape(columns, -1), zeros.reshape(columns, -1)
    if call.attributes["accuracy_level"] == _INT8_LEVEL:
        a = _through_int8(a, block)
    if call.order.kind != "blocks":
        return _rows_times(call, a, (levels - zeros[:, group]) * scales[:, group])
    # As many kernels do: the zero point and the scale are applied to each block's sum.
    y = np.zeros((*a.shape[:-1], columns), np.float32)
    for number in np.unique(group):
        part = a[..., group == number]
        offsets = part.sum(-1, keepdims=True) * zeros[:, number]
        y += (part @ levels[:, group == number].T - offsets) * scales[:, number]
    return y


def _plus(call: Call, y: Array, position: int) -> Array:
    addend = call.optional(position)
    return y if addend is None else y + addend


def _mat_mul_n_bits(call: Call) -> Array:
    return _plus(call, _projection(call, call.x, 1, call.optional(3), call.optional(4)), 5)


def _fused(call: Call, count: int) -> tuple[list[Array], Array]:
    """The projections, and the sum of A and skip. Each step gives a tensor of A's dtype."""

    def stored(x: Array) -> Array:
        return call.narrowed(x).astype(np.float32)

    a = total = stored(_plus(call, call.x, 1))
    if (gain := call.optional(2)) is not None:
        a = stored(a / np.sqrt(call.order.mean(a * a, [-1]) + call.number("epsilon")) * gain)
    return [stored(_plus(call, _projection(call, a, first), first + 2)) for first in range(3, 3 + 3 * count, 3)], total


def _mlp(call: Call) -> list[Array]:
    (gate, up), total = _fused(call, 2)
    return [call.narrowed(gate / (1 + np.exp(-gate)) * up), call.narrowed(total)]


def _qkv(call: Call) -> list[Array]:
    projections, total = _fused(call, 3)
    return [call.narrowed(each) for each in (*projections, total)]


def _mat_mul_bnb4(call: Call) -> Array:
    a, packed, absmax = call.inputs
    shape = call.attributes["N"], call.attributes["K"]
    codes = np.stack([packed.ravel() // 16, packed.ravel() % 16], -1).ravel()[: math.prod(shape)]
    numbers = CODEBOOKS[call.attributes["quant_type"]][codes]
    weights = (numbers * np.repeat(absmax, call.attributes["block_size"])[: codes.size]).reshape(shape)
    return _rows_times(call, a, weights if call.attributes["transB"] else weights.T)


def _gather_block_quantized(call: Call) -> Array:
    data, indices, scales = call.inputs[:3]
    zeros, bits, stored = call.optional(3), call.attributes["bits"], call.dtype.name
    along, across = call.attributes["quantize_axis"], call.attributes["gather_axis"]
    if stored == "uint8":
        data = _levels(data, bits)
        zeros = np.full(scales.shape, 2 ** (bits - 1)) if zeros is None else _levels(zeros, bits)
    blocks = np.arange(data.shape[along]) // (call.attributes["block_size"] or data.shape[along])
    offsets = 0 if zeros is None else zeros.astype(np.float32).take(blocks, along)
    table = (data.astype(np.float32) - offsets) * scales.take(blocks, along)
    # One more slice, of zeros, serves the indices that are out of range.
    length = data.shape[across]
    table = np.insert(table, length, 0, across)
    chosen = np.where((-length <= indices) & (indices < length), indices % length, length)
    assert call.given[2] is not None
    return np.asarray(table.take(chosen, across), call.given[2].dtype)


IMPLEMENTATIONS: dict[str, Implementation] = {
    "com.microsoft.MatMulNBits": _mat_mul_n_bits,
    "com.microsoft.MatMulNBitsMlp": _mlp,
    "com.microsoft.MatMulNBitsQkv": _qkv,
    "com.microsoft.MatMulBnb4": _mat_mul_bnb4,
    "com.microsoft.GatherBlockQuantized": _gather_block_quantized,
}
ANY_DTYPE = ["com.microsoft.GatherBlockQuantized"]
