"""Forces every path of the built-in kernels on small inputs, and runs them at the limits of devices."""

import gc
import itertools
from unittest.mock import patch

import numpy as np
import pytest
import wgpu
from hypothesis import given, settings
from hypothesis import strategies as st

from opverify import Unsupported
from opverify.gpu.codegen.registry import build_program
from opverify.gpu.kernels.resampling import blocks
from opverify.gpu.runtime.adapters import list_devices
from opverify.gpu.runtime.clock import Clock
from opverify.gpu.runtime.runner import Runner
from opverify.oracle.core.operator import resolve
from opverify.oracle.generation.patterns import make_tensor
from opverify.oracle.judging.judge import judge
from opverify.service.workers.gpu_host import make_job
from opverify.types.dtypes import NUMPY_DTYPES, STANDARD_DTYPES
from tests.support import cases, f32, i64, node, noise


@pytest.fixture(scope="module")
def run(engine):
    """Runs a case on the first device with some limits lowered. Returns the program."""

    def run_with(case, **limits):
        device, operator = engine.gpus.pick(None), resolve(case)
        lowered = device.limits | {name.replace("_", "-"): value for name, value in limits.items()}
        program = build_program(operator, device.model_copy(update={"limits": lowered}))
        result = engine.gpus.run(device, make_job(operator, program))
        verdict = judge(operator, [each.numpy() for each in result.outputs])
        assert verdict.status == "pass", verdict.message
        assert not result.faults
        return program

    return run_with


@pytest.fixture(scope="module")
def run_as_large(run):
    """Like `run`, but with the blocks that only large tensors get."""

    def run_with(case, **limits):
        with patch.object(blocks, "FEW_OUTPUTS", 0):
            return run(case, **limits)

    return run_with


def resize(shape, sizes, dtype="float32", **attributes):
    """Integers are held to the exact result."""
    case = node("Resize", noise(*shape, dtype=dtype), None, None, i64(sizes), **attributes)
    return case if "float" in dtype else case.model_copy(update={"atol": 0.0})


def unpool(shape, stride, indices=None, dtype="float32"):
    """Unless `indices` are given, each points into its own tile of the output."""
    spatial = shape[2:]
    unpooled = [*shape[:2], *(length * stride for length in spatial)]
    every_tile = [slice(None, None, stride)] * len(spatial)
    corners = np.arange(np.prod(unpooled)).reshape(unpooled)[(..., *every_tile)]
    window = [stride] * len(spatial)
    given = corners + stride - 1 if indices is None else indices
    return node("MaxUnpool", noise(*shape, dtype=dtype), given, kernel_shape=window, strides=window)


