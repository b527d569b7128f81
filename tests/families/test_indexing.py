"""Gathers, scatters and OneHot: what is caught, what is refused, and every path through their kernels."""

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.oracle.core.operator import resolve
from opverify.types.candidate import BuiltInSpec
from tests.support import f32, i64, node, noise, right, verdict_on


def picks(highest, *shape):
    return np.random.default_rng(0).integers(-highest, highest, shape)


def test_a_gather_that_clamps_negative_indices_fails():
    data, indices = noise(1000, 64), picks(1000, 512)
    assert verdict_on(node("Gather", data, indices), data[indices]).status == "pass"
    assert verdict_on(node("Gather", data, indices), data[indices.clip(0)]).status == "fail"


def test_another_duplicate_takes_a_reading_and_a_missed_write_fails():
    case = node("ScatterElements", f32([1, 2]), i64([0, 0]), f32([7, 8]))
    assert verdict_on(case, f32([8, 2])).status == "pass"
    assert verdict_on(case, f32([7, 2])).readings == ["any_duplicate"]
    assert verdict_on(case, f32([1, 2])).status == "fail"


def test_scatter_add_may_round_but_not_lose_an_update_or_touch_the_rest():
    updates = np.random.default_rng(0).uniform(0.9, 1.1, 4096).astype(np.float32)
    case = node("ScatterElements", f32([0, 1]), np.zeros(4096, np.int64), updates, reduction="add")
    total = np.cumsum(updates, dtype=np.float32)
    assert verdict_on(case, f32([total[-1], 1])).status == "pass"
    assert verdict_on(case, f32([total[-2], 1])).status == "fail"
    assert verdict_on(case, f32([total[-1], 1 + 2**-23])).status == "fail"


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint64"])
def test_an_integer_mean_is_exact_and_rounds_down(dtype, on_kernels):
    data, updates = noise(50, dtype=dtype), noise(6, 50, dtype=dtype, seed=1)
    case = node("ScatterND", data[None], np.zeros((6, 1), np.int64), updates, reduction="mean")
    assert right(case)[0].tolist() == ((data.astype(object) + updates.astype(object).sum(0)) // 7).tolist()
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (node("Gather", noise(3), i64([3])), "3 is out of range"),
        (node("Gather", noise(3), i64([2**32])), "out of range"),
        (node("Gather", noise(0), i64([0])), "out of range"),
        (node("GatherElements", noise(3, 2), i64([0])), "data's rank 2"),
        (node("GatherElements", noise(3, 2), i64([[0, 0, 0]])), "data has only 2"),
        (node("GatherND", noise(3, 2), i64([[0, -3]])), "-3 is out of range"),
        (node("GatherND", noise(3, 2), i64([[0, 0, 0]])), "length 1 to 2"),
        (node("GatherND", noise(3, 2), i64([[0]]), batch_dims=1), "batch axes"),
        (node("ScatterND", noise(3, 2), i64([[0]]), noise(2)), r"must have shape \[1, 2\]"),
        (node("ScatterND", noise(3), i64([[0]]), noise(1), opset=16, reduction="max"), "unknown reduction"),
        (node("ScatterElements", np.ones(1, bool), i64([0]), np.ones(1, bool), reduction="mean"), "no mean of bool"),
        (node("OneHot", i64([0]), f32(np.nan), f32([0, 1])), "at least 1"),
        (node("OneHot", i64([0]), f32(1e30), f32([0, 1])), "above the limit"),
        (node("OneHot", i64([0]), np.array(2), f32([0, 1, 2])), "off and the on value"),
    ],
)
def test_invalid_cases_name_their_cause(case, message):
    with pytest.raises(InvalidCase, match=message):
        resolve(case)


def crowded(count, dtype, reduction):
    return node(
        "ScatterElements", noise(3, dtype=dtype), picks(1, count), noise(count, dtype=dtype), reduction=reduction
    )


PATHS = {
    **{
        f"{op} with {rows} rows, in pieces of {width} bytes": node(op, noise(rows, 3 * width, dtype="uint8"), *rest)
        for width in (1, 2, 4, 8, 16)
        for rows in (9, 99)
        for op, rest in (("Gather", [picks(9, 7)]), ("ScatterND", [picks(9, 7, 1), noise(7, 3 * width, dtype="uint8")]))
    },
    "tuples of no indices": node("ScatterND", noise(3), np.zeros((2, 0), np.int64), noise(2, 3), reduction="add"),
    "a list in two levels": crowded(100_000, "int64", "add"),
    "a list in three levels": crowded(1_200_000, "int32", "add"),
    "a long mean": crowded(10_000, "float16", "mean"),
    "long lists of slices": node("ScatterND", noise(2, 3), picks(2, 9000, 1), noise(9000, 3), reduction="max"),
    "float64 classes": node("OneHot", np.array([-0.9, 2.5, -3, 2.0**32, np.nan, 1e-300]), f32(3), i64([2, 5])),
}


@pytest.mark.parametrize("path", PATHS)
def test_kernel_paths(path, on_kernels):
    verdict = on_kernels(PATHS[path], "baseline")
    assert verdict.status == "pass", verdict.message


@pytest.mark.parametrize(("dtype", "index_dtype"), [("float32", "int64"), ("uint8", "int32"), ("float64", "int64")])
@pytest.mark.parametrize("length", [257, 1500])
def test_scatter_along_rows_in_workgroup_memory(engine, dtype, index_dtype, length):
    indices = np.random.default_rng(0).integers(-length, length, (3, 700)).astype(index_dtype)
    case = node("ScatterElements", noise(3, length, dtype=dtype), indices, noise(3, 700, dtype=dtype, seed=1), axis=-1)
    evaluation = engine.verify(case, BuiltInSpec(device="baseline"))
    assert (evaluation.verdict.status, [step.label for step in evaluation.program.passes]) == ("pass", ["scatter_rows"])
