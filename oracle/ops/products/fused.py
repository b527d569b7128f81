"""ONNX Runtime's products with an activation or a transpose built in."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from opverify.errors import NotCovered
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.core.limits import DEFAULT_LIMITS
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.products.contraction.fused_activation import FusedActivation
from opverify.oracle.ops.products.contraction.sum_of_products import Addend
from opverify.oracle.ops.products.conv import Conv
from opverify.oracle.ops.products.conv_cases import draw_conv
from opverify.oracle.ops.products.matmul import (
    Gemm,
    MatMul,
    Storing,
    draw_extents,
    draw_matmul_shapes,
    draw_stack_length,
    finite_attribute,
)
from opverify.spec.attributes import default_attributes
from opverify.spec.schemas import find_schema
from opverify.types.case import Case
from opverify.types.dtypes import is_float

# Each activation's parameters, in the order of FusedConv's `activation_params`.
_OF_BOTH: dict[str, tuple[str, ...]] = {
    "Relu": (),
    "LeakyRelu": ("alpha",),
    "Sigmoid": (),
    "Tanh": (),
    "HardSigmoid": ("alpha", "beta"),
    "Elu": ("alpha",),
    "Softplus": (),
    "ThresholdedRelu": ("alpha",),
}
_OF_CONV = _OF_BOTH | {
    "Clip": ("low", "high"),
    "HardSwish": (),
    "Silu": (),
    "QuickGelu": ("alpha",),
    "Gelu": ("approximate",),
    "FastGelu": (),
    "Erf": (),
}
_OF_GEMM = _OF_BOTH | {
    "Selu": ("alpha", "gamma"),
    "Softsign": (),
    "ScaledTanh": ("alpha", "beta"),
    "ParametricSoftplus": ("alpha", "beta"),
}
_IN_ONNX: dict[str, tuple[str, dict[str, Any]]] = {
    "Silu": ("Swish", {"alpha": 1.0}),
    "QuickGelu": ("Swish", {"alpha": 1.702}),
    "FastGelu": ("Gelu", {"approximate": "tanh"}),
}
"""The ONNX operator behind another name, and its attributes."""
_WITHOUT_DEFAULTS = ("Clip", "ScaledTanh", "ParametricSoftplus")
_DRAWN_PARAMETERS = {
    "alpha": [0.5, 0.1, 2.0, 1.702],
    "beta": [0.5, 0.25, 0.6],
    "gamma": [3.0, 0.5],
    "low": [0.0, -0.3],
    "high": [6.0, 0.7],
    "approximate": [0.0, 1.0],
}
_RESIDUAL = 3


def _activation(node: Node, name: str, given: Mapping[str, float], field: str) -> FusedActivation:
    """A parameter that is not `given` has the default of the activation's own operator. `field` is for refusals."""
    if not is_float(dtype := node.input(0).dtype):
        raise NotCovered("attributes.activation", f"an activation is covered for floats, not for {dtype}")
    for parameter, value in given.items():
        if math.isnan(value) or (math.isinf(value) and name != "Clip"):
            node.refuse(field, f"{name}'s {parameter} cannot be {value}")
    attributes: dict[str, Any] = {}
    if name in _IN_ONNX:
        name, attributes = _IN_ONNX[name]
    elif name not in _WITHOUT_DEFAULTS:
        attributes = dict(default_attributes(find_schema(name, None)))
    elif len(given) < 2:
        node.refuse(field, f"{name} needs both of its parameters")
    attributes = attributes | dict(given)
    if "approximate" in given:
        attributes["approximate"] = "tanh" if given["approximate"] else "none"
    return FusedActivation(name, attributes, partial(Precision.of, node, dtype))


def _draw_activation(
    generator: CaseGenerator, offered: Mapping[str, tuple[str, ...]]
) -> tuple[str | None, dict[str, float]]:
    name = generator.pick([*offered, None], "activation")
    parameters = offered[name] if name else ()
    return name, {each: generator.pick(_DRAWN_PARAMETERS[each]) for each in parameters}


