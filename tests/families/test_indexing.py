"""Gathers, scatters and selections: what is caught, what is refused, and every path through their kernels."""

from itertools import permutations

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.oracle.core.operator import resolve
from opverify.types.candidate import BuiltInSpec
from tests.support import assert_refused, causes_of, f32, i64, node, noise, right, verdict_on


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


def test_another_duplicate_combines_with_other_readings():
    case = node("ScatterElements", f32([[1, 2], [3, 1e-39]]), i64([[0], [0]]), f32([[7], [8]]))
    assert sorted(verdict_on(case, f32([[7, 2], [3, 0]])).readings) == ["any_duplicate", "flush_subnormals"]
    assert verdict_on(case, f32([[np.nan, 2], [3, 0]])).status == "fail"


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


def suppression(boxes, scores, threshold=0.5, least_score=None, most=99):
    least = None if least_score is None else f32(least_score)
    return node("NonMaxSuppression", f32([boxes]), f32([[scores]]), i64(most), f32(threshold), least)


def selection(*boxes):
    return i64([[0, 0, box] for box in boxes]).reshape(-1, 3)


def strips(*starts, length=4):
    return [[0, start, 1, start + length] for start in starts]


CHAIN = suppression(strips(0, 1, 2, 9), [4, 3, 2, 1])
# Each box of the first three overlaps the next by exactly a half.
AT_THRESHOLD = suppression(strips(0, 1, 2, 9, length=3), [4, 3, 2, 1])
CHOICES = {
    "none": (CHAIN, [(0, 2, 3)]),
    "equal scores": (suppression(strips(0, 1, 2, 9), [4, 4, 2, 1]), [(0, 2, 3), (1, 3)]),
    "equal scores and a limit": (suppression(strips(0, 9, 20, 30), [4, 1, 1, 0], most=2), [(0, 1), (0, 2)]),
    "overlaps at the threshold": (AT_THRESHOLD, [(0, 1, 2, 3), (0, 1, 3), (0, 2, 3)]),
    "overlaps just below it": (suppression(strips(0, 1, 2, 9, length=3), [4, 3, 2, 1], 0.50001), [(0, 1, 2, 3)]),
    "overlaps just above it": (suppression(strips(0, 1, 2, 9, length=3), [4, 3, 2, 1], 0.49999), [(0, 2, 3)]),
    "touching boxes": (suppression(strips(0, 4, 7.999, 20), [4, 3, 2, 1], 0), [(0, 1, 3)]),
    "a score of NaN": (suppression(strips(0, 9, 1, 1), [2, np.nan, 1, 0]), [(0,), (0, 1), (1, 0)]),
}


@pytest.mark.parametrize("choice", CHOICES)
def test_suppression_allows_its_free_choices_and_no_other_selection(choice, on_kernels):
    case, allowed = CHOICES[choice]
    every = (boxes for count in range(5) for boxes in permutations(range(4), count))
    assert {boxes for boxes in every if verdict_on(case, selection(*boxes)).ok} == set(allowed)
    assert right(case).tolist() == selection(*allowed[0]).tolist()
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize(
    "output", [selection(0, 2, 3, 3), selection(0, 2, 4), selection(0, 2, -1), selection(0, 2, 3) + 1, f32([0])]
)
def test_a_selection_that_names_no_box_or_one_twice_fails(output):
    assert verdict_on(CHAIN, output).status == "fail"


def test_a_score_at_the_threshold_is_kept_only_by_a_reading(on_kernels):
    case = suppression(strips(0, 9), [2, 1], least_score=1)
    assert verdict_on(case, selection(0)).status == "pass"
    assert verdict_on(case, selection(0, 1)).readings == ["keeps_threshold_score"]
    assert on_kernels(case).status == "pass"


def test_suppression_reaches_across_tiles_without_a_limit(on_kernels):
    starts = np.random.default_rng(0).uniform(0, 9000, 5000)
    case = suppression(strips(*starts), noise(5000), most=1 << 62)
    assert len(right(case)) > 2048
    assert on_kernels(case, "baseline").status == "pass"


def unique(x, **attributes):
    return node("Unique", x, **attributes).model_copy(update={"output_count": 4})


