"""DeformConv: one pass lays the samples out as the columns of a matrix, and a product follows."""

import math

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import Product, Span
from opverify.oracle.ops.products.deform_conv import DeformConv

_CHANNELS_AT_ONCE = 8
"""These share one invocation's work on the offsets."""


@kernel(DeformConv, without=["float64"])
def deform_conv(op: DeformConv, build: Builder) -> None:
    images, filters, *windows = op.outputs[0].shape
    points, taps, members = math.prod(windows), math.prod(op.kernel), op.channels // op.offset_groups
    columns = build.scratch("float32", images * op.channels * taps * points)
    runs = math.ceil(members / _CHANNELS_AT_ONCE)
    sources = {"x": "X", "offset": "offset"} | ({"mask": "mask"} if op.node.optional("mask") else {})
    build.dispatch(
        "deformed_samples",
        images * op.offset_groups * runs * taps * points,
        {name: build.input(formal).read() for name, formal in sources.items()} | {"y": columns.write()},
        {
            "points": points,
            "taps": taps,
            "runs": runs,
            "members": members,
            "plane": math.prod(op.spatial),
            "windows": windows,
            "length": op.spatial,
            "kernel": op.kernel,
            "stride": [slide.stride for slide in op.slides],
            "dilation": [slide.dilation for slide in op.slides],
            "before": [slide.before for slide in op.slides],
        },
        rank=len(windows),
        channels_at_once=_CHANNELS_AT_ONCE,
    )
    rows = filters // op.groups
    product = Product(
        {"a": build.input("W"), "b": columns, "y": build.output()} | ({"c": build.input("B")} if op.addend else {}),
        batch=[Span(op.groups, {"a": rows * op.terms, "b": op.terms * points, "y": rows * points, "c": rows})],
        rows=[Span(rows, {"a": op.terms, "y": points, "c": 1})],
        columns=[
            Span(images, {"b": op.channels * taps * points, "y": filters * points}),
            Span(points, {"b": 1, "y": 1}),
        ],
        inner=[Span(op.terms, {"a": 1, "b": points})],
    )
    multiply(build, product)
