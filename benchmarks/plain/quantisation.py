"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array, float_info, integer_range, is_float


def _spread(call: Call, parameter: Array | None) -> Array:
    """A scale or a zero point as floats that broadcast to the input."""
    if parameter is None:
        return np.zeros((), np.float32)
    values = parameter.astype(np.float32)
    if values.size == 1:
        return values.reshape(())
    axis = call.attributes["axis"] % call.x.ndim
    if block := call.attributes.get("block_size"):
        return np.asarray(values.take(np.arange(call.x.shape[axis]) // block, axis))
    return values.reshape(-1, *[1] * (call.x.ndim - 1 - axis))


def _output_dtype(call: Call, otherwise: np.dtype[np.generic]) -> np.dtype[np.generic]:
    code = call.attributes.get("output_dtype")
    return np.dtype(tensor_dtype_to_np_dtype(code)) if code else otherwise


def _quantize(call: Call) -> Array:
    zero = call.given[2] if len(call.given) > 2 else None
    dtype = _output_dtype(call, np.dtype(np.uint8) if zero is None else zero.dtype)
    quotient = call.x.astype(np.float32) / _spread(call, call.inputs[1])
    if not is_float(dtype.name):
        return np.asarray(np.clip(np.rint(quotient) + _spread(call, zero), *integer_range(dtype.name))).astype(dtype)
    limit = float(float_info(dtype.name).max) if call.attributes["saturate"] else np.inf
    return np.asarray(np.clip(quotient + _spread(call, zero), -limit, limit)).astype(dtype)


def _quantize_dynamically(call: Call) -> list[Array]:
    low, high = call.x.min(initial=0), call.x.max(initial=0)
    scale = np.float32(1) if low == high else (high - low) / np.float32(255)
    zero = np.rint(np.clip(-low / scale, 0, 255))
    y = np.clip(np.rint(call.x / scale) + zero, 0, 255)
    return [np.asarray(y).astype(np.uint8), np.asarray(scale), np.asarray(zero).astype(np.uint8)]


def _dequantize(call: Call) -> Array:
    y = (call.x.astype(np.float32) - _spread(call, call.optional(2))) * _spread(call, call.inputs[1])
    return np.asarray(y).astype(_output_dtype(call, np.asarray(call.given[1]).dtype))


IMPLEMENTATIONS: dict[str, Implementation] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _quantize_dynamically,
}
ANY_DTYPE = list(IMPLEMENTATIONS)
