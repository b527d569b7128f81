"""Elements narrower than a byte."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from opverify import Case, Device, Tensor, Unsupported
from opverify.gpu.codegen.builder import Builder
from opverify.oracle.core.operator import resolve
from opverify.types.dtypes import NUMPY_DTYPES, to_numbers
from opverify.types.packing import as_bytes, bit_width, from_bytes
from opverify.types.wire import from_json, from_safetensors, to_safetensors


@given(dtype=st.sampled_from(list(NUMPY_DTYPES)), count=st.integers(0, 19), seed=st.integers(0, 99))
def test_bytes_are_those_that_onnx_stores(dtype, count, seed):
    array = np.random.default_rng(seed).integers(-9, 9, count).astype(NUMPY_DTYPES[dtype])
    content = bytes(as_bytes(array))
    assert content == numpy_helper.from_array(array).raw_data
    assert len(content) == Tensor.from_numpy(array).nbytes
    assert to_numbers(from_bytes(content, dtype, count)) == to_numbers(array)


@pytest.mark.parametrize("count", [7, 4999])
def test_a_narrow_tensor_survives_both_kinds_of_body(count):
    array = (np.arange(count) % 16 - 8).astype(ml_dtypes.int4)
    case = Case(op="Identity", inputs=[array])
    for again in from_json(Case, case.model_dump_json()), from_safetensors(Case, to_safetensors(case, "k"), "k"):
        assert again.inputs[0].numpy().tolist() == array.tolist()


def test_a_device_buffer_is_sized_in_bits_and_a_kernel_for_bytes_refuses_it():
    operator = resolve(Case(op="Identity", inputs=[np.zeros(63, ml_dtypes.int4)]))
    build = Builder(operator, Device(id="any", name="any"))
    storage = build.input()
    assert (bit_width("int4"), build.program().buffers[0].size, storage.viewed_as("uint32").size) == (4, 32, 8)
    with pytest.raises(Unsupported, match="whole bytes"):
        storage.write()
