"""Upsample and GridSample. Resize and Pad are held to their definitions in tests/oracle/test_exact_definitions.py."""

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.oracle.core.operator import resolve
from tests.support import f32, node, noise, verdict_on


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
