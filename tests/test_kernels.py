"""Every path of the built-in kernels, forced on small inputs; and the limits of devices."""

import gc

import numpy as np
import pytest
import wgpu
from hypothesis import given, settings

from gpu.adapters import list_devices
from gpu.host import make_job, typed_outputs
from gpu.registry import build_program
from gpu.runner import Runner
from opverify import Unsupported
from opverify.dtypes import NUMPY_DTYPES
from oracle.judge import judge
from oracle.operator import resolve
from oracle.patterns import make_tensor
from tests.support import cases, f32, i64, node, noise


@pytest.fixture(scope="module")
def run(engine):
    """Runs a case on the first device with some limits lowered. Returns the program."""

    def run_with(case, **limits):
        device, operator = engine.gpus.pick(None), resolve(case)
        lowered = device.limits | {name.replace("_", "-"): value for name, value in limits.items()}
        program = build_program(operator, device.model_copy(update={"limits": lowered}))
        result = engine.gpus.run(device, make_job(operator, program))
        verdict = judge(operator, typed_outputs(operator, result.outputs))
        assert verdict.status == "pass", verdict.message
        assert not result.faults
        return program

    return run_with


def resize(shape, sizes, dtype="float32", **attributes):
    """Integers are held to the exact result."""
    case = node("Resize", noise(*shape, dtype=dtype), None, None, i64(sizes), **attributes)
    return case if "float" in dtype else case.model_copy(update={"atol": 0.0})


def unpool(shape, stride, indices=None, dtype="float32"):
    unpooled = [*shape[:2], *(length * stride for length in shape[2:])]
    corners = np.arange(np.prod(unpooled)).reshape(unpooled)[(..., *[slice(None, None, stride)] * (len(shape) - 2))]
    window = [stride] * (len(shape) - 2)
    given = corners + stride - 1 if indices is None else indices
    return node("MaxUnpool", noise(*shape, dtype=dtype), given, kernel_shape=window, strides=window)


L, C, BLUR = {"mode": "linear"}, {"mode": "cubic"}, {"mode": "linear", "antialias": 1}
# Each case, the passes that it must take, and a piece of WGSL that only its path has.
PATHS = {
    "shared window": (resize([2, 9, 32], [2, 18, 64], **L), ["sample"], "columns[0].x + 3u"),
    "sliding rows": (resize([2, 9, 32], [2, 27, 64], **C), ["sample"], "held_row3"),
    "seams": (resize([2, 9, 533], [2, 19, 1067], **L), ["sample"] * 2, "two ends of each row"),
    "seams within words": (resize([2, 9, 133], [2, 19, 267], "uint8", **L), ["sample"] * 2, "merge_y"),
    "rows narrower than a vector": (resize([5, 2], [9, 3], "int8"), ["sample"], "two ends of each row"),
    "channels last": (resize([1, 5, 6, 8], [1, 9, 11, 8], **L), ["sample"], "first % p.inner"),
    "three channels last": (resize([1, 5, 6, 3], [1, 9, 12, 3], **L), ["sample"], "load_table(7u"),
    "long inner axis": (resize([5, 1101], [9, 1101], **L), ["sample"] * 2, "min(first + 3u, p.width - 1u)"),
    "items as rows": (resize([37, 3, 3], [37, 5, 5], "float16", **L), ["sample"], "row * p.row_stride"),
    "planes": (resize([2, 3, 4, 16], [2, 5, 7, 32], **L), ["sample"], "planes[1].y"),
    "small integers": (resize([4, 16], [8, 32], "int8", **L), ["sample"], "p.multiplier"),
    "whole numerators": (resize([4, 16], [7, 28], "int16", **L), ["sample"], "p.reciprocal"),
    "fixed point": (resize([5, 6], [13, 11], "int32", **C), ["filter"] * 2, "p.nudge"),
    "fixed point, unsigned": (resize([25, 26], [7, 9], "uint32", **BLUR), ["filter"] * 2, "p.nudge"),
    "filter with vectors": (resize([2, 40, 520], [2, 6, 50], **BLUR), ["filter"] * 2, "holds four taps"),
    "filter without vectors": (resize([2, 41, 43], [2, 6, 7], "float16", **BLUR), ["filter"] * 2, "bits_x(at3)"),
    "a window in chunks": (resize([3, 2000], [3, 2], **BLUR), ["filter"] * 2, "holds four taps"),
    "too many taps to unroll": (resize([5, 5, 5], [6, 6, 8], **C), ["filter", "sample"], "held3"),
    "extrapolation": (
        node(
            "Resize",
            noise(4, 4),
            f32([0, -0.5, 1, 1.5]),
            f32([2, 2]),
            **L,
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
def test_path(name, run):
    case, passes, mark = PATHS[name]
    program = run(case)
    assert [step.label for step in program.passes] == passes
    assert any(mark in step.wgsl for step in program.passes)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_data_movement_keeps_every_bit(dtype, run):
    x, value = make_tensor("wide", dtype, (3, 5, 7), 1), make_tensor("wide", dtype, (), 2)
    run(node("Pad", x, i64([0, 1, 2, 1, 0, 1]), value))
    run(node("Resize", x, None, f32([1, 2, 1.5])))
    run(node("Reshape", x, i64([-1])))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("pattern", ["subnormal", "non_finite", "negative"])
def test_a_maximum_keeps_subnormals_and_nan(dtype, pattern, run):
    for seed in range(4):
        run(node("GlobalMaxPool", make_tensor(pattern, dtype, (2, 9, 5), seed)))


@settings(max_examples=100)
@given(cases("Resize", dtype=["bool", "int8", "uint8", "int16", "uint16"], mode=["linear", "cubic"]))
def test_integer_results_are_exact_and_not_just_within_the_bound(run, case):
    run(case.model_copy(update={"atol": 0.0}))


SPREAD_OUT = [
    resize([2, 9, 30], [2, 17, 41], **L),
    resize([2, 40, 36], [2, 6, 5], **BLUR),
    node("Pad", noise(3, 30, 31, dtype="uint8"), i64([0, 3, 2, 1, 1, 4]), mode="wrap"),
    node("GlobalMaxPool", noise(3, 100, 9)),
    node("Reshape", noise(2000), i64([-1, 2])),
    unpool([1, 2, 9, 20], 2, np.arange(360).reshape(1, 2, 9, 20) * 3),
]


@pytest.mark.parametrize("case", SPREAD_OUT, ids=lambda case: case.op)
def test_tensors_spread_over_several_bindings(case, run):
    assert any(buffer.offset for buffer in run(case, max_storage_buffer_binding_size=2048).buffers)


@pytest.mark.parametrize("case", SPREAD_OUT, ids=lambda case: case.op)
def test_workgroups_spill_into_a_second_dimension(case, run):
    program = run(case.model_copy(update={"workgroup_size": 6}), max_compute_workgroups_per_dimension=9)
    assert any(step.workgroups[1] > 1 for step in program.passes)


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
    verdict = on_kernels(resize([4], [7], "int64", **L))
    assert verdict.status == "unsupported"
    assert "int64" in verdict.message


def test_a_new_shape_rarely_costs_a_pipeline(engine):
    device, sources = engine.gpus.pick(None), set()
    for size in range(100, 200):
        operator = resolve(resize([1, 3, size, size + 3], [1, 3, 2 * size, 2 * size + 5], **L))
        sources |= {step.wgsl for step in build_program(operator, device).passes}
    assert len(sources) <= 6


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
