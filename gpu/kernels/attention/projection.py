"""The product that gives some operators their queries, keys and values."""

import math

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.gpu.kernels.integer_products.centring import centred
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import Product, Span
from opverify.oracle.core.node import Node
from opverify.oracle.ops.attention.description import Projection


def project(build: Builder, node: Node, projection: Projection) -> Storage:
    """[token, column], in float32."""
    depth, columns = node.input(projection.weights).shape
    shape = (math.prod(node.input(projection.input).shape[:-1]), columns)
    if not projection.is_quantised:
        return _product(build, build.input(projection.input), build.input(projection.weights), shape, depth, "float32")

    x = _centred(build, node, projection.input, "input_zero_point")
    weights = _centred(build, node, projection.weights, "weight_zero_point")
    totals, scaled = _product(build, x, weights, shape, depth, "int32"), build.scratch("float32", math.prod(shape))
    scales = [
        Operand.broadcast(build.input(name), node.input(name).shape, shape) for name in ("input_scale", "weight_scale")
    ]
    apply(build, "f32(a) * (b * c)", [Operand.broadcast(totals, shape, shape), *scales], scaled, shape)
    return scaled


def _centred(build: Builder, node: Node, levels: str, zero: str) -> Storage:
    if node.optional(zero) is None:
        return build.input(levels)
    return centred(build, build.input(levels), node.input(levels).shape, build.input(zero), node.input(zero).shape)


def _product(build: Builder, x: Storage, weights: Storage, shape: tuple[int, int], depth: int, dtype: str) -> Storage:
    tokens, columns = shape
    y = build.scratch(dtype, tokens * columns)
    product = Product(
        {"a": x, "b": weights, "y": y},
        batch=[],
        rows=[Span(tokens, {"a": depth, "y": columns})],
        columns=[Span(columns, {"b": 1, "y": 1})],
        inner=[Span(depth, {"a": 1, "b": columns})],
    )
    multiply(build, product)
    return y
