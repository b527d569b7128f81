"""The elementwise operators that fuse a bias, an activation and a gate."""

import math
from dataclasses import replace

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.formulas import FUNCTIONS, map_operands, operands_of
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import Product, Span
from opverify.oracle.ops.elementwise.fused import BiasAdd, BiasedGelu, BiasSplitGelu, GatedAdd, SwiGLU


@kernel(BiasedGelu, without=["float64"])
def biased_gelu(op: BiasedGelu, build: Builder) -> None:
    function = "tanh_gelu" if op.approximate == "tanh" else "gelu"
    if len(op.operands) == 1:
        map_operands(op, build, f"{function}(a)", FUNCTIONS)
        return
    # Rows as long as the bias. The last may be cut short.
    x, bias = build.input(0), build.input(1)
    operands, shape = [Operand(x, (bias.size, 1)), Operand(bias, (0, 1))], (math.ceil(x.size / bias.size), bias.size)
    apply(build, f"{function}(a + b)", operands, build.output(), shape, libraries=FUNCTIONS)


@kernel(BiasAdd)
def bias_add(op: BiasAdd, build: Builder) -> None:
    map_operands(op, build, "a + b + c")


@kernel(BiasSplitGelu)
def bias_split_gelu(op: BiasSplitGelu, build: Builder) -> None:
    rows = math.prod(op.outputs[0].shape[:-1])
    first = [Operand(build.input("X"), (2 * op.half, 1)), Operand(build.input("bias"), (0, 1))]
    second = [replace(each, start=op.half) for each in first]
    apply(build, "(a + b) * gelu(c + d)", first + second, build.output(), (rows, op.half), libraries=FUNCTIONS)


@kernel(SwiGLU, without=["float64"])
def swiglu(op: SwiGLU, build: Builder) -> None:
    map_operands(op, build, "swish(a, p.alpha) * b", FUNCTIONS)


@kernel(GatedAdd)
def gated_add(op: GatedAdd, build: Builder) -> None:
    shape, operands, gate = op.outputs[0].shape, operands_of(op, build), "c"
    if op.is_projected:
        rows = math.prod(shape[:-1])
        tensors = {"a": build.input("gate"), "b": build.input("gate_weight"), "y": build.scratch(op.dtype, rows)}
        row_axis, summed_axis = Span(rows, {"a": op.terms, "y": 1}), Span(op.terms, {"a": 1, "b": 1})
        multiply(build, Product(tensors, [], [row_axis], [], [summed_axis]))
        operands[2], gate = replace(operands[2], storage=tensors["y"]), _rounded("sigmoid(c)")
    apply(build, f"a + {_rounded(f'b * {gate}')}", operands, build.output(), shape, libraries=FUNCTIONS)


def _rounded(expression: str) -> str:
    return f"decode_y(encode_y({expression}))"
