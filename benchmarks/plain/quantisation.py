"""QuantizeLinear and DequantizeLinear."""

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array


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
    zero = call.optional(2)
    dtype = _output_dtype(call, np.dtype(np.uint8) if zero is None else zero.dtype)
    steps = np.rint(call.x.astype(np.float32) / _spread(call, call.inputs[1])) + _spread(call, zero)
    limits = np.iinfo(dtype.name)
    return np.asarray(np.clip(steps, limits.min, limits.max)).astype(dtype)


def _dequantize(call: Call) -> Array:
    y = (call.x.astype(np.float32) - _spread(call, call.optional(2))) * _spread(call, call.inputs[1])
    return np.asarray(y).astype(_output_dtype(call, np.asarray(call.given[1]).dtype))


IMPLEMENTATIONS: dict[str, Implementation] = {"QuantizeLinear": _quantize, "DequantizeLinear": _dequantize}
ANY_DTYPE = list(IMPLEMENTATIONS)