def test_unique_merges_zeros_and_nans(on_kernels):
    case = unique(f32([np.nan, -0.0, 3, 0, -np.nan, -1]))
    assert verdict_on(case, f32([-1, 0, 3, np.nan]), i64([5, 1, 2, 0]), i64([3, 1, 2, 1, 3, 0]), i64([1, 2, 1, 2])).ok
    apart = f32([-1, 0, 3, np.nan, np.nan]), i64([5, 1, 2, 0, 4]), i64([3, 1, 2, 1, 4, 0]), i64([1, 2, 1, 1, 1])
    assert verdict_on(case, *apart).readings == ["distinct_nans"]
    assert on_kernels(case).status == "pass"


def test_unique_tells_long_slices_apart_by_their_last_element(on_kernels):
    x = np.tile(noise(70_001), (4, 1))
    x[2, -1] -= 1
    assert resolve(unique(x, axis=0)).answers()[2].rounded().tolist() == [1, 1, 0, 1]
    assert on_kernels(unique(x, axis=0), "baseline").status == "pass"


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_selecting_among_no_slices_or_empty_ones(shape, on_kernels):
    assert on_kernels(unique(noise(*shape), axis=0)).status == "pass"
    assert on_kernels(node("Compress", noise(*shape), np.ones(shape[0], bool), axis=0)).status == "pass"


CACHE, UPDATE, SEQUENCES = noise(2, 5, 3), noise(2, 2, 3, seed=1), noise(5, 2)
VALUES, STARTS = f32([3, -1, 3, 3, -2]), i64([1, 2])


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node("Compress", VALUES[:1], np.ones(2, bool)), "inputs[1]", "beyond the 1"),
        (node("Compress", VALUES, np.ones((1, 5), bool)), "inputs[1]", "rank 1"),
        (node("Unique", VALUES, axis=1), "attributes.axis", "out of range"),
        (suppression(strips(0), [1], threshold=1.5), "inputs[3]", "from 0 to 1"),
        (suppression(strips(0), [1, 2]), "inputs[1]", "[1, classes, 1]"),
        (node("TensorScatter", CACHE, UPDATE, i64([0, 4])), "inputs[2]", "4 is outside 0 to 3"),
        (node("TensorScatter", CACHE, UPDATE, i64([0, -1]), mode="circular"), "inputs[2]", "-1 is outside"),
        (node("TensorScatter", CACHE, UPDATE, axis=0), "attributes.axis", "batch axis"),
        (node("TensorScatter", UPDATE, CACHE), "inputs[1]", "shorter along axis 1"),
        (node("ReverseSequence", SEQUENCES, i64([1, 6])), "inputs[1]", "6 is outside 0 to 5"),
        (node("ReverseSequence", SEQUENCES, STARTS, batch_axis=0), "attributes.time_axis", "0 and 1"),
    ],
)
def test_refusals_of_selections_and_sequences(case, field, cause):
    assert_refused(case, field, cause)


def appended(cache, starts):
    return node("TensorScatter", cache, UPDATE, starts)


MISTAKEN = {
    "condition_misread": (node("Compress", VALUES, np.array([True, False])), [VALUES[[0, 2, 3, 4]]]),
    "last_of_duplicates": (unique(VALUES), [f32([-2, -1, 3]), i64([4, 1, 3]), i64([2, 1, 2, 2, 0]), i64([1, 1, 3])]),
    "only_neighbours_merged": (node("Unique", VALUES), [f32([3, -1, 3, -2])]),
    "compared_as_bits": (node("Unique", f32([-2, 3, -1])), [f32([3, -1, -2])]),
    "suppressed_boxes_suppress": (suppression(strips(0, 1, 2, 9, 12), [5, 4, 3, 2, 1]), [selection(0, 3, 4)]),
    "corners_not_ordered": (suppression([[9, 9, 5, 5], [9, 9, 5, 5]], [2, 1]), [selection(0, 1)]),
    "sides_one_longer": (suppression(strips(-9, -8, -7.1, length=2), [3, 2, 1], 0.4), [selection(0, 2)]),
    "cache_not_copied": (appended(CACHE, STARTS), [right(appended(CACHE * 0, STARTS))]),
    "first_batch_reused": (appended(CACHE, STARTS), [right(appended(CACHE, i64([1, 1])))]),
    "off_by_one": (appended(CACHE, STARTS), [right(appended(CACHE, STARTS + 1))]),
    "sequence_lens_ignored": (node("ReverseSequence", SEQUENCES, STARTS), [SEQUENCES[::-1].copy()]),
}


@pytest.mark.parametrize("cause", MISTAKEN)
def test_the_cause_is_named(cause):
    case, outputs = MISTAKEN[cause]
    assert causes_of(case, *outputs) == [cause]
