"""Conv and ConvTranspose: matrix products, unless each output channel reads only one input channel."""

import math
from collections.abc import Mapping

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import Product, Span
from opverify.gpu.kernels.windows.combiner import Combiner
from opverify.gpu.kernels.windows.sliding import slide_windows, spread_windows
from opverify.oracle.ops.products.conv import Conv, Convolution, ConvTranspose
from opverify.types.dtypes import Array

_FEWEST_FILTERS = 8
"""With fewer for each input channel, a depthwise convolution is not worth a matrix product."""


@kernel(Conv, without=["float64"])
def conv(op: Conv, build: Builder) -> None:
    """The rows of the product are a group's filters, and its columns are the windows, which are read in place."""
    filters, depth = op.w.shape[0] // op.groups, op.w.shape[1]  # A group's output and input channels.
    if depth == 1 and filters < _FEWEST_FILTERS:
        slide_windows(build, op.slides, _depthwise(op, build, filters))
        return
    plane, points = math.prod(op.spatial), math.prod(slide.count for slide in op.slides)
    padded = [axis for axis, slide in enumerate(op.slides) if slide.before or slide.after]
    # A window of one element, without padding, needs no table: its terms are a plane apart.
    taps = _taps(op, padded) if op.terms and (padded or op.terms > depth) else None
    product = Product(
        {"a": build.input(1), "b": build.input(0), "y": build.output(), **_bias(op, build, "c")},
        batch=[Span(op.groups, {"a": filters * op.terms, "b": depth * plane, "y": filters * points, "c": filters})],
        rows=[Span(filters, {"a": op.terms, "y": points, "c": 1})],
        columns=_window_spans(op, padded),
        inner=[Span(op.terms, {"a": 1, "b": plane if taps is None else 0})],
        taps=taps,
        padded=[op.spatial[axis] for axis in padded],
    )
    multiply(build, product)


def _window_spans(op: Conv, padded: list[int]) -> list[Span]:
    """The images, and then the windows along each axis."""
    spans = [Span(op.x.shape[0], {"b": math.prod(op.x.shape[1:]), "y": math.prod(op.outputs[0].shape[1:])})]
    for axis, slide in enumerate(op.slides):
        strides = {
            "b": slide.stride * math.prod(op.spatial[axis + 1 :]) % 2**32,
            "y": math.prod(later.count for later in op.slides[axis + 1 :]),
        }
        if axis in padded:
            strides[f"at{padded.index(axis)}"] = slide.stride
        spans.append(Span(slide.count, strides))
    return spans


def _taps(op: Conv, padded: list[int]) -> Array:
    """The table that Product.taps describes."""
    channels, *taps_by_axis = np.indices(op.w.shape[1:]).reshape(-1, op.terms)
    positions = [taps * slide.dilation - slide.before for taps, slide in zip(taps_by_axis, op.slides, strict=True)]
    strides = [math.prod(op.spatial[axis + 1 :]) for axis in range(len(op.slides))]
    offsets = channels * math.prod(op.spatial) + np.dot(strides, positions)
    return np.stack([offsets, *(positions[axis] for axis in padded)], 1)


@kernel(ConvTranspose, without=["float64"])
def conv_transpose(op: ConvTranspose, build: Builder) -> None:
    """Multiplies each input position by every tap, then adds up what lands on each output."""
    images, channels = op.x.shape[:2]
    depth, plane, rows = channels // op.groups, math.prod(op.spatial), math.prod(op.w.shape[1:])
    if depth == 1:
        spread_windows(build, op.slides, _depthwise(op, build, op.w.shape[1]))
        return
    products = build.scratch("float32", images * op.groups * rows * plane)
    product = Product(
        {"a": build.input(1), "b": build.input(0), "y": products},
        batch=[Span(op.groups, {"a": depth * rows, "b": depth * plane, "y": rows * plane})],
        rows=[Span(rows, {"a": 1, "y": plane})],
        columns=[Span(images, {"b": channels * plane, "y": op.groups * rows * plane}), Span(plane, {"b": 1, "y": 1})],
        inner=[Span(depth, {"a": rows, "b": plane})],
    )
    multiply(build, product)
    tensors = {"x": products, **_bias(op, build, "bias")}
    spread_windows(build, op.slides, Combiner("columns", tensors, {"channels": op.outputs[0].shape[1]}))


def _bias(op: Convolution, build: Builder, name: str) -> Mapping[str, Storage]:
    return {name: build.input(2)} if op.addend else {}


def _depthwise(op: Convolution, build: Builder, filters: int) -> Combiner:
    tensors = {"x": build.input(0), "w": build.input(1), **_bias(op, build, "bias")}
    return Combiner("weighted", tensors, {"channels": op.outputs[0].shape[1], "filters": filters})
