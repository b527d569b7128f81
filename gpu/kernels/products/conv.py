"""Conv and ConvTranspose: matrix products, unless each output channel reads only one input channel."""

import math
from collections.abc import Mapping

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.products.activation import activated
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import Product, Span
from opverify.gpu.kernels.windows.combiner import Combiner
from opverify.gpu.kernels.windows.sliding import slide_windows, spread_windows
from opverify.oracle.ops.products.conv import Conv, Convolution, ConvTranspose, ForwardConvolution
from opverify.types.dtypes import Array, is_float

_FEWEST_FILTERS = 8
"""With fewer for each input channel, a depthwise convolution is not worth a matrix product."""


@kernel(Conv, without=["float64"])
def conv(op: Conv, build: Builder) -> None:
    with activated(op, build) as sums:
        convolve(op, build, build.input(0), build.input(1), sums, bias_of(op, build))


def bias_of(op: Convolution, build: Builder) -> Storage | None:
    return build.input(op.addend.position) if op.addend else None


def is_depthwise(op: ForwardConvolution) -> bool:
    """Whether each window is summed by itself, and not in a matrix product."""
    return op.w.shape[1] == 1 and op.w.shape[0] // op.groups < _FEWEST_FILTERS


def convolve(op: ForwardConvolution, build: Builder, x: Storage, w: Storage, y: Storage, bias: Storage | None) -> None:
    """x and y have their channels first. Integers always take the matrix product.

    Its rows are a group's filters, and its columns are the windows, which are read in place.
    """
    filters, depth = op.w.shape[0] // op.groups, op.w.shape[1]  # A group's output and input channels.
    if is_depthwise(op) and is_float(x.dtype):
        slide_windows(build, op.slides, _depthwise(op, filters, x, w, y, bias))
        return
    plane, points = math.prod(op.spatial), math.prod(slide.count for slide in op.slides)
    padded = [axis for axis, slide in enumerate(op.slides) if slide.before or slide.after]
    # A window of one element, without padding, needs no table: its terms are a plane apart.
    taps = _taps(op, padded) if op.terms and (padded or op.terms > depth) else None
    product = Product(
        {"a": w, "b": x, "y": y, **_named("c", bias)},
        batch=[Span(op.groups, {"a": filters * op.terms, "b": depth * plane, "y": filters * points, "c": filters})],
        rows=[Span(filters, {"a": op.terms, "y": points, "c": 1})],
        columns=_window_spans(op, padded),
        inner=[Span(op.terms, {"a": 1, "b": plane if taps is None else 0})],
        taps=taps,
        padded=[op.spatial[axis] for axis in padded],
    )
    multiply(build, product)


def _window_spans(op: ForwardConvolution, padded: list[int]) -> list[Span]:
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


def _taps(op: ForwardConvolution, padded: list[int]) -> Array:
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
    x, w, bias = build.input(0), build.input(1), bias_of(op, build)
    if depth == 1:
        spread_windows(build, op.slides, _depthwise(op, op.w.shape[1], x, w, build.output(), bias))
        return
    products = build.scratch("float32", images * op.groups * rows * plane)
    product = Product(
        {"a": w, "b": x, "y": products},
        batch=[Span(op.groups, {"a": depth * rows, "b": depth * plane, "y": rows * plane})],
        rows=[Span(rows, {"a": 1, "y": plane})],
        columns=[Span(images, {"b": channels * plane, "y": op.groups * rows * plane}), Span(plane, {"b": 1, "y": 1})],
        inner=[Span(depth, {"a": rows, "b": plane})],
    )
    multiply(build, product)
    tensors = {"x": products, **_named("bias", bias)}
    spread_windows(build, op.slides, Combiner("columns", tensors, {"channels": op.outputs[0].shape[1]}))


def _named(name: str, tensor: Storage | None) -> Mapping[str, Storage]:
    return {name: tensor} if tensor else {}


def _depthwise(op: Convolution, filters: int, x: Storage, w: Storage, y: Storage, bias: Storage | None) -> Combiner:
    """`filters` are those of one input channel."""
    tensors = {"x": x, "w": w, **_named("bias", bias)}
    return Combiner("weighted", tensors, {"channels": op.groups * filters, "filters": filters}, target=y)