class FusedConv(Conv, ops=["com.microsoft.FusedConv"]):
    """activation(Conv(X, W, B) + Z)"""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape = self.outputs[0].shape
        if (z := node.optional("Z")) is not None:
            if z.shape != shape:
                node.refuse("Z", f"must have the output's shape {list(shape)}, not {list(z.shape)}")
            self.residual = Addend(_RESIDUAL, shape)
        if node.attributes["activation"]:
            name = node.choice("activation", _OF_CONV)
            names, values = _OF_CONV[name], node.attributes["activation_params"] or []
            if names and values and len(values) != len(names):
                node.refuse("activation_params", f"{name} takes {len(names)}, not {len(values)}")
            self.activation = _activation(node, name, dict(zip(names, values, strict=False)), "activation_params")

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        case = draw_conv(generator)
        x, w, bias = [*case.inputs, None][:3]
        assert x is not None
        name, parameters = _draw_activation(generator, _OF_CONV)
        z = None
        if generator.flag("Z", one_in=3):
            z = generator.tensor(x.dtype, cls(Node(case, DEFAULT_LIMITS)).outputs[0].shape)
        return generator.case(
            [x, w, bias, z], **case.attributes, activation=name, activation_params=list(parameters.values()) or None
        )


class FusedGemm(Gemm, ops=["com.microsoft.FusedGemm"]):
    since = 1

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if node.attributes["activation"]:
            name = node.choice("activation", _OF_GEMM)
            given = {each: node.attributes[f"activation_{each}"] for each in _OF_GEMM[name]}
            given = {each: value for each, value in given.items() if value is not None}
            self.activation = _activation(node, name, given, "activation")

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        case = super().draw(generator)
        assert case.inputs[0] is not None
        name, parameters = _draw_activation(generator, _OF_GEMM) if is_float(case.inputs[0].dtype) else (None, {})
        attributes: dict[str, Any] = {f"activation_{each}": value for each, value in parameters.items()}
        return generator.case(case.inputs, **case.attributes, **attributes, activation=name)


class GemmFastGelu(MatMul, ops=["com.microsoft.GemmFastGelu"]):
    """Gelu(X @ W + bias), in its approximation by tanh."""

    lacking_peers = ("onnxruntime",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if len((w := node.input("W")).shape) < 2:
            node.refuse("W", f"must have rank 2 or more, not shape {list(w.shape)}")
        if (bias := node.optional("bias")) is not None:
            if bias.shape != w.shape[-1:]:
                node.refuse("bias", f"must have the shape [{w.shape[-1]}], not {list(bias.shape)}")
            self.addend = Addend(2, bias.shape)
        self.activation = _activation(node, "FastGelu", {}, "bias")

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (rows, terms, columns) = generator.dtype(), draw_extents(generator)
        stack = [draw_stack_length(generator, (rows, terms, columns))] if generator.flag("stack") else []
        x, w = generator.tensor(dtype, [*stack, rows, terms]), generator.tensor(dtype, [terms, columns], terms=terms)
        return generator.case([x, w, generator.tensor(dtype, [columns]) if generator.flag("bias") else None])


class FusedMatMul(MatMul, ops=["com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul"]):
    """alpha * (A @ B), of operands that may be stored in another order of axes."""

    def __init__(self, node: Node) -> None:
        storing = [Storing(node.flag(f"trans{name}"), node.flag(f"transBatch{name}")) for name in "AB"]
        ranks = [len(node.input(name).shape) for name in "AB"]
        for name, each in zip("AB", storing, strict=True):
            if each.has_stack_inside and not 3 <= ranks[0] == ranks[1]:
                node.refuse(f"transBatch{name}", f"needs operands of one rank, 3 or more, not of the ranks {ranks}")
        super().__init__(node, storing)
        self.scale = finite_attribute(node, "alpha")

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (terms, shapes) = generator.dtype(), draw_matmul_shapes(generator)
        may_move_stack = generator.has("transBatchA") and 3 <= len(shapes[0]) == len(shapes[1])
        attributes: dict[str, Any] = {"alpha": generator.pick([None, 0.125, 2.0, -0.35])}
        for position, name in enumerate("AB"):
            storing = Storing(generator.flag(f"trans{name}"), may_move_stack and generator.flag(f"transBatch{name}"))
            shapes[position] = list(storing.stored(shapes[position]))
            attributes[f"trans{name}"] = 1 if storing.is_transposed else None
            attributes[f"transBatch{name}"] = 1 if storing.has_stack_inside else None
        a, b = generator.tensor(dtype, shapes[0]), generator.tensor(dtype, shapes[1], terms=terms)
        return generator.case([a, b], **attributes)
