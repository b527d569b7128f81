"""Upsample, GridSample, AffineGrid and RoiAlign.

Resize and Pad are held to their definitions in tests/oracle/test_exact_definitions.py.
"""

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.oracle.core.operator import resolve
from tests.support import assert_refused, causes_of, f32, i64, node, noise, right, verdict_on


def bilinear(x, grid, shift=0.0):
    """In float32, with border padding."""
    lengths = f32(x.shape[:1:-1])
    at = np.clip(((grid[0] + 1) * lengths - 1) / 2 + np.float32(shift), 0, lengths - 1)
    low = np.minimum(at.astype(int), lengths.astype(int) - 2)
    (u, v), (left, top) = np.moveaxis(f32(at - low), -1, 0), np.moveaxis(low, -1, 0)
    upper, lower = (x[..., row, left] * (1 - u) + x[..., row, left + 1] * u for row in (top, top + 1))
    return upper + (lower - upper) * v


def test_upsample_starts_from_the_corner():
    case = node("Upsample", f32([0, 4]), opset=7, scales=[2.0], mode="linear")
    assert verdict_on(case, f32([0, 2, 4, 4])).status == "pass"
    assert verdict_on(case, f32([0, 1, 3, 4])).status == "fail"


@pytest.mark.parametrize("side", [5, 512])
def test_grid_sample_allows_float32_coordinates_and_no_coarser(side):
    x = noise(1, 2, side, side + 1)
    grid = np.random.default_rng(1).uniform(-1.1, 1.1, (1, 40, 50, 2)).astype(np.float32)
    case = node("GridSample", x, grid, padding_mode="border")
    assert verdict_on(case, bilinear(x, grid)).status == "pass"
    assert verdict_on(case, bilinear(x, grid, shift=1 / 512)).status == "fail"
    assert verdict_on(case, bilinear(x, f32(grid.astype(np.float16)))).status == "fail"


def test_nearest_breaks_exact_ties_to_even(on_kernels):
    case = node("GridSample", f32([[[1, 2, 3, 4]]]), f32([[[-0.5], [0], [0.5], [np.inf]]]), mode="nearest")
    assert verdict_on(case, f32([[[1, 3, 3, 0]]])).status == "pass"
    assert verdict_on(case, f32([[[2, 3, 4, 0]]])).outputs[0].diff.mismatches == 2
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize(
    ("case", "field"),
    [
        (node("Upsample", noise(4), f32([0.5]), opset=9), "inputs[1]"),
        (node("GridSample", noise(1, 1, 4), noise(1, 3, 2)), "inputs[1]"),
        (node("GridSample", noise(1, 1, 0), noise(1, 3, 1)), "inputs[0]"),
        (node("GridSample", noise(1, 1, 4), noise(1, 3, 1), mode="bilinear"), "attributes.mode"),
    ],
)
def test_invalid_cases_name_their_field(case, field):
    with pytest.raises(InvalidCase) as raised:
        resolve(case)
    assert raised.value.field == field


THETA, GRID_SIZE = noise(2, 2, 3), i64([2, 1, 3, 4])
RAMP = f32([[[[0, 10, 20, 30]]]])
MAPS, REGIONS, IMAGES = noise(2, 3, 9, 9), f32([[1, 2, 7.5, 6.5], [0.5, 3, 5, 8.5]]), i64([1, 0])


def grid(theta=THETA, size=GRID_SIZE, **attributes):
    return node("AffineGrid", theta, size, **attributes)


def aligned(x=MAPS, regions=REGIONS, images=IMAGES, **attributes):
    return node("RoiAlign", x, regions, images, **attributes)


def on_ramp(start, stop, **attributes):
    return aligned(RAMP, f32([[start, 0, stop, 1]]), i64([0]), **attributes)


