"""Resize, Pad, Upsample and GridSample, as image models use them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.rows import case, noise
from opverify.oracle.generation.generator import int64s
from opverify.types.case import Case
from opverify.types.dtypes import Array


def resize(name: str, shape: list[int], last_lengths: list[int], dtype: str = "float32", **attributes: Any) -> Case:
    sizes = int64s(shape[: -len(last_lengths)] + last_lengths)
    return case(name, "Resize", [noise(shape, dtype), None, None, sizes], **attributes)


def pad(name: str, shape: list[int], amounts: list[int], mode: str, dtype: str = "float32") -> Case:
    return case(name, "Pad", [noise(shape, dtype), int64s(amounts * 2)], mode=mode)


def _warp(images: int, side: int) -> Array:
    """A slight rotation and zoom, as a spatial transformer or an optical flow gives."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    return np.tile(np.stack([0.95 * x + 0.1 * y, 0.95 * y - 0.1 * x], -1).astype(np.float32), (images, 1, 1, 1))


def fixed_rows(for_cpu: bool) -> Iterator[Case]:
    def cut(batch: int, channels: int, *spatial: int) -> list[int]:
        return [1, min(channels, 8), *spatial] if for_cpu else [batch, channels, *spatial]

    floor: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    corners: dict[str, Any] = {"coordinate_transformation_mode": "align_corners"}
    pillow: dict[str, Any] = {"mode": "cubic", "antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    yield resize("nearest2x", cut(8, 256, 80, 80), [160, 160], **floor)
    yield resize("linear2x", cut(4, 64, 256, 256), [512, 512], mode="linear")
    yield resize("linear2x_f16", cut(4, 64, 256, 256), [512, 512], "float16", mode="linear")
    yield resize("linear_align", cut(8, 21, 65, 65), [513, 513], mode="linear", **corners)
    yield resize("linear_down", cut(8, 3, 1080, 1920), [640, 640], mode="linear")
    yield resize("cubic2x", cut(2, 3, 1080, 1920), [2160, 3840], mode="cubic")
    yield resize("aa_linear", cut(8, 3, 1080, 1920), [224, 224], mode="linear", antialias=1)
    yield resize("aa_cubic", cut(8, 3, 1080, 1920), [224, 224], **pillow)
    yield resize("trilinear", cut(1, 32, 64, 64, 64), [128, 128, 128], mode="linear")
    yield pad("pad_reflect", [8, 64, 256, 256], [0, 0, 3, 3], "reflect")
    yield pad("pad_const_f16", [8, 64, 256, 256], [0, 0, 1, 1], "constant", "float16")


def rows() -> Iterator[Case]:
    yield case("upsample_nearest", "Upsample", [noise([8, 256, 80, 80])], 7, scales=[1.0, 1.0, 2.0, 2.0])
    yield case("grid_sample", "GridSample", [noise([4, 64, 256, 256]), _warp(4, 256)])
    yield case("affine_grid", "AffineGrid", [noise([32, 2, 3]), int64s([32, 3, 512, 512])], 20)
    corners = np.sort(np.random.default_rng(1).uniform(0, 800, (256, 2, 2)), 1).reshape(-1, 4).astype(np.float32)
    regions = [noise([1, 256, 200, 200]), corners, np.zeros(len(corners), np.int64)]
    yield case("roi_align", "RoiAlign", regions, output_height=7, output_width=7, sampling_ratio=2, spatial_scale=0.25)
