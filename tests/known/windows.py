"""The pools and Col2Im."""

import numpy as np

from opverify import Tensor
from opverify.types.dtypes import is_float
from tests.known import Excepted, PeerFault
from tests.known.conditions import (
    has_non_finite,
    where_attributes,
)
from tests.support import example, f32, i64

POOLS = ("MaxPool", "AveragePool", "LpPool")


def has_dilated_blocks_off_the_plane(op, attributes):
    return len(op.slides) != 2 and any(each.kernel > 1 and each.dilation > 1 for each in op.slides)


def line(*values):
    return f32([[values]])


def with_indices(case, indices):
    case.output_count = 2
    case.expected.append(Tensor.from_numpy(i64(indices)))
    return case


def is_same(attributes):
    return attributes["auto_pad"].startswith("SAME")


def slack(slide):
    """How far the padded axis reaches past its last window."""
    reach = (slide.count - 1) * slide.stride + (slide.kernel - 1) * slide.dilation + 1
    return slide.before + slide.length + slide.after - reach


def has_window_of_padding(op):
    return any(not each.sizes(slice(0, each.count)).all() for each in op.slides)


def has_lowest_window(op):
    """One whose maximum is the lowest value of its type, or would be without its NaNs."""
    x = op.x.numpy().astype(float)
    lowest = -np.inf if is_float(op.x.dtype) else np.iinfo(op.x.dtype).min
    whole = tuple(slice(0, length) for length in op.outputs[0].shape)
    return x.size and (op.fold(whole, x[op.reach(whole)], np.fmax, lowest) == lowest).any()


def has_unit_steps(op):
    return all(each.stride == each.dilation == 1 for each in op.slides)


ONNXRUNTIME = [
    PeerFault(
        "onnxruntime",
        "a pool's auto_pad leaves out the dilations",
        where_attributes(
            POOLS, lambda op, a: is_same(a) and any(each.dilation > 1 < each.kernel for each in op.slides)
        ),
        example([[[2, 3, 4, 3]]], "MaxPool", line(1, 2, 3, 4), kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER"),
    ),
    PeerFault(
        "onnxruntime",
        "MaxPool starts from the lowest finite value, and never names it",
        where_attributes(["MaxPool"], lambda op, a: has_lowest_window(op)),
        example([[[-np.inf]]], "MaxPool", line(-np.inf, -np.inf), kernel_shape=[2]),
    ),
    PeerFault(
        "onnxruntime",
        "a NaN before the padding makes float32 MaxPool give the lowest finite value",
        where_attributes(
            ["MaxPool"],
            lambda op, a: op.x.dtype == "float32" and any(a.get("pads") or []) and np.isnan(op.x.numpy()).any(),
        ),
        example(
            [[[[3, np.nan, np.nan]]]], "MaxPool", line(1, 2, 3, np.nan)[None], kernel_shape=[1, 3], pads=[0, 0, 0, 1]
        ),
    ),
    PeerFault(
        "onnxruntime",
        "a NaN makes float16 MaxPool forget the elements before it",
        where_attributes(["MaxPool"], lambda op, a: op.x.dtype == "float16" and np.isnan(op.x.numpy()).any()),
        example([[[[np.nan]]]], "MaxPool", np.float16([[[[5, 1], [np.nan, 2]]]]), kernel_shape=[2, 2]),
    ),
]
REFERENCE = [
    PeerFault(
        "reference",
        "the overhang of ceil_mode is spread over both ends, and counted",
        where_attributes(POOLS[1:], lambda op, a: any(slack(each) < 0 for each in op.slides)),
        # There are no pads to include, so the last window holds one element.
        example(
            [[[3, 6]]], "AveragePool", line(2, 4, 6), kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1
        ),
    ),
    PeerFault(
        "reference",
        "a NaN is taken for padding",
        where_attributes(POOLS[1:], lambda op, a: has_non_finite(op.x) and not a.get("count_include_pad")),
        example([[[np.nan]]], "AveragePool", line(1, np.nan), kernel_shape=[2]),
    ),
    PeerFault(
        "reference",
        "MaxPool with unit steps misplaces its pads and its indices",
        where_attributes(
            ["MaxPool"],
            lambda op, a: has_unit_steps(op) and (len(op.outputs) == 2 or any(n.before or n.after for n in op.slides)),
        ),
        with_indices(example([[[2], [4]]], "MaxPool", f32([[[2], [4]]]), kernel_shape=[1]), [[[0], [1]]]),
    ),
    PeerFault(
        "reference",
        "MaxPool rounds down and pads at the end for SAME_LOWER",
        where_attributes(["MaxPool"], lambda op, a: a["auto_pad"] == "SAME_LOWER" and not has_unit_steps(op)),
        example([[[1, 3]]], "MaxPool", line(1, 2, 3), kernel_shape=[2], strides=[2], auto_pad="SAME_LOWER"),
    ),
    PeerFault(
        "onnxruntime",
        "Col2Im on one or three axes reads its rows as if each block were as large as its dilated extent",
        where_attributes(["Col2Im"], has_dilated_blocks_off_the_plane),
        example([[[1, 0, 2], [3, 0, 4]]], "Col2Im", f32([[[1], [2], [3], [4]]]), i64([3]), i64([2]), dilations=[2]),
    ),
]
PEER_FAULTS = ONNXRUNTIME + REFERENCE
EXCEPTIONS = [
    Excepted(
        "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        "error",
        "Its expected values come from onnx.reference, which counts the overhang of ceil_mode as padding although the "
        "node has no pads. ONNX Runtime does not; the fault is shown above.",
    ),
]
