"""The 2-bit and 4-bit integers and the small floats, in the operators that convert and move them."""

import numpy as np
import pytest

from opverify.oracle.core.type_codes import TYPE_CODES
from opverify.types.dtypes import COMPACT_DTYPES, NUMPY_DTYPES, widened
from opverify.types.packing import every_value
from tests.support import node


@pytest.mark.parametrize("dtype", COMPACT_DTYPES)
def test_kernels_read_and_write_every_value(dtype, on_kernels):
    values = np.resize(every_value(dtype), 259)
    for case in (
        node("Cast", values, to=TYPE_CODES["float32"]),
        node("Cast", widened(values), to=TYPE_CODES[dtype], saturate=0),
        node("Identity", values),
    ):
        verdict = on_kernels(case, "baseline")
        assert verdict.status == "pass", verdict.message


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int2", "float8_e4m3fn", "float8_e5m2fnuz", "bfloat16"])
@pytest.mark.parametrize("count", [0, 1, 7])
def test_onnx_runtime_gets_and_gives_them(dtype, count, on_onnxruntime):
    values = (np.arange(count) % 3 - 1).astype(NUMPY_DTYPES[dtype])
    for x, target in (values, "float32"), (values.astype(np.float32), dtype):
        verdict = on_onnxruntime(node("Cast", x, to=TYPE_CODES[target], opset=25))
        assert verdict.status == "pass", verdict.message
