"""Resize, GridSample, AffineGrid and RoiAlign."""

import numpy as np

from opverify.oracle.core.operator import resolve
from opverify.types.dtypes import is_float
from tests.known import PeerFault
from tests.known.conditions import (
    diagnosed,
    has_non_finite,
    where_attributes,
)
from tests.support import example, f32, i64


def resize_where(condition):
    return lambda case, verdict: case.op == "Resize" and condition(case, case.attributes, case.inputs[0])


def transform(attributes):
    return attributes.get("coordinate_transformation_mode")


def has_whole_coordinate(case):
    axes = [each.axis for each in resolve(case).filters.values()]
    return any((axis.locate(np.arange(axis.resized))[1] == 0).any() for axis in axes)


def moves_an_outer_axis(case):
    return any(resolve(case).remap.sources[:-2])


def keeps_an_axis_length(case):
    operator = resolve(case)
    pairs = zip(operator.x.shape, operator.outputs[0].shape, operator.remap.sources, strict=True)
    return any(length == resized and sources for length, resized, sources in pairs)


CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}
PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "with sizes, a tie is lost to float32",
        diagnosed("tie_lost_to_float32"),
        example([0, 2, 3, 5, 7, 8], "Resize", f32(range(10)), None, None, i64([6]), nearest_mode="floor"),
    ),
    PeerFault(
        "onnxruntime",
        "an axis that keeps its length is copied, whatever its roi or coordinate mode",
        resize_where(
            lambda case, a, x: (
                transform(a) in (CROP["coordinate_transformation_mode"], "tf_half_pixel_for_nn")
                and keeps_an_axis_length(case)
            )
        ),
        example([[2, 4]], "Resize", f32([[0, 4]]), f32([0, 0.5, 1, 1]), f32([1, 1]), mode="linear", **CROP),
    ),
    PeerFault(
        "onnxruntime",
        "the aspect ratio policy skips axes given as negative",
        resize_where(
            lambda case, a, x: min(a.get("axes", [0])) < 0 and a.get("keep_aspect_ratio_policy", "stretch") != "stretch"
        ),
        example([[1, 1]], "Resize", f32([[1]]), None, None, i64([2]), axes=[-1], keep_aspect_ratio_policy="not_larger"),
    ),
    PeerFault(
        "onnxruntime",
        "antialias on integers clamps at 0, and rounds after each axis",
        resize_where(lambda case, a, x: a.get("antialias") and "int" in x.dtype),
        example([[-3, -3]], "Resize", np.array([[-3]], np.int8), None, f32([1, 2]), mode="linear", antialias=1),
    ),
    PeerFault(
        "onnxruntime",
        "cubic on channels-last integers does the same without antialias",
        resize_where(lambda case, a, x: a["mode"] == "cubic" and "int" in x.dtype and moves_an_outer_axis(case)),
        example(
            np.full((1, 2, 1, 1), -3),
            "Resize",
            np.full((1, 1, 1, 1), -3, np.int8),
            None,
            f32([1, 2, 1, 1]),
            mode="cubic",
        ),
    ),
    PeerFault(
        "onnxruntime",
        "a crop of channels-last data is extrapolated in the wrong places",
        resize_where(
            lambda case, a, x: (
                transform(a) == "tf_crop_and_resize"
                and moves_an_outer_axis(case)
                and (a.get("antialias") or a["mode"] == "cubic")
            )
        ),
        example(
            np.reshape([1, 1, 9, 9, 9, 9], (1, 1, 3, 2)),
            "Resize",
            np.ones((1, 2, 2, 2), np.float32),
            f32([0, 0, 0, 0, 1, 1, 4, 1]),
            None,
            i64([1, 1, 3, 2]),
            mode="linear",
            antialias=1,
            extrapolation_value=9.0,
            **CROP,
        ),
    ),
    PeerFault(
        "reference",
        "an infinity becomes the largest finite float, and even nearest multiplies it by 0",
        resize_where(lambda case, a, x: has_non_finite(x)),
        example([np.inf], "Resize", f32([np.inf]), None, f32([1])),
    ),
    PeerFault(
        "reference",
        "64-bit integers pass through float64",
        resize_where(lambda case, a, x: x.dtype.endswith("int64") and np.abs(x.numpy().astype(float)).max() >= 2**53),
        example([2**53 + 1] * 2, "Resize", i64([2**53 + 1]), None, f32([2])),
    ),
    PeerFault(
        "reference",
        "a coordinate within an ulp of a whole number takes its weights from one side and its taps from the other",
        resize_where(
            lambda case, a, x: (
                a["mode"] != "nearest"
                and transform(a) in ("half_pixel_symmetric", "tf_crop_and_resize")
                and has_whole_coordinate(case)
            )
        ),
        example(
            [1, 3, 5],
            "Resize",
            f32(range(7)),
            None,
            f32([0.5]),
            mode="linear",
            coordinate_transformation_mode="half_pixel_symmetric",
        ),
    ),
    PeerFault(
        "reference",
        "a tie is lost to float64",
        diagnosed("tie_lost_to_float32"),
        example([0, 0, 1, 2, 3, 3, 4, 5, 6], "Resize", f32(range(7)), None, None, i64([9]), nearest_mode="floor"),
    ),
    PeerFault(
        "reference",
        "GridSample truncates its weights for integers",
        where_attributes(["GridSample"], lambda op, a: not is_float(op.x.dtype) and op.width > 1),
        example([[[15]]], "GridSample", np.int32([[[10, 20]]]), f32([[[0]]]), opset=20),
    ),
    PeerFault(
        "reference",
        "RoiAlign shifts by half a pixel at opset 10, which has no such mode",
        where_attributes(["RoiAlign"], lambda op, a: op.node.version == 10),
        example([[[[1.5]]]], "RoiAlign", f32([[[[0, 1, 2, 3]]]]), f32([[1, 0, 2, 1]]), i64([0]), opset=10),
    ),
    PeerFault(
        "onnxruntime",
        "float16 AffineGrid runs ONNX's function, which divides by 0 to align the corners of an axis of length 1",
        where_attributes(
            ["AffineGrid"], lambda op, a: op.theta.dtype == "float16" and op.aligns_corners and 1 in op.lengths
        ),
        example(
            [[[[-1, 0], [1, 0]]]] * 2,
            "AffineGrid",
            np.float16([[[1, 0, 0], [0, 0, 0]]] * 2),
            i64([2, 1, 1, 2]),
            opset=20,
            align_corners=1,
        ),
    ),
]