LINEAR = {"mode": "linear"}
CUBIC = {"mode": "cubic"}
BLUR = {"mode": "linear", "antialias": 1}
# Each case, the passes that it must take, and a piece of WGSL that only its path has.
PATHS = {
    "shared windows": (resize([2, 16, 32], [2, 32, 64], **LINEAR), ["sample"], "let source3 = source_row"),
    "a tap more for an uneven ratio": (resize([2, 17, 33], [2, 24, 48], **CUBIC), ["sample"], "Column tap 4"),
    "shrinking, in whole words": (resize([2, 40, 140], [2, 28, 98], "float16", **CUBIC), ["sample"], "at0_0_word4"),
    "rows cut anew": (resize([2, 9, 533], [2, 19, 1067], "float16", **LINEAR), ["sample"], "fn store_staged"),
    "rows cut anew within words": (resize([2, 9, 133], [2, 19, 267], "uint8", **LINEAR), ["sample"], "fn store_staged"),
    "copied rows cut anew": (resize([2, 9, 133], [2, 19, 267]), ["sample"], "(skip & 2u)"),
    "rows narrower than a word": (resize([5, 2], [9, 3], "int8"), ["sample"], "put_y((line"),
    "channels last": (resize([1, 5, 6, 8], [1, 9, 11, 8], **LINEAR), ["sample"], "at0_1_unit"),
    "three channels last": (resize([1, 5, 6, 3], [1, 9, 12, 3], **LINEAR), ["sample"], "at0_7"),
    "long inner axis": (resize([5, 1101], [9, 1101], "float16", **LINEAR), ["sample"], "group * 4u - p.lead"),
    "items as rows": (resize([37, 3, 3], [37, 5, 5], **LINEAR), ["sample"], "row[0].x = group"),
    "planes": (resize([2, 3, 4, 16], [2, 5, 7, 32], **LINEAR), ["sample"], "1u * p.plane_stride"),
    "a shrinking volume": (resize([9, 9, 9], [6, 6, 6], "float16", **CUBIC), ["sample"] * 2, "// x: float32"),
    "a growing volume": (resize([5, 5, 5], [6, 6, 8], **CUBIC), ["sample"] * 2, "Row tap 3"),
    "whole partial sums": (
        resize([5, 5, 5], [15, 15, 15], "int8", **CUBIC),
        ["sample"] * 2,
        "return bitcast<u32>(sum)",
    ),
    "division by a shift": (resize([4, 16], [8, 32], "int8", **LINEAR), ["sample"], "p.multiplier"),
    "division by an estimate": (resize([4, 16], [7, 28], "int16", **LINEAR), ["sample"], "p.reciprocal"),
    "steps and rests": (resize([31, 37], [47, 53], "uint8", **CUBIC), ["sample"], "sum.wrapped"),
    "steps and rests, signed": (resize([11, 13, 17], [7, 9, 12], "int8", **CUBIC), ["sample"], "sum.wrapped"),
    "fixed point": (resize([5, 6], [13, 11], "int32", **CUBIC), ["filter"] * 2, "p.nudge"),
    "fixed point, unsigned": (resize([25, 26], [7, 9], "uint32", **BLUR), ["filter"] * 2, "p.nudge"),
    "weights in pieces, across": (resize([45, 47], [7, 9], "int8", **BLUR), ["filter"] * 2, "fn joined"),
    "weights in pieces, along": (resize([7, 1001], [7, 9], "uint8", **BLUR), ["filter"], "outer + 3u < p.outer"),
    "filter with vectors": (resize([2, 40, 520], [2, 6, 50], **BLUR), ["filter"] * 2, "load_x(at / 4u)"),
    "filter with words": (resize([2, 41, 43], [2, 6, 7], "float16", **BLUR), ["filter"] * 2, "at_word2"),
    "filter with elements": (resize([2, 41, 43], [2, 6, 43], **BLUR), ["filter"], "loaded1_3 = bits_x"),
    "a window in chunks": (resize([3, 2000], [3, 2], **BLUR), ["filter"] * 2, "holds four taps"),
    "extrapolation": (
        node(
            "Resize",
            noise(4, 4),
            f32([0, -0.5, 1, 1.5]),
            f32([2, 2]),
            **LINEAR,
            coordinate_transformation_mode="tf_crop_and_resize",
            extrapolation_value=7.0,
        ),
        ["sample"] * 2,
        "p.fill1",
    ),
    "unpooling by tiles": (unpool([2, 3, 4, 5], 2), ["unpool_tiles"] + ["scatter"] * 3, "lane < 2u"),
    "odd tiles": (unpool([1, 2, 2, 2, 3], 3, dtype="float16"), ["unpool_tiles"] + ["scatter"] * 3, "lane < 1u"),
    "strays and duplicates": (
        unpool([1, 1, 300], 2, np.arange(300).reshape(1, 1, -1) % 7),
        ["unpool_tiles"] + ["scatter"] * 3,
        "raise_winners",
    ),
}


@pytest.mark.parametrize("name", PATHS)
def test_path(name, run_as_large):
    case, passes, mark = PATHS[name]
    program = run_as_large(case)
    assert [step.label for step in program.passes] == passes
    assert any(mark in step.wgsl for step in program.passes)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_data_movement_keeps_every_bit(dtype, run):
    x, value = make_tensor("wide", dtype, (3, 5, 7), 1), make_tensor("wide", dtype, (), 2)
    run(node("Pad", x, i64([0, 1, 2, 1, 0, 1]), value))
    run(node("Reshape", x, i64([-1])))
    run(node("Transpose", x))
    if dtype in STANDARD_DTYPES:
        run(node("Resize", x, None, f32([1, 2, 1.5])))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("pattern", ["subnormal", "non_finite", "negative"])
