"""Block-quantised weights: how they are stored, what `accuracy_level` allows, and the faults that are named."""

import math
from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.planted import NUMPY_FAULTS
from benchmarks.planted.block_quantised.ordinary import OPS, block_quantised_case
from opverify.client.callables import call
from opverify.gpu.codegen.registry import build_program
from opverify.gpu.kernels.block_quantised import product as planner
from opverify.oracle.core.operator import resolve
from opverify.oracle.ops.block_quantised.weights import pack, unpack
from opverify.types.candidate import ProgramSpec
from opverify.types.device import Device
from tests.support import EFFORT, assert_refused, causes_of, f32, node, noise, right, verdict_on

N_BITS, GATHER = "com.microsoft.MatMulNBits", "com.microsoft.GatherBlockQuantized"


def product(rows=3, terms=256, columns=40, dtype="float32", zeros=None, width=4, block=32, **attributes):
    blocks = math.ceil(terms / block)
    levels = noise(columns, blocks, block * width // 8, dtype="uint8", seed=1)
    scales = noise(columns, blocks, dtype=dtype, seed=2) / 64
    inputs = [noise(rows, terms, dtype=dtype), levels, scales, zeros]
    return node(N_BITS, *inputs, **{"K": terms, "N": columns, "block_size": block, "bits": width} | attributes)


@pytest.mark.parametrize(("bits", "levels"), [(2, [0, 1, 2, 3]), (4, [4, 14]), (8, [228])])
def test_a_bytes_first_level_lies_in_its_lowest_bits(bits, levels):
    assert unpack(np.uint8([0b11100100]), bits).tolist() == levels
    assert pack(np.array(levels), bits).tolist() == [0b11100100]


@pytest.mark.parametrize(("zeros", "zero"), [(None, 8), (np.uint8([[0xF3]]), 3), (f32([[2.5]]), 2.5)])
def test_each_form_of_zero_point(zeros, zero):
    levels = pack(np.arange(16), 4).reshape(1, 1, 8)
    case = node(N_BITS, np.eye(16, dtype=np.float32), levels, f32([[0.5]]), zeros, K=16, N=1, block_size=16)
    assert right(case).ravel().tolist() == [(level - zero) / 2 for level in range(16)]


def through_int8(a, block):
    blocks = a.reshape(len(a), -1, block)
    steps = np.abs(blocks).max(-1, keepdims=True) / 127
    return (np.rint(blocks / steps) * steps).reshape(a.shape)


def with_a(case, change):
    a, *others = (tensor and tensor.numpy() for tensor in case.inputs)
    return node(case.op, change(a).astype(a.dtype), *others, **case.attributes)


@pytest.mark.parametrize(
    ("narrow", "least_level"),
    [
        (lambda a: a.astype("float16"), 2),
        (lambda a: a.astype("bfloat16"), 3),
        (lambda a: through_int8(a, 32), 4),
        (lambda a: a.round(), 5),
    ],
)
def test_accuracy_level_sets_the_precision_that_is_allowed(narrow, least_level):
    # Every block has a large element, so that int8 loses more than bfloat16.
    cases = [with_a(product(accuracy_level=level), lambda a: a + 20 * (np.arange(256) % 32 == 0)) for level in range(5)]
    output = right(with_a(cases[0], narrow))
    statuses = [verdict_on(case, output).status for case in cases]
    assert [status == "pass" for status in statuses] == [level >= least_level for level in range(5)]
    assert statuses[0] == "fail"


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        ({"bits": 3}, "attributes.bits", "2, 4 or 8"),
        ({"accuracy_level": 5}, "attributes.accuracy_level", "from 0 to 4"),
        ({"bits": 8}, "inputs[1]", "must have shape [40, 8, 32]"),
        ({"zeros": np.zeros((40, 8), np.uint8)}, "inputs[3]", "must have shape [40, 4]"),
        ({"zeros": np.zeros((40, 8), np.float16)}, "inputs[3]", "like A"),
    ],
)
def test_a_bad_product_is_refused(change, field, cause):
    assert_refused(product(**change), field, cause)