def test_affine_grid_lists_the_last_axis_first():
    theta = f32([[[1, 0, 10], [0, 2, 0]]])
    assert right(grid(theta, i64([1, 1, 1, 2]))).tolist() == [[[[9.5, 0], [10.5, 0]]]]
    lone = grid(theta, i64([1, 1, 1, 2]), align_corners=1)
    assert right(lone).tolist() == [[[[9, -2], [11, -2]]]]
    assert verdict_on(lone, f32([[[[9, 0], [11, 0]]]])).readings == ["lone_corner_at_centre"]


def test_a_grid_that_adds_up_its_steps_takes_a_reading():
    positions = np.cumsum(f32([-1] + [2 / 2999] * 2999))
    case = grid(f32([[[1, 0, 0], [0, 0, 0]]]), i64([1, 1, 2, 3000]), align_corners=1)
    output = np.broadcast_to(np.stack([positions, positions * 0], -1), (1, 2, 3000, 2))
    assert verdict_on(case, output).readings == ["accumulated_grid"]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (on_ramp(1, 2.5), 12.5),
        (on_ramp(1, 2.5, opset=10), 17.5),
        (on_ramp(3.25, 5.25, sampling_ratio=2), 15),
        (on_ramp(2, 1), 0),
        (on_ramp(1.25, 2.25, sampling_ratio=1, mode="max"), 7.5),
    ],
)
def test_roi_align_worked_out_from_the_definition(case, expected, on_kernels):
    assert right(case).item() == expected
    assert on_kernels(case).status == "pass"


def test_the_maximum_of_whole_samples_takes_a_reading():
    case = on_ramp(1.25, 2.25, sampling_ratio=1, mode="max")
    assert verdict_on(case, f32([[[[12.5]]]])).readings == ["max_of_samples"]


@pytest.mark.parametrize(("side", "allowed"), [(4, [2, 3]), (3.99, [2]), (4.01, [3])])
def test_only_a_bin_of_a_whole_size_may_take_one_more_sample(side, allowed):
    region = {"regions": f32([[0, 0, side, side]]) + 1.125, "images": i64([0]), "output_height": 2, "output_width": 2}
    outputs = {count: right(aligned(**region, sampling_ratio=count)) for count in range(1, 5)}
    assert [count for count, output in outputs.items() if verdict_on(aligned(**region), output).ok] == allowed


def test_a_bin_of_more_samples_than_one_loop_may_take(on_kernels):
    case = aligned(noise(1, 2, 300, 300), f32([[0, 0, 299.5, 298.5]]), i64([0]))
    assert on_kernels(case, "baseline").status == "pass"


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (grid(size=i64([2, 3, 4])), "inputs[1]", "[N, C, H, W]"),
        (grid(size=i64([3, 1, 3, 4])), "inputs[0]", "[3, 2, 3]"),
        (aligned(images=i64([0, 2])), "inputs[2]", "2 is out of range"),
        (aligned(regions=REGIONS * np.inf), "inputs[1]", "finite"),
        (aligned(regions=REGIONS * 1e6), "inputs[1]", "above the limit"),
        (aligned(output_width=0), "attributes.output_width", "at least 1"),
    ],
)
def test_refusals_of_grids_and_regions(case, field, cause):
    assert_refused(case, field, cause)


@pytest.mark.parametrize(
    ("case", "computed", "cause"),
    [
        (grid(), grid(THETA[..., [1, 0, 2]]), "axes_swapped"),
        (grid(), grid(THETA * f32([1, 1, 0])), "translation_ignored"),
        (grid(), grid(np.concatenate([THETA[..., :2].mT, THETA[..., 2:]], -1)), "operand_transposed"),
        (grid(), grid(THETA[[0, 0]]), "first_batch_reused"),
        (aligned(), aligned(regions=REGIONS[:, [1, 0, 3, 2]]), "axes_swapped"),
        (aligned(), aligned(images=IMAGES * 0), "first_batch_reused"),
        (aligned(), aligned(opset=10), "wrong_coordinate_transformation_mode"),
    ],
)
def test_the_faults_of_grids_and_regions_are_named(case, computed, cause):
    assert causes_of(case, right(computed)) == [cause]