def test_a_maximum_keeps_subnormals_and_nan(dtype, pattern, run):
    for seed in range(4):
        run(node("GlobalMaxPool", make_tensor(pattern, dtype, (2, 9, 5), seed)))


@settings(max_examples=100)
@given(cases("Resize", dtype=["bool", "int8", "uint8", "int16", "uint16"], mode=["linear", "cubic"]))
def test_integer_results_are_exact_and_not_just_within_the_bound(run, case):
    run(case.model_copy(update={"atol": 0.0}))


@st.composite
def resampled(draw):
    """A Resize or a Pad that is long enough for several blocks on each axis, as generated cases seldom are."""
    dtype = draw(st.sampled_from(["float32", "float16", "bfloat16", "uint8", "int8", "int16"]))
    lengths = [*draw(st.lists(st.integers(1, 19), max_size=2)), draw(st.integers(1, 150))]
    batch, channels = draw(st.sampled_from([1, 2, 17])), draw(st.sampled_from([[], [], [3], [8]]))
    shape = (batch, *lengths, *channels)
    if "float" in dtype and draw(st.booleans()):
        x = make_tensor(draw(st.sampled_from(["wide", "non_finite"])), dtype, shape, draw(st.integers(0, 9)))
    else:
        x = noise(*shape, dtype=dtype)
    mode = draw(st.sampled_from(["linear", "cubic", "nearest", "constant", "wrap"]))
    if mode in ("constant", "wrap"):
        pads = [0, *(draw(st.integers(0, 3)) for _ in lengths), *(0 for _ in channels)]
        case = node("Pad", x, i64(pads * 2), mode=mode)
    else:
        ratio = draw(st.sampled_from([0.3, 0.5, 0.7, 1.1, 1.5, 2, 3]))
        sizes = [batch, *(max(round(length * ratio), 1) for length in lengths), *channels]
        case = node("Resize", x, None, None, i64(sizes), mode=mode)
    exactly = {} if "float" in dtype else {"atol": 0.0}
    return case.model_copy(update={"workgroup_size": draw(st.sampled_from([None, 1, 6])), **exactly})


@settings(max_examples=120)
@given(resampled() | cases("Resize", dtype=["float32", "float16", "uint8"]))
def test_blocks_of_any_shape(run_as_large, case):
    run_as_large(case)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("attributes", [CUBIC, CUBIC | {"antialias": 1}], ids=["steps", "pieces"])
def test_a_flat_region_keeps_its_value(dtype, attributes, run_as_large):
    """Its sums are whole numbers, where the least loss would truncate to the one below."""
    values = np.arange(256).astype(dtype)[:, None, None]
    case = node("Resize", np.tile(values, (1, 31, 37)), None, None, i64([256, 13, 23]), **attributes)
    run_as_large(case.model_copy(update={"atol": 0.0}))


@pytest.mark.parametrize("attributes", [CUBIC, CUBIC | {"antialias": 1}], ids=["steps", "pieces"])
def test_millions_of_bytes_are_exact(attributes, run):
    """There are so many that some sums lie within 2^-21 of a whole number."""
    run(resize([2000, 5003], [2000, 4501], "uint8", **attributes))


@pytest.mark.parametrize("width", [32, 33])
def test_float16_overflows_to_infinity_in_a_block(width, run_as_large):
    x = (np.sign(noise(2, 9, width)) * 65504).astype(np.float16)
    run_as_large(node("Resize", x, None, f32([1, 3, 3]), **CUBIC))


SPREAD_OUT = [
    resize([2, 9, 30], [2, 17, 41], **LINEAR),
    resize([2, 40, 36], [2, 6, 5], **BLUR),
    node("Pad", noise(3, 30, 31, dtype="uint8"), i64([0, 3, 2, 1, 1, 4]), mode="wrap"),
    node("GlobalMaxPool", noise(3, 100, 9)),
    node("Reshape", noise(2000), i64([-1, 2])),
    unpool([1, 2, 9, 20], 2, np.arange(360).reshape(1, 2, 9, 20) * 3),
]