def test_an_index_out_of_range_gathers_zeros():
    data = np.uint8([[0x9A] * 8, [0x07] * 8])
    case = node(GATHER, data, np.int64([-1, 2, 0]), f32([[2], [3]]), block_size=16)
    assert right(case)[:, :2].tolist() == [[-3, -24], [0, 0], [4, 2]]


@pytest.mark.parametrize(
    "fault", [each for each in NUMPY_FAULTS if each.op in OPS], ids=lambda fault: f"{fault.op}: {fault.name}"
)
def test_a_planted_fault_is_named_in_float16_at_a_models_size(fault):
    """One dropped term hides in what float16 sums may lose, and takes a twin to show."""
    bits = 8 if "always 8" in fault.name else 4
    case = block_quantised_case(fault.op, fault.dtype, bits, has_zero_points="default" not in fault.name)
    twins = resolve(case).twins()
    for each in chain([case], map(twins.twin, range(twins.affordable)) if twins else []):
        outputs = call(fault.function(is_faulty=True), each)
        if verdict_on(each, *outputs).status == "fail":
            break
    assert causes_of(each, *outputs)[0] == fault.cause


@pytest.mark.parametrize(
    ("case", "core"),
    [
        (product(1, 2000, 9, "float16"), "quantised_product"),
        (product(11, 99, 8, width=2, block=16), "quantised_product"),
        (product(257, 72, 12, "float16", noise(12, 2, dtype="uint8")), "restore_weights"),
        (product(9, 276, 70, "float16", noise(70, 5, dtype="uint8"), accuracy_level=4), "int8_product"),
        (product(4, 300, 8, width=8, block=64, accuracy_level=4), "int8_product"),
        (product(4, 256, 8, width=2, block=128, accuracy_level=4), "int8_product"),
        (product(4, 64, 8, zeros=noise(8, 2, dtype="uint8"), width=8, accuracy_level=4), "quantised_product"),
    ],
)
def test_kernel_paths(case, core, on_kernels, monkeypatch):
    monkeypatch.setattr(planner, "_WORK_WORTH_INT8", 0)
    assert core in {each.label for each in build_program(resolve(case), Device(id="baseline", name="baseline")).passes}
    assert on_kernels(case, "baseline").status == "pass"


@settings(max_examples=16 * EFFORT)
@given(
    st.sampled_from([1, 2, 3, 8, 11]),
    st.sampled_from([37, 100, 1024, 1030, 2088]),
    st.sampled_from(["float16", "float32"]),
    st.sampled_from([(2, 16), (2, 64), (4, 16), (4, 32), (8, 16), (8, 128)]),
)
def test_rows_are_staged_at_any_alignment(passes_on_kernels, rows, terms, dtype, layout):
    width, block = layout
    case = product(rows, terms, 22, dtype, width=width, block=block)
    assert passes_on_kernels(case, "baseline") == ["quantised_product"]


def test_browsers_accept_the_int8_kernels(engine, monkeypatch):
    """No fixture is large enough to reach them. As a user's program, they go through Tint."""
    monkeypatch.setattr(planner, "_WORK_WORTH_INT8", 0)
    case = product(4, 64, 8, accuracy_level=4)
    program = build_program(resolve(case), Device(id="baseline", name="baseline"))
    verdict = engine.verify(case, ProgramSpec(program=program)).verdict
    assert (verdict.status, verdict.compilers) == ("pass", ["tint", "naga"]), verdict.message


def test_at_level_4_only_the_row_that_is_not_finite_may_be_anything():
    case = with_a(product(accuracy_level=4), lambda a: np.where(np.arange(3)[:, None] == 0, np.inf, a))
    output = right(case)
    output[0] = 0
    assert verdict_on(case, output).readings == ["non_finite_spreads"]
    output[1] = 0
    assert verdict_on(case, output).status == "fail"
