"""Operators that move data or make it from shapes: planted faults, what is refused, and the kernels' paths."""

import numpy as np
import pytest

from opverify import NotCovered, Tensor
from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.operator import resolve
from tests.support import assert_refused, f32, i64, node, noise, right, verdict_on

X = noise(4, 16, 96, 96)
STALE_TILE = X.transpose(0, 1, 3, 2).copy()
STALE_TILE[-1, -1, 64:, 64:] = STALE_TILE[-1, -1, 64:, 32:64]
FAULTS = {
    "the inverse permutation": (node("Transpose", X[:, :4, :4], perm=[1, 2, 0, 3]), X[:, :4, :4].transpose(2, 0, 1, 3)),
    "a stale last tile": (node("Transpose", X, perm=[0, 1, 3, 2]), STALE_TILE),
    "the other mode": (node("DepthToSpace", X, blocksize=2), right(node("DepthToSpace", X, blocksize=2, mode="CRD"))),
    "elements repeated, not the tensor": (node("Tile", X, i64([1, 2, 1, 1])), X.repeat(2, 1)),
    "a backward slice that starts late": (node("Slice", X, i64([-1]), i64([0]), i64([3]), i64([-2])), X[..., -2::-2]),
    "the diagonal left out": (node("Trilu", X), np.triu(X, 1)),
    "int64 narrowed": (node("Concat", i64([2**32 + 1]), i64([2]), axis=0), i64([1, 2])),
    "scaled in inference": (node("Dropout", X, f32(0.5)), X * 2),
    "a float16 index": (node("Range", f32(0), f32(4096), f32(1)), f32(np.arange(4096).astype(np.float16))),
}


@pytest.mark.parametrize(("case", "faulty"), FAULTS.values(), ids=FAULTS)
def test_planted_faults_fail_by_their_values(case, faulty):
    verdict = verdict_on(case, faulty)
    assert verdict.status == "fail"
    assert verdict.outputs[0].diff.mismatches


def test_a_range_may_be_multiplied_out_or_by_a_reading_added_up():
    case, step = node("Range", f32(0), f32(999.95), f32(0.1)), f32(0.1)
    assert verdict_on(case, np.arange(10000, dtype=np.float32) * step).status == "pass"
    added = np.cumsum(f32([0] + [step] * 9999), dtype=np.float32)
    assert verdict_on(case, added).readings == ["accumulated_range"]


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node("Transpose", noise(2, 3), perm=[0, 0]), "attributes.perm", "once"),
        (node("Concat", noise(2, 3), noise(3, 3), axis=1), "inputs[1]", "only on the axis"),
        (node("Concat", noise(2, 3), noise(2), axis=1), "inputs[1]", "only on the axis"),
        (node("Concat", noise(), axis=0), "attributes.axis", "out of range"),
        (node("Split", noise(5), i64([2, 2])), "inputs[1]", "does not add up"),
        (node("Split", noise(5), i64([6, -1])), "inputs[1]", "negative"),
        (node("Split", noise(5), num_outputs=4), "attributes.num_outputs", "already more"),
        (node("Split", noise(0), num_outputs=2**40), "attributes.num_outputs", "from 1 to"),
        (node("Split", noise(6), opset=13), "output_count", "needs it"),
        (node("Slice", noise(5), i64([0]), i64([5]), None, i64([0])), "inputs[4]", "must not be 0"),
        (node("Slice", noise(5), i64([0]), i64([5, 5])), "inputs[2]", "needs 1 entries"),
        (node("Slice", noise(5), i64([0, 0]), i64([5, 5])), "inputs[1]", "out of range"),
        (node("Expand", noise(2), i64([3])), "inputs[1]", "does not broadcast"),
        (node("Expand", noise(1), i64([2**62, 2**62])), "output", "above the limit"),
        (node("Tile", noise(2, 2), i64([3])), "inputs[1]", "one for each axis"),
        (node("DepthToSpace", noise(1, 6, 2, 2), blocksize=2), "attributes.blocksize", "does not divide"),
        (node("SpaceToDepth", noise(1, 1, 2, 2), blocksize=0), "attributes.blocksize", "at least 1"),
        (node("SpaceToDepth", noise(2, 2), blocksize=2), "inputs[0]", "rank 4"),
        (node("Trilu", noise(3)), "inputs[0]", "rank 2"),
        (node("EyeLike", noise(1, 2, 3)), "inputs[0]", "rank 2"),
        (node("Flatten", noise(2), axis=2), "attributes.axis", "out of range"),
        (node("Squeeze", noise(2, 1), i64([0])), "inputs[1]", "not 1"),
        (node("Unsqueeze", noise(2), i64([0, -3])), "inputs[1]", "repeated"),
        (node("Constant", value_int=1, value_float=1), "attributes", "exactly one"),
        (node("ConstantOfShape", i64([-1])), "inputs[0]", "negative"),
        (node("ConstantOfShape", i64([1]), value=Tensor.from_numpy(noise(2))), "attributes.value", "one element"),
        (node("Range", f32(0), f32(1), f32(0)), "inputs[2]", "must not be 0"),
        (node("Range", f32(0), f32(np.inf), f32(1)), "inputs[1]", "finite"),
        (node("Range", f32(0), f32(1e30), f32(1e-30)), "output", "above the limit"),
    ],
)
def test_an_invalid_case_is_refused_by_field_and_cause(case, field, cause):
    assert_refused(case, field, cause)


def test_random_dropout_is_not_covered():
    with pytest.raises(NotCovered):
        resolve(node("Dropout", noise(3), f32(0.5), np.array(True)))


@pytest.mark.parametrize(
    ("shape", "perm", "dtype", "template"),
    [
        ((2, 70, 3, 37), [2, 0, 3, 1], "float32", "transpose"),
        ((68, 33), [1, 0], "float32", "transpose"),
        ((66, 33), [1, 0], "float16", "transpose"),
        ((132, 13), [1, 0], "uint8", "transpose"),
        ((3, 72, 70), [0, 2, 1], "float16", "transpose"),
        ((72, 132), [1, 0], "uint8", "transpose"),
        ((67, 33), [1, 0], "float16", "map"),
        ((40, 33), [1, 0], "int64", "map"),
        ((3, 50), [1, 0], "float32", "map"),
        ((3, 5, 16), [1, 0, 2], "uint8", "map"),
    ],
)
def test_transposes_are_tiled_where_both_axes_are_long(shape, perm, dtype, template, engine, on_kernels):
    case = node("Transpose", noise(*shape, dtype=dtype), perm=perm)
    assert [each.label for each in build_program(resolve(case), engine.gpus.pick("baseline")).passes] == [template]
    assert on_kernels(case, "baseline").status == "pass"


@pytest.mark.parametrize("widths", [(1, 2), (2, 6), (4, 8), (8, 16), (16, 32)])
def test_rows_move_in_units_of_every_width(widths, on_kernels):
    parts = [noise(700, width, dtype="uint8", seed=width) for width in widths]
    assert on_kernels(node("Concat", *parts, axis=1)).status == "pass"
    assert on_kernels(node("Split", np.concatenate(parts, 1), i64(widths), axis=1)).status == "pass"


def test_a_step_longer_than_the_axis_is_never_taken(on_kernels):
    case = node("Slice", f32([[1, 2], [3, 4]]), i64([1, -1]), i64([9, -9]), None, i64([2**63 - 1, -(2**63)]))
    assert right(case).tolist() == [[4]]
    assert on_kernels(case).status == "pass"