@pytest.mark.parametrize("case", SPREAD_OUT, ids=lambda case: case.op)
def test_tensors_spread_over_several_bindings(case, run, run_as_large):
    for runs in (run, run_as_large):
        assert any(buffer.offset for buffer in runs(case, max_storage_buffer_binding_size=2048).buffers)


@pytest.mark.parametrize("case", SPREAD_OUT, ids=lambda case: case.op)
def test_workgroups_spill_into_a_second_dimension(case, run):
    program = run(case.model_copy(update={"workgroup_size": 6}), max_compute_workgroups_per_dimension=9)
    assert any(step.workgroups[1] > 1 for step in program.passes)


@pytest.mark.parametrize("sizes", [[7, 40, 40], [400, 4, 4], [200, 4, 4]])
def test_the_pass_that_shrinks_a_volume_goes_first(sizes, run):
    program = run(resize([300, 8, 8], sizes, **CUBIC))
    (partial,) = [buffer.size for buffer in program.buffers if buffer.role == "scratch"]
    assert partial <= 4 * 300 * 4 * 4


def test_more_pages_than_a_device_can_bind_is_unsupported(run):
    with pytest.raises(Unsupported, match="storage buffers"):
        run(SPREAD_OUT[4], max_storage_buffer_binding_size=256, max_storage_buffers_per_shader_stage=8)


def test_an_output_above_one_binding_on_a_baseline_device(on_kernels):
    x = {"dtype": "float32", "shape": [1, 1, 3000, 3000], "generate": {"kind": "random"}}
    case = node("Resize", x, None, f32([1, 1, 2, 2]), mode="linear")
    assert resolve(case).outputs[0].nbytes > 128 << 20
    assert on_kernels(case, "baseline").status == "pass"


def test_no_loop_meets_the_cap_of_old_lavapipe(run):
    x = noise(1, 1, 1 << 22)
    x[0, 0, -1] = 99
    run(node("GlobalMaxPool", x).model_copy(update={"workgroup_size": 4}))
    run(resize([400_000], [1], **BLUR))


def test_64_bit_arithmetic_is_refused_and_not_narrowed(on_kernels):
    verdict = on_kernels(resize([4], [7], "int64", **LINEAR))
    assert verdict.status == "unsupported"
    assert "int64" in verdict.message


@pytest.mark.parametrize(("channels", "most"), [(3, 6), (64, 12)])
def test_a_new_shape_rarely_costs_a_pipeline(engine, channels, most):
    device, sources = engine.gpus.pick(None), set()
    for size in range(100, 200):
        operator = resolve(resize([1, channels, size, size + 3], [1, channels, 2 * size, 2 * size + 5], **LINEAR))
        sources |= {step.wgsl for step in build_program(operator, device).passes}
    assert len(sources) <= most


def test_no_gpu_object_outlives_its_job():
    runner = Runner(list_devices()[0])

    def live_objects():
        for case in SPREAD_OUT:
            operator = resolve(case)
            with runner.load(make_job(operator, build_program(operator, runner.info))) as loaded:
                loaded.run()
                loaded.time(2)
        del loaded
        gc.collect()
        return {kind: row["count"] for kind, row in wgpu.diagnostics.object_counts.get_dict().items()}

    assert live_objects() == live_objects()


def test_a_clock_that_has_sunk_is_raised_before_each_timing(monkeypatch):
    seconds, spins = itertools.count(step=0.125), []
    monkeypatch.setattr("opverify.gpu.runtime.clock.monotonic", lambda: next(seconds))

    def spins_needed(*times):
        spins[:] = times
        clock.speed_up(lambda: spins.pop(0))
        return len(times) - len(spins)

    clock = Clock()
    assert spins_needed(500, 500, 300, *[100] * 9) == 7
    assert spins_needed(101, 100) == 1
    assert spins_needed(500, 200, 102, 100) == 3
    # A GPU that stays slow is timed all the same, and its slowness does not become the measure.
    assert spins_needed(*[150] * 9) == 7
    assert spins_needed(150, 100, 100) == 2
