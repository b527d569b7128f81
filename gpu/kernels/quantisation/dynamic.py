"""DynamicQuantizeLinear."""

import math

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.oracle.ops.quantisation.dynamic import DynamicQuantizeLinear

_LANES = 4
_LOADS = 16
"""For each invocation: enough that the atomics at its end cost little."""
_LIBRARIES = ("floats", "quantize")


@kernel(DynamicQuantizeLinear)
def dynamic_quantize_linear(op: DynamicQuantizeLinear, build: Builder) -> None:
    x, (y, scale, zero) = build.input(), map(build.output, range(3))
    reach = _reach(build, x)
    below, above = Operand(reach, (0,)), Operand(reach, (0,), start=1)
    apply(build, "dynamic_scale(a, b)", [below, above], scale, (1,), libraries=["floats", "dynamic_scale"])
    scales = Operand(scale, (0,))
    apply(build, "quantize(a, b, 0)", [below, scales], zero, (1,), libraries=_LIBRARIES)
    apply(build, "quantize(a, b, c)", [Operand(x, (1,)), scales, Operand(zero, (0,))], y, (x.size,), None, _LIBRARIES)


def _reach(build: Builder, x: Storage) -> Storage:
    """Two floats: how far the elements reach below 0, and how far above."""
    reach, units = build.table(np.zeros(2, np.float32), "scratch"), math.ceil(x.size / _LANES)
    groups = math.ceil(units / (_LOADS * build.workgroup_size))
    uses = {"x": x.read(_LANES), "reach": reach.atomic()}
    build.dispatch("find_reach", groups * build.workgroup_size, uses, {"count": x.size}, loads=_LOADS)
    return reach
