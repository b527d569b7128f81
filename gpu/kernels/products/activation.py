"""The pass that follows a fused product: it adds the residual, applies the activation, and rounds."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.kernels.elementwise.formulas import FUNCTIONS, unary_formula
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.oracle.ops.products.contraction.sum_of_products import SumOfProducts

_FORMULAS = {
    "Clip": "smaller(larger(a, p.low), p.high)",
    "ScaledTanh": "p.alpha * hyperbolic_tangent(p.beta * a)",
    "ParametricSoftplus": "p.alpha * softplus(p.beta * a)",
}
"""Those that no elementwise kernel has in this form."""


@contextmanager
def activated(op: SumOfProducts, build: Builder) -> Iterator[Storage]:
    """Gives the place for the sums. On leaving, adds the pass that makes the output of them, if one is needed."""
    y = build.output()
    if op.activation is None and op.residual is None:
        yield y
        return
    if y.dtype == "float64":
        raise Unsupported("the built-in activations do not take float64, which WGSL lacks")
    sums = build.scratch("float32", y.size)
    yield sums

    formula, uniforms, operands = "a", {}, [Operand(sums, (1,))]
    if op.activation:
        name, attributes = op.activation.name, op.activation.attributes
        formula = _FORMULAS.get(name) or unary_formula(name, attributes)
        uniforms = {key: float(value) for key, value in attributes.items() if not isinstance(value, str)}
    if op.residual:
        formula = re.sub(r"\ba\b", "(a + b)", formula)
        operands.append(Operand(build.input(op.residual.position), (1,)))
    apply(build, formula, operands, y, (y.size,), uniforms, FUNCTIONS)
