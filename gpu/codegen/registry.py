"""Finds the built-in kernel of an operator."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder
from opverify.oracle.core.families import import_families
from opverify.oracle.core.operator import DataShapedOperator, Operator
from opverify.types.device import Device
from opverify.types.program import Program

AddPasses = TypeVar("AddPasses", bound=Callable[[Any, Builder], None])


@dataclass(frozen=True)
class Kernel:
    add_passes: Callable[[Any, Builder], None]
    without: Collection[str]
    """Dtypes of the first input that it does not take."""
    note: str
    """Any further restriction, for /v1/ops."""


_KERNELS: dict[type[Operator], Kernel] = {}


def kernel(*served: type[Operator], without: Collection[str] = (), note: str = "") -> Callable[[AddPasses], AddPasses]:
    """Registers a function that adds the passes for these operator classes and their subclasses."""

    def register(function: AddPasses) -> AddPasses:
        _KERNELS.update(dict.fromkeys(served, Kernel(function, without, note)))
        return function

    return register


@cache
def find_kernel(kind: type[Operator]) -> Kernel | None:
    import_families("opverify.gpu.kernels")
    return next((_KERNELS[base] for base in kind.__mro__ if base in _KERNELS), None)


def build_program(operator: Operator, device: Device) -> Program:
    """The built-in kernels for this node on this device. Raises Unsupported if there are none."""
    found, node = find_kernel(type(operator)), operator.node
    if found is None:
        raise Unsupported(f"there is no built-in kernel for {node.op}")
    if (first := node.optional(0)) is not None and first.dtype in found.without:
        raise Unsupported(f"the built-in {node.op} kernel does not take {first.dtype}, which WGSL lacks")
    builder = Builder(operator, device)
    if isinstance(operator, DataShapedOperator) or any(output.size for output in operator.outputs):
        found.add_passes(operator, builder)
    return builder.program()
